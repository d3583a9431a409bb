//! A layer of experts. Every choice has its own output until all are there, so the order in which experts reach the
//! device changes nothing.

use std::sync::Arc;

use rufous_model::{Decoder, Error, Experts};
use wgpu::Buffer;

use super::{Builder, Pass};
use crate::cache::{Bank, Cache, Guess, slot_bytes};
use crate::kernel::{Kernel, Source, shader};
use crate::product::{Input, Operands, Output, Product, Recipe, RoutedProduct, Routing, Stack, WIDE_JOB_ROWS, Width};
use crate::recorder::{Call, Recorder};
use crate::scratch::{F32, Scratch};

/// An expert, and the bits of its weight.
type Choice = [u32; 2];

/// Columns that a workgroup of `combine.wgsl` takes.
const COMBINED_COLUMNS: usize = 256;

pub(crate) struct ExpertsBlock {
    block: Experts,
    experts: usize,
    hidden: usize,
    norm: Buffer,
    router: Product,
    route: Arc<Kernel>,
    group: Arc<Kernel>,
    gate_up: RoutedProduct,
    down: RoutedProduct,
    combine: Arc<Kernel>,
}

/// The most jobs that `choices` among `experts` can make for the wide kernel.
fn most_jobs(choices: usize, experts: usize) -> usize {
    choices.min(choices / WIDE_JOB_ROWS + experts)
}

impl ExpertsBlock {
    pub fn new(builder: &mut Builder, block: &Experts) -> Result<Self, Error> {
        let (decoder, (norm, normed)) = (builder.decoder, builder.norm(&block.norm)?);
        let bank = &decoder.experts[block.bank];
        let ([gate, up, down], slot_bytes) = (bank[0].map(|part| part.shape), slot_bytes(bank));
        let router = builder.product("router", &[block.router.logits.matrix], normed, Output::Stored(1.0))?;
        let (stack, copies) = (Stack { shapes: &[gate, up], offset: 0 }, block.router.per_token);
        let gate_up = Recipe { name: "experts' gate and up", stack, input: normed, output: Output::Gated, copies };
        let stack = Stack { shapes: &[down], offset: gate.bytes() + up.bytes() };
        let output = Output::Stored(block.residual_scale);
        let down = Recipe { name: "experts' down", stack, input: Input::Plain, output, copies };

        let counts = (Source::new().size("EXPERTS", bank.len()).size("PER_TOKEN", block.router.per_token))
            .size("PADDED_EXPERTS", decoder.shape(block.router.logits.matrix).padded_rows())
            .size("JOB_ROWS", WIDE_JOB_ROWS)
            .size("QUADS", decoder.hidden() / 4);
        let library = &mut builder.library;
        Ok(Self {
            route: library.kernel("choose experts", counts.clone().with(shader!("experts/route"))),
            group: library.kernel("group by expert", counts.clone().with(shader!("experts/group"))),
            combine: library.kernel("combine experts", counts.with(shader!("experts/combine"))),
            gate_up: gate_up.routed(library, slot_bytes, block.router.per_token),
            down: down.routed(library, slot_bytes, 1),
            block: *block,
            experts: bank.len(),
            hidden: decoder.hidden(),
            norm,
            router,
        })
    }

    pub fn scratch(decoder: &Decoder, block: &Experts, rows: usize) -> Scratch<usize> {
        let (bank, choices) = (&decoder.experts[block.bank], rows * block.router.per_token);
        let logits = rows * decoder.shape(block.router.logits.matrix).padded_rows();
        Scratch {
            projected: logits.max(choices * bank[0][0].shape.rows) * F32,
            found: choices * decoder.hidden() * F32,
            // The next layer's guesses follow them.
            choices: 2 * choices * size_of::<Choice>(),
            groups: (3 * most_jobs(choices, bank.len()) + choices) * size_of::<u32>(),
            ..Scratch::default()
        }
    }

    pub fn record(&self, mut pass: Pass, cache: &mut Cache, next: Option<&Self>) -> Result<(), Error> {
        self.choose(&mut pass, 0);
        let demand = (!cache.is_complete()).then(|| self.demand(&mut pass, cache, next));
        let Pass { scratch, rows, width, .. } = pass;
        let choices = rows * self.block.router.per_token;
        let mut jobs = (&scratch.choices, choices);
        if width == Width::Wide {
            jobs = (&scratch.groups, most_jobs(choices, self.experts));
            pass.recorder.dispatch(&self.group, &[&scratch.choices, jobs.0], Call::new(rows, 0, jobs.1), [1; 3]);
        }
        let compute = |recorder: &mut Recorder, bank: &Bank| {
            let routing = Routing { width, jobs, slots: &bank.table };
            let normed = Operands { input: &scratch.residual, norm: &self.norm, output: &scratch.projected };
            for shelf in &bank.shelves {
                self.gate_up.record(recorder, shelf, routing, normed);
                self.down.record(recorder, shelf, routing, Operands::without_norm(&scratch.projected, &scratch.found));
            }
        };
        match demand.transpose()? {
            Some((uses, guess)) => cache.serve(pass.recorder, self.block.bank, &uses, guess, compute)?,
            None => compute(pass.recorder, cache.bank(self.block.bank)),
        }
        let (buffers, across) =
            ([&scratch.choices, &scratch.found, &scratch.residual], self.hidden.div_ceil(COMBINED_COLUMNS));
        pass.recorder.dispatch(&self.combine, &buffers, None, [across, rows, 1]);
        Ok(())
    }

    /// Writes each row's experts, best first, from choice `first` on.
    fn choose(&self, pass: &mut Pass, first: usize) {
        pass.project(&self.router, &self.norm);
        let buffers = [&pass.scratch.projected, &pass.scratch.choices];
        pass.recorder.dispatch(&self.route, &buffers, Call::new(0, first, 0), [pass.rows, 1, 1]);
    }

    /// Waits for how many rows chose each expert, and for what the `next` router makes of this layer's state.
    fn demand(
        &self,
        pass: &mut Pass,
        cache: &mut Cache,
        next: Option<&Self>,
    ) -> Result<(Vec<usize>, Option<Guess>), Error> {
        let (per_token, count) = (self.block.router.per_token, pass.rows * self.block.router.per_token);
        let next = next.filter(|next| (next.experts, next.block.router.per_token) == (self.experts, per_token));
        let mut choices = vec![Choice::default(); if next.is_some() { 2 * count } else { count }];
        if let Some(next) = next {
            next.choose(pass, count);
        }
        pass.recorder.start_reading(&pass.scratch.choices, size_of_val(&*choices));
        let sent = cache.send_guess(pass.recorder);
        pass.recorder.finish_reading(&mut choices).and(sent)?;
        if choices.iter().any(|&[expert, _]| expert as usize >= self.experts) {
            return Err(pass.recorder.device.fail("it chose an expert that does not exist"));
        }

        let ((chosen, guessed), mut uses) = (choices.split_at(count), vec![0; self.experts]);
        chosen.iter().for_each(|&[expert, _]| uses[expert as usize] += 1);
        let guess = next.map(|next| {
            let mut seen = vec![false; self.experts];
            let by_rank = (0..per_token).flat_map(|rank| guessed[rank..].iter().step_by(per_token));
            let experts = by_rank.map(|&[expert, _]| expert as usize);
            let experts = experts.filter(|&expert| !std::mem::replace(&mut seen[expert], true)).collect();
            Guess { bank: next.block.bank, experts }
        });
        Ok((uses, guess))
    }
}
