//! One answer in each family's syntax: some reasoning, and then a call to `edit` and one to `now`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rufous_chat::{Chat, Tokenizer};
use serde_json::{Value, json};

use crate::support::{published_template, tokenizer};

pub struct Family {
    pub template: &'static str,
    /// The first ends a turn.
    pub controls: &'static str,
    /// What the prompt ends with, if it opens the reasoning.
    pub opened: &'static str,
    pub reasoning: &'static str,
    pub calls: &'static str,
    /// What precedes an answer in words.
    pub answer: &'static str,
}

pub const THOUGHT: &str = "Hm, 1 < 2.\nSo.";

impl Family {
    /// The calls that `calls` spells. gpt-oss makes one at a time.
    pub fn expected_calls(&self) -> Value {
        let edit = json!(["edit", { "code": "  y = \"é\\🦀\"\n", "line": 7, "name": "12", "tags": ["a", "b"] }]);
        if self.answer.is_empty() { json!([edit, ["now", {}]]) } else { json!([edit]) }
    }

    pub fn controls(&self) -> Vec<&'static str> {
        self.controls.split(' ').collect()
    }

    pub fn tokenizer(&self) -> Arc<Tokenizer> {
        static BUILT: Mutex<BTreeMap<&str, Arc<Tokenizer>>> = Mutex::new(BTreeMap::new());
        BUILT.lock().unwrap().entry(self.controls).or_insert_with(|| tokenizer(&self.controls(), &[])).clone()
    }

    /// A chat whose template shows this syntax in a comment, and renders all that it is given.
    pub fn sketch(&self, tokenizer: Arc<Tokenizer>) -> Chat {
        let Self { opened, reasoning, calls, .. } = self;
        let template = format!("{{# {opened}{reasoning}{calls} #}}{{{{ [tools, messages] | tojson }}}}{opened}\n");
        Chat::new(&template, tokenizer).unwrap()
    }

    pub fn published(&self) -> Option<Chat> {
        Some(Chat::new(&published_template(self.template)?, self.tokenizer()).unwrap())
    }
}

