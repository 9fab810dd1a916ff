use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::vocabulary;

vocabulary! {
    /// Each kind suggests a different next step.
    pub enum ErrorKind {
        /// The request, query, file or configuration is wrong.
        Invalid,
        /// It needs an answer that was not given.
        Question,
        NotFound,
        /// It does not fit the present state.
        Conflict,
        SignIn,
        /// Nixie's own roles forbid it.
        Forbidden,
        TooLarge,
        TooMany,
        /// AWS credentials or the region are missing, wrong or expired.
        Credentials,
        /// IAM or KMS forbids it.
        Denied,
        Throttled,
        /// The call never left.
        Unreachable,
        /// The call left, and may or may not have taken effect.
        Unanswered,
        /// AWS said no for another reason.
        Refused,
        Store,
    }
}

/// What happened, and the way out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{message} {remedy}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub remedy: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl ErrorKind {
    pub fn error(self, message: impl Into<String>, remedy: impl Into<String>) -> Error {
        Error {
            kind: self,
            message: message.into(),
            remedy: remedy.into(),
        }
    }

    /// Whether the same call may work a moment later.
    pub fn passes(self) -> bool {
        matches!(self, Self::Throttled | Self::Unreachable | Self::Unanswered)
    }

    pub fn http_status(self) -> u16 {
        match self {
            Self::Invalid => 400,
            Self::SignIn => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::Conflict | Self::Question => 409,
            Self::TooLarge => 413,
            Self::TooMany => 429,
            Self::Store => 500,
            _ => 502,
        }
    }
}
