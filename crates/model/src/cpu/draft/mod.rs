//! Drafters on the CPU: keeping up with the model, and guessing ahead of it.

mod block;
mod next_token;

use std::ops::ControlFlow;
use std::sync::Arc;

use bytemuck::cast_slice_mut;
use rufous_kernels::Whereabouts;

use super::Cpu;
use super::pass::Pass;
use super::scratch::{F32, Sizes, cut, total};
use crate::{Backend, Batch, Choose, Decoder, Drafter, Drafting, Error, Method, Mixer, Seed};

impl Sizes<'_> {
    /// What a drafter needs beside the buffers of its layers.
    pub fn drafting(self, draft: &Drafter) -> usize {
        match &draft.method {
            Method::Model => 0,
            Method::NextToken(head) => total([self.stream()]) + total(self.joining(head)),
            Method::Block(block) => self.block_draft(block),
        }
    }

    pub fn stream(self) -> usize {
        self.rows * self.hidden * F32
    }
}

fn drafter(decoder: &Decoder) -> &Drafter {
    decoder.draft.as_ref().expect("only a back end with a drafter offers to draft")
}

impl Drafting for Cpu {
    fn tap(&mut self, place: usize, batch: &Batch) {
        let decoder = Arc::clone(&self.decoder);
        let (draft, hidden, (pass, _)) = (drafter(&decoder), decoder.hidden(), self.pass(0..self.rows));
        for (taps, stream) in pass.taps.chunks_mut(draft.taps.len() * hidden).zip(pass.residual.chunks(hidden)) {
            taps[place * hidden..][..hidden].copy_from_slice(stream);
        }
        if place + 1 < draft.taps.len() {
            return;
        }
        for range in self.mixer_ranges() {
            let rows = Whereabouts { positions: &batch.positions[range.clone()], page_table: &batch.page_table };
            let (mut pass, memory) = self.pass(range.clone());
            // The model's own stream has yet to give its logits.
            let ([stream], memory) = cut(memory, [pass.sizes.stream()]);
            pass.residual = cast_slice_mut(stream);
            match &draft.method {
                Method::Model => {}
                Method::NextToken(head) => pass.follow_tokens(draft, head, &batch.tokens[range], rows, memory),
                Method::Block(block) => pass.follow_taps(draft, block, rows, memory),
            }
        }
    }

    fn propose(&mut self, seeds: &[Seed], choose: Choose) -> Result<(), Error> {
        let decoder = Arc::clone(&self.decoder);
        match &drafter(&decoder).method {
            Method::Block(block) => self.propose_blocks(drafter(&decoder), block, seeds, choose),
            Method::Model | Method::NextToken(_) => self.propose_in_turn(&decoder, seeds, choose),
        }
    }
}

impl Pass<'_> {
    /// Does as much of a mixer as later tokens need.
    fn remember(&mut self, layer: usize, mixer: &Mixer, rows: Whereabouts, memory: &mut [u8]) {
        match mixer {
            Mixer::Attention(block) => self.remember_keys(layer, block, rows, memory),
            Mixer::Latent(block) => self.attend_latent(layer, block, false, rows, memory),
            Mixer::DeltaNet(block) => self.recur(layer, block, rows, memory),
        }
    }
}

impl Cpu {
    /// A pass of the drafter for each guess.
    fn propose_in_turn(&mut self, decoder: &Decoder, seeds: &[Seed], choose: Choose) -> Result<(), Error> {
        let (draft, mut batch) = (drafter(decoder), Batch::default());
        let mut latest: Vec<_> = seeds.iter().map(|seed| seed.token).collect();
        for depth in 0..seeds.iter().map(|seed| seed.count).max().unwrap_or(0) {
            let going: Vec<_> = (0..seeds.len()).filter(|&index| seeds[index].count > depth).collect();
            batch.clear();
            going.iter().for_each(|&index| seeds[index].push(&mut batch, &[latest[index]], depth, 1));
            let rows = Whereabouts { positions: &batch.positions, page_table: &batch.page_table };

            self.embed(&draft.embedding, &batch)?;
            if let Method::NextToken(head) = &draft.method {
                let (mut pass, memory) = self.pass(0..self.rows);
                pass.join(head, rows, memory);
            }
            let _ = decoder.run(self, decoder.draft_layers(), &batch, &batch.outputs, |_| ControlFlow::Continue(()))?;
            if let Method::NextToken(_) = &draft.method {
                let (mut pass, memory) = self.pass(0..self.rows);
                let ([states], _) = cut(memory, [pass.sizes.stream()]);
                let states = cast_slice_mut(states);
                states.copy_from_slice(pass.residual);
                pass.keep_states(states, &draft.head.norm, rows);
            }
            decoder.read_head(self, &draft.head, going.len(), |row, logits| {
                latest[going[row]] = choose(going[row], logits)
            })?;
        }
        Ok(())
    }
}
