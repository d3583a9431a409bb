//! Kernels: WGSL specialised for one model by constants, and compiled when first used.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::{Arc, OnceLock};

use crate::Device;

/// The text of a file in `shaders/`.
macro_rules! shader {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/shaders/", $name, ".wgsl"))
    };
}
pub(crate) use shader;

/// WGSL being put together. Its declarations may come in any order.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Source(String);

impl Source {
    pub fn new() -> Self {
        Self(shader!("prelude").into())
    }

    pub fn with(mut self, text: &str) -> Self {
        self.0 += text;
        self
    }

    pub fn size(self, name: &str, value: usize) -> Self {
        self.constant(name, format_args!("{value}u"))
    }

    pub fn float(self, name: &str, value: f32) -> Self {
        self.constant(name, format_args!("{value:e}f"))
    }

    pub fn flag(self, name: &str, value: bool) -> Self {
        self.constant(name, format_args!("{value}"))
    }

    fn constant(mut self, name: &str, value: std::fmt::Arguments) -> Self {
        _ = writeln!(self.0, "const {name} = {value};");
        self
    }
}

pub(crate) struct Kernel {
    pub name: &'static str,
    source: Source,
    pipeline: OnceLock<wgpu::ComputePipeline>,
}

impl Kernel {
    pub fn pipeline(&self, device: &Device) -> &wgpu::ComputePipeline {
        self.pipeline.get_or_init(|| {
            let label = Some(self.name);
            let source = wgpu::ShaderSource::Wgsl(self.source.0.as_str().into());
            // With the checks that wgpu would add, prefill takes three times as long.
            let checks = wgpu::ShaderRuntimeChecks::unchecked();
            #[allow(unsafe_code)]
            // SAFETY: loop counts, indices and divisors come from the model's shapes, from a batch that was checked
            // against them, and from choices of experts, which are real whatever the weights are.
            let module = unsafe {
                device.raw.create_shader_module_trusted(wgpu::ShaderModuleDescriptor { label, source }, checks)
            };
            device.raw.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: None,
                module: &module,
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory: false,
                },
                cache: None,
            })
        })
    }
}

/// Lets layers of the same shape share their kernels.
#[derive(Default)]
pub(crate) struct Library(HashMap<Source, Arc<Kernel>>);

impl Library {
    pub fn kernel(&mut self, name: &'static str, source: Source) -> Arc<Kernel> {
        let new = |source: &Source| Arc::new(Kernel { name, source: source.clone(), pipeline: OnceLock::new() });
        Arc::clone(self.0.entry(source).or_insert_with_key(new))
    }
}
