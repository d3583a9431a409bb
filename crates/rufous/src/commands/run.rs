use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rufous_api::{Generation, Message, Model, Prompt, Settings, Summary};

use crate::options::{GenerationOptions, ModelOptions, WrongUsage};
use crate::{answer, input, output, signals, statistics};

/// How many prompts of a batch may be under way, or answered and waiting for an earlier one.
const BATCH_WINDOW: usize = 32;

#[derive(clap::Args)]
pub struct Run {
    /// The prompt [default: read from stdin]
    prompt: Option<String>,
    /// Read the prompt from a file, or from stdin with `-`; it follows PROMPT if both are given
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// Answer each line of a file as a prompt of its own
    #[arg(long, value_name = "FILE", conflicts_with_all = ["prompt", "file"])]
    batch: Option<PathBuf>,
    /// A system message to put first
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// Continue the text as it is: no chat template, and control tokens are parsed
    #[arg(long, conflicts_with_all = ["system", "chat_template", "reasoning"])]
    raw: bool,
    /// Print each answer as one line of JSON, with its tokens and statistics
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    generation: GenerationOptions,
}

impl Run {
    pub fn execute(self) -> Result<()> {
        let settings = self.generation.settings()?;
        match self.batch.clone() {
            Some(path) => self.answer_batch(&path, &settings),
            None => self.answer_one(&settings),
        }
    }

    fn answer_one(mut self, settings: &Settings) -> Result<()> {
        let piped = self.prompt.is_none() && !io::stdin().is_terminal();
        let file = self.file.as_deref().or(piped.then_some(Path::new(input::STDIN)));
        let text = file.map(input::read_prompt).transpose()?;
        let is_empty = self.joined(text.as_deref()).is_empty();
        ensure!(!is_empty, WrongUsage("no prompt: give one as an argument, on stdin or with --file".into()));
        let model = self.open()?;
        let summary = self.print(self.start(&model, &self.joined(text.as_deref()), settings)?)?;
        output::note(statistics::closing_line(&summary));
        Ok(())
    }

    fn answer_batch(mut self, path: &Path, settings: &Settings) -> Result<()> {
        let text = input::read(path)?;
        let prompts: Vec<(usize, &str)> = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).collect();
        ensure!(!prompts.is_empty(), "{} has no prompts", path.display());
        let model = self.open()?;

        let (started, before) = (Instant::now(), model.status());
        let mut unstarted = prompts.iter().map(|(line, prompt)| {
            self.start(&model, self.trimmed(prompt), settings)
                .with_context(|| format!("{}, line {line}", path.display()))
        });
        let mut window: VecDeque<_> = unstarted.by_ref().take(BATCH_WINDOW).collect();
        let mut tokens = 0;
        while let Some(generation) = window.pop_front() {
            tokens += self.print(generation?)?.generated_tokens;
            window.extend(unstarted.next());
            if !self.json && !window.is_empty() {
                output::line("")?;
            }
        }
        output::note(statistics::batch_line(prompts.len(), tokens, started.elapsed(), [before, model.status()]));
        Ok(())
    }

    /// The prompt of the command line, and then the `text` of a file.
    fn joined(&self, text: Option<&str>) -> String {
        Vec::from_iter(self.prompt.as_deref().into_iter().chain(text.map(|text| self.trimmed(text)))).join("\n\n")
    }

    /// White space that ends a file or a line is no part of a question, but may be of a text to continue.
    fn trimmed<'a>(&self, text: &'a str) -> &'a str {
        if self.raw { text } else { text.trim_end() }
    }

    fn open(&mut self) -> Result<Model> {
        let model = self.model.open()?;
        if !self.raw && self.system.is_none() && !model.has_chat_template() {
            output::note("The model has no chat template, so it will continue the text, as with --raw.");
            self.raw = true;
        }
        Ok(model)
    }

    fn start(&self, model: &Model, prompt: &str, settings: &Settings) -> Result<Generation> {
        if self.raw {
            return Ok(model.generate(Prompt::Raw(prompt), settings)?);
        }
        let messages = self.system.iter().map(Message::system).chain([Message::user(prompt)]).collect();
        Ok(model.generate(Prompt::Conversation(&self.generation.conversation(messages)), settings)?)
    }

    fn print(&self, generation: Generation) -> Result<Summary> {
        let canceller = generation.canceller();
        let interrupt = signals::on_signal(move || canceller.cancel())?;
        let summary = answer::print(generation, self.json)?.summary;
        ensure!(!interrupt.fired(), "interrupted");
        Ok(summary)
    }
}
