use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use rufous_api::{Error, Finish, Message, Model, Prompt, Settings};

use crate::keyboard::Keyboard;
use crate::options::{GenerationOptions, ModelOptions};
use crate::{answer, output, signals, statistics};

const HELP: &str = "Ctrl-C stops an answer, /clear starts again, and /exit or Ctrl-D leaves.";

#[derive(clap::Args)]
pub struct Chat {
    /// A system message to put first
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// Print each answer as one line of JSON, with its tokens and statistics
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    generation: GenerationOptions,
}

impl Chat {
    pub fn execute(self) -> Result<()> {
        let settings = self.generation.settings()?;
        let model = self.model.open()?;
        ensure!(model.has_chat_template(), "the model has no chat template: give one with --chat-template");
        let mut keyboard = Keyboard::new()?;
        let interactive = io::stdin().is_terminal();
        if interactive {
            output::note(HELP);
        }

        let opening: Vec<Message> = self.system.iter().map(Message::system).collect();
        let mut messages = opening.clone();
        while let Some(line) = keyboard.next_line()? {
            match line.trim() {
                "" => {}
                "/exit" | "/quit" => break,
                "/clear" => messages.clone_from(&opening),
                "/help" => output::note(HELP),
                _ => {
                    messages.push(Message::user(line.trim_end()));
                    match self.reply(&model, &messages, &settings) {
                        Ok(reply) => messages.push(reply),
                        Err(error)
                            if interactive && matches!(error.downcast_ref(), Some(Error::PromptTooLong { .. })) =>
                        {
                            messages.pop();
                            output::note(format_args!("error: {error}\nType /clear to start again."));
                        }
                        Err(error) => return Err(error),
                    }
                }
            }
        }
        Ok(())
    }

    /// The whole conversation is sent each time: the engine recognises the part it has already computed.
    fn reply(&self, model: &Model, messages: &[Message], settings: &Settings) -> Result<Message> {
        let conversation = self.generation.conversation(messages.to_vec());
        let generation = model.generate(Prompt::Conversation(&conversation), settings)?;
        let canceller = generation.canceller();
        let _interrupt = signals::on_signal(move || canceller.cancel())?;
        let answer = answer::print(generation, self.json)?;
        output::note(statistics::closing_line(&answer.summary));
        // A script has nobody to ask what comes next.
        ensure!(answer.summary.finish != Finish::Cancelled || io::stdin().is_terminal(), "interrupted");
        Ok(answer.message)
    }
}
