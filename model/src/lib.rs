//! The types that the engine, the pages, the API and the command line share. Nothing here does I/O.

mod access;
mod answer;
mod error;
mod job;
mod logs;
mod message;
mod queue;
mod request;
mod search;
mod triage;
mod watch;
pub mod words;

pub use access::*;
pub use answer::*;
pub use error::*;
pub use job::*;
pub use logs::*;
pub use message::*;
pub use queue::*;
pub use request::*;
pub use search::*;
pub use triage::*;
pub use watch::*;

pub type Time = chrono::DateTime<chrono::Utc>;

/// From milliseconds since the epoch, which is how SQS and the store keep time.
pub fn time(millis: i64) -> Time {
    Time::from_timestamp_millis(millis).unwrap_or_default()
}

/// Declares an enum whose variants are the same snake_case words in JSON, SQL, URLs and on the command line.
macro_rules! vocabulary {
    ($(#[$meta:meta])* pub enum $name:ident { $($body:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, utoipa::ToSchema)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($body)* }
    };
}
pub(crate) use vocabulary;
