//! Prints an answer as it is generated, or as one line of JSON at its end. Reasoning goes to stderr.

use anyhow::{Result, bail};
use rufous_api::{Event, Generation, Message, Summary};
use serde_json::json;

use crate::progress::Progress;
use crate::{output, statistics};

pub struct Answer {
    pub message: Message,
    pub summary: Summary,
}

pub fn print(generation: Generation, as_json: bool) -> Result<Answer> {
    let mut prefill = Some(Progress::counting("tokens"));
    let (mut message, mut tokens) = (Message::assistant(""), Vec::new());
    let mut reasoning = Reasoning::default();
    let mut outcome = None;
    for event in generation {
        let event = match event {
            Ok(Event::Prefill { done, total }) => {
                prefill.iter_mut().for_each(|bar| bar.set("Reading the prompt", done as u64, total as u64));
                continue;
            }
            Ok(event) => event,
            Err(error) => {
                outcome = Some(Err(error));
                break;
            }
        };
        prefill = None;
        event.add_to(&mut message);
        if !as_json {
            reasoning.show(&event);
            output::write(event.text())?;
        }
        match event {
            Event::Generated { token, .. } => tokens.push(token.id),
            Event::Finished { summary, .. } => outcome = Some(Ok(summary)),
            _ => {}
        }
    }

    // End the line even after a failure, so that the error starts on its own.
    reasoning.end();
    let text = &message.content;
    let failed_at_once = text.is_empty() && !matches!(outcome, Some(Ok(_)));
    if !(as_json || failed_at_once || text.ends_with('\n')) {
        output::line("")?;
    }
    let Some(summary) = outcome.transpose()? else { bail!("the engine stopped before the answer was finished") };
    if as_json {
        let mut record = json!({ "text": text, "tokens": tokens });
        if !message.reasoning.is_empty() {
            record["reasoning"] = message.reasoning.clone().into();
            record["reasoning_tokens"] = summary.reasoning_tokens.into();
        }
        statistics::add_to(&mut record, &summary);
        output::line(record)?;
    }
    Ok(Answer { message, summary })
}

/// Shows reasoning on stderr, set off from what follows it.
#[derive(Default)]
struct Reasoning {
    is_open: bool,
}

impl Reasoning {
    fn show(&mut self, event: &Event) {
        if let Event::Reasoning(text) = event {
            self.is_open = true;
            output::aside(text);
        } else if !event.text().is_empty() {
            self.end();
        }
    }

    fn end(&mut self) {
        if std::mem::take(&mut self.is_open) {
            output::note("\n");
        }
    }
}
