//! What a `config.json` says of how the weights are stored. Files have the last word: this is for when there are none.

use std::collections::BTreeMap;

use rufous_kernels::{Encoding, Format, RUN};
use serde_json::{Map, Value};

use crate::Error;
use crate::settings::Settings;

pub(crate) const MLX_GROUPS: [usize; 3] = [32, 64, 128];
/// In the order in which colibri tries them.
pub(crate) const COLIBRI_GROUPS: [usize; 8] = [16, 32, 48, 64, 96, 128, 192, 256];
const USUAL_FP8_BLOCK: [u16; 2] = [128; 2];

/// How a model's weights are stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Storage {
    /// The format of what is not quantised.
    pub dtype: Format,
    pub quantization: Quantization,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Quantization {
    None,
    /// Every matrix, in the `usual` encoding unless its module has its own.
    Mlx {
        usual: Encoding,
        modules: BTreeMap<String, Encoding>,
    },
    /// The layers' matrices, routers and the `excluded` modules apart.
    Fp8 {
        block: [u16; 2],
        excluded: Vec<String>,
    },
    /// The experts.
    Mxfp4,
    /// colibri's int4, with a scale for each group or else for each row. No config says this: its container keeps the
    /// config of the model that it was made from.
    Colibri {
        group: Option<u32>,
    },
}

impl Default for Storage {
    fn default() -> Self {
        Self { dtype: Format::BF16, quantization: Quantization::None }
    }
}

impl Storage {
    /// Reads a whole `config.json`, and refuses the methods that are not implemented.
    pub(crate) fn read(config: &Settings) -> Result<Self, Error> {
        let text = config.section("text_config")?;
        let dtypes = [config, &text].map(|settings| ["dtype", "torch_dtype"].map(|key| settings.value(key)));
        let dtype = match dtypes.as_flattened().iter().find_map(|&dtype| dtype?.as_str()) {
            Some("float32") => Format::F32,
            Some("float16") => Format::F16,
            _ => Format::BF16,
        };
        // MLX writes its settings under both names, unless the second is taken by the original model's.
        for (settings, key) in
            [(config, "quantization"), (config, "quantization_config"), (&text, "quantization_config")]
        {
            if let Some(values) = settings.get::<Map<_, _>>(key)? {
                return Ok(Self { dtype, quantization: read_method(&settings.section(key)?, &values, dtype)? });
            }
        }
        Ok(Self { dtype, quantization: Quantization::None })
    }

    /// The encoding that published checkpoints give the tensor with this name and shape.
    pub fn encoding(&self, name: &str, shape: &[usize]) -> Encoding {
        let unquantized = match self.quantization {
            Quantization::Colibri { .. } => Encoding::Blocks(Format::F32),
            _ => Encoding::Blocks(self.dtype),
        };
        let columns = match shape {
            &[_, .., columns] if columns.is_multiple_of(RUN) && !name.ends_with("bias") => columns,
            _ => return unquantized,
        };
        let module = name.strip_suffix(".weight").unwrap_or(name);
        let is_table = module.ends_with("embed_tokens") || module.ends_with("lm_head");
        let is_router = module.ends_with("gate") || module.contains("router");
        match &self.quantization {
            Quantization::Mlx { usual, modules } => match *modules.get(module).unwrap_or(usual) {
                Encoding::Affine { group, .. } if !columns.is_multiple_of(group as usize) => unquantized,
                encoding => encoding,
            },
            Quantization::Fp8 { block, excluded }
                if !is_table && !is_router && !excluded.iter().any(|excluded| excluded == module) =>
            {
                Encoding::Fp8 { block: *block, scales: Format::F32 }
            }
            Quantization::Mxfp4 if module.contains(".experts.") => Encoding::Mxfp4,
            Quantization::Colibri { .. } if is_table || module.contains(".indexer.") => {
                Encoding::Symmetric { bits: 8, group: columns as u32 }
            }
            Quantization::Colibri { group } if !is_router => {
                Encoding::Symmetric { bits: 4, group: group.unwrap_or(columns as u32) }
            }
            _ => unquantized,
        }
    }

    /// The rows and columns that share a scale in FP8 matrices.
    pub(crate) fn fp8_block(&self) -> [u16; 2] {
        if let Quantization::Fp8 { block, .. } = self.quantization { block } else { USUAL_FP8_BLOCK }
    }
}

fn read_method(settings: &Settings, values: &Map<String, Value>, dtype: Format) -> Result<Quantization, Error> {
    match settings.get::<String>("quant_method")?.as_deref() {
        Some("fp8") => read_fp8(settings),
        Some("mxfp4") => Ok(Quantization::Mxfp4),
        Some(_) => Err(settings.unsupported("quant_method")),
        None if values.contains_key("quant_algo") => Err(settings.unsupported("quant_algo")),
        None => {
            let mut modules = BTreeMap::new();
            for (module, value) in values {
                let encoding = match value {
                    Value::Bool(false) => Encoding::Blocks(dtype),
                    Value::Object(own) => read_mlx(&Settings::new(settings.path(), own.clone()), dtype)?,
                    _ => continue,
                };
                modules.insert(module.clone(), encoding);
            }
            Ok(Quantization::Mlx { usual: read_mlx(settings, dtype)?, modules })
        }
    }
}

fn read_mlx(settings: &Settings, scales: Format) -> Result<Encoding, Error> {
    match settings.get::<String>("mode")?.as_deref() {
        None | Some("affine") => {}
        Some("mxfp4") => return Ok(Encoding::Mxfp4),
        Some(_) => return Err(settings.unsupported("mode")),
    }
    match (settings.require("bits")?, settings.require("group_size")?) {
        (bits @ (4 | 8), group) if MLX_GROUPS.contains(&group) => {
            Ok(Encoding::Affine { bits, group: group as u32, scales })
        }
        (4 | 8, _) => Err(settings.unsupported("group_size")),
        _ => Err(settings.unsupported("bits")),
    }
}

fn read_fp8(settings: &Settings) -> Result<Quantization, Error> {
    settings.allow_only("fmt", "e4m3".to_owned())?;
    // Static scales for activations would go unused.
    settings.allow_only("activation_scheme", "dynamic".to_owned())?;
    match settings.get::<[u16; 2]>("weight_block_size")? {
        Some(block @ [_, columns]) if !block.contains(&0) && usize::from(columns).is_multiple_of(RUN) => {
            Ok(Quantization::Fp8 { block, excluded: settings.one_or_many("modules_to_not_convert")? })
        }
        _ => Err(settings.unsupported("weight_block_size")),
    }
}
