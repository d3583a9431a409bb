//! A checkpoint's inventory, against the GGUF that llama.cpp's converter makes of it.

mod common;

use std::sync::Arc;

use common::{MODELS, checkpoint, fixture};
use rufous_checkpoint::Checkpoint;
use rufous_model::{Conversion, Decoder, Inventory, Order, Weight};
use rufous_store::{Part, Source, read_floats};

fn converted(weight: &Weight, files: &[Arc<dyn Source>]) -> Vec<f32> {
    let Conversion { order, map, values } = &weight.conversion;
    let stored = || weight.parts.iter().flat_map(|&part| read_floats(files, part).unwrap()).collect();
    let (values, width) = (values.clone().unwrap_or_else(stored), *weight.shape.last().unwrap());
    let source = |index: usize| match order {
        None => index,
        Some(Order::Rows(rows)) => rows[index / width] * width + index % width,
        Some(Order::Columns(columns)) => index - index % width + columns[index % width],
    };
    (0..values.len()).map(|index| values[source(index)]).map(map.unwrap_or(|value| value)).collect()
}

#[test]
fn tensors_and_metadata_are_those_that_llama_cpp_writes() {
    for model in MODELS.iter().filter_map(|model| model.strip_suffix(".gguf")) {
        let (inventory, gguf) = (Inventory::of(&checkpoint(model)).unwrap(), checkpoint(&format!("{model}.gguf")));
        let Decoder { files, layers, .. } = Decoder::open(&gguf).unwrap();
        assert_eq!(inventory.weights.len(), gguf.tensors.keys().filter(|name| !name.contains("nextn")).count());
        for weight in &inventory.weights {
            let stored = gguf.weights(&weight.name, &weight.shape).unwrap();
            let part = Part::new(stored.encoding, stored.planes, stored.rows, stored.columns);
            let (actual, expected) = (converted(weight, &inventory.files), read_floats(&files, part).unwrap());
            let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-5 * b.abs();
            assert!(actual.len() == expected.len() && actual.iter().zip(&expected).all(is_close), "{}", weight.name);
        }

        let prefix = format!("{}.", gguf.config.architecture);
        assert_eq!(inventory.metadata["general.architecture"], gguf.config.architecture);
        for (key, value) in
            inventory.metadata.iter().filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value)))
        {
            let narrowed = |value: &serde_json::Value| value.as_f64().map(|number| number as f32);
            let expected = gguf.config.settings.value(key).unwrap_or_default();
            match key {
                // The converter leaves this out for some families.
                "vocab_size" => assert_eq!(value, 301),
                // The converter counts the layer that drafts.
                "block_count" => assert_eq!(value, layers.len()),
                "attention.recurrent_layers" => assert_eq!(value, &serde_json::json!([true, true, false])),
                _ if value.is_f64() => assert!(expected.is_f64() && narrowed(value) == narrowed(expected), "{key}"),
                _ => assert_eq!(value, expected, "{key}"),
            }
        }
    }
}

#[test]
fn a_config_alone_lists_the_same_tensors() {
    for model in MODELS.iter().filter(|model| !model.ends_with(".gguf")) {
        let [imagined, real] =
            [Checkpoint::from_config(&fixture(model)).unwrap(), checkpoint(model)].map(|checkpoint| {
                let Inventory { metadata, weights, .. } = Inventory::of(&checkpoint).unwrap();
                (
                    metadata,
                    weights.into_iter().map(|weight| (weight.name, weight.shape, weight.role)).collect::<Vec<_>>(),
                )
            });
        assert_eq!(imagined, real, "{model}");
    }
}
