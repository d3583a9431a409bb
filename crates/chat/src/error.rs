use std::path::PathBuf;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the model has no tokenizer: it needs a tokenizer.json beside its weights, or a vocabulary in its GGUF")]
    MissingTokenizer,
    #[error("cannot use the tokenizer in {}: {reason}", path.display())]
    TokenizerFile { path: PathBuf, reason: String },
    #[error("cannot use the GGUF's vocabulary: {0}")]
    GgufVocabulary(String),
    #[error("cannot tokenise the text: {0}")]
    Encode(String),
    #[error("the chat template is not valid: {0}")]
    TemplateSyntax(String),
    #[error("the chat template failed: {0}")]
    TemplateRender(String),
    #[error("{0}")]
    InvalidConversation(String),
    #[error("{0}")]
    InvalidTools(String),
    #[error("{0}")]
    UnsupportedSchema(String),
}
