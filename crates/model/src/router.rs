//! Choosing a token's experts.

use bytemuck::{Pod, Zeroable};

use crate::{Router, Routing};

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Choice {
    pub expert: u32,
    pub weight: f32,
}

impl Router {
    /// Fills `choices`, best first, from each expert's score: its logit or, for [`Routing::Sigmoid`], the sigmoid of that.
    pub(crate) fn choose(&self, scores: &[f32], vectors: &[Vec<f32>], choices: &mut [Choice]) {
        match self.routing {
            Routing::Softmax { renormalized } => softmax(scores, renormalized, choices),
            Routing::Sigmoid { bias, groups, open_groups, renormalized } => {
                biased(scores, &vectors[bias.0], groups, open_groups, choices);
                if renormalized {
                    divide(choices, choices.iter().map(|choice| choice.weight).sum::<f32>() + 1e-20);
                }
            }
            Routing::SparseMixer { margin } => sparse_mixer(scores, margin, choices),
        }
        for choice in choices {
            choice.weight *= self.scale * self.expert_scales.map_or(1.0, |id| vectors[id.0][choice.expert as usize]);
        }
    }
}

/// Fills `best` with the largest candidates, best first and ties to the earlier.
fn rank(candidates: impl Iterator<Item = (usize, f32)>, best: &mut [Choice]) {
    for (seen, (expert, weight)) in candidates.enumerate() {
        let mut place = seen.min(best.len());
        while place > 0 && weight > best[place - 1].weight {
            if place < best.len() {
                best[place] = best[place - 1];
            }
            place -= 1;
        }
        if place < best.len() {
            best[place] = Choice { expert: expert as u32, weight };
        }
    }
}

fn divide(choices: &mut [Choice], total: f32) {
    choices.iter_mut().for_each(|choice| choice.weight /= total);
}

fn softmax(logits: &[f32], renormalized: bool, choices: &mut [Choice]) {
    rank(logits.iter().copied().enumerate(), choices);
    let largest = choices[0].weight;
    choices.iter_mut().for_each(|choice| choice.weight = (choice.weight - largest).exp());
    let total = match renormalized {
        true => choices.iter().map(|choice| choice.weight).sum(),
        false => logits.iter().map(|logit| (logit - largest).exp()).sum(),
    };
    divide(choices, total);
}

fn biased(scores: &[f32], bias: &[f32], groups: usize, open_groups: usize, choices: &mut [Choice]) {
    let size = scores.len() / groups;
    let members =
        |group: usize| (group * size..(group + 1) * size).map(|expert| (expert, scores[expert] + bias[expert]));
    let merit = |group| {
        let mut best = [Choice::zeroed(); 2];
        rank(members(group), &mut best);
        (group, best[0].weight + best[1].weight)
    };
    let open = &mut [Choice::zeroed(); Routing::MAX_GROUPS][..open_groups];
    if groups > 1 {
        rank((0..groups).map(merit), open);
        open.sort_unstable_by_key(|group| group.expert);
    }
    rank(open.iter().flat_map(|group| members(group.expert as usize)), choices);
    choices.iter_mut().for_each(|choice| choice.weight = scores[choice.expert as usize]);
}

fn sparse_mixer(logits: &[f32], margin: f32, choices: &mut [Choice]) {
    rank(logits.iter().copied().enumerate(), choices);
    for round in 0..choices.len() {
        let (taken, best) = (&choices[..round], choices[round].weight);
        let left = (0..).zip(logits).filter(|(expert, _)| taken.iter().all(|choice| choice.expert != *expert));
        let close = left.filter(|&(_, logit)| best - logit <= margin * logit.abs().max(best));
        choices[round].weight = close.map(|(_, logit)| (logit - best).exp()).sum::<f32>().recip();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_go_to_the_lower_index() {
        let mut choices = [Choice::zeroed(); 3];
        softmax(&[1.0, 2.0, 1.0, 0.0, 2.0, 1.0], true, &mut choices);
        assert_eq!(choices.map(|choice| choice.expert), [1, 4, 0]);
        let share = 1.0 / (2.0 + (-1.0f32).exp());
        assert!((choices[0].weight - share).abs() < 1e-6 && choices[0].weight == choices[1].weight);
    }
}
