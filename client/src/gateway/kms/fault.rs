//! Errors, under the names by which the AWS SDKs know them.

use hyper::StatusCode;
use serde_json::{Value, json};
use tonic::Code;
use twinsign_core::printable;

use crate::Error;

#[derive(Debug)]
pub struct Fault {
    name: &'static str,
    message: String,
}

impl Fault {
    pub fn new(name: &'static str, message: impl ToString) -> Self {
        Self { name, message: printable(&message.to_string()) }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new("ValidationException", message)
    }

    /// The SDKs try again after a 500, and after a ThrottlingException.
    pub(super) fn status(&self) -> StatusCode {
        match self.name {
            "KeyUnavailableException" | "KMSInternalException" => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        }
    }

    /// Such as an answer that failed the gateway's own checks.
    pub(super) fn is_internal(&self) -> bool {
        self.name == "KMSInternalException"
    }

    pub(super) fn into_json(self) -> Value {
        json!({ "__type": self.name, "message": self.message })
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let name = match error.code() {
            Code::NotFound => "NotFoundException",
            Code::InvalidArgument => "ValidationException",
            Code::PermissionDenied | Code::Unauthenticated => "AccessDeniedException",
            Code::FailedPrecondition => "KMSInvalidStateException",
            Code::ResourceExhausted => "ThrottlingException",
            Code::Unavailable | Code::DeadlineExceeded => "KeyUnavailableException",
            _ => "KMSInternalException",
        };
        Self::new(name, error)
    }
}
