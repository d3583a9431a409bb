//! Tokens in, tokens out: the plan, the scheduler and the sampler.

mod constraint;
mod device;
mod engine;
mod error;
mod generation;
mod limits;
mod pages;
mod plan;
mod pressure;
mod request;
mod sampler;
mod scheduler;
mod sequence;
mod status;
mod tuning;

pub use constraint::Constraint;
pub use engine::{Engine, MOST_REQUESTS};
pub use error::Error;
pub use generation::{Canceller, Generation};
pub use limits::{Limits, TokenCost};
pub use plan::{Device, Options, Plan};
pub use request::{Event, Finish, Request, Summary, Token};
pub use rufous_kernels::KvFormat;
pub use rufous_model::{Cost, Operator, Profile};
pub use sampler::Sampling;
pub use status::Status;
pub use tuning::{Trial, Tuning};
