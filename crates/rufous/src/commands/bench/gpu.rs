//! The results on a GPU, where time goes to kernels rather than to the CPU's operators.

use rufous_api::measure::{GpuLimits, KernelTime};
use serde_json::{Value, json};

use super::Phase;

pub(super) fn describe(limits: &GpuLimits) -> String {
    format!(
        "{}: memory {:.0} GB/s, uploads {:.1} GB/s, {:.1} µs a dispatch, {:.0} µs a round trip\n",
        limits.name,
        limits.memory_bytes_per_second / 1e9,
        limits.upload_bytes_per_second / 1e9,
        limits.dispatch_seconds * 1e6,
        limits.round_trip_seconds * 1e6,
    )
}

pub(super) fn json(kernel: &KernelTime) -> Value {
    json!({ "name": kernel.name, "seconds_per_token": kernel.seconds, "dispatches_per_token": kernel.dispatches })
}

pub(super) fn table(phase: &Phase, kernels: &[KernelTime]) -> String {
    let mut table = String::from("  per token                   ms  dispatches\n");
    for KernelTime { name, dispatches, seconds } in kernels {
        table += &format!("  {name:22}{:8.3}{dispatches:12.3}\n", seconds * 1e3);
    }
    let store = phase.profile.store;
    if store.misses > 0 {
        let hits = 100.0 * store.hits as f64 / (store.hits + store.misses) as f64;
        let waited = phase.seconds(store.waited) * 1e3;
        table += &format!("  {hits:.0}% of experts were on the GPU, and a token waited {waited:.3} ms for the disk.\n");
    }
    table
}
