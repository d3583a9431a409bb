//! An adapter opened for computing, and what has gone wrong on it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;
use pollster::block_on;
use rufous_model::Error;
use wgpu::{Buffer, BufferUsages, DeviceType, Features, SubmissionIndex};

/// The share of what the system offers the process beyond which an allocation fails. Past the whole of it, drivers
/// page to RAM instead, which is far slower than streaming experts.
const MOST_PERCENT: u8 = 92;

/// What the kernels may use. Metal, DX12 and desktop Vulkan have as much, and a device is held to it even if it has
/// more, so that what runs on one fits the others.
const WORKGROUP_BYTES: u32 = 32 << 10;
const WORKGROUP_THREADS: u32 = 256;
const GRID_SIDE: u32 = 65_535;
pub(crate) const MOST_BINDINGS: usize = 8;

#[derive(Clone)]
pub struct Device {
    pub(crate) raw: wgpu::Device,
    pub(crate) queue: wgpu::Queue,
    info: Arc<wgpu::AdapterInfo>,
    /// The most bytes that a kernel can have in one buffer.
    pub(crate) largest_buffer: usize,
    /// The first error. Nothing that the device computes after one can be trusted.
    failure: Arc<OnceLock<String>>,
    /// Whether writes are waiting for the next submission.
    has_written: Arc<AtomicBool>,
}

impl Device {
    /// Opens the most powerful adapter, which may be a software one.
    pub fn open() -> Result<Self, Error> {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty();
        descriptor.memory_budget_thresholds.for_resource_creation = Some(MOST_PERCENT);
        let options = wgpu::RequestAdapterOptions {
            power_preference: wgpu::PowerPreference::HighPerformance,
            ..Default::default()
        };
        let adapter = block_on(wgpu::Instance::new(descriptor).request_adapter(&options))
            .map_err(|_| Error::GpuUnfit("no Vulkan, Metal or DX12 driver found an adapter".into()))?;
        let info = adapter.get_info();
        let limits = wgpu::Limits {
            max_compute_workgroup_storage_size: WORKGROUP_BYTES,
            max_compute_invocations_per_workgroup: WORKGROUP_THREADS,
            max_compute_workgroups_per_dimension: GRID_SIDE,
            max_storage_buffers_per_shader_stage: MOST_BINDINGS as u32,
            ..adapter.limits()
        };
        let largest_buffer = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size) as usize;
        let (raw, queue) = block_on(adapter.request_device(&wgpu::DeviceDescriptor {
            // All three APIs have immediates. Timestamps are only for benchmarks.
            required_features: Features::IMMEDIATES | (adapter.features() & Features::TIMESTAMP_QUERY),
            required_limits: limits,
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        }))
        .map_err(|error| Error::GpuUnfit(format!("{}: {error}", info.name)))?;

        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (Arc::clone(&failure), Arc::clone(&failure));
        raw.on_uncaptured_error(Arc::new(move |error| _ = on_error.set(describe(&error))));
        raw.set_device_lost_callback(move |_, cause| _ = on_loss.set(format!("the device was lost {cause}")));
        Ok(Self { raw, queue, info: Arc::new(info), largest_buffer, failure, has_written: Arc::default() })
    }

    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// Its name, the API, and the driver with its version.
    pub fn title(&self) -> String {
        format!("{} ({:?}, {} {})", self.name(), self.info.backend, self.info.driver, self.info.driver_info)
    }

    pub fn is_software(&self) -> bool {
        self.info.device_type == DeviceType::Cpu
    }

    /// Whether the device's memory is the machine's RAM.
    pub fn is_unified(&self) -> bool {
        self.info.device_type != DeviceType::DiscreteGpu
    }

    /// A buffer for kernels. A failure shows at the next [`Self::check`].
    pub(crate) fn buffer(&self, bytes: usize) -> Buffer {
        self.buffer_for(BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST, bytes)
    }

    pub(crate) fn buffer_with<T: Pod>(&self, values: &[T]) -> Buffer {
        let buffer = self.buffer(size_of_val(values));
        self.write(&buffer, values);
        buffer
    }

    /// Writes at the start of `buffer`, ahead of the next submission.
    pub(crate) fn write<T: Pod>(&self, buffer: &Buffer, values: &[T]) {
        self.queue.write_buffer(buffer, 0, bytemuck::cast_slice(values));
        self.has_written.store(true, Ordering::Relaxed);
    }

    /// Whether anything was written since this was last asked.
    pub(crate) fn take_written(&self) -> bool {
        self.has_written.swap(false, Ordering::Relaxed)
    }

    pub(crate) fn buffer_for(&self, usage: BufferUsages, bytes: usize) -> Buffer {
        let size = bytes.max(1).next_multiple_of(16) as u64;
        self.raw.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    /// How much of `wanted` bytes the device has free. wgpu does not say, so this allocates until it is refused.
    pub(crate) fn free_memory(&self, wanted: usize) -> usize {
        let step = self.largest_buffer.min(256 << 20);
        let allocate = |_| {
            let scope = self.raw.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
            let buffer = self.buffer(step);
            block_on(scope.pop()).is_none().then_some(buffer)
        };
        let held: Vec<Buffer> = (0..(wanted + wanted / 15).div_ceil(step)).map_while(allocate).collect();
        // A sixteenth stays free for the allocator, the pipelines and other programs.
        wanted.min(held.len() * step / 16 * 15)
    }

    /// Sleeps until a submission is done.
    pub(crate) fn wait(&self, submission: SubmissionIndex) -> Result<(), Error> {
        self.check()?;
        let wait = wgpu::PollType::Wait { submission_index: Some(submission), timeout: None };
        // wgpu panics when a device is lost during a wait.
        if !matches!(catch_unwind(AssertUnwindSafe(|| self.raw.poll(wait))), Ok(Ok(_))) {
            self.failure.get_or_init(|| "the device was lost".into());
        }
        self.check()
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.failure.get().map_or(Ok(()), |cause| Err(Error::Gpu(cause.trim().into())))
    }

    /// Records an error that wgpu returned rather than reported, and gives the first that there was.
    pub(crate) fn fail(&self, error: impl ToString) -> Error {
        Error::Gpu(self.failure.get_or_init(|| error.to_string()).clone())
    }
}

fn describe(error: &wgpu::Error) -> String {
    match error {
        wgpu::Error::OutOfMemory { .. } => "it ran out of memory; try a smaller --vram".into(),
        _ => error.to_string().split_whitespace().collect::<Vec<_>>().join(" "),
    }
}
