//! Attention over paged keys and values.

mod kv;
mod softmax;

pub use kv::{KvFormat, KvLayout, PAGE_TOKENS};

use crate::Kernels;
use crate::disjoint::Disjoint;
use crate::isa::with_isa;

/// The head counts and size of one attention layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heads {
    pub queries: usize,
    pub key_values: usize,
    /// A multiple of 16, up to `MAX_SIZE`.
    pub size: usize,
}

impl Heads {
    pub const MAX_SIZE: usize = 512;
}

/// Where one row of a batch stands. Rows of one sequence are adjacent and in order.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Position {
    /// The token's index in its sequence.
    pub index: u32,
    /// Where the sequence's page numbers start in the batch's page table.
    pub first_page: u32,
}

/// Rotary position embedding for the rows of a batch.
#[derive(Clone, Copy)]
pub struct Rotation<'a> {
    /// For each row, the cosine of each pair's angle and then each sine.
    pub table: &'a [f32],
    /// Whether a pair is two neighbours, rather than the same place in each half of the head.
    pub adjacent: bool,
}

impl Rotation<'_> {
    fn apply(self, row: usize, head: &mut [f32]) {
        let pairs = head.len() / 2;
        let (cosines, sines) = self.table[row * head.len()..][..head.len()].split_at(pairs);
        let turn = |(a, b): (&mut f32, &mut f32), (cos, sin): (&f32, &f32)| {
            (*a, *b) = (*a * cos - *b * sin, *a * sin + *b * cos);
        };
        let angles = cosines.iter().zip(sines);
        if self.adjacent {
            head.as_chunks_mut().0.iter_mut().zip(angles).for_each(|([a, b], angle)| turn((a, b), angle));
        } else {
            let (first, second) = head.split_at_mut(pairs);
            first.iter_mut().zip(second).zip(angles).for_each(|(pair, angle)| turn(pair, angle));
        }
    }
}

/// A batch's projections, before rotation. Rows are padded to whole runs, as products write them.
#[derive(Clone, Copy)]
pub struct Qkv<'a> {
    pub queries: &'a [f32],
    pub keys: &'a [f32],
    pub values: &'a [f32],
    pub positions: &'a [Position],
    pub page_table: &'a [u32],
    pub rotation: Rotation<'a>,
}

impl<'a> Qkv<'a> {
    /// One head of one row of `projection`, which is one of the three.
    fn head(&self, projection: &'a [f32], row: usize, head: usize, size: usize) -> &'a [f32] {
        &projection[row * (projection.len() / self.positions.len()) + head * size..][..size]
    }
}

/// Queries computed together, so that they share each load of a key or value.
const QUERIES_PER_TASK: usize = 6;

impl Kernels {
    /// Writes the batch's keys and values into their pages of `cache`.
    pub fn remember(&mut self, qkv: Qkv, layout: KvLayout, cache: &mut [u8]) {
        let (heads, cache) = (layout.heads, Disjoint::new(cache));
        self.pool.run(heads.key_values, |head, _| {
            let mut key = [0.0; Heads::MAX_SIZE];
            let key = &mut key[..heads.size];
            for (row, position) in qkv.positions.iter().enumerate() {
                let index = position.index as usize;
                let page = qkv.page_table[position.first_page as usize + index / PAGE_TOKENS];
                // SAFETY: a task writes only its own head, which the layout keeps apart from the others.
                let slab = unsafe { cache.part(layout.head_offset(page, head), layout.head_bytes()) };
                key.copy_from_slice(qkv.head(qkv.keys, row, head, heads.size));
                qkv.rotation.apply(row, key);
                layout.write(slab, index % PAGE_TOKENS, key, qkv.head(qkv.values, row, head, heads.size));
            }
        });
    }

    /// Fills `output` with what each query finds among its sequence's tokens up to its own, once they are in `cache`.
    pub fn attend(&mut self, qkv: Qkv, scale: f32, layout: KvLayout, cache: &[u8], output: &mut [f32]) {
        let (set, heads, output) = (self.set, layout.heads, Disjoint::new(output));
        // A key-value head serves `group` queries of each row. They are numbered row by row.
        let group = heads.queries / heads.key_values;
        let queries = qkv.positions.len() * group;
        let per_task = if group < QUERIES_PER_TASK { QUERIES_PER_TASK / group * group } else { QUERIES_PER_TASK };
        // Rather than leave threads idle, a head's queries are split, and its history is read from the shared cache.
        let per_task = per_task.min((queries * heads.key_values).div_ceil(self.threads())).max(1);
        let tasks_per_head = queries.div_ceil(per_task);
        self.pool.run(heads.key_values * tasks_per_head, |task, _| {
            let (head, mut first) = (task / tasks_per_head, task % tasks_per_head * per_task);
            let (end, pages_of) =
                (queries.min(first + per_task), |query: usize| qkv.positions[query / group].first_page);
            while first < end {
                let count = (first..end).take_while(|&query| pages_of(query) == pages_of(first)).count();
                let pages = &qkv.page_table[pages_of(first) as usize..];
                let query = |index: usize| {
                    let (row, query_head) = ((first + index) / group, head * group + (first + index) % group);
                    // SAFETY: each query belongs to one task.
                    let state = unsafe { output.part((row * heads.queries + query_head) * heads.size, heads.size) };
                    state.copy_from_slice(qkv.head(qkv.queries, row, query_head, heads.size));
                    qkv.rotation.apply(row, state);
                    softmax::Query { state, tokens: qkv.positions[row].index as usize + 1 }
                };
                let history = softmax::History { layout, cache, pages, head, scale };
                with_isa!(set, isa => softmax::attend(isa, history, count, query));
                first += count;
            }
        });
    }
}
