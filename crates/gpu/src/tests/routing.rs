//! Choosing among more experts than the small checkpoints have.

use super::device;
use crate::kernel::{Library, Source, shader};
use crate::recorder::{Call, Recorder};

const EXPERTS: usize = 300;
const PER_TOKEN: usize = 8;

#[test]
#[ignore = "needs an adapter"]
fn the_largest_logits_win_and_ties_go_to_the_lower_index() {
    let (device, mut random) = (device(), fastrand::Rng::with_seed(6));
    let recorder = &mut Recorder::new(&device);
    let source = Source::new().with(shader!("experts/route")).size("PER_TOKEN", PER_TOKEN);
    let kernel = Library::default().kernel("test", source.size("EXPERTS", EXPERTS).size("PADDED_EXPERTS", EXPERTS));
    // The fewer levels a row has, the more ties.
    let mut row = |levels: u32| [(); EXPERTS].map(|()| random.u32(..levels) as f32 / levels as f32 * 8.0 - 7.5);
    let rows = [row(1), row(40), row(200), row(1 << 20), [f32::NAN; EXPERTS]];
    let mut choices = [[[0u32; 2]; PER_TOKEN]; 5];
    let (logits, chosen) = (device.buffer(size_of_val(&rows)), device.buffer(size_of_val(&choices)));
    recorder.write(&logits, rows.as_flattened()).unwrap();
    recorder.dispatch(&kernel, &[&logits, &chosen], Call::new(0, 0, 0), [rows.len(), 1, 1]);
    recorder.read(&chosen, &mut choices).unwrap();

    for (logits, choices) in rows.iter().zip(choices) {
        let mut best = Vec::from_iter(0..EXPERTS);
        best.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
        assert_eq!(choices.map(|[expert, _]| expert as usize), best[..PER_TOKEN]);
        let total: f32 = best[..PER_TOKEN].iter().map(|&expert| logits[expert].exp()).sum();
        for [expert, weight] in choices {
            let error = f32::from_bits(weight) - logits[expert as usize].exp() / total;
            assert!(error.abs() < 1e-5 || total.is_nan(), "off by {error}");
        }
    }
}
