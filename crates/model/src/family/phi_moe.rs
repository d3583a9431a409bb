//! Phi-3.5-MoE: Mixtral with LayerNorm, biases, LongRoPE and a router of its own.

use super::builder::{Builder, FEED_FORWARD_NORM, NormKind, Result};
use super::{Family, mixtral};
use crate::{Attention, Decoder, Layer, Mixer, Routing};

pub(super) const FAMILY: Family = Family { names: ["phimoe", "phimoe"], defaults: mixtral::FAMILY.defaults, describe };

fn describe(model: &mut Builder) -> Result<Decoder> {
    model.norm_kind = NormKind::Layer;
    model.settings.only(["expert_used_count", "num_experts_per_tok"], 2)?;
    let margin = 2.0 * model.settings.implied("router_jitter_noise", 0.01f32)?;
    let window = model.window()?;
    model.decoder(|model, _| {
        let (attention, norm) = (model.plain_attention()?, model.norm(FEED_FORWARD_NORM)?);
        let mut experts = model.experts(norm, mixtral::MIXTURE)?;
        experts.router.routing = Routing::SparseMixer { margin };
        Ok(Layer { mixer: Mixer::Attention(Attention { window, ..attention }), feed_forward: experts.into() })
    })
}
