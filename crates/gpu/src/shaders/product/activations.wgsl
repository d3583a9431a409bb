// The ways to combine a gate with its up matrix.

fn silu(gate: vec4f, up: vec4f) -> vec4f {
    return gate * sigmoid(gate) * up;
}

// (1 + tanh z) / 2 is sigmoid 2z, and the factor is 2·√(2/π).
fn gelu_tanh(gate: vec4f, up: vec4f) -> vec4f {
    return gate * sigmoid(1.5957692 * gate * (1 + 0.044715 * gate * gate)) * up;
}

fn clamped_swiglu(gate: vec4f, up: vec4f, limit: f32, alpha: f32) -> vec4f {
    let held = min(gate, vec4(limit));
    return held * sigmoid(alpha * held) * (clamp(up, vec4(-limit), vec4(limit)) + 1);
}
