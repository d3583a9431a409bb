//! Models as compositions of shared blocks, the one forward pass over them, and its CPU back end.

mod backend;
mod batch;
mod blocks;
pub mod cpu;
mod decoder;
mod error;
mod family;
mod profile;
mod rope;
mod router;

pub use backend::{Backend, Demand};
pub use batch::Batch;
pub use blocks::{Attention, Embedding, Experts, FeedForward, Head, Layer, MatrixId, Mlp, Norm, VectorId};
pub use decoder::Decoder;
pub use error::Error;
pub use profile::{Cost, Operator, Profile};
pub use rope::Rope;
