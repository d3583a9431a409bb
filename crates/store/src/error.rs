#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {file}: {cause}")]
    Read { file: String, cause: String },
    #[error("the system refused {what}: {cause}")]
    System { what: &'static str, cause: String },
    #[error("{0} more bytes do not fit in the memory budget")]
    OverBudget(usize),
}

impl Error {
    pub fn refused(what: &'static str) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self::System { what, cause: cause.to_string() }
    }
}
