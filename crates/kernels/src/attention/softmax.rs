//! The arithmetic of attention for a few queries of one sequence and one key-value head.
//!
//! The history is cut into spans at fixed positions. Each span gives a query its own largest score, sum of weights and
//! weighted values, and spans are merged in order. Tokens that a query does not see get a weight of exactly zero, so
//! sharing the work with other queries cannot change its result.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::kv::{KvLayout, load_elements};
use crate::PAGE_TOKENS;
use crate::isa::{Floats, Isa, LANES, kernel, prefetch};
use crate::row::{Vector, vectors, vectors_mut};

const SPAN_PAGES: usize = 4;
const SPAN: usize = SPAN_PAGES * PAGE_TOKENS;

/// Queries that share each load of a key or value, and those that share each read of it from memory.
pub(super) const PASS_QUERIES: usize = 6;
pub(super) const MOST_QUERIES: usize = 96;

pub(super) struct Query<'a> {
    pub values: &'a [f32],
    /// Those that it sees.
    pub tokens: Range<usize>,
    pub sink: Option<f32>,
    pub result: &'a mut [f32],
}

/// One head's keys and values in one sequence.
#[derive(Clone, Copy)]
pub(super) struct History<'a> {
    pub layout: KvLayout,
    pub cache: &'a [u8],
    pub pages: &'a [u32],
    pub head: usize,
    pub scale: f32,
}

/// Attends with `count` queries, in order of position. Every pass over a span after the first finds it in the cache.
pub(super) fn attend<'a, I: Isa>(
    isa: I,
    history: History,
    count: usize,
    query: impl Fn(usize) -> Query<'a>,
    spare: &mut [Vector],
) {
    let mut queries: ArrayVec<_, MOST_QUERIES> = (0..count).map(query).map(Running::start).collect();
    let (pages, per_pass) = (pages_seen(&queries), count.div_ceil(count.div_ceil(PASS_QUERIES)));
    for span in pages.start / SPAN_PAGES..pages.end.div_ceil(SPAN_PAGES) {
        for (index, queries) in queries.chunks_mut(per_pass).enumerate() {
            let span = Span { number: span, is_cached: index > 0 };
            // As many vectors at a time as leave room in the registers for their sums.
            macro_rules! pass_with {
                ($queries:literal, $vectors:literal) => {
                    if const { I::ROOMY } {
                        pass::<I, $queries, 4>(isa, history, span, queries, spare)
                    } else {
                        pass::<I, $queries, $vectors>(isa, history, span, queries, spare)
                    }
                };
            }
            match queries.len() {
                1 => pass_with!(1, 2),
                2 => pass_with!(2, 2),
                3 => pass_with!(3, 1),
                4 => pass_with!(4, 1),
                5 => pass_with!(5, 1),
                _ => pass_with!(6, 1),
            }
        }
    }
    for Running { query, merged } in queries {
        let factor = merged.total.recip();
        query.result.iter_mut().for_each(|value| *value *= factor);
    }
}

#[derive(Clone, Copy)]
struct Span {
    number: usize,
    /// Whether an earlier pass has read it.
    is_cached: bool,
}

/// A query whose result holds the spans merged so far.
struct Running<'a> {
    query: Query<'a>,
    merged: Softmax,
}

impl<'a> Running<'a> {
    fn start(query: Query<'a>) -> Self {
        query.result.fill(0.0);
        let nothing = Softmax { largest: f32::NEG_INFINITY, total: 0.0 };
        Self { merged: query.sink.map_or(nothing, |largest| Softmax { largest, total: 1.0 }), query }
    }
}

fn pages_seen(queries: &[Running]) -> Range<usize> {
    queries[0].query.tokens.start / PAGE_TOKENS..queries[queries.len() - 1].query.tokens.end.div_ceil(PAGE_TOKENS)
}

