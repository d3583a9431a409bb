//! Guessing that text which repeats an earlier passage goes on as that did.
//!
//! The guess for every token is checked, whether or not it was tried, so learning how often copies hold costs no rows.

use super::{Guess, Record, Source};

/// A match is searched for again at each token until it is this long.
const SETTLED: usize = 32;

/// Matches of like length share a record: 1, 2 to 3, 4 to 7, and so on.
const CLASSES: usize = SETTLED.ilog2() as usize + 1;

/// The last `length` tokens are also those before `next`.
#[derive(Clone, Copy)]
struct Match {
    next: usize,
    length: usize,
}

#[derive(Default)]
pub(crate) struct Copier {
    /// The tokens that `found` is for.
    seen: usize,
    found: Option<Match>,
    records: [Record; CLASSES],
}

impl Copier {
    fn record_of(length: usize) -> usize {
        length.min(SETTLED).ilog2() as usize
    }

    fn chance(&self, length: usize) -> f32 {
        let capped = length.min(SETTLED) as f32;
        self.records[Self::record_of(length)].chance(capped / (capped + 3.0))
    }

    /// Takes in the last of `tokens`.
    fn follow(&mut self, tokens: &[u32]) {
        let held = self.found.and_then(|Match { next, length }| {
            let hit = tokens.last() == Some(&tokens[next]);
            self.records[Self::record_of(length)].add(hit);
            hit.then_some(Match { next: next + 1, length: length + 1 })
        });
        self.found = match held {
            Some(held) if held.length >= SETTLED => Some(held),
            _ => longest_match(tokens).filter(|other| held.is_none_or(|held| other.length > held.length)).or(held),
        };
    }
}

/// The latest of the longest earlier passages that `tokens` ends with.
fn longest_match(tokens: &[u32]) -> Option<Match> {
    let (last, earlier) = tokens.split_last()?;
    let mut best: Option<Match> = None;
    for (index, _) in earlier.iter().enumerate().rev().filter(|&(_, token)| token == last) {
        let backwards = tokens[..=index].iter().rev().zip(tokens.iter().rev());
        let length = backwards.take(SETTLED).take_while(|(a, b)| a == b).count();
        if best.is_none_or(|best| length > best.length) {
            best = Some(Match { next: index + 1, length });
        }
        if length == SETTLED {
            break;
        }
    }
    best
}

impl Source for Copier {
    fn guess(&mut self, tokens: &[u32], most: usize) -> Vec<Guess> {
        // The prompt was not written by the model, so it teaches nothing.
        let unseen = if self.seen == 0 { tokens.len() } else { self.seen + 1 };
        (unseen..=tokens.len()).for_each(|end| self.follow(&tokens[..end]));
        self.seen = tokens.len();
        let Some(Match { next, length }) = self.found else { return Vec::new() };
        // A passage that runs into its own copy repeats.
        let copied = tokens[next..].iter().cycle().take(most);
        copied.zip(length..).map(|(&token, length)| Guess { token, chance: self.chance(length) }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guessed(copier: &mut Copier, tokens: &[u32], most: usize) -> Vec<u32> {
        copier.guess(tokens, most).iter().map(|guess| guess.token).collect()
    }

    #[test]
    fn the_longest_match_is_continued_and_found_again_after_an_edit() {
        let (mut copier, mut tokens) = (Copier::default(), vec![1, 2, 3, 4, 5, 6, 7, 9, 2, 8, 1, 2]);
        assert_eq!(guessed(&mut copier, &tokens, 3), [3, 4, 5]);
        tokens.extend([3, 40]);
        assert!(guessed(&mut copier, &tokens, 3).is_empty());
        tokens.extend([5, 6]);
        assert_eq!(guessed(&mut copier, &tokens, 2), [7, 9]);
        assert_eq!(guessed(&mut Copier::default(), &[1, 2, 1, 2], 5), [1, 2, 1, 2, 1]);
    }

    #[test]
    fn chances_follow_what_happens() {
        let chance_after = |tokens: Vec<u32>| {
            let mut copier = Copier::default();
            (1..=tokens.len()).filter_map(|end| copier.guess(&tokens[..end], 1).pop()).last().unwrap().chance
        };
        assert!(chance_after((0..400).map(|index| index % 50).collect()) > 0.98);
        assert!(chance_after((1..200).flat_map(|index| [0, 1, index + 1]).chain([0, 1]).collect()) < 0.05);
    }
}
