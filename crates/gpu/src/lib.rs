//! The GPU back end: one set of WGSL kernels for Vulkan, Metal and DX12.
//!
//! Weights stay in the CPU's tiles and everything else is `f32`. No kernel depends on the size of a subgroup.

mod backend;
mod batch;
mod blocks;
mod cache;
mod device;
mod hardware;
mod kernel;
mod kv;
pub mod limits;
mod placement;
mod product;
mod recorder;
mod scratch;
mod staging;
mod stopwatch;
mod support;
#[cfg(test)]
mod tests;

pub use backend::Gpu;
pub use device::Device;
pub use hardware::hardware;
pub use placement::{Budget, Footprint};
pub use stopwatch::KernelTime;
pub use support::check_support;
