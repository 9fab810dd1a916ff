//! What is inside a message: its envelopes, its JSON, and changes to it.

mod binary;
mod decode;
mod edit;
mod encoded;
mod envelopes;
mod headers;
pub mod json;
mod mask;
mod path;
mod typed;
mod view;

pub use decode::{Decoded, decode};
pub use edit::Editor;
pub use envelopes::Pointer;
pub use headers::{Headers, Stated};
pub use mask::{MASK, MaskSettings, Masks, is_indented};
pub use path::Path;
pub use typed::as_typed;
pub use view::{format, shape, summary, tree};
