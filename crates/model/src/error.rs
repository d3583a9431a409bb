use std::sync::Arc;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The checkpoint does not hold the model that its config describes, or one that Rufous can run.
    #[error(transparent)]
    Unfit(Arc<rufous_checkpoint::Error>),
    #[error(transparent)]
    Store(#[from] rufous_store::Error),
    /// There is no GPU, or it cannot run this model within the budget.
    #[error("cannot use the GPU: {0}")]
    GpuUnfit(String),
    #[error("the GPU failed: {0}")]
    Gpu(String),
}

impl From<rufous_checkpoint::Error> for Error {
    fn from(error: rufous_checkpoint::Error) -> Self {
        Self::Unfit(Arc::new(error))
    }
}
