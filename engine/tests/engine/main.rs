//! The engine through the real SDK and real SQLite, against the sandbox.

mod blind_spots;
mod causes;
mod checks;
mod contract;
mod faults;
mod following;
mod frameworks;
mod fuzz;
mod jobs;
mod logs;
mod masks;
mod previews;
mod recordings;
mod reported_bugs;
mod retry;
mod searching;
mod sending;
mod simulation;
mod stale_handles;
mod stored;
mod support;
mod trail;
mod unfinished;
mod watching;
