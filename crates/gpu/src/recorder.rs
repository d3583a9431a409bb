//! Commands on their way to the device, which runs them in order.

use std::collections::HashMap;

use arrayvec::ArrayVec;
use bytemuck::Pod;
use rufous_model::Error;
use wgpu::{BindGroup, Buffer, BufferUsages, CommandEncoder, ComputePass, ComputePipeline, SubmissionIndex};

use crate::Device;
use crate::kernel::Kernel;
use crate::lanes::Home;
use crate::stopwatch::Stopwatch;

/// The most storage buffers that every device lets a kernel have.
const MOST_BINDINGS: usize = 8;

/// What changes from one dispatch of a kernel to the next.
#[derive(Clone, Copy, Default, Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Call([u32; 4]);

impl Call {
    pub fn new(rows: usize, first: usize, count: usize) -> Self {
        Self([rows, first, count, 0].map(|value| value as u32))
    }

    /// For a kernel that works on a layer's state.
    pub fn at(mut self, home: Home) -> Self {
        self.0[3] = home.first_piece as u32;
        self
    }
}

pub(crate) struct Recorder {
    pub device: Device,
    // Ends before its encoder does.
    pass: Option<ComputePass<'static>>,
    encoder: Option<CommandEncoder>,
    bind_groups: HashMap<(ComputePipeline, ArrayVec<Buffer, MOST_BINDINGS>), BindGroup>,
    /// Where the host can read what `read` asks for.
    readable: Buffer,
    /// The submission with the last read, once there has been one.
    reading: Option<SubmissionIndex>,
    pub stopwatch: Option<Stopwatch>,
}

impl Recorder {
    pub fn new(device: &Device) -> Self {
        let (bind_groups, readable) = (HashMap::new(), readable(device, 0));
        Self {
            device: device.clone(),
            pass: None,
            encoder: None,
            bind_groups,
            readable,
            reading: None,
            stopwatch: None,
        }
    }

    /// Runs `kernel` on a `grid` of workgroups. `call` is for the kernels that read it, and only those.
    pub fn dispatch(&mut self, kernel: &Kernel, buffers: &[&Buffer], call: impl Into<Option<Call>>, grid: [usize; 3]) {
        if self.pass.is_none() || self.stopwatch.is_some() {
            let queries = self.stopwatch.as_mut().and_then(|stopwatch| stopwatch.next(kernel.name));
            let timestamp_writes = queries.as_ref().map(|(query_set, first)| wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: Some(*first),
                end_of_pass_write_index: Some(first + 1),
            });
            let descriptor = wgpu::ComputePassDescriptor { label: None, timestamp_writes };
            self.pass = Some(self.encoder().begin_compute_pass(&descriptor).forget_lifetime());
        }
        let (device, pipeline) = (&self.device.raw, kernel.pipeline(&self.device));
        let key = (pipeline.clone(), buffers.iter().copied().cloned().collect());
        let bind_group = self.bind_groups.entry(key).or_insert_with(|| {
            let bind =
                |(buffer, binding)| wgpu::BindGroupEntry { binding, resource: Buffer::as_entire_binding(buffer) };
            let entries: Vec<_> = buffers.iter().copied().zip(0..).map(bind).collect();
            let layout = &pipeline.get_bind_group_layout(0);
            device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
        });
        let pass = self.pass.as_mut().expect("a pass has just been begun");
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, &*bind_group, &[]);
        if let Some(call) = call.into() {
            pass.set_immediates(0, bytemuck::bytes_of(&call));
        }
        let [x, y, z] = grid.map(|size| size as u32);
        pass.dispatch_workgroups(x, y, z);
    }

    /// The encoder, outside any compute pass.
    pub fn encoder(&mut self) -> &mut CommandEncoder {
        self.pass = None;
        self.encoder.get_or_insert_with(|| self.device.raw.create_command_encoder(&Default::default()))
    }

    /// Copies between two buffers, each with an offset.
    pub fn copy(&mut self, from: (&Buffer, usize), to: (&Buffer, usize), bytes: usize) {
        self.encoder().copy_buffer_to_buffer(from.0, from.1 as u64, to.0, to.1 as u64, bytes as u64);
    }

    /// Writes a few values at the start of `buffer`, after the commands so far.
    pub fn write<T: Pod>(&mut self, buffer: &Buffer, values: &[T]) -> Result<(), Error> {
        if self.encoder.is_some() {
            self.submit()?;
        }
        self.device.queue.write_buffer(buffer, 0, bytemuck::cast_slice(values));
        self.device.check()
    }

    pub fn submit(&mut self) -> Result<SubmissionIndex, Error> {
        self.pass = None;
        let submission = self.device.queue.submit(self.encoder.take().map(CommandEncoder::finish));
        let submission = submission.ok_or_else(|| self.device.fail("it refused a submission"))?;
        self.reading.get_or_insert_with(|| submission.clone());
        Ok(submission)
    }

    /// Waits for all commands so far.
    pub fn finish(&mut self) -> Result<(), Error> {
        let submission = self.submit()?;
        self.device.wait(submission)
    }

    /// Waits for all commands so far, and fills `values` from the start of `buffer`.
    pub fn read<T: Pod>(&mut self, buffer: &Buffer, values: &mut [T]) -> Result<(), Error> {
        self.start_reading(buffer, size_of_val(values));
        self.finish_reading(values)
    }

    /// The first half of [`Self::read`]. The second does not wait for commands that come after a submission between
    /// them.
    pub fn start_reading(&mut self, buffer: &Buffer, bytes: usize) {
        if self.readable.size() < bytes as u64 {
            self.readable = readable(&self.device, bytes);
        }
        let readable = self.readable.clone();
        self.copy((buffer, 0), (&readable, 0), bytes);
        // A mapping that fails leaves no range to get.
        self.encoder().map_buffer_on_submit(&readable, wgpu::MapMode::Read, ..bytes as u64, |_| {});
        self.reading = None;
    }

    pub fn finish_reading<T: Pod>(&mut self, values: &mut [T]) -> Result<(), Error> {
        let submission = self.reading.clone().map_or_else(|| self.submit(), Ok)?;
        self.device.wait(submission)?;
        let mapped = self.readable.get_mapped_range(..size_of_val(values) as u64);
        bytemuck::cast_slice_mut(values).copy_from_slice(&mapped.map_err(|error| self.device.fail(error))?);
        self.readable.unmap();
        Ok(())
    }

    /// Lets go of every buffer that kernels have used, so that those which are being replaced can be freed.
    pub fn release_buffers(&mut self) -> Result<(), Error> {
        self.bind_groups.clear();
        self.finish()
    }
}

fn readable(device: &Device, bytes: usize) -> Buffer {
    device.buffer_for(BufferUsages::MAP_READ | BufferUsages::COPY_DST, bytes)
}
