#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The checkpoint does not hold the model that its config describes, or one that Rufous can run.
    #[error("{model}: {problem}")]
    Unfit { model: String, problem: String },
    #[error(transparent)]
    Store(#[from] rufous_store::Error),
    #[error("the GPU failed: {0}")]
    Gpu(String),
}
