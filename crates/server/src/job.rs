//! An answer being generated for a client, whichever API asked for it.

use axum::http::StatusCode;
use rufous_api::{Event, Generation, Prompt, Settings};
use tokio::sync::OwnedSemaphorePermit;

use crate::{App, Failure, Stopper};

/// The most answers running or waiting at one time.
pub const LIMIT: usize = 64;

/// Lives as long as its connection: when the client leaves, it is dropped, and that cancels the work.
pub struct Job {
    generation: Generation,
    stopper: Stopper,
    _room: OwnedSemaphorePermit,
}

impl Job {
    pub fn start(app: &App, prompt: Prompt, settings: &Settings) -> Result<Self, Failure> {
        let room = app.job_room.clone().try_acquire_owned().map_err(|_| {
            Failure::new(StatusCode::TOO_MANY_REQUESTS, format!("{LIMIT} requests are in progress; try again shortly"))
        })?;
        let generation = app.service.model.generate(prompt, settings)?;
        Ok(Self { generation, stopper: app.stopper.clone(), _room: room })
    }

    /// The next event. There is none after `Finished` or a failure.
    pub async fn next(&mut self) -> Result<Event, Failure> {
        let event = tokio::select! {
            event = self.generation.next_async() => event,
            () = self.stopper.stopped() => None,
        };
        Ok(event.ok_or_else(|| Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the server is shutting down"))??)
    }
}
