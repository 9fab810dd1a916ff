//! What messages and logs say. Nothing here does I/O.
//!
//! The way from log lines to causes is four steps: [`records`], [`errors`], [`tries`] and [`causes`].

pub mod causes;
pub mod errors;
mod fields;
pub mod payload;
pub mod records;
pub mod search;
mod span;
pub mod tries;

pub use span::Span;

/// Declares a regular expression that is compiled when it is first used.
#[macro_export]
macro_rules! pattern {
    ($name:ident, $pattern:expr) => {
        static $name: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a valid pattern"));
    };
}
