//! Every change is a job: previewed, confirmed, journalled, and resumable.

mod actions;
mod control;
mod filter;
mod follow;
mod history;
mod preview;
mod records;
mod route;
mod run;
mod warnings;

pub(crate) use preview::{Draft, NewItem};
pub(crate) use warnings::misfit;
