//! What is inside a message: its envelopes, its JSON, and changes to it. Nothing here does I/O.

mod decode;
mod edit;
pub mod json;
mod mask;
mod path;
mod stated;
mod view;

pub use decode::{Decoded, decode};
pub use edit::Editor;
pub use mask::{MASK, MaskSettings, Masks, is_indented};
pub use path::Path;
pub use stated::stated_fault;
pub use view::{format, tree};
pub use view::{shape, summary};
