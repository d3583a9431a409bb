use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::options::ModelOptions;
use crate::progress::Progress;
use crate::{input, output, signals};

/// llama-perplexity's default.
const DEFAULT_CONTEXT: NonZeroUsize = NonZeroUsize::new(512).unwrap();

#[derive(clap::Args)]
pub struct Perplexity {
    /// The text to score, or `-` for stdin
    #[arg(short, long)]
    file: PathBuf,
    /// Score only the first N contexts of the text
    #[arg(long, value_name = "N")]
    chunks: Option<NonZeroUsize>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelOptions,
}

impl Perplexity {
    pub fn execute(mut self) -> Result<()> {
        let context = self.model.context.get_or_insert(DEFAULT_CONTEXT).get();
        let text = input::read_prompt(&self.file)?;
        self.model.prefix_cache = Some(0);
        let model = self.model.open()?;
        let mut perplexity = model.perplexity(&text, context)?;
        let chunks = perplexity.windows().min(self.chunks.map_or(usize::MAX, usize::from));

        let mut progress = Progress::counting("chunks");
        for done in 1..=chunks {
            let Some(window) = perplexity.next_window()? else { break };
            let canceller = window.canceller();
            let interrupt = signals::on_signal(move || canceller.cancel())?;
            perplexity.add(window)?;
            ensure!(!interrupt.fired(), "interrupted");
            progress.set(&format!("Perplexity {:.4} so far", perplexity.value()), done as u64, chunks as u64);
        }
        drop(progress);

        let (value, uncertainty, tokens) = (perplexity.value(), perplexity.uncertainty(), perplexity.scored_tokens());
        if self.json {
            return output::line(json!({
                "perplexity": value, "uncertainty": uncertainty, "tokens": tokens, "chunks": chunks, "context": context,
            }));
        }
        output::line(format_args!(
            "Perplexity {value:.4} ± {uncertainty:.4} ({tokens} tokens in {chunks} chunks of {context})"
        ))
    }
}
