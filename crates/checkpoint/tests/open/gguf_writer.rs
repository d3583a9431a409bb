//! Writes small GGUF files, valid or not.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

/// The room given to each tensor, filled with the first byte of its name.
const TENSOR_BYTES: usize = 64;

#[derive(Default)]
pub struct Gguf {
    settings: Map<String, Value>,
    tensors: Vec<(&'static str, u32, Vec<u64>)>,
}

impl Gguf {
    /// The settings of a tiny Llama, without tensors.
    pub fn llama_settings() -> Self {
        Self::default().with(json!({
            "general.architecture": "llama",
            "llama.block_count": 2,
            "llama.context_length": 16,
            "llama.embedding_length": 4,
            "llama.feed_forward_length": 4,
            "llama.attention.head_count": 2,
            "llama.attention.layer_norm_rms_epsilon": 1e-5,
            "tokenizer.ggml.model": "gpt2",
            "tokenizer.ggml.tokens": ["a", "b", "c"],
        }))
    }

    pub fn llama() -> Self {
        Self::llama_settings().tensor("token_embd.weight", 0, &[3, 4])
    }

    pub fn with(mut self, settings: Value) -> Self {
        self.settings.extend(settings.as_object().unwrap().clone());
        self
    }

    pub fn tensor(mut self, name: &'static str, type_id: u32, shape: &[u64]) -> Self {
        self.tensors.push((name, type_id, shape.to_vec()));
        self
    }

    pub fn save(&self, folder: &Path, name: &str) -> PathBuf {
        fs::write(folder.join(name), self.bytes()).unwrap();
        folder.join(name)
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = [b"GGUF\x03\0\0\0".to_vec(), length(self.tensors.len()), length(self.settings.len())].concat();
        for (key, value) in &self.settings {
            let (type_id, payload) = encode(value);
            bytes.extend([string(key), type_id.to_le_bytes().to_vec(), payload].concat());
        }
        for (index, (name, type_id, shape)) in self.tensors.iter().enumerate() {
            bytes.extend(string(name));
            bytes.extend((shape.len() as u32).to_le_bytes());
            bytes.extend(shape.iter().rev().flat_map(|size| size.to_le_bytes()));
            bytes.extend(type_id.to_le_bytes());
            bytes.extend(length(index * TENSOR_BYTES));
        }
        let alignment = self.settings.get("general.alignment").and_then(Value::as_u64).unwrap_or(32);
        for (name, ..) in &self.tensors {
            bytes.resize(bytes.len().next_multiple_of(alignment.max(1) as usize), 0);
            bytes.extend([name.as_bytes()[0]; TENSOR_BYTES]);
        }
        bytes
    }
}

fn encode(value: &Value) -> (u32, Vec<u8>) {
    match value {
        Value::Number(number) => match number.as_i64() {
            Some(integer) => (5, (integer as i32).to_le_bytes().to_vec()),
            None => (6, (number.as_f64().unwrap() as f32).to_le_bytes().to_vec()),
        },
        Value::Bool(flag) => (7, vec![u8::from(*flag)]),
        Value::String(text) => (8, string(text)),
        Value::Array(items) => {
            let payload = items.iter().flat_map(|item| encode(item).1).collect();
            (9, [encode(&items[0]).0.to_le_bytes().to_vec(), length(items.len()), payload].concat())
        }
        Value::Null | Value::Object(_) => unreachable!("GGUF has no such value"),
    }
}

fn length(count: usize) -> Vec<u8> {
    (count as u64).to_le_bytes().to_vec()
}

fn string(text: &str) -> Vec<u8> {
    [length(text.len()), text.into()].concat()
}
