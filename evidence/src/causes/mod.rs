//! Step 4: errors become causes. A part of an error that takes many values is a variable, and a part that takes a
//! few, such as a status code or a field's name, tells causes apart.

mod catalogue;
pub mod released;
mod signature;
#[cfg(test)]
mod tests;
mod vocabulary;
mod words;

use std::{fmt, str::FromStr};

pub use catalogue::{Catalogue, Cause};
pub use signature::Signature;
pub use words::Payload;
use xxhash_rust::xxh3::xxh3_64;

/// Eight hex digits. It is made from one error alone, so it does not change as more messages arrive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CauseId(u32);

impl CauseId {
    pub fn of(text: &str) -> Self {
        Self(xxh3_64(text.as_bytes()) as u32)
    }
}

impl fmt::Display for CauseId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

impl FromStr for CauseId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        if text.len() != 8 || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(());
        }
        u32::from_str_radix(text, 16).map(Self).map_err(drop)
    }
}

impl From<CauseId> for u64 {
    fn from(id: CauseId) -> Self {
        id.0.into()
    }
}
