//! How large each weight is, so that activations stay near one and tokens are routed as in a trained model.

use fastrand::Rng;
use rufous_model::{Role, Weight};

use crate::Model;
use crate::image::Content;

/// What a block adds to the residual stream, relative to the stream. Each token then keeps to its own experts instead
/// of all drifting together, and a layer's state foretells most of the next layer's choices, as Granite's does.
const CONTRIBUTION: f32 = 0.12;

/// How much the router's rows differ in length, as the deviation of its logarithm. Longer rows are chosen more.
const SKEW: f32 = 0.21;

/// The deviation of the logits.
const LOGIT_SIZE: f32 = 2.0;

/// The size of a gated product of two values of size one.
const GATED_SIZE: f32 = 0.6;

/// The root mean square of a matrix's values.
pub(crate) fn size(model: &Model, weight: &Weight, columns: usize) -> f32 {
    let is = |part| weight.name.contains(part);
    // Two blocks a layer make the stream grow by this much.
    let stream = (1.0 + CONTRIBUTION.powi(2)).powi(weight.layer.unwrap_or(0) as i32);
    let gain = match weight.role {
        Role::Embedding => return 1.0,
        Role::Head => LOGIT_SIZE,
        _ if is("ffn_down") => stream * CONTRIBUTION / model.feed_forward_size(),
        _ if is("attn_output") || is("ssm_out") => stream * CONTRIBUTION / GATED_SIZE,
        _ => 1.0,
    };
    gain / (columns as f32).sqrt()
}

/// A weight that stays in F32.
pub(crate) fn floats(model: &Model, weight: &Weight) -> Content {
    let (model, weight) = (model.clone(), weight.clone());
    Content::Exactly(Box::new(move |random| {
        values(&model, &weight, random).into_iter().flat_map(f32::to_le_bytes).collect()
    }))
}

fn values(model: &Model, weight: &Weight, random: &mut Rng) -> Vec<f32> {
    let (count, columns) = (weight.shape.iter().product(), weight.shape[weight.shape.len() - 1]);
    if let Some(values) = &weight.conversion.values {
        return values.clone();
    }
    if weight.name.contains("scale") || weight.name.contains("norm") && weight.name.ends_with(".weight") {
        return vec![1.0; count];
    }
    if weight.name.ends_with(".bias") {
        return vec![0.0; count];
    }
    if weight.name.ends_with("ssm_a") {
        // Heads that remember from one token to hundreds.
        return (0..count).map(|_| -(-5.0 * random.f32()).exp()).collect();
    }
    let skew = if weight.role == Role::Router { SKEW } else { 0.0 };
    let mut values = vec![0.0; count];
    for row in values.chunks_mut(columns) {
        let size = size(model, weight, columns) * (skew * normal(random)).exp();
        row.fill_with(|| size * normal(random));
    }
    values
}

/// Close enough to a standard normal variable.
pub(crate) fn normal(random: &mut Rng) -> f32 {
    2.0 * (random.f32() + random.f32() + random.f32() - 1.5)
}
