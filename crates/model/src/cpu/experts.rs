//! A layer of experts on the CPU.
//!
//! Experts are computed in *waves*, in whatever order they reach memory. Every output is kept until the last wave, and
//! only then are they added up, in the router's order.

use std::ops::Range;

use arrayvec::ArrayVec;
use bytemuck::cast_slice_mut;
use rufous_kernels::{Activations, MAX_PRODUCTS, Product};

use super::pass::Pass;
use super::scratch::cut;
use crate::router::{Choice, route};
use crate::{Error, Experts, Operator};

/// A batch's rows, grouped by the experts that they chose.
struct Groups<'a> {
    rows: &'a [u32],
    /// Where each expert's rows start, and where the last one's end.
    starts: &'a [u32],
    /// For each choice, its row's place within its expert's group.
    places: &'a [u32],
}

impl<'a> Groups<'a> {
    fn new(choices: &[Choice], per_token: usize, [rows, places, starts]: [&'a mut [u32]; 3]) -> Self {
        starts.fill(0);
        for (choice, place) in choices.iter().zip(&mut *places) {
            *place = starts[choice.expert as usize + 1];
            starts[choice.expert as usize + 1] += 1;
        }
        for expert in 1..starts.len() {
            starts[expert] += starts[expert - 1];
        }
        for (index, (choice, place)) in choices.iter().zip(&*places).enumerate() {
            rows[(starts[choice.expert as usize] + place) as usize] = (index / per_token) as u32;
        }
        Self { rows, starts, places }
    }

    fn of(&self, expert: usize) -> &'a [u32] {
        &self.rows[self.starts[expert] as usize..self.starts[expert + 1] as usize]
    }

    /// Each chosen expert, and how many rows chose it.
    fn sizes(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.starts.len() - 1).map(|expert| (expert, self.of(expert).len())).filter(|&(_, rows)| rows > 0)
    }
}

/// Experts computed together, each with the rows of the wave's activations that are its own.
type Wave = ArrayVec<(usize, Range<usize>), MAX_PRODUCTS>;

impl Pass<'_> {
    pub fn mix(mut self, block: &Experts, next: Option<&Experts>, memory: &mut [u8]) -> Result<(), Error> {
        let (width, wave_rows) = (self.sizes.decoder.hidden(), self.sizes.wave_rows(block));
        let (normed, choices, memory) = self.route(block, memory);
        let ([rows, places, starts, first_outputs, hidden, outputs], memory) = cut(memory, self.sizes.mixing(block));
        let groups = Groups::new(choices, block.per_token, [rows, places, starts].map(cast_slice_mut));
        self.store.request(block.bank, groups.sizes());
        if let Some(next) = next.filter(|_| !self.store.is_resident()) {
            self.guess(next, cast_slice_mut(first_outputs), memory);
        }
        self.clock.lap(Operator::Router);

        let (first_outputs, outputs): (&mut [u32], &mut [f32]) =
            (cast_slice_mut(first_outputs), cast_slice_mut(outputs));
        let mut done = 0;
        loop {
            let (mut wave, mut taken) = (Wave::new(), 0);
            let take = |expert| {
                let end = taken + groups.of(expert).len();
                let fits = end <= wave_rows && wave.try_push((expert, taken..end)).is_ok();
                if fits {
                    first_outputs[expert] = (done + taken) as u32;
                    taken = end;
                }
                fits
            };
            if !self.store.take_ready(take)? {
                break;
            }
            self.clock.skip();
            let mut hidden = self.sizes.expert_operands(block)[1].lay_out(hidden, taken);
            self.compute(block.bank, &wave, &groups, &normed, &mut hidden, &mut outputs[done * width..]);
            done += taken;
        }

        self.add(outputs, |row| {
            (row * block.per_token..(row + 1) * block.per_token).map(|index| {
                let Choice { expert, weight } = choices[index];
                ((first_outputs[expert as usize] + groups.places[index]) as usize, weight * block.residual_scale)
            })
        });
        Ok(())
    }

    /// The normed rows and their choices, in the front of `memory`, and the rest of it.
    fn route<'m>(&mut self, block: &Experts, memory: &'m mut [u8]) -> (Activations<'m>, &'m [Choice], &'m mut [u8]) {
        let ([normed, logits, choices], rest) = cut(memory, self.sizes.routing(block));
        let normed = self.normalize(&block.norm, self.sizes.expert_operands(block)[0], normed);
        let (logits, choices) =
            (self.project(Operator::Router, [block.router], &normed, logits), cast_slice_mut(choices));
        let shape = self.sizes.decoder.shape(block.router);
        self.kernels.update_rows(choices, block.per_token, |row, choices| {
            route(&logits[row * shape.padded_rows()..][..shape.rows], choices);
        });
        (normed, choices, rest)
    }

    /// Tells the store what the next layer's router makes of this layer's state. Its better half is nearly always right.
    fn guess(&mut self, next: &Experts, seen: &mut [u32], memory: &mut [u8]) {
        let (_, choices, _) = self.route(next, memory);
        let by_rank = (0..next.per_token.div_ceil(2)).flat_map(|rank| choices[rank..].iter().step_by(next.per_token));
        seen.fill(0);
        let first_sight = |expert: &usize| seen.get_mut(*expert).is_some_and(|seen| std::mem::replace(seen, 1) == 0);
        self.store.guess(next.bank, by_rank.map(|choice| choice.expert as usize).filter(first_sight));
    }

    fn compute(
        &mut self,
        bank: usize,
        wave: &Wave,
        groups: &Groups,
        normed: &Activations,
        hidden: &mut Activations,
        outputs: &mut [f32],
    ) {
        let (mut gated, mut downs) = (ArrayVec::<_, MAX_PRODUCTS>::new(), ArrayVec::<_, MAX_PRODUCTS>::new());
        for (expert, own_rows) in wave {
            let [gate, up, down] = self.store.expert(bank, *expert);
            gated.push(Product { weights: [gate, up], rows: groups.of(*expert) });
            downs.push(Product { weights: down, rows: &self.counting[own_rows.clone()] });
        }
        self.kernels.multiply_gated(&gated, normed, hidden);
        let cost = self.clock.lap(Operator::GateUp);
        for product in &gated {
            product.weights.iter().for_each(|matrix| cost.add_product(matrix.shape(), product.rows.len()));
        }
        self.kernels.multiply(&downs, hidden, outputs);
        let cost = self.clock.lap(Operator::Down);
        downs.iter().for_each(|product| cost.add_product(product.weights.shape(), product.rows.len()));
    }
}