/// The arguments of `edit` as JSON, between two pieces of syntax.
macro_rules! around_json {
    ($before:literal, $after:literal) => {
        concat!($before, r#"{"code": "  y = \"é\\🦀\"\n", "line": 7, "name": "12", "tags": ["a", "b"]}"#, $after)
    };
}

pub const QWEN3: Family = Family {
    template: "Qwen-Qwen3-0.6B.jinja",
    controls: "<|im_end|> <|im_start|> <think> </think> <tool_call> </tool_call> <tool_response> </tool_response>",
    opened: "",
    reasoning: "<think>\nHm, 1 < 2.\nSo.\n</think>\n\n",
    calls: around_json!(
        "<tool_call>\n{\"name\": \"edit\", \"arguments\": ",
        "}\n</tool_call>\n<tool_call>\n{\"name\": \"now\", \"arguments\": {}}\n</tool_call>"
    ),
    answer: "",
};

pub const QWEN36: Family = Family {
    template: "qwen3_6.jinja",
    opened: "<think>\n",
    reasoning: "Hm, 1 < 2.\nSo.\n</think>\n\n",
    calls: "<tool_call>\n<function=edit>\n<parameter=code>\n  y = \"é\\🦀\"\n\n</parameter>\n\
            <parameter=line>\n7\n</parameter>\n<parameter=name>\n12\n</parameter>\n\
            <parameter=tags>\n[\"a\", \"b\"]\n</parameter>\n</function>\n</tool_call>\n\
            <tool_call>\n<function=now>\n</function>\n</tool_call>",
    ..QWEN3
};

pub const GLM: Family = Family {
    template: "GLM-5.2.jinja",
    controls: "<|observation|> <|user|> <|assistant|> <|system|> <think> </think> <tool_call> </tool_call> \
               <arg_key> </arg_key> <arg_value> </arg_value>",
    opened: "<think>",
    reasoning: "Hm, 1 < 2.\nSo.</think>",
    calls: "<tool_call>edit<arg_key>code</arg_key><arg_value>  y = \"é\\🦀\"\n</arg_value>\
            <arg_key>line</arg_key><arg_value>7</arg_value><arg_key>name</arg_key><arg_value>12</arg_value>\
            <arg_key>tags</arg_key><arg_value>[\"a\", \"b\"]</arg_value></tool_call><tool_call>now</tool_call>",
    answer: "",
};

pub const DEEPSEEK_V31: Family = Family {
    template: "deepseek-ai-DeepSeek-V3.1.jinja",
    controls: "<｜end▁of▁sentence｜> <｜User｜> <｜Assistant｜> <think> </think> <｜tool▁calls▁begin｜> \
               <｜tool▁calls▁end｜> <｜tool▁call▁begin｜> <｜tool▁call▁end｜> <｜tool▁sep｜>",
    calls: around_json!(
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>edit<｜tool▁sep｜>",
        "<｜tool▁call▁end｜><｜tool▁call▁begin｜>now<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
    ),
    ..GLM
};

pub const DEEPSEEK_V3: Family = Family {
    template: "deepseekv3.jinja",
    calls: around_json!(
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>edit\n```json\n",
        "\n```<｜tool▁call▁end｜>\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>now\n```json\n{}\n```\
         <｜tool▁call▁end｜><｜tool▁calls▁end｜>"
    ),
    ..DEEPSEEK_V31
};

pub const KIMI: Family = Family {
    template: "Kimi-K2-Thinking.jinja",
    controls: "<|im_end|> <|im_middle|> <think> </think> <|tool_calls_section_begin|> <|tool_calls_section_end|> \
               <|tool_call_begin|> <|tool_call_argument_begin|> <|tool_call_end|>",
    opened: "",
    reasoning: "<think>Hm, 1 < 2.\nSo.</think>",
    calls: around_json!(
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.edit:0<|tool_call_argument_begin|>",
        "<|tool_call_end|><|tool_call_begin|>functions.now:1<|tool_call_argument_begin|>{}<|tool_call_end|>\
         <|tool_calls_section_end|>"
    ),
    answer: "",
};

pub const GEMMA: Family = Family {
    template: "google-gemma-4-31B-it.jinja",
    controls: "<turn|> <|turn> <|think|> <|channel> <channel|> <|tool_call> <tool_call|> <|tool_response> <|\"|>",
    opened: "",
    reasoning: "<|channel>thought\nHm, 1 < 2.\nSo.\n<channel|>",
    calls: "<|tool_call>call:edit{code:<|\"|>  y = \"é\\🦀\"\n<|\"|>,line:7,name:<|\"|>12<|\"|>,\
            tags:[<|\"|>a<|\"|>,<|\"|>b<|\"|>]}<tool_call|><|tool_call>call:now{}<tool_call|>",
    answer: "",
};

pub const GPT_OSS: Family = Family {
    template: "openai-gpt-oss-120b.jinja",
    controls: "<|return|> <|call|> <|start|> <|end|> <|channel|> <|message|> <|constrain|>",
    opened: "",
    reasoning: "<|channel|>analysis<|message|>Hm, 1 < 2.\nSo.<|end|><|start|>assistant",
    calls: around_json!("<|channel|>commentary to=functions.edit <|constrain|>json<|message|>", ""),
    answer: "<|channel|>final<|message|>",
};

pub const GRANITE: Family = Family {
    template: "ibm-granite-granite-3.3-2B-Instruct.jinja",
    controls: "<|end_of_text|> <|start_of_role|> <|end_of_role|> <|tool_call|>",
    opened: "",
    reasoning: "",
    calls: around_json!(
        "<|tool_call|>[{\"name\": \"edit\", \"arguments\": ",
        "}, {\"name\": \"now\", \"arguments\": {}}]"
    ),
    answer: "",
};

/// Phi has no syntax of its own, and no tokens for the one that it is taught.
pub const PHI: Family = Family {
    template: "microsoft-Phi-3.5-mini-instruct.jinja",
    controls: "<|end|> <|user|> <|assistant|> <|system|>",
    calls: QWEN3.calls,
    ..GRANITE
};

pub const FAMILIES: [Family; 10] = [QWEN3, QWEN36, GLM, DEEPSEEK_V31, DEEPSEEK_V3, KIMI, GEMMA, GPT_OSS, GRANITE, PHI];
