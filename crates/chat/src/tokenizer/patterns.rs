//! How each family cuts text into words before merging. A GGUF gives only a name, `tokenizer.ggml.pre`.
//!
//! The patterns are spelled exactly as the models publish them, which is how the library recognises its fast paths.

use serde_json::{Value, json};

pub const GPT2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const CL100K: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN2: &str =
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN35: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const O200K: &str = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const TEKKEN: &str = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const KIMI_K2: &str = r"[\p{Han}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const DEEPSEEK_V3: &[&str] = &[
    r"\p{N}{1,3}",
    r"[一-龥぀-ゟ゠-ヿ]+",
    r##"[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"##,
];
pub const DIGIT: &str = r"\p{N}";

pub struct Splitting {
    /// Applied one after another.
    patterns: &'static [&'static str],
    /// A word that is itself a token is not merged.
    pub whole_words: bool,
    pub adds_bos: bool,
}

impl Splitting {
    /// A guess would quietly degrade every answer, so an unknown name is an error.
    pub fn named(name: Option<&str>) -> Result<Self, String> {
        let plain = |patterns| Self { patterns, whole_words: false, adds_bos: false };
        Ok(match name.ok_or("it names no pre-tokenizer; convert the model again with a current converter")? {
            "gpt-2" | "phi-2" | "mpt" | "olmo" | "jais" | "granite-docling" => plain(&[GPT2]),
            "refact" | "starcoder" | "smollm" | "command-r" | "codeshell" | "exaone" => plain(&[DIGIT, GPT2]),
            "dbrx" | "smaug-bpe" | "chatglm-bpe" => plain(&[CL100K]),
            "glm4" | "glm5" => Self { whole_words: true, ..plain(&[CL100K]) },
            "llama3" | "llama-v3" | "llama-bpe" => Self { patterns: &[CL100K], whole_words: true, adds_bos: true },
            "qwen2" | "deepseek-r1-qwen" | "stablelm2" | "hunyuan" => plain(&[QWEN2]),
            "qwen35" => plain(&[QWEN35]),
            "gpt-4o" | "llama4" | "minimax-m2" => plain(&[O200K]),
            "tekken" | "pixtral" => Self { patterns: &[TEKKEN], whole_words: true, adds_bos: true },
            "kimi-k2" => plain(&[KIMI_K2]),
            "deepseek-v3" => plain(DEEPSEEK_V3),
            other => return Err(format!("the pre-tokenizer `{other}` is not supported")),
        })
    }

    /// The same steps in `tokenizer.json`'s format.
    pub fn pre_tokenizer(&self) -> Value {
        let split = |pattern| json!({ "type": "Split", "pattern": { "Regex": pattern }, "behavior": "Isolated" });
        let to_bytes = json!({ "type": "ByteLevel", "use_regex": false });
        let steps: Vec<Value> = self.patterns.iter().map(split).chain([to_bytes]).collect();
        json!({ "type": "Sequence", "pretokenizers": steps })
    }
}
