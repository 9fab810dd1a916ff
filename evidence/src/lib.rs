//! What messages and logs say. Nothing here does I/O.

pub mod payload;
pub mod search;
