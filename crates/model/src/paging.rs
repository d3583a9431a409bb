//! Where each layer keeps what it remembers of a sequence.
//!
//! All of it lies in one pool of equal pages. A sequence has some for its *state*, whose size is fixed, and one more for
//! every [`PAGE_TOKENS`] tokens.

use std::cmp::Reverse;

use rufous_kernels::{KvFormat, KvLayout, PAGE_TOKENS, Pieces, SharedKeys};

use crate::{Attention, Cost, Decoder, DeltaNet, Drafter, LatentAttention, Method, Mixer};

/// Pieces start on cache lines.
const ALIGNMENT: usize = 64;

#[derive(Clone, Debug)]
pub struct Paging {
    pub format: KvFormat,
    pub page_bytes: usize,
    pub state_pages: usize,
    /// Each layer's slabs; or its latents and its indexer's keys; or its matrices and journals.
    pub layers: Vec<[Pieces; 2]>,
    /// The state of each token, where a drafter starts from those.
    pub states: Pieces,
}

#[derive(Clone, Copy, Default)]
struct Need {
    pieces: usize,
    bytes: usize,
    in_state: bool,
}

impl Need {
    fn shared(format: KvFormat, width: usize) -> Self {
        Self { pieces: 1, bytes: PAGE_TOKENS * SharedKeys::row_bytes(format, width), in_state: false }
    }
}

impl Paging {
    pub fn new(decoder: &Decoder, format: KvFormat) -> Self {
        let mut needs: Vec<_> = decoder.all_layers().map(|layer| needs(decoder, &layer.mixer, format)).collect();
        let keeps_states = matches!(decoder.draft, Some(Drafter { method: Method::NextToken(_), .. }));
        needs.push([
            if keeps_states { Need::shared(format, decoder.hidden()) } else { Need::default() },
            Need::default(),
        ]);
        let all = || needs.as_flattened().iter();
        let for_tokens = all().filter(|need| !need.in_state).map(|need| need.pieces * need.bytes).sum();
        let page_bytes = all().map(|need| need.bytes).fold(for_tokens, usize::max).next_multiple_of(ALIGNMENT);

        let (mut layers, mut state_pages) = (vec![[Pieces::default(); 2]; needs.len()], 0);
        for in_state in [true, false] {
            let (mut page, mut offset) = (state_pages, 0);
            let places = layers.as_flattened_mut().iter_mut().zip(all());
            let mut places: Vec<_> = places.filter(|(_, need)| need.pieces > 0 && need.in_state == in_state).collect();
            // Pieces of one size leave the fewest gaps.
            places.sort_by_key(|(_, need)| Reverse(need.bytes));
            for (place, need) in places {
                *place = Pieces { bytes: need.bytes, page_bytes, page, offset };
                (page, offset) = place.locate(need.pieces - 1);
                offset += need.bytes;
                if in_state {
                    state_pages = page + 1;
                }
            }
        }
        let [states, _] = layers.pop().unwrap_or_default();
        Self { format, page_bytes, state_pages, layers, states }
    }

    /// What it takes `layer` to recall its memory for the token at `position`, which leaves out its matrices.
    pub fn mixing_cost(&self, decoder: &Decoder, layer: usize, position: usize) -> Cost {
        let ([own, index], tokens) = (self.layers[layer].map(|pieces| pieces.bytes), position + 1);
        let (bytes, multiply_adds) = match &decoder.layer(layer).mixer {
            Mixer::Attention(Attention { heads, window, .. }) => {
                let seen = tokens.min(window.unwrap_or(tokens));
                (seen * heads.key_values * own / PAGE_TOKENS, seen * 2 * heads.queries * heads.size)
            }
            Mixer::Latent(block @ LatentAttention { heads, .. }) => {
                let seen = tokens.min(decoder.chosen_tokens().unwrap_or(tokens));
                let scored = if seen < tokens { tokens } else { 0 };
                let queries = block.indexer().map_or(0, |indexer| decoder.shape(indexer.query).rows);
                let per_token = heads.count * (2 * heads.latent + heads.rotary);
                ((seen * own + scored * index) / PAGE_TOKENS, seen * per_token + scored * queries)
            }
            // The state is read, and written back.
            Mixer::DeltaNet(DeltaNet { heads, .. }) => {
                (2 * heads.keys * own, 4 * heads.values * heads.key_size * heads.value_size)
            }
        };
        Cost { bytes: bytes as u64, f32_multiply_adds: multiply_adds as u64, ..Cost::default() }
    }
}

fn needs(decoder: &Decoder, mixer: &Mixer, format: KvFormat) -> [Need; 2] {
    let shared = |width| Need::shared(format, width);
    match mixer {
        Mixer::Attention(block) => {
            let pieces = block.heads.key_values * block.window.map_or(1, KvLayout::ring_slabs);
            let bytes = KvLayout::slab_bytes(format, block.heads);
            [Need { pieces, bytes, in_state: block.window.is_some() }, Need::default()]
        }
        Mixer::Latent(block) => [
            shared(block.heads.latent + block.heads.rotary),
            block.indexer().map_or_else(Need::default, |indexer| shared(decoder.shape(indexer.key).rows)),
        ],
        Mixer::DeltaNet(block) => {
            block.heads.piece_bytes().map(|bytes| Need { pieces: block.heads.keys, bytes, in_state: true })
        }
    }
}
