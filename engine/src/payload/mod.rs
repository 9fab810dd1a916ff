//! What is inside a message: its envelopes, its JSON, and changes to it. Nothing here does I/O.

mod decode;
mod edit;
pub(crate) mod json;
mod mask;
mod path;
mod stated;
mod view;

pub use decode::{Decoded, decode};
pub(crate) use edit::Editor;
pub(crate) use mask::{MASK, Masks, is_indented};
pub(crate) use path::Path;
pub(crate) use stated::stated_fault;
pub use view::{format, tree};
pub(crate) use view::{shape, summary};
