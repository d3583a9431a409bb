use super::*;

/// Logits in steps of a quarter, so that ties are common.
fn random_logits(seed: u64, count: usize) -> Vec<f32> {
    (0..count).map(|token| (uniform(seed, token) * 40.0).floor() as f32 / 4.0 - 5.0).collect()
}

fn ranked(logits: &[f32]) -> Vec<Candidate> {
    let mut all: Vec<_> = (0..).zip(logits.iter().copied()).collect();
    all.sort_by(|a, b| b.1.total_cmp(&a.1));
    all
}

fn warm() -> Sampling {
    Sampling { temperature: 1.0, ..Sampling::default() }
}

#[track_caller]
fn assert_draws(sampling: Sampling, weights: [f64; 4]) {
    const DRAWS: usize = 10_000;
    let (mut sampler, history) = (Sampler::new(4), [0; DRAWS]);
    let mut counts = [0; 4];
    for position in 0..DRAWS {
        let mut logits = [2f32, 8.0, 1.0, 4.0].map(f32::ln);
        counts[sampler.sample(&mut logits, &sampling, &history[..position], 0) as usize] += 1;
    }
    for (count, weight) in counts.into_iter().zip(weights) {
        let expected = DRAWS as f64 * weight / weights.iter().sum::<f64>();
        assert!((f64::from(count) - expected).abs() <= 4.0 * expected.sqrt(), "drew {counts:?} for {weights:?}");
    }
}

#[test]
fn draws_follow_the_filtered_distribution() {
    assert_draws(Sampling::default(), [0.0, 1.0, 0.0, 0.0]);
    assert_draws(warm(), [2.0, 8.0, 1.0, 4.0]);
    assert_draws(Sampling { temperature: 0.5, ..warm() }, [4.0, 64.0, 1.0, 16.0]);
    assert_draws(Sampling { top_k: 2, ..warm() }, [0.0, 8.0, 0.0, 4.0]);
    assert_draws(Sampling { top_p: 0.85, ..warm() }, [2.0, 8.0, 0.0, 4.0]);
    assert_draws(Sampling { top_p: 0.85, top_k: 3, ..warm() }, [0.0, 8.0, 0.0, 4.0]);
    assert_draws(Sampling { top_p: 0.0, ..warm() }, [0.0, 1.0, 0.0, 0.0]);
    assert_draws(Sampling { min_p: 0.2, ..warm() }, [2.0, 8.0, 0.0, 4.0]);
    assert_draws(Sampling { min_p: 0.2, temperature: 0.5, ..warm() }, [0.0, 64.0, 0.0, 16.0]);
    assert_draws(Sampling { min_p: 1.0, ..warm() }, [0.0, 1.0, 0.0, 0.0]);
}

#[test]
fn ranking_matches_a_stable_sort() {
    let mut sampler = Sampler::new(1000);
    for (seed, size) in (0..).zip([1, 63, 64, 65, 1000]) {
        let mut logits = random_logits(seed, size);
        let expected = ranked(&logits);
        for count in [0, 1, 2, 40, 500, 999, usize::MAX] {
            assert_eq!(sampler.likeliest(&logits, count), &expected[..count.min(size)]);
        }
        assert_eq!(sampler.sample(&mut logits, &Sampling::default(), &[], 0), expected[0].0);
    }
    assert_eq!(sampler.candidates.capacity(), 1000);
}

#[test]
fn the_nucleus_is_the_shortest_sorted_prefix() {
    for (seed, share) in (0..).zip([0.0, 0.01, 0.5, 0.9, 0.999]) {
        let weights: Vec<_> = random_logits(seed, 777).into_iter().map(f32::exp).collect();
        let sorted = ranked(&weights);
        let wanted = total_weight(&sorted) * f64::from(share);
        let size = (1..).find(|&size| total_weight(&sorted[..size]) >= wanted).unwrap();

        let mut nucleus = (0..).zip(weights).collect();
        keep_nucleus(&mut nucleus, share);
        nucleus.sort_by(best_first);
        assert_eq!(nucleus, sorted[..size]);
    }
}

#[test]
fn a_draw_depends_only_on_seed_and_position() {
    let draw = |sampler: &mut Sampler, seed, position| {
        sampler.sample(&mut random_logits(1, 300), &Sampling { seed, top_p: 0.9, ..warm() }, &vec![7; position], 0)
    };
    let mut shared = Sampler::new(300);
    let mut run = |seed| (0..20).map(|position| draw(&mut shared, seed, position)).collect::<Vec<_>>();
    let (other, tokens) = (run(4), run(5));
    assert_ne!(tokens, other);
    for position in (0..20).rev() {
        assert_eq!(draw(&mut Sampler::new(300), 5, position), tokens[position]);
    }
}

#[test]
fn penalties_count_the_right_tokens() {
    let mut sampler = Sampler::new(4);
    let mut penalised = |sampling| {
        let mut logits = [4.0, 4.0, -4.0, 4.0];
        sampler.sample(&mut logits, &sampling, &[0, 1, 2, 99, 3, 3], 2);
        logits
    };
    let repetition = Sampling { repetition_penalty: 2.0, penalty_window: 5, ..Sampling::default() };
    assert_eq!(penalised(repetition), [4.0, 2.0, -8.0, 2.0]);
    let openai = Sampling { presence_penalty: 1.0, frequency_penalty: 0.25, ..Sampling::default() };
    assert_eq!(penalised(openai), [4.0, 4.0, -5.25, 2.5]);
}

#[test]
fn broken_logits_and_extreme_temperatures_still_give_a_token() {
    const NAN: f32 = f32::NAN;
    const INFINITY: f32 = f32::INFINITY;
    let rows = [([NAN; 3], 0), ([-INFINITY; 3], 0), ([NAN, -INFINITY, -9.0], 2), ([1.0, INFINITY, INFINITY], 1)];
    let mut sampler = Sampler::new(3);
    for (mut logits, expected) in rows {
        for temperature in [0.0, 1e-44, 1.0, f32::MAX] {
            let sampling = Sampling { temperature, top_k: 2, top_p: 0.9, ..Sampling::default() };
            assert_eq!(sampler.sample(&mut logits, &sampling, &[], 5), expected);
        }
    }
}

#[test]
fn exponentials_match_double_precision() {
    for step in 0..80_000 {
        let x = step as f32 / -1000.0;
        assert!((f64::from(exp_of_negative(x)) / f64::from(x).exp() - 1.0).abs() < 3e-7, "at {x}");
    }
    let mut logits = random_logits(3, 50_001);
    logits[9] = f32::NEG_INFINITY;
    let exact = logits.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln();
    assert!((f64::from(log_sum_exp(&logits)) - exact).abs() < 2e-6);
    assert_eq!(log_sum_exp(&[1000.0, -1000.0]), 1000.0);
    assert!(log_sum_exp(&[0.0, f32::NAN]).is_nan());
}

#[test]
fn validation_names_the_bad_setting() {
    assert_eq!(Sampling::default().validate(), Ok(()));
    let message = |sampling: Sampling| sampling.validate().unwrap_err();
    assert_eq!(message(Sampling { top_p: 1.5, ..warm() }), "top_p must be from 0 to 1, not 1.5");
    assert_eq!(message(Sampling { temperature: f32::NAN, ..warm() }), "temperature must be 0 or more, not NaN");
    assert!(message(Sampling { repetition_penalty: 0.0, ..warm() }).starts_with("repetition_penalty"));
}
