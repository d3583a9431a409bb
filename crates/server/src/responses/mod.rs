//! OpenAI's `POST /v1/responses`, without stored state: each request carries its whole history.

mod input;
mod output;
mod reply;
mod request;
mod tools;

pub use reply::Responses;
pub use request::Request;
