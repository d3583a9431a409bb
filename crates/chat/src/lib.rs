//! Text to tokens and back: the tokenizer, chat templates, and the streaming of an answer.

mod conversation;
mod detokenizer;
mod error;
mod stop;
mod template;
mod tokenizer;

pub use conversation::{Conversation, Effort, Format, Message, Role, Tool, ToolCall, ToolChoice};
pub use detokenizer::Detokenizer;
pub use error::Error;
pub use stop::StopStrings;
pub use template::ChatTemplate;
pub use tokenizer::{Tokenizer, text_for_gguf};
