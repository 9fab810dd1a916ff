//! The pages about the whole account.

pub mod alerts;
pub mod checks;
pub mod map;
pub mod status;
