//! A model as a GGUF that llama.cpp loads too.

use anyhow::{Result, anyhow};
use rufous_checkpoint::SamplingDefaults;
use rufous_checkpoint::gguf_writer::{Layout, Value, text_metadata};
use rufous_model::Inventory;
use rufous_quantize::quantize;

use crate::image::{Image, POOL_WEIGHTS, Pools};
use crate::{Model, vocabulary, weights};

pub(crate) fn image(model: &Model, inventory: &Inventory) -> Result<Image> {
    let mut metadata = Value::from_settings(&inventory.metadata).map_err(|key| anyhow!("GGUF cannot hold {key}"))?;
    metadata.extend(text_metadata(vocabulary::text(vocabulary::size(&model.config)?), &SamplingDefaults::default()));
    let tensors = model.gguf_tensors(inventory);
    let Layout { header, offsets, file_size } = Layout::new(&metadata, &tensors);

    let mut pools = Pools::new();
    let contents = inventory.weights.iter().zip(&tensors).map(|(weight, tensor)| {
        let (format, size) = (tensor.format, weights::size(model, weight, tensor.columns()));
        if !format.is_quantized() {
            return weights::floats(model, weight);
        }
        pools.draw((format, size.to_bits()), tensor.bytes(), format.block_bytes(), move |random| {
            let values: Vec<_> = (0..POOL_WEIGHTS).map(|_| size * weights::normal(random)).collect();
            quantize(format, &values).expect("the models use only formats that have a quantiser")
        })
    });
    Ok(Image { header, contents: offsets.into_iter().zip(contents).collect(), size: file_size })
}
