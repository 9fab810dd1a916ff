//! Three answers, never two: "no" is a claim too, and needs something that was seen.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Error;

#[derive(Clone, Debug, PartialEq)]
pub enum Answer<T> {
    Yes(T),
    /// Nixie looked everywhere that it could be, lately, and it was not there.
    No,
    /// Nixie did not look, failed to, or looked too long ago.
    Unknown(Unknown),
}

/// Why Nixie cannot say, and how to find out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Unknown {
    pub reason: String,
    pub remedy: String,
}

impl Unknown {
    pub fn new(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            remedy: remedy.into(),
        }
    }
}

impl From<Error> for Unknown {
    fn from(error: Error) -> Self {
        Self::new(error.message, error.remedy)
    }
}

impl std::fmt::Display for Unknown {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.reason, self.remedy)
    }
}
