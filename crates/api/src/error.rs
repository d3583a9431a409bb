use std::sync::Arc;

use rufous_model::Error::Unfit;

/// Why something failed. Each message is one line, written for the person using the program.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The prompt leaves no room in the context. Nothing is ever truncated.
    #[error("{}", rufous_engine::Error::PromptTooLong { prompt: *prompt, context: *context })]
    PromptTooLong {
        /// The length of the prompt.
        prompt: usize,
        /// The most tokens in a request.
        context: usize,
    },
    /// The model does not fit in [`Options::ram`](crate::Options::ram), or in the machine.
    #[error("{}", rufous_engine::Error::BudgetTooSmall { budget: *budget, least: *least, context: *context })]
    BudgetTooSmall {
        /// The bytes that it was given.
        budget: u64,
        /// The smallest budget that works.
        least: u64,
        /// The context that both are for, in tokens.
        context: usize,
    },
    /// One of the [`Options`](crate::Options) is out of range, or does not suit the model.
    #[error("{0}")]
    InvalidOption(String),
    /// The request cannot be served as it is; the model is still usable.
    #[error("{0}")]
    InvalidRequest(String),
    /// [`MOST_REQUESTS`](crate::MOST_REQUESTS) are running or waiting.
    #[error("{}", rufous_engine::Error::QueueFull)]
    QueueFull,
    /// Other requests' [claims](crate::Model::claim), such as those of their grammars, leave no room for now.
    #[error("other requests hold all the memory that is left for them; try again when some have finished")]
    Crowded,
    /// A tool has no usable name or schema, or the tool choice names none of them.
    #[error("{0}")]
    InvalidTools(String),
    /// The output format, or a strict tool, has a JSON Schema that cannot be enforced.
    #[error("{0}")]
    UnsupportedSchema(String),
    /// The prompt is a conversation, and neither the model nor the options have a template for it.
    #[error("the model has no chat template: supply one, or send a raw prompt")]
    NoChatTemplate,
    /// A [`Canceller`](crate::Canceller) ended an evaluation. A cancelled answer is no error: its summary says so.
    #[error("{}", rufous_engine::Error::Cancelled)]
    Cancelled,
    /// The engine has stopped on a bug, and the model must be opened again.
    #[error("{}", rufous_engine::Error::Stopped)]
    Stopped,
    /// The model's files are missing, damaged or unsupported, or could not be downloaded.
    #[error(transparent)]
    Files(#[from] rufous_checkpoint::Error),
    /// The tokenizer or the chat template failed.
    #[error(transparent)]
    Text(rufous_chat::Error),
    /// A model could not be [converted](crate::convert).
    #[error(transparent)]
    Convert(#[from] rufous_convert::Error),
    /// The disk, the system or the GPU failed, or the weights gave a value that is not a number.
    #[error(transparent)]
    Engine(rufous_engine::Error),
}

impl From<rufous_engine::Error> for Error {
    fn from(error: rufous_engine::Error) -> Self {
        use rufous_engine::Error as Cause;
        match error {
            Cause::PromptTooLong { prompt, context } => Self::PromptTooLong { prompt, context },
            Cause::BudgetTooSmall { budget, least, context } => Self::BudgetTooSmall { budget, least, context },
            Cause::InvalidOption(reason) => Self::InvalidOption(reason),
            Cause::InvalidRequest(reason) => Self::InvalidRequest(reason),
            Cause::Constraint(_) => Self::UnsupportedSchema(error.to_string()),
            Cause::QueueFull => Self::QueueFull,
            Cause::Stopped => Self::Stopped,
            Cause::Cancelled => Self::Cancelled,
            Cause::Model(Unfit(cause)) => {
                Arc::try_unwrap(cause).map_or_else(|shared| Self::Engine(Unfit(shared).into()), Self::Files)
            }
            other => Self::Engine(other),
        }
    }
}

impl From<rufous_chat::Error> for Error {
    fn from(error: rufous_chat::Error) -> Self {
        match error {
            rufous_chat::Error::InvalidConversation(reason) => Self::InvalidRequest(reason),
            rufous_chat::Error::InvalidTools(reason) => Self::InvalidTools(reason),
            rufous_chat::Error::UnsupportedSchema(reason) => Self::UnsupportedSchema(reason),
            other => Self::Text(other),
        }
    }
}
