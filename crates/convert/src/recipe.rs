//! Which format each tensor gets. These are the mixes that llama.cpp gives the same names.

use rufous_checkpoint::gguf_writer::Declaration;
use rufous_kernels::Format::{self, F16, F32, MXFP4, Q4_K, Q5_0, Q5_1, Q5_K, Q6_K, Q8_0};
use rufous_model::{Inventory, Role, Weight};

#[allow(non_camel_case_types)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recipe {
    Q4_K_M,
    Q5_K_M,
    Q6_K,
    Q8_0,
}

impl Recipe {
    /// GGUF's `general.file_type`.
    pub(crate) fn file_type(self) -> u32 {
        match self {
            Self::Q4_K_M => 15,
            Self::Q5_K_M => 17,
            Self::Q6_K => 18,
            Self::Q8_0 => 7,
        }
    }

    /// The format of most matrices, and that of the ones that matter more.
    fn formats(self) -> (Format, Format) {
        match self {
            Self::Q4_K_M => (Q4_K, Q6_K),
            Self::Q5_K_M => (Q5_K, Q6_K),
            Self::Q6_K => (Q6_K, Q6_K),
            Self::Q8_0 => (Q8_0, Q8_0),
        }
    }

    /// The tensors of the model's GGUF.
    pub fn tensors(self, inventory: &Inventory) -> Vec<Declaration> {
        let (weights, (usual, finer)) = (&inventory.weights, self.formats());
        let layers = weights.iter().filter_map(|weight| weight.layer).max().map_or(0, |last| last + 1);
        let with_values: Vec<_> = weights.iter().filter(|weight| makes_values(weight)).map(|it| it.layer).collect();
        let tied = weights.iter().all(|weight| weight.role != Role::Head);
        // Mixtral's attention is a small part of it, as are the values of Llama 70B.
        let eight_experts = weights.iter().any(|weight| weight.role == Role::Expert && weight.shape[0] == 8);
        let llama_70b = layers == 80 && inventory.metadata["general.architecture"] == "llama";

        let ideal = |weight: &Weight| {
            let (is, layer) = (|part| weight.name.contains(part), weight.layer.unwrap_or(0));
            let place = with_values.partition_point(|&other| other < weight.layer);
            match weight.role {
                Role::Router | Role::Vector => F32,
                // Any other format would be both larger and worse.
                Role::Expert if weight.parts.iter().any(|part| part.shape.format == MXFP4) => MXFP4,
                Role::Head => finer,
                Role::Embedding if tied => finer,
                _ if eight_experts && (makes_values(weight) || is("attn_k.")) => Q8_0,
                _ if makes_values(weight) && is_sensitive(place, with_values.len()) => finer,
                _ if is("ffn_down") && is_sensitive(layer, layers) => finer,
                _ if usual == Q4_K && (eight_experts && is("attn_output.") || llama_70b && makes_values(weight)) => {
                    Q5_K
                }
                _ => usual,
            }
        };
        let declare = |weight: &Weight| {
            let format = fitted(ideal(weight), weight.shape[weight.shape.len() - 1]);
            Declaration { name: weight.name.clone(), format, shape: weight.shape.clone() }
        };
        weights.iter().map(declare).collect()
    }
}

fn makes_values(weight: &Weight) -> bool {
    ["attn_v.weight", "attn_qkv.weight", "attn_kv_b.weight"].iter().any(|name| weight.name.ends_with(name))
}

/// The first and last eighths of the layers, and every third between them.
fn is_sensitive(place: usize, count: usize) -> bool {
    place < count / 8 || place >= 7 * count / 8 || (place - count / 8) % 3 == 2
}

/// `format`, or else the next best whose blocks divide a row.
fn fitted(format: Format, columns: usize) -> Format {
    let substitute = match format {
        Q4_K => Q5_0,
        Q5_K => Q5_1,
        _ => Q8_0,
    };
    [format, substitute].into_iter().find(|format| columns.is_multiple_of(format.block_weights())).unwrap_or(F16)
}
