//! Which models the GPU can run.

use rufous_kernels::Activation;
use rufous_model::{Attention, Decoder, Error, Experts, FeedForward, Layer, Linear, Mixer, Mlp, Norm, Routing};
use rufous_store::Expert;

use crate::product::can_unpack;

/// Fails if the model has a block or a weight format that has no kernel here. Needs no device.
pub fn check_support(decoder: &Decoder) -> Result<(), Error> {
    let unfit = |what: &str| Err(Error::GpuUnfit(format!("this model has {what}, which only the CPU can run")));
    let head = &decoder.head;
    let plain_ends = is_plain(&head.norm, [head.output]) && head.cap.is_none() && decoder.ropes.len() == 1;
    if !plain_ends || !decoder.layers.iter().all(|layer| is_supported(decoder, layer)) {
        return unfit("blocks beyond those of Llama, Mixtral and GraniteMoE");
    }
    // A layer's kernels are made for its first expert.
    let shapes = |expert: &Expert| expert.map(|part| part.shape);
    if decoder.experts.iter().any(|bank| bank.iter().any(|expert| shapes(expert) != shapes(&bank[0]))) {
        return unfit("a layer whose experts differ in format");
    }
    let parts = decoder.matrices.iter().chain(decoder.experts.iter().flat_map(|bank| &bank[0]));
    let missing = parts.map(|part| part.shape.format).find(|&format| !can_unpack(format));
    missing.map_or(Ok(()), |format| unfit(&format!("{format:?} weights")))
}

/// The attention of a model that has passed [`check_support`].
pub(crate) fn attention(layer: &Layer) -> &Attention {
    match &layer.mixer {
        Mixer::Attention(block) => block,
        Mixer::Latent(_) | Mixer::DeltaNet(_) => unreachable!("the model was checked"),
    }
}

fn is_plain<const N: usize>(norm: &Norm, layers: [Linear; N]) -> bool {
    matches!(norm, Norm { weights: Some(_), bias: None, centered: false, .. })
        && layers.iter().all(|layer| layer.bias.is_none())
}

fn is_supported(decoder: &Decoder, layer: &Layer) -> bool {
    let mixer = matches!(
        &layer.mixer,
        Mixer::Attention(block @ Attention { head_norms: [None, None, None], window: None, sinks: None, gated: false, output_norm: None, .. })
            if is_plain(&block.norm, [block.query, block.key, block.value, block.output])
                && decoder.ropes[block.rope.0].width() == block.heads.size
    );
    let FeedForward { mlp, experts, output_norm: None, stream_scale: None } = layer.feed_forward else { return false };
    mixer
        && match (mlp, experts) {
            (Some(Mlp { norm, activation: Activation::Silu, output_gate: None, output_norm: None, .. }), None) => {
                is_plain(&norm, [])
            }
            (
                None,
                Some(Experts { norm, router, activation: Activation::Silu, biases: None, output_norm: None, .. }),
            ) => {
                is_plain(&norm, [router.logits])
                    && (router.routing, router.scale) == (Routing::Softmax { renormalized: true }, 1.0)
                    && router.norm.is_none()
                    && router.expert_scales.is_none()
            }
            _ => false,
        }
}
