//! Choosing a token's experts.

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Choice {
    pub expert: u32,
    pub weight: f32,
}

/// Fills `choices` with the experts of the largest logits, best first and ties to the lower index, and their softmax.
pub(crate) fn route(logits: &[f32], choices: &mut [Choice]) {
    for (expert, &logit) in logits.iter().enumerate() {
        let mut place = expert.min(choices.len());
        while place > 0 && logit > choices[place - 1].weight {
            if place < choices.len() {
                choices[place] = choices[place - 1];
            }
            place -= 1;
        }
        if place < choices.len() {
            choices[place] = Choice { expert: expert as u32, weight: logit };
        }
    }
    let largest = choices[0].weight;
    choices.iter_mut().for_each(|choice| choice.weight = (choice.weight - largest).exp());
    let total: f32 = choices.iter().map(|choice| choice.weight).sum();
    choices.iter_mut().for_each(|choice| choice.weight /= total);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_go_to_the_lower_index() {
        let mut choices = [Choice::zeroed(); 3];
        route(&[1.0, 2.0, 1.0, 0.0, 2.0, 1.0], &mut choices);
        assert_eq!(choices.map(|choice| choice.expert), [1, 4, 0]);
        let share = 1.0 / (2.0 + (-1.0f32).exp());
        assert!((choices[0].weight - share).abs() < 1e-6 && choices[0].weight == choices[1].weight);
    }
}
