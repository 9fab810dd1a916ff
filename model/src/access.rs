use serde::Deserialize;

use crate::vocabulary;

vocabulary! {
    /// Each role includes those before it.
    pub enum Role {
        /// Counts, charts and checks.
        Viewer,
        /// Also payloads, logs and scans.
        Reader,
        /// Also changes.
        Operator,
    }
}

fn anything() -> String {
    "*".into()
}

/// A role on the accounts and queues that two `*` patterns match.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// `user:NAME`, `group:NAME` or `token:NAME`; `*` matches within the name.
    pub to: String,
    pub role: Role,
    #[serde(default = "anything")]
    pub accounts: String,
    #[serde(default = "anything")]
    pub queues: String,
}

/// Who is asking, and what they may do.
#[derive(Clone, Debug)]
pub struct Actor {
    pub name: String,
    pub grants: Vec<Grant>,
}

impl Actor {
    /// Someone with one role everywhere.
    pub fn with_role(name: impl Into<String>, role: Role) -> Self {
        let grant = Grant {
            to: anything(),
            role,
            accounts: anything(),
            queues: anything(),
        };
        Self {
            name: name.into(),
            grants: vec![grant],
        }
    }

    /// Nixie itself, acting on its configuration.
    pub fn nixie() -> Self {
        Self::with_role("nixie", Role::Reader)
    }
}
