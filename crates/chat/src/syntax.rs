//! How each family writes reasoning and tool calls. The parser, the grammars and the prompts all work from this table.
//!
//! Strings are exact, as the templates write them. The parser is lenient about the white space in them.

use crate::Tokenizer;

/// What comes before something, and what comes after.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Around {
    pub open: &'static str,
    pub close: &'static str,
}

const fn around(open: &'static str, close: &'static str) -> Around {
    Around { open, close }
}

const NOTHING: Around = around("", "");

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Syntax {
    pub reasoning: Option<Around>,
    /// What precedes the answer's text. Only a syntax with channels has anything here.
    pub answer: &'static str,
    pub calls: Calls,
    /// False if the template shows no syntax that is known, so that Rufous has to teach the model one.
    pub is_native: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Calls {
    /// Around all of a turn's calls.
    pub section: Around,
    pub call: Around,
    /// Between calls. There is none if a turn can have only one.
    pub separator: Option<&'static str>,
    pub body: Body,
    /// Plain text that some models write in place of the [`Self::trigger`].
    pub other_trigger: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Body {
    /// `{"name": …, "arguments": …}`
    Object,
    /// The name, with `:0`, `:1` and so on after it if `numbered`, and then the arguments.
    Named { name: Around, numbered: bool, arguments: Notation },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notation {
    Json,
    /// JSON with bare keys, whose strings stand unescaped between two of this quote.
    Quoted(&'static str),
    /// Each key and value in tags. Strings are bare and other values are JSON, so only the schema tells them apart.
    Tagged {
        key: Around,
        value: Around,
    },
}

/// The tags of gpt-oss, whose turn is a series of messages, each with a header that names its channel and recipient.
pub mod channels {
    pub const CHANNEL: &str = "<|channel|>";
    pub const BODY: &str = "<|message|>";
    pub const END: &str = "<|end|>";
    pub const REASONING: &str = "analysis";
    pub const RECIPIENT: &str = "to=";
    pub const FUNCTIONS: &str = "functions.";
}

const fn named(name: Around, arguments: Notation) -> Body {
    Body::Named { name, numbered: false, arguments }
}

const fn listed(open: &'static str) -> Calls {
    Calls { section: around(open, "]"), call: NOTHING, separator: Some(", "), ..HERMES }
}

/// Qwen2.5 and Qwen3, after Hermes. It is also what a model with no syntax of its own is taught.
const HERMES: Calls = Calls {
    section: NOTHING,
    call: around("<tool_call>\n", "\n</tool_call>"),
    separator: Some("\n"),
    body: Body::Object,
    other_trigger: None,
};

/// Granite 3.1 is asked for the token, but writes the text.
const GRANITE: Calls = Calls { other_trigger: Some("<tool_call>"), ..listed("<|tool_call|>[") };

const QWEN35: Calls = Calls {
    call: around("<tool_call>\n", "</function>\n</tool_call>"),
    body: named(
        around("<function=", ">\n"),
        Notation::Tagged { key: around("<parameter=", ">"), value: around("\n", "\n</parameter>\n") },
    ),
    ..HERMES
};

const GLM: Calls = Calls {
    section: NOTHING,
    call: around("<tool_call>", "</tool_call>"),
    separator: Some(""),
    body: named(
        NOTHING,
        Notation::Tagged { key: around("<arg_key>", "</arg_key>"), value: around("<arg_value>", "</arg_value>") },
    ),
    other_trigger: None,
};

const DEEPSEEK_V31: Calls = Calls {
    section: around("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"),
    call: around("<｜tool▁call▁begin｜>", "<｜tool▁call▁end｜>"),
    separator: Some(""),
    body: named(around("", "<｜tool▁sep｜>"), Notation::Json),
    other_trigger: None,
};

const DEEPSEEK_V3: Calls = Calls {
    call: around("<｜tool▁call▁begin｜>", "\n```<｜tool▁call▁end｜>"),
    separator: Some("\n"),
    body: named(around("function<｜tool▁sep｜>", "\n```json\n"), Notation::Json),
    ..DEEPSEEK_V31
};

const KIMI: Calls = Calls {
    section: around("<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),
    call: around("<|tool_call_begin|>", "<|tool_call_end|>"),
    separator: Some(""),
    body: Body::Named {
        name: around("functions.", "<|tool_call_argument_begin|>"),
        numbered: true,
        arguments: Notation::Json,
    },
    other_trigger: None,
};

const GEMMA: Calls = Calls {
    section: NOTHING,
    call: around("<|tool_call>", "<tool_call|>"),
    separator: Some(""),
    body: named(around("call:", ""), Notation::Quoted("<|\"|>")),
    other_trigger: None,
};

const GPT_OSS: Calls = Calls {
    section: NOTHING,
    call: around("<|channel|>commentary to=", ""),
    separator: None,
    body: named(around(channels::FUNCTIONS, " <|constrain|>json<|message|>"), Notation::Json),
    other_trigger: None,
};

/// Each syntax, after the strings that all appear in its templates. The first that fits is taken.
const CALLS: &[(&[&str], Calls)] = &[
    (&[channels::CHANNEL, channels::BODY], GPT_OSS),
    (&["<|tool_call>"], GEMMA),
    (&["<|tool_call_argument_begin|>"], KIMI),
    (&["<｜tool▁sep｜>", "```json"], DEEPSEEK_V3),
    (&["<｜tool▁sep｜>"], DEEPSEEK_V31),
    (&["<tool_call>", "<arg_key>"], GLM),
    (&["<tool_call>", "<function=", "<parameter="], QWEN35),
    (&["<tool_call>"], HERMES),
    (&["<|tool_call|>"], GRANITE),
    // Mistral and Mixtral 8x22B
    (&["[TOOL_CALLS]["], listed("[TOOL_CALLS][")),
    (&["[TOOL_CALLS] ["], listed("[TOOL_CALLS] [")),
];

const THINK: Around = around("<think>", "</think>");

const REASONING: &[(&str, Around)] = &[
    (channels::CHANNEL, around("<|channel|>analysis<|message|>", "<|end|><|start|>assistant")),
    ("<|channel>", around("<|channel>thought\n", "<channel|>")),
    (THINK.open, THINK),
    (THINK.close, THINK),
];

impl Syntax {
    /// For text in which nothing has a meaning.
    pub const PLAIN: Self = Self { reasoning: None, answer: "", calls: HERMES, is_native: false };

    pub fn detect(template: &str, tokenizer: &Tokenizer) -> Self {
        let calls = CALLS.iter().find(|(signs, _)| signs.iter().all(|sign| template.contains(sign)));
        let calls = calls.map(|(_, calls)| *calls);
        let reasoning = REASONING.iter().find(|(sign, _)| template.contains(sign)).map(|(_, tags)| *tags);
        Self {
            // A model may reason under a template that never mentions it.
            reasoning: reasoning.or(tokenizer.control(THINK.close).map(|_| THINK)),
            answer: if calls == Some(GPT_OSS) { "<|channel|>final<|message|>" } else { "" },
            calls: calls.unwrap_or(HERMES),
            is_native: calls.is_some(),
        }
    }

    pub fn has_channels(&self) -> bool {
        !self.answer.is_empty()
    }

    /// Where an answer to `prompt` begins.
    pub fn start_after(&self, prompt: &str) -> Start {
        match self.reasoning {
            Some(tags) if prompt.trim_end().ends_with(tags.open.trim_end()) => Start::Reasoning,
            Some(tags) if self.has_channels() || !prompt.trim_end().ends_with(tags.close) => Start::Undecided,
            _ => Start::Answer,
        }
    }
}

/// What the prompt has left the model to write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    /// The model may open its reasoning, or not.
    Undecided,
    Reasoning,
    Answer,
}

impl Calls {
    /// The tag that begins a turn's calls.
    pub fn trigger(&self) -> &'static str {
        let first = if self.section.open.is_empty() { self.call.open } else { self.section.open };
        first.trim_end_matches(['[', ' ', '\n'])
    }

    pub fn triggers(&self) -> impl Iterator<Item = &'static str> {
        [self.trigger()].into_iter().chain(self.other_trigger)
    }

    /// Whether no text can begin a call, so that one can be told from a mention, and be forbidden.
    pub fn begin_with_token(&self, tokenizer: &Tokenizer) -> bool {
        self.triggers().all(|trigger| tokenizer.controls_in(trigger).next().is_some())
    }

    pub fn notation(&self) -> Notation {
        match self.body {
            Body::Object => Notation::Json,
            Body::Named { arguments, .. } => arguments,
        }
    }

    /// What stands around a call's name, up to its arguments, and what closes the call after them.
    pub fn frame(&self) -> (Around, String) {
        match self.body {
            Body::Object => (around("{\"name\": \"", "\", \"arguments\": "), format!("}}{}", self.call.close)),
            Body::Named { name, .. } => (name, self.call.close.into()),
        }
    }

    pub fn is_numbered(&self) -> bool {
        matches!(self.body, Body::Named { numbered: true, .. })
    }

    /// Writes a turn's calls, from each one's name and its arguments in this syntax's notation.
    pub fn write(&self, calls: impl Iterator<Item = (String, String)>) -> String {
        let (Around { open, close }, end) = self.frame();
        let calls = calls.enumerate().map(|(index, (name, arguments))| {
            let number = if self.is_numbered() { format!(":{index}") } else { String::new() };
            [self.call.open, open, &name, &number, close, &arguments, &end].concat()
        });
        let calls = calls.collect::<Vec<_>>().join(self.separator.unwrap_or_default());
        [self.section.open, &calls, self.section.close].concat()
    }
}

/// Whether a tool's name may have this character. Those that may not are what ends a name in one syntax or another.
pub fn is_in_names(letter: char) -> bool {
    letter.is_alphanumeric() || "_-./:@".contains(letter)
}

/// The longest name of a tool or an argument, in characters.
pub const LONGEST_NAME: usize = 256;
