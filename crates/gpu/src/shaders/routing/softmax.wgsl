// A softmax among the chosen experts, or among all.

fn likelihood(key: i32) -> f32 {
    return exp(score_of(key) - score_of(best[0].x));
}

fn weight_at(row: u32, rank: u32) -> f32 {
    var total = 0.0;
    if RENORMALIZED {
        for (var other = 0u; other < PER_TOKEN; other++) {
            total += likelihood(best[other].x);
        }
    } else {
        for (var expert = 0u; expert < EXPERTS; expert++) {
            total += likelihood(keys[expert]);
        }
    }
    return likelihood(best[rank].x) / total;
}
