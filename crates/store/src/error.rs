#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {file}: {cause}")]
    Read { file: String, cause: String },
    #[error("{copy} differs from the model's file")]
    Differs { copy: String },
    #[error("the system refused {what}: {cause}")]
    System { what: &'static str, cause: String },
    #[error("{0} more bytes do not fit in the memory budget")]
    OverBudget(usize),
}

impl Error {
    pub(crate) fn read(file: impl ToString, cause: impl ToString) -> Self {
        Self::Read { file: file.to_string(), cause: cause.to_string() }
    }

    pub fn refused(what: &'static str) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self::System { what, cause: cause.to_string() }
    }
}
