// The last step of attention.

// Stores a quad of what a query found, given the weighted `sum` of values, and its largest score and total weight.
fn conclude(row: u32, head: u32, quad: u32, sum: vec4f, weights: vec2f) {
    var total = weights.y;
    if SINKS != ABSENT {
        total += exp(min(vectors[SINKS + head / 4][head % 4] - weights.x, 80));
    }
    var result = sum / total;
    if GATED {
        result *= sigmoid(projected[start_of(QUERIES, row, head) + QUADS + quad]);
    }
    found[(row * HEADS + head) * QUADS + quad] = result;
}
