//! Every change is a job: previewed, confirmed, journalled, and resumable.

mod actions;
mod cautions;
mod control;
mod diffs;
mod draft;
mod erase;
mod filter;
mod follow;
mod history;
mod limits;
mod move_tasks;
mod preview;
mod records;
mod request;
mod route;
mod run;
mod trail;
mod warnings;

pub(crate) use draft::{Draft, NewItem};
pub(crate) use warnings::misfit;