/// Merges what the queries see of one span into their results.
fn pass<I: Isa, const QUERIES: usize, const VECTORS: usize>(
    isa: I,
    history: History,
    Span { number: span, is_cached }: Span,
    queries: &mut [Running],
    spare: &mut [Vector],
) {
    let queries: &mut [Running; QUERIES] = &mut queries.as_chunks_mut().0[0];
    let (layout, size, plane) = (history.layout, history.layout.heads.size, history.layout.plane_bytes());
    let (seen, end) = (pages_seen(queries), queries[QUERIES - 1].query.tokens.end);
    let (first_page, next_page) = (seen.start.max(span * SPAN_PAGES), (span + 1) * SPAN_PAGES);
    if first_page >= seen.end.min(next_page) {
        return;
    }
    let slab = |page: usize| &history.cache[layout.slab(history.pages, page, history.head)..][..layout.slabs.bytes];
    // The planes at `offset` in the slabs of a span's pages. Past the last page come the next head's, for the next task.
    let planes = |first_page: usize, offset: usize| {
        let (first_page, offset) =
            if first_page < seen.end { (first_page, offset) } else { (seen.start, offset + layout.slabs.bytes) };
        let starts =
            std::array::from_fn(|page| slab((first_page + page).min(seen.end - 1)).as_ptr().wrapping_add(offset));
        Ahead { starts, pages: SPAN_PAGES.min(seen.end - first_page), page: 0, offset: 0 }
    };
    let (weights, found) = spare.as_flattened_mut().split_at_mut(QUERIES * SPAN);
    let weights: &mut [[f32; SPAN]; QUERIES] = weights.as_chunks_mut().0.try_into().expect("cut to this size");
    let mut found = found.chunks_mut(size);
    let mut found: [_; QUERIES] = std::array::from_fn(|_| found.next().expect("the workspace is large enough"));

    let start = first_page * PAGE_TOKENS;
    let length = end.min(next_page * PAGE_TOKENS) - start;
    let pages = (0..length.div_ceil(PAGE_TOKENS)).map(|page| {
        let offset = page * PAGE_TOKENS;
        (slab(first_page + page), offset..length.min(offset + PAGE_TOKENS))
    });
    let (mut ahead, factors) = (planes(first_page, plane), queries.each_ref().map(|running| running.query.values));
    for (slab, range) in pages.clone() {
        let keys = Plane { elements: &slab[..plane], width: PAGE_TOKENS, ahead: &mut ahead, is_cached };
        let scores = weights.each_mut().map(|row| &mut row[range.start..range.end.next_multiple_of(LANES)]);
        keys.combine::<I, QUERIES, VECTORS>(isa, layout, factors, true, scores);
        rescale(weights, range.start, slab[2 * plane..].get(..4 * PAGE_TOKENS));
    }
    let spans: [_; QUERIES] = std::array::from_fn(|index| {
        let Range { start: first, end } = queries[index].query.tokens;
        let [first, end] = [first, end].map(|token| token.saturating_sub(start).min(length));
        (first < end)
            .then(|| weigh(isa, &mut weights[index][..length.next_multiple_of(LANES)], first..end, history.scale))
    });
    let mut ahead = planes(next_page, 0);
    for (slab, range) in pages {
        rescale(weights, range.start, slab[2 * plane..].get(4 * PAGE_TOKENS..8 * PAGE_TOKENS));
        let values = Plane { elements: &slab[plane..][..plane], width: size, ahead: &mut ahead, is_cached };
        let (factors, sums) =
            (weights.each_ref().map(|row| &row[range.clone()]), found.each_mut().map(|row| &mut **row));
        values.combine::<I, QUERIES, VECTORS>(isa, layout, factors, range.start == 0, sums);
    }
    for (index, Running { query, merged }) in queries.iter_mut().enumerate() {
        if let Some(span) = spans[index] {
            merged.merge(isa, span, found[index], query.result);
        }
    }
}

/// Applies a page's per-token scales, if its format has them.
fn rescale(weights: &mut [[f32; SPAN]], first: usize, scales: Option<&[u8]>) {
    let Some(scales) = scales else { return };
    for row in weights {
        row[first..]
            .iter_mut()
            .zip(bytemuck::cast_slice::<u8, f32>(scales))
            .for_each(|(weight, scale)| *weight *= scale);
    }
}

/// Requests the planes that the next stage will read, all side by side, which memory delivers faster than one by one.
#[derive(Clone, Copy)]
struct Ahead {
    starts: [*const u8; SPAN_PAGES],
    pages: usize,
    page: usize,
    offset: usize,
}

impl Ahead {
    #[inline(always)]
    fn request(&mut self, bytes: usize) {
        for line in 0..bytes.div_ceil(64) {
            prefetch(self.starts[self.page % SPAN_PAGES].wrapping_add(self.offset + 64 * line));
        }
        (self.page, self.offset) =
            if self.page + 1 < self.pages { (self.page + 1, self.offset) } else { (0, self.offset + bytes) };
    }
}

/// A page's keys or values: rows of `width` elements.
struct Plane<'a> {
    elements: &'a [u8],
    width: usize,
    ahead: &'a mut Ahead,
    is_cached: bool,
}

