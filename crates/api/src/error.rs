/// Why something failed. Each message is one line, written for the person using the program.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The prompt leaves no room in the context. Nothing is ever truncated.
    #[error("{}", rufous_engine::Error::PromptTooLong { prompt: *prompt, context: *context })]
    PromptTooLong { prompt: usize, context: usize },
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
    #[error("the model has no chat template: supply one, or send a raw prompt")]
    NoChatTemplate,
    #[error(transparent)]
    Files(#[from] rufous_checkpoint::Error),
    #[error(transparent)]
    Text(rufous_chat::Error),
    #[error(transparent)]
    Convert(#[from] rufous_convert::Error),
    #[error(transparent)]
    Engine(rufous_engine::Error),
}

impl From<rufous_engine::Error> for Error {
    fn from(error: rufous_engine::Error) -> Self {
        match error {
            rufous_engine::Error::PromptTooLong { prompt, context } => Self::PromptTooLong { prompt, context },
            rufous_engine::Error::InvalidRequest(reason) => Self::InvalidRequest(reason),
            rufous_engine::Error::QueueFull => Self::QueueFull,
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
