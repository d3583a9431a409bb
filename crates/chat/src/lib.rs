//! Everything between messages and tokens: tokenizers, chat templates, reasoning, tool calls and grammars.

mod chat;
mod conversation;
mod detokenizer;
mod error;
mod grammar;
mod parser;
mod prompt;
mod reader;
mod schema;
mod stop;
mod syntax;
mod template;
mod tokenizer;

pub use chat::{Chat, Turn};
pub use conversation::{Conversation, Effort, Format, Message, Role, Tool, ToolCall, ToolChoice};
pub use detokenizer::Detokenizer;
pub use error::Error;
pub use grammar::Grammar;
pub use parser::Part;
pub use reader::Reader;
pub use template::ChatTemplate;
pub use tokenizer::{Tokenizer, text_for_gguf};
