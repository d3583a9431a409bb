// A softmax among each chosen expert and the lesser ones within a margin of it.

fn weight_at(row: u32, rank: u32) -> f32 {
    let own = score_of(best[rank].x);
    var total = 0.0;
    for (var expert = 0u; expert < EXPERTS; expert++) {
        let logit = score_of(keys[expert]);
        if !beats(vec2(keys[expert], i32(expert)), best[rank]) && own - logit <= MARGIN * max(abs(logit), own) {
            total += exp(logit - own);
        }
    }
    return 1 / total;
}
