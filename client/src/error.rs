use std::fmt::Display;
use std::path::Path;

use tonic::{Code, Status};
use twinsign_core::Invalid;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A config file, or a file that it names, cannot be used.
    #[error("{0}")]
    Config(String),
    /// The request is wrong, and was not sent.
    #[error("{0} (INVALID_ARGUMENT)")]
    Invalid(Invalid),
    /// A party refused the request, or could not be reached.
    #[error("{} ({})", .0.message(), code_name(.0.code()))]
    Rpc(Status),
    /// The answer failed the client's own checks. The entry daemon may be compromised.
    #[error("do not trust this answer: {0}")]
    Untrusted(String),
}

impl Error {
    pub fn code(&self) -> Code {
        match self {
            Self::Config(_) => Code::FailedPrecondition,
            Self::Invalid(_) => Code::InvalidArgument,
            Self::Rpc(status) => status.code(),
            Self::Untrusted(_) => Code::DataLoss,
        }
    }

    /// Whether the same request, with the same id, may succeed later.
    pub fn is_retryable(&self) -> bool {
        matches!(self.code(), Code::Unavailable | Code::DeadlineExceeded | Code::ResourceExhausted)
    }

    /// Whether the party could not be reached or could not serve, as opposed to refusing.
    pub fn is_unavailable(&self) -> bool {
        matches!(self, Self::Rpc(status) if crate::client::is_unavailable(status))
    }

    pub fn in_file(path: &Path, cause: impl Display) -> Self {
        Self::Config(format!("{}: {cause}", path.display()))
    }

    pub(crate) fn untrusted(cause: impl Display) -> Self {
        Self::Untrusted(cause.to_string())
    }
}

impl From<Invalid> for Error {
    fn from(cause: Invalid) -> Self {
        Self::Invalid(cause)
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(cause) => Self::invalid_argument(cause.to_string()),
            Error::Rpc(status) => status,
            other => Self::new(other.code(), other.to_string()),
        }
    }
}

/// The name that gRPC's documentation uses, such as `INVALID_ARGUMENT`.
pub fn code_name(code: Code) -> String {
    let mut name = String::new();
    for letter in format!("{code:?}").chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    name
}
