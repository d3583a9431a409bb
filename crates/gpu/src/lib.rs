//! The GPU back end: one set of WGSL kernels for Vulkan, Metal and DX12.
//!
//! Weights stay in the CPU's tiles and everything else is `f32`. No kernel depends on the size of a subgroup.

mod backend;
mod batch;
mod blocks;
mod cache;
mod device;
mod footprint;
mod hardware;
mod kernel;
mod kv;
mod lanes;
pub mod limits;
mod place;
mod placement;
mod probe;
mod product;
mod recorder;
mod scratch;
mod staging;
#[cfg(test)]
mod tests;
mod vectors;
mod work;

pub use backend::Gpu;
pub use device::Device;
pub use footprint::Footprint;
pub use hardware::hardware;
pub use placement::{Budget, Placement, check_support};
pub use recorder::KernelTime;

/// Batches of up to this many rows take the same kernels as a single one.
pub const MOST_NARROW_ROWS: usize = 32;