impl Plane<'_> {
    /// Adds each row, in order and times its factor, to each query's `sums`, which start at zero if `fresh`.
    fn combine<I: Isa, const QUERIES: usize, const VECTORS: usize>(
        self,
        isa: I,
        layout: KvLayout,
        factors: [&[f32]; QUERIES],
        fresh: bool,
        mut sums: [&mut [f32]; QUERIES],
    ) {
        let columns = sums[0].len();
        let grouped = columns - columns % (VECTORS * LANES);
        macro_rules! with_elements_of {
            ($bytes:literal) => {
                kernel!(isa, {
                    let mut ahead = *self.ahead;
                    for column in (0..grouped).step_by(VECTORS * LANES) {
                        self.combine_columns::<I, $bytes, QUERIES, VECTORS>(
                            isa, column, factors, fresh, &mut sums, &mut ahead,
                        );
                    }
                    for column in (grouped..if VECTORS > 1 { columns } else { 0 }).step_by(LANES) {
                        self.combine_columns::<I, $bytes, QUERIES, 1>(
                            isa, column, factors, fresh, &mut sums, &mut ahead,
                        );
                    }
                    *self.ahead = ahead;
                })
            };
        }
        match layout.format.element_bytes() {
            1 => with_elements_of!(1),
            2 => with_elements_of!(2),
            _ => with_elements_of!(4),
        }
    }

    #[inline(always)]
    fn combine_columns<I: Isa, const BYTES: usize, const QUERIES: usize, const VECTORS: usize>(
        &self,
        isa: I,
        column: usize,
        factors: [&[f32]; QUERIES],
        fresh: bool,
        sums: &mut [&mut [f32]; QUERIES],
        ahead: &mut Ahead,
    ) {
        let (rows, stride, step) = (factors[0].len(), self.width * BYTES, VECTORS * LANES * BYTES);
        assert!(column * BYTES + step <= stride && rows * stride <= self.elements.len());
        let mut totals = [[Floats::splat(isa, 0.0); VECTORS]; QUERIES];
        for query in 0..QUERIES {
            assert!(factors[query].len() == rows);
            for vector in 0..if fresh { 0 } else { VECTORS } {
                totals[query][vector] = Floats::load(isa, &sums[query][column..].as_chunks().0[vector]);
            }
        }
        for row in 0..rows {
            let at = row * stride + column * BYTES;
            // SAFETY: the first assertion covers every row.
            let elements = unsafe { self.elements.get_unchecked(at..at + step) };
            // Few queries have time to spare for requests that may be needless.
            if QUERIES <= 4 || !self.is_cached {
                ahead.request(step);
            }
            for vector in 0..VECTORS {
                let elements = load_elements::<I, BYTES>(isa, &elements[vector * LANES * BYTES..]);
                for query in 0..QUERIES {
                    // SAFETY: every query has `rows` factors, as asserted.
                    let factor = unsafe { *factors[query].get_unchecked(row) };
                    totals[query][vector] = elements.scale_add(factor, totals[query][vector]);
                }
            }
        }
        for query in 0..QUERIES {
            for vector in 0..VECTORS {
                totals[query][vector].store(&mut sums[query][column..].as_chunks_mut().0[vector]);
            }
        }
    }
}

/// Softmax weights are `exp(score - largest)`, and add up to `total`.
#[derive(Clone, Copy)]
struct Softmax {
    largest: f32,
    total: f32,
}

/// Turns the `seen` dot products into softmax weights, and the rest into zeros.
fn weigh<I: Isa>(isa: I, scores: &mut [f32], seen: Range<usize>, scale: f32) -> Softmax {
    let (visible, hidden) = scores.split_at_mut(seen.end.next_multiple_of(LANES));
    visible[..seen.start].fill(f32::NEG_INFINITY);
    visible[seen.end..].fill(f32::NEG_INFINITY);
    hidden.fill(0.0);
    kernel!(isa, {
        let vectors = visible.as_chunks_mut().0;
        let (mut largest, mut total) = (Floats::splat(isa, f32::NEG_INFINITY), Floats::splat(isa, 0.0));
        for scores in &*vectors {
            largest = largest.max(Floats::load(isa, scores));
        }
        let largest = largest.max_lanes() * scale;
        for scores in vectors {
            let weights = (Floats::load(isa, scores) * scale + -largest).exp();
            weights.store(scores);
            total = total + weights;
        }
        Softmax { largest, total: total.sum_lanes() }
    })
}

impl Softmax {
    /// Takes in another `span`, and adds what it `found` to `result`.
    fn merge<I: Isa>(&mut self, isa: I, span: Softmax, found: &[f32], result: &mut [f32]) {
        kernel!(isa, {
            let largest = self.largest.max(span.largest);
            let old = Floats::splat(isa, self.largest - largest).exp();
            let new = Floats::splat(isa, span.largest - largest).exp();
            *self = Softmax { largest, total: old.scale_add(self.total, new * span.total).max_lanes() };
            for (result, found) in vectors_mut(result).iter_mut().zip(vectors(found)) {
                old.mul_add(Floats::load(isa, result), new * Floats::load(isa, found)).store(result);
            }
        })
    }
}
