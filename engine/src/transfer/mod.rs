//! Messages into and out of files.

mod csv_columns;
mod csv_file;
mod csv_rows;
mod excerpts;
mod export;
mod import;
mod json_file;
mod spool;

use std::{
    io::{self, Read},
    path::Path,
};

pub use export::{Format, Matches};
pub use import::check_file_size;
use model::{Error, ErrorKind};

/// As UTF-8, whichever byte-order mark it was saved with.
fn as_utf8(file: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(file)
}

pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    io::read_to_string(as_utf8(std::fs::File::open(path)?))
}

fn bad_record(line: u64, why: impl std::fmt::Display) -> Error {
    ErrorKind::Invalid.error(
        format!("Line {line} cannot be imported: {why}."),
        "Nothing was sent. Correct the file, and import it again.",
    )
}

/// A key or a column's heading, whatever its case and spacing.
fn canonical(name: &str) -> String {
    let name: String = name
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .collect::<String>()
        .to_lowercase();
    match &*name {
        "messagebody" => "body",
        "messageid" => "id",
        "messagegroupid" | "groupid" | "messagegroup" => "group",
        "awstraceheader" => "traceheader",
        name => name,
    }
    .into()
}
