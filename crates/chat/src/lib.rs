//! Text to tokens and back: the tokenizer, chat templates, and the streaming of an answer.

mod detokenizer;
mod error;
mod stop;
mod template;
mod tokenizer;

pub use detokenizer::Detokenizer;
pub use error::Error;
pub use stop::StopStrings;
pub use template::{ChatTemplate, Message, Role};
pub use tokenizer::Tokenizer;
