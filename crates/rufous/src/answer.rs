//! Prints an answer as it is generated, or as one line of JSON at its end.

use anyhow::{Result, bail};
use rufous_api::{Event, Generation, Summary};
use serde_json::json;

use crate::progress::Progress;
use crate::{output, statistics};

pub struct Answer {
    pub text: String,
    pub summary: Summary,
}

pub fn print(generation: Generation, as_json: bool) -> Result<Answer> {
    let mut prefill = Some(Progress::counting("tokens"));
    let (mut text, mut tokens) = (String::new(), Vec::new());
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
        text += event.text();
        if !as_json {
            output::write(event.text())?;
        }
        match event {
            Event::Generated { token, .. } => tokens.push(token.id),
            Event::Finished { summary, .. } => outcome = Some(Ok(summary)),
            _ => {}
        }
    }

    // End the line even after a failure, so that the error starts on its own.
    let failed_at_once = text.is_empty() && !matches!(outcome, Some(Ok(_)));
    if !(as_json || failed_at_once || text.ends_with('\n')) {
        output::line("")?;
    }
    let Some(summary) = outcome.transpose()? else { bail!("the engine stopped before the answer was finished") };
    if as_json {
        let mut record = json!({ "text": text, "tokens": tokens });
        statistics::add_to(&mut record, &summary);
        output::line(record)?;
    }
    Ok(Answer { text, summary })
}
