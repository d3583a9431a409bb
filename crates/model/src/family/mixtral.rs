//! Mixtral: Llama with experts in place of each MLP.

use serde_json::json;

use super::builder::{Builder, FEED_FORWARD_NORM, Layout, MLP_WIDTH, Mixture, Result};
use super::{Family, llama};
use crate::{Attention, Decoder, Layer, Mixer};

pub(super) const FAMILY: Family = Family {
    names: ["llama", "mixtral"],
    defaults: || json!({ "max_position_embeddings": 131_072, "rms_norm_eps": 1e-5, "rope_theta": 1e6 }),
    describe,
};

pub(super) const MIXTURE: Mixture = Mixture {
    router: "block_sparse_moe.gate|mlp.gate|mlp.router",
    width: MLP_WIDTH,
    layouts: &[
        Layout::Separate("block_sparse_moe.experts.#.*.weight", ["w1", "w3", "w2"]),
        Layout::FUSED,
        Layout::Stacked("block_sparse_moe.switch_mlp.*_proj.weight"),
    ],
};

fn describe(model: &mut Builder) -> Result<Decoder> {
    let window = model.window()?;
    model.decoder(|model, _| {
        let (attention, norm) = (llama::attention(model)?, model.norm(FEED_FORWARD_NORM)?);
        let mixer = Mixer::Attention(Attention { window, ..attention });
        Ok(Layer { mixer, feed_forward: model.experts(norm, MIXTURE)?.into() })
    })
}
