//! The real binary, against the sandbox on loopback.

mod alerts;
mod api;
mod cli;
mod crashes;
mod docs;
mod faults;
mod guard;
mod roles;
mod support;
