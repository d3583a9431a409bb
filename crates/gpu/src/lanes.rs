//! How a page is laid out on the device.
//!
//! No buffer could hold the whole pool, so a page is cut into *lanes*, each with a buffer of its own: one for whatever
//! a layer keeps of every token. The fixed state of the other layers is dealt out among those lanes, in a sequence's
//! state pages.

use rufous_kernels::KvFormat;
use rufous_model::{Decoder, Mixer};

use crate::blocks::{AttentionBlock, DeltaBlock, LatentBlock};
use crate::kernel::{Source, shader};

/// The size of the only lane of a model that keeps nothing of every token.
const LONE_LANE_BYTES: usize = 64 << 10;

/// What a layer remembers.
#[derive(Clone, Copy)]
pub(crate) enum Need {
    /// For the tokens of a page.
    Tokens { bytes: usize },
    /// For a sequence. No piece straddles two pages.
    State { pieces: usize, bytes: usize },
}

/// Where it does so.
#[derive(Clone, Copy)]
pub(crate) struct Home {
    pub lane: usize,
    page_bytes: usize,
    /// The number of its first piece, were the lane full of pieces of that size.
    pub first_piece: usize,
}

impl Home {
    /// WGSL that finds its pages and pieces, in elements of `element_bytes`.
    pub fn source(self, element_bytes: usize) -> Source {
        let source = Source::default().with(shader!("batch")).with(shader!("pages/lane"));
        source.size("PAGE_SIZE", self.page_bytes / element_bytes)
    }

    /// The same, with `recall` and `store` for quads in `format`.
    pub fn source_in(self, format: KvFormat) -> Source {
        match format {
            KvFormat::F32 => self.source(16).with(shader!("pages/f32")),
            KvFormat::F16 => self.source(8).with(shader!("pages/f16")),
            KvFormat::Int8 => self.source(4).with(shader!("pages/int8")),
        }
    }
}

pub(crate) struct Lanes {
    /// Each lane's share of a page.
    pub bytes: Vec<usize>,
    pub state_pages: usize,
    /// For each layer, one for each of its needs.
    pub homes: Vec<Vec<Home>>,
}

impl Lanes {
    pub fn new(decoder: &Decoder, format: KvFormat) -> Self {
        let needs = decoder.layers.iter().map(|layer| match &layer.mixer {
            Mixer::Attention(block) => vec![AttentionBlock::need(block, format)],
            Mixer::Latent(block) => LatentBlock::needs(decoder, block, format),
            Mixer::DeltaNet(block) => vec![DeltaBlock::need(block)],
        });
        Self::meeting(&needs.collect::<Vec<_>>())
    }

    fn meeting(needs: &[Vec<Need>]) -> Self {
        let (mut lanes, mut largest_piece) = (Vec::new(), 0);
        for &need in needs.iter().flatten() {
            match need {
                Need::Tokens { bytes } => lanes.push(bytes),
                Need::State { bytes, .. } => largest_piece = largest_piece.max(bytes),
            }
        }
        if lanes.is_empty() {
            lanes.push(LONE_LANE_BYTES);
        }
        lanes.iter_mut().for_each(|bytes| *bytes = largest_piece.max(*bytes));

        // Where the state so far ends in each lane: a page, and an offset in it.
        let (mut ends, mut next_lane) = (vec![(0, 0); lanes.len()], 0);
        let mut house = |need: &Need| match *need {
            Need::Tokens { .. } => {
                next_lane += 1;
                Home { lane: next_lane - 1, page_bytes: lanes[next_lane - 1], first_piece: 0 }
            }
            Need::State { pieces, bytes } => {
                let lane = (0..lanes.len()).min_by_key(|&lane| ends[lane]).expect("there is a lane");
                let ((page, offset), per_page) = (ends[lane], lanes[lane] / bytes);
                let first_piece = page * per_page + usize::div_ceil(offset, bytes).min(per_page);
                ends[lane] = ((first_piece + pieces) / per_page, (first_piece + pieces) % per_page * bytes);
                Home { lane, page_bytes: lanes[lane], first_piece }
            }
        };
        let homes = needs.iter().map(|needs| needs.iter().map(&mut house).collect()).collect();
        let state_pages = ends.iter().map(|&(page, offset)| page + usize::from(offset > 0)).fold(0, usize::max);
        Self { bytes: lanes, state_pages, homes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_state_lie_apart_and_within_the_state_pages() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut need = |_| match random.u8(..3) {
                0 => vec![Need::Tokens { bytes: 16 * random.usize(1..20) }],
                _ => vec![Need::State { pieces: random.usize(1..9), bytes: 16 * random.usize(1..12) }],
            };
            let needs: Vec<_> = (0..6).map(&mut need).collect();
            let (lanes, mut taken) = (Lanes::meeting(&needs), Vec::new());
            for (need, home) in needs.iter().flatten().zip(lanes.homes.iter().flatten()) {
                let Need::State { pieces, bytes } = *need else { continue };
                let per_page = lanes.bytes[home.lane] / bytes;
                for piece in home.first_piece..home.first_piece + pieces {
                    assert!(piece / per_page < lanes.state_pages);
                    let start = piece % per_page * bytes;
                    taken.extend((start..start + bytes).step_by(16).map(|at| (home.lane, piece / per_page, at)));
                }
            }
            taken.sort_unstable();
            assert!(taken.windows(2).all(|pair| pair[0] != pair[1]));
        }
    }
}
