//! The engine through the real SDK and real SQLite, against the sandbox.

mod causes;
mod checks;
mod contract;
mod faults;
mod fuzz;
mod jobs;
mod masks;
mod previews;
mod reported_bugs;
mod retry;
mod simulation;
mod stale_handles;
mod stored;
mod support;
mod unfinished;
mod watching;
