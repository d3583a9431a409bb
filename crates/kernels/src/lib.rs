//! Weight formats, instruction sets and the thread pool.

mod format;

pub use format::Format;
