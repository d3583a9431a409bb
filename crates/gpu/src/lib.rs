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
mod lanes;
pub mod limits;
mod place;
mod placement;
mod product;
mod recorder;
mod scratch;
mod staging;
mod stopwatch;
#[cfg(test)]
mod tests;
mod vectors;

pub use backend::Gpu;
pub use device::Device;
pub use hardware::hardware;
pub use placement::{Budget, Footprint, Placement, check_support};
pub use stopwatch::KernelTime;
