//! Which tokens end an answer. Files list too few: often the end of a text but not of a turn, and a GGUF three at most.

use std::collections::BTreeSet;

use super::Tokenizer;

/// Control tokens that end a turn in every vocabulary that has them.
const ENDINGS: &[&str] = &[
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "</s>",
    "<｜end▁of▁sentence｜>",
    // Phi
    "<|end|>",
    // Gemma, which opens the tool's response itself
    "<eos>",
    "<turn|>",
    "<|tool_response>",
    // gpt-oss
    "<|return|>",
    "<|call|>",
    // Kimi
    "[EOS]",
    "[EOT]",
];

/// The `listed` tokens and those that they leave out, in ascending order.
pub fn complete(listed: impl Iterator<Item = u32>, tokenizer: &Tokenizer) -> Vec<u32> {
    let mut stops: BTreeSet<u32> = listed.chain(ENDINGS.iter().filter_map(|name| tokenizer.control(name))).collect();
    // GLM ends its turn by opening the next.
    if let Some(observation) = tokenizer.control("<|observation|>") {
        stops.extend(tokenizer.control("<|user|>").into_iter().chain([observation]));
    }
    // One turn of gpt-oss is several messages, each with an end of its own.
    if let (Some(_), Some(end)) = (tokenizer.control("<|channel|>"), tokenizer.control("<|end|>")) {
        stops.remove(&end);
    }
    stops.into_iter().collect()
}
