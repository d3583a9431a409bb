// For the routings in which the largest logits win.

fn fill_keys(row: u32, thread: u32) {
    for (var expert = thread; expert < EXPERTS; expert += THREADS) {
        keys[expert] = key_of(logit_of(row, expert));
    }
}
