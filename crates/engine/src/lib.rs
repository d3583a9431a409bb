//! Tokens in, tokens out: the plan, the scheduler, the prefix cache and the sampler.

mod constraint;
mod device;
mod disk;
mod draft;
mod early;
mod engine;
mod error;
mod forecast;
mod generation;
mod key;
mod limits;
mod plan;
mod pool;
mod pressure;
mod request;
mod sampler;
mod scheduler;
mod sequence;
mod snapshots;
mod status;
mod tuning;

pub use constraint::Constraint;
pub use device::{Contest, GpuFit, GpuForecast, GpuLimits, KernelTime};
pub use draft::{Draft, Speculation};
pub use engine::Engine;
pub use error::Error;
pub use forecast::{Forecast, Speed};
pub use generation::{Canceller, Generation};
pub use limits::{Limits, TokenCost};
pub use plan::{Device, Options, Plan};
pub use request::{Event, Finish, Request, Summary, Token};
pub use rufous_kernels::KvFormat;
pub use rufous_model::{Cost, Operator, Profile, check_supported};
pub use sampler::Sampling;
pub use status::{MOST_REQUESTS, Status};
pub use tuning::{Trial, Tuning};
