//! The models: their configs, and the formats of their weights.

use std::str::FromStr;

use anyhow::{Context, Error, Result};
use rufous_checkpoint::gguf_writer::Declaration;
use rufous_convert::Recipe;
use rufous_kernels::Format;
use rufous_model::{Inventory, Role, Weight};
use serde_json::{Map, Value};

#[derive(Clone, Debug)]
pub struct Model {
    name: String,
    /// Its `config.json`.
    pub config: Value,
}

impl FromStr for Model {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let all: Map<_, _> = serde_json::from_str(include_str!("models.json"))?;
        let names = || format!("the models are {}", all.keys().cloned().collect::<Vec<_>>().join(", "));
        let mut config = all.get(name).with_context(names)?.clone();
        // A random model whose head is its embedding repeats one token.
        config["tie_word_embeddings"] = false.into();
        config["eos_token_id"] = crate::vocabulary::END.into();
        Ok(Self { name: name.into(), config })
    }
}

impl Model {
    pub fn layers(&self) -> u64 {
        self.config["num_hidden_layers"].as_u64().unwrap_or(0)
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.config[key] = value.into();
    }

    pub(crate) fn fits_colibri(&self) -> bool {
        self.name == "glm-5.2"
    }

    /// The size of a feed-forward block's output when its matrices have a gain of one.
    pub(crate) fn feed_forward_size(&self) -> f32 {
        match self.name.as_str() {
            "glm-5.2" | "deepseek-v3" => 0.8,
            _ => 0.39,
        }
    }

    /// In the formats that the model is usually published in.
    pub(crate) fn gguf_tensors(&self, inventory: &Inventory) -> Vec<Declaration> {
        let mut tensors = Recipe::Q4_K_M.tensors(inventory);
        for (tensor, weight) in tensors.iter_mut().zip(&inventory.weights) {
            tensor.format = match (self.name.as_str(), weight.role) {
                (_, Role::Router | Role::Vector) => Format::F32,
                ("qwen3.6", _) => unsloth_format(weight),
                ("gpt-oss", Role::Expert) => Format::MXFP4,
                ("gpt-oss", _) => Format::Q8_0,
                _ => tensor.format,
            };
        }
        tensors
    }
}

/// As in Unsloth's UD-Q4_K_M of Qwen3.6.
fn unsloth_format(weight: &Weight) -> Format {
    let is = |part| weight.name.contains(part);
    match weight.role {
        Role::Head => Format::Q6_K,
        Role::Expert if is("ffn_down") && matches!(weight.layer, Some(34 | 38 | 39)) => Format::Q6_K,
        Role::Expert if is("ffn_down") => Format::Q5_K,
        Role::Expert => Format::Q4_K,
        _ if is("ssm_alpha") || is("ssm_beta") => Format::F32,
        _ => Format::Q8_0,
    }
}
