use std::path::PathBuf;

use clap::Parser;
use generator::Model;
use serde_json::Value;

/// Writes a checkpoint with a real model's dimensions and random weights, which route as a trained model's do.
#[derive(Parser)]
struct Arguments {
    /// A name in models.json
    model: Model,
    /// The GGUF file, or the folder of colibri's container
    output: PathBuf,
    /// [default: all of them]
    #[arg(long, value_name = "N")]
    layers: Option<u64>,
    /// Leave out the layers that would take the checkpoint beyond this size
    #[arg(long, value_name = "GB")]
    gigabytes: Option<f64>,
    /// Change a setting of config.json, as in vocab_size=8192; may be repeated
    #[arg(long, value_name = "KEY=JSON", value_parser = setting)]
    set: Vec<(String, Value)>,
}

fn setting(text: &str) -> Result<(String, Value), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=JSON")?;
    Ok((key.into(), value.parse().map_err(|error| format!("{value} is not JSON: {error}"))?))
}

fn main() -> anyhow::Result<()> {
    let Arguments { mut model, output, layers, gigabytes, set } = Arguments::parse();
    set.into_iter().for_each(|(key, value)| model.set(&key, value));
    model.set("num_hidden_layers", layers.unwrap_or(model.layers()));
    if let Some(gigabytes) = gigabytes {
        model.shrink_to((gigabytes * 1e9) as u64, &output)?;
    }
    let bytes = model.generate(&output)?;
    println!("{}: {} layers, {:.2} GB", output.display(), model.layers(), bytes as f64 / 1e9);
    Ok(())
}
