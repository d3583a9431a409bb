//! GraniteMoE: Llama with experts in place of each MLP.

use super::llama::FEED_FORWARD_NORM;
use super::tensors::Tensors;
use crate::{Error, Experts, FeedForward, Router, Routing};

pub(super) fn experts(tensors: &mut Tensors) -> Result<FeedForward, Error> {
    let (config, hidden, width) = (tensors.config, tensors.config.hidden, tensors.config.ffn_width);
    let experts = config.experts.ok_or_else(|| tensors.unfit("the config names no experts".into()))?;
    let fused = ["ffn_gate_up_exps", "block_sparse_moe.input_linear"];
    let gates_and_ups = if tensors.is_gguf() && !tensors.has(fused) {
        let gates = tensors.stack::<1>(["ffn_gate_exps"; 2], [experts.count, width, hidden])?;
        let ups = tensors.stack::<1>(["ffn_up_exps"; 2], [experts.count, width, hidden])?;
        gates.into_iter().zip(ups).map(|([gate], [up])| [gate, up]).collect()
    } else {
        tensors.stack::<2>(fused, [experts.count, width, hidden])?
    };
    let downs =
        tensors.stack::<1>(["ffn_down_exps", "block_sparse_moe.output_linear"], [experts.count, hidden, width])?;
    let logits = tensors.matrix(["ffn_gate_inp", "block_sparse_moe.router.layer"], experts.count, hidden)?.into();
    let routing = Routing::Softmax { renormalized: true };
    let experts = Experts {
        activation: Default::default(),
        biases: None,
        output_norm: None,
        norm: tensors.norm(FEED_FORWARD_NORM)?,
        router: Router { norm: None, logits, per_token: experts.per_token, routing, scale: 1.0, expert_scales: None },
        bank: tensors.bank(gates_and_ups.into_iter().zip(downs).map(|([gate, up], [down])| [gate, up, down])),
        residual_scale: config.residual_scale,
    };
    Ok(FeedForward { experts: Some(experts), ..FeedForward::default() })
}
