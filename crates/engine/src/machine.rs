//! What the machine offers, for `rufous doctor`.

use std::path::Path;
use std::time::Duration;

use rufous_kernels::InstructionSet;
use rufous_store::system::{self, Ceiling};

use crate::limits::probe_file;
use crate::tuning::logical_cores;
use crate::{Error, Options, pressure};

const DISK_TIME: Duration = Duration::from_secs(1);

/// The processor and the memory, as the options would use them.
#[derive(Clone, Debug)]
pub struct Machine {
    /// The name of the instruction set that the kernels use.
    pub instruction_set: &'static str,
    /// Whether that is plain Rust, without vector instructions.
    pub is_portable: bool,
    /// Faster ones that the processor has, but that failed the known-answer check.
    pub rejected_instruction_sets: Vec<&'static str>,
    /// Compute threads.
    pub threads: usize,
    /// The threads that this process can run at once.
    pub logical_cores: usize,
    /// The bytes that this process could hold before the machine pages.
    pub available_memory: u64,
    /// The bytes that its cgroup, or Windows's commit limit, leaves it.
    pub memory_quota: Option<u64>,
    /// The default budget, which is also the largest.
    pub largest_budget: u64,
    /// Whether the system gives huge pages. `None` where Rufous does not ask for them.
    pub huge_pages: Option<bool>,
    /// Whether the options' home is on a tmpfs.
    pub home_is_in_memory: bool,
}

impl Machine {
    /// Fails only if the options are wrong.
    pub fn inspect(options: &Options) -> Result<Self, Error> {
        let (settings, ceiling) = (options.settings()?, Ceiling::now());
        let (chosen, available) = (settings.instruction_set.name(), InstructionSet::available());
        Ok(Self {
            instruction_set: chosen,
            is_portable: chosen == InstructionSet::PORTABLE.name(),
            rejected_instruction_sets: available.map(InstructionSet::name).take_while(|&name| name != chosen).collect(),
            threads: settings.threads,
            logical_cores: logical_cores(),
            available_memory: ceiling.machine,
            memory_quota: ceiling.quota,
            largest_budget: pressure::largest_budget(ceiling),
            huge_pages: system::has_huge_pages(),
            home_is_in_memory: options.home.as_deref().is_some_and(system::uncached::is_in_memory),
        })
    }
}

/// How a disk reads.
#[derive(Clone, Copy, Debug)]
pub struct Drive {
    /// Whether its file system lets reads bypass the page cache.
    pub reads_directly: bool,
    /// Scattered reads of an expert's size, over one second.
    pub bytes_per_second: f64,
}

impl Drive {
    /// The disk that holds `file`, or without one, the options' home, where a temporary file stands in.
    pub fn inspect(file: Option<&Path>, options: &Options) -> Result<Self, Error> {
        let Some(file) = file else { return Self::inspect(Some(probe_file(options)?.path()), options) };
        Ok(Self {
            reads_directly: rufous_store::reads_directly(file)?,
            bytes_per_second: rufous_store::disk_speed(file, options.settings()?.read_depth, DISK_TIME)?,
        })
    }
}

/// What stands between this build and a GPU, if anything.
#[derive(Clone, Debug)]
pub enum Graphics {
    /// The build has no GPU back end.
    NotBuilt,
    /// The system shows no graphics hardware.
    NoHardware,
    /// No driver offers a usable adapter, for this reason.
    Unusable(String),
    /// The only adapter, of this name, is emulated on the CPU.
    Software(String),
    /// The name of a real adapter and of its driver.
    Ready(String),
}

impl Graphics {
    /// Loads a driver if there is hardware, or if the options ask for a GPU.
    #[cfg(feature = "gpu")]
    pub fn inspect(options: &Options) -> Self {
        if rufous_gpu::hardware().is_none() && options.device != crate::Device::Gpu {
            return Self::NoHardware;
        }
        match rufous_gpu::Device::open() {
            Ok(device) if device.is_software() => Self::Software(device.name().into()),
            Ok(device) => Self::Ready(device.title()),
            Err(error) => Self::Unusable(error.to_string()),
        }
    }

    /// This build has nothing to load.
    #[cfg(not(feature = "gpu"))]
    pub fn inspect(_: &Options) -> Self {
        Self::NotBuilt
    }
}
