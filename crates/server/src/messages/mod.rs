//! Anthropic's `POST /v1/messages`.

mod reply;
mod request;

pub use reply::Messages;
pub use request::Request;
