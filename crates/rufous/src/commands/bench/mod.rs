mod report;

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::Result;
use rufous_api::measure::{self, Profile};
use rufous_api::{Model, Prompt, Settings};

use crate::options::ModelOptions;
use crate::output;
use crate::progress::Progress;

/// Mixed text, because what an expert cache does depends on real routing.
const PROMPT: &str = include_str!("prompt.txt");

#[derive(clap::Args)]
pub struct Bench {
    /// The length of the prompt
    #[arg(long, value_name = "TOKENS", default_value = "500")]
    prompt_tokens: NonZeroUsize,
    /// The length of the answer
    #[arg(short = 'n', long, value_name = "TOKENS", default_value = "64")]
    max_tokens: NonZeroUsize,
    /// How often to run each
    #[arg(long, value_name = "N", default_value = "3")]
    runs: NonZeroUsize,
    /// Measure only the machine
    #[arg(long)]
    machine_only: bool,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelOptions,
}

/// Prefill or decode, over all runs.
struct Phase {
    name: &'static str,
    tokens: usize,
    times: Vec<Duration>,
    profile: Profile,
}

impl Bench {
    pub fn execute(mut self) -> Result<()> {
        (self.model.prefix_cache, self.model.draft) = (Some(0), "off".into());
        let (path, options) = self.model.resolve()?;
        let (limits, cost) = measure::limits(&path, options.clone())?;
        let phases = if self.machine_only { Vec::new() } else { self.run(&Model::open(path, options)?)?.into() };
        match self.json {
            true => output::line(report::json(&limits, &cost, &phases)),
            false => output::write(report::text(&limits, &cost, &phases)),
        }
    }

    fn run(&self, model: &Model) -> Result<[Phase; 2]> {
        let (prompt_tokens, answer_tokens, runs) = (self.prompt_tokens.get(), self.max_tokens.get(), self.runs.get());
        let (needed, context) = (prompt_tokens.saturating_add(answer_tokens), model.plan().context);
        anyhow::ensure!(
            needed <= context,
            "the prompt and answer have {needed} tokens, but the context holds {context}"
        );
        let phase = |name, tokens| Phase { name, tokens, times: Vec::new(), profile: Profile::default() };
        let (mut prefill, mut decode) = (phase("prefill", prompt_tokens), phase("decode", answer_tokens));
        let text: Vec<u32> = PROMPT
            .lines()
            .map(|line| model.tokenize(Prompt::Raw(&format!("{line}\n"))))
            .collect::<Result<Vec<_>, _>>()?
            .concat();
        let mut progress = Progress::counting("runs");
        while !model.is_ready() {
            std::thread::sleep(Duration::from_millis(10));
        }
        for run in 0..runs {
            progress.set("Measuring", run as u64, runs as u64);
            // A first token of its own keeps each run out of the prefix cache, which then spares decode the prompt.
            let prompt: Vec<u32> =
                [run as u32].iter().chain(text.iter().cycle()).take(prompt_tokens).copied().collect();
            prefill.time(model, &prompt, 1)?;
            decode.time(model, &prompt, answer_tokens)?;
        }
        Ok([prefill, decode])
    }
}

impl Phase {
    fn time(&mut self, model: &Model, prompt: &[u32], tokens: usize) -> Result<()> {
        let settings = Settings { max_tokens: Some(tokens), seed: Some(0), ignore_eos: true, ..Settings::default() };
        let (before, start) = (model.profile()?, Instant::now());
        model.generate(Prompt::Tokens(prompt), &settings)?.try_for_each(|event| event.map(drop))?;
        self.times.push(start.elapsed());
        self.profile = self.profile + (model.profile()? - before);
        Ok(())
    }
}
