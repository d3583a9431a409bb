//! What a grammar tells the sampler.

/// Limits which tokens an answer may have. It is called on the engine's thread, between steps, and an error fails only
/// its own request. An answer ends at a stop token, so a complete grammar allows nothing else.
///
/// It hears only of tokens that are final, so nothing has to be undone, even when drafts are verified.
pub trait Constraint: Send {
    /// The tokens that may come next: bit `id % 32` of word `id / 32`. Ids beyond the last word may not.
    fn mask(&mut self) -> Result<&[u32], String>;

    /// Hears of each token of the answer, sampled or forced, but not of the stop token.
    fn advance(&mut self, token: u32) -> Result<(), String>;

    /// Tokens that must come next, which the engine then computes in one step. It calls [`Self::advance`] for each.
    fn forced_tokens(&mut self) -> Vec<u32> {
        Vec::new()
    }
}

/// Makes impossible the tokens that `mask` does not allow.
pub(crate) fn apply(mask: &[u32], logits: &mut [f32]) {
    for (logits, &word) in logits.chunks_mut(32).zip(mask.iter().chain(std::iter::repeat(&0))) {
        match word {
            0 => logits.fill(f32::NEG_INFINITY),
            u32::MAX => {}
            _ => {
                let forbidden = logits.iter_mut().enumerate().filter(|(bit, _)| word >> bit & 1 == 0);
                forbidden.for_each(|(_, logit)| *logit = f32::NEG_INFINITY);
            }
        }
    }
}
