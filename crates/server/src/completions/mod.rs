//! OpenAI's `POST /v1/completions`.

mod logprobs;
mod prompt;
mod reply;
mod request;

pub use reply::Completions;
