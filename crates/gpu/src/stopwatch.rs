//! Timing each kernel by the device's own clock.

use std::time::Duration;

use rufous_model::Error;
use wgpu::{BufferUsages, QuerySet};

use crate::Device;
use crate::recorder::Recorder;

/// Dispatches beyond this many go untimed.
const MOST_DISPATCHES: usize = 2048;

#[derive(Clone, Copy, Debug)]
pub struct KernelTime {
    pub name: &'static str,
    pub dispatches: u32,
    pub time: Duration,
}

pub(crate) struct Stopwatch {
    queries: QuerySet,
    names: Vec<&'static str>,
}

impl Stopwatch {
    /// `None` on a device without timestamps.
    pub fn new(device: &Device) -> Option<Self> {
        let descriptor =
            wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 * MOST_DISPATCHES as u32 };
        let has_timestamps = device.raw.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        has_timestamps.then(|| Self { queries: device.raw.create_query_set(&descriptor), names: Vec::new() })
    }

    /// The first of two queries for a dispatch of the kernel `name`.
    pub fn next(&mut self, name: &'static str) -> Option<(QuerySet, u32)> {
        (self.names.len() < MOST_DISPATCHES).then(|| {
            self.names.push(name);
            (self.queries.clone(), 2 * (self.names.len() as u32 - 1))
        })
    }

    /// Each kernel's total, in the order of first use.
    pub fn totals(self, recorder: &mut Recorder) -> Result<Vec<KernelTime>, Error> {
        let (mut ticks, mut totals) = (vec![[0u64; 2]; self.names.len()], Vec::<KernelTime>::new());
        let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
        let resolved = recorder.device.buffer_for(usage, size_of_val(&*ticks));
        recorder.encoder().resolve_query_set(&self.queries, 0..2 * ticks.len() as u32, &resolved, 0);
        recorder.read(&resolved, &mut ticks)?;
        let tick = f64::from(recorder.device.queue.get_timestamp_period()) * 1e-9;
        for (name, [start, end]) in self.names.into_iter().zip(ticks) {
            let time = Duration::from_secs_f64(end.saturating_sub(start) as f64 * tick);
            match totals.iter_mut().find(|total| total.name == name) {
                Some(total) => (total.dispatches, total.time) = (total.dispatches + 1, total.time + time),
                None => totals.push(KernelTime { name, dispatches: 1, time }),
            }
        }
        Ok(totals)
    }
}
