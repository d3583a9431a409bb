//! Attention against the textbook formula in double precision.

use rufous_kernels::{
    Heads, InstructionSet, Kernels, KvFormat, KvLayout, PAGE_TOKENS, Pieces, Position, Qkv, Whereabouts,
};

/// More than two spans.
const TOKENS: usize = 530;
const SCALE: f32 = 0.4;

struct Case {
    heads: Heads,
    window: Option<usize>,
    sinks: Option<Vec<f32>>,
    queries: Vec<f32>,
    keys: Vec<f32>,
    values: Vec<f32>,
}

impl Case {
    fn new(heads: Heads, window: Option<usize>) -> Self {
        let mut random = fastrand::Rng::with_seed(5);
        let mut rows = |count: usize| (0..TOKENS * count * heads.size).map(|_| random.f32() * 3.0 - 1.5).collect();
        let sinks = window.map(|_| (0..heads.queries).map(|head| head as f32 - 1.0).collect());
        Self {
            heads,
            window,
            sinks,
            queries: rows(heads.queries),
            keys: rows(heads.key_values),
            values: rows(heads.key_values),
        }
    }

    fn run(&self, kernels: &mut Kernels, format: KvFormat, chunk: usize) -> Vec<f32> {
        let (heads, size) = (self.heads, self.heads.size);
        // A window's ring spills over several pages.
        let bytes = KvLayout::slab_bytes(format, heads);
        let slabs = Pieces { bytes, page_bytes: 128 + heads.key_values * bytes, page: 0, offset: 64 };
        let layout = KvLayout { format, heads, window: self.window, slabs };
        let page_table: Vec<u32> = (0..TOKENS.div_ceil(PAGE_TOKENS) as u32).rev().collect();
        // Pages are reused without being cleared, so they may hold anything, NaN too.
        let mut cache = vec![u32::MAX; page_table.len() * slabs.page_bytes / 4];
        let mut output = vec![0.0; self.queries.len()];
        for (start, output) in (0..).step_by(chunk).zip(output.chunks_mut(chunk * heads.queries * size)) {
            let end = TOKENS.min(start + chunk);
            let positions: Vec<_> =
                (start..end).map(|index| Position { index: index as u32, first_page: 0, sure: end as u32 }).collect();
            let [queries, keys, values] = [&self.queries, &self.keys, &self.values]
                .map(|rows| &rows[rows.len() / TOKENS * start..rows.len() / TOKENS * end]);
            let qkv = Qkv {
                queries,
                query_step: size,
                keys,
                values,
                scale: SCALE,
                sinks: self.sinks.as_deref(),
                mutual: false,
            };
            let rows = Whereabouts { positions: &positions, page_table: &page_table };
            kernels.attend(qkv, rows, layout, bytemuck::cast_slice_mut(&mut cache), output);
        }
        output
    }

    fn textbook(&self, token: usize, head: usize) -> Vec<f64> {
        let Heads { queries, key_values, size } = self.heads;
        let at = |earlier: usize| (earlier * key_values + head / (queries / key_values)) * size;
        let query = &self.queries[(token * queries + head) * size..][..size];
        let score = |earlier| query.iter().zip(&self.keys[at(earlier)..]).map(|(q, k)| f64::from(q * k)).sum::<f64>();
        let seen = || self.window.map_or(0, |window| (token + 1).saturating_sub(window))..=token;
        let weights: Vec<f64> = seen().map(|earlier| (score(earlier) * f64::from(SCALE)).exp()).collect();
        let total = weights.iter().sum::<f64>() + self.sinks.as_ref().map_or(0.0, |sinks| f64::from(sinks[head]).exp());
        let weighted = |component| {
            seen().zip(&weights).map(|(t, weight)| weight * f64::from(self.values[at(t) + component])).sum::<f64>()
        };
        (0..size).map(|component| weighted(component) / total).collect()
    }
}

#[test]
fn attention_is_close_to_the_formula_and_identical_in_any_chunks() {
    for (queries, key_values, size, window) in
        [(4, 2, 48, None), (7, 1, 16, None), (2, 2, 96, Some(300)), (4, 2, 16, Some(65)), (1, 1, 16, Some(2))]
    {
        let case = Case::new(Heads { queries, key_values, size }, window);
        for (format, tolerance) in [(KvFormat::F32, 1e-5), (KvFormat::F16, 3e-3), (KvFormat::Int8, 4e-2)] {
            let expected = case.run(&mut Kernels::new(InstructionSet::PORTABLE, 1).unwrap(), format, TOKENS);
            for (token, head) in [0, 1, 63, 64, 255, 256, 300, TOKENS - 1].into_iter().zip((0..queries).cycle()) {
                let found = &expected[(token * queries + head) * size..][..size];
                for (found, wanted) in found.iter().zip(case.textbook(token, head)) {
                    assert!(
                        (f64::from(*found) - wanted).abs() < tolerance,
                        "{format:?} at {token}: {found}, not {wanted}"
                    );
                }
            }
            for set in InstructionSet::available() {
                // The reference is slow, and has been run in one chunk.
                for &chunk in if set.name() == "portable" { &[][..] } else { &[1, 5, 101] } {
                    let found = case.run(&mut Kernels::new(set, 2).unwrap(), format, chunk);
                    assert!(found == expected, "{format:?}, {:?}, chunks of {chunk}, {}", case.heads, set.name());
                }
            }
        }
    }
}
