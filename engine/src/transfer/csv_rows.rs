//! A CSV file's rows, each with its line. The csv crate forgives any quoting, which would merge rows and drop
//! characters unseen, so each row is compared with the bytes that it came from.

use std::io::{self, Read};

use model::Result;

use super::bad_record;

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub separator: u8,
    /// Databases write tab-separated text with no quoting, and a quote is then a character like any other.
    pub quoting: bool,
}

impl Dialect {
    pub fn reader<R: Read>(self, file: R) -> csv::Reader<R> {
        csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(self.separator)
            .quoting(self.quoting)
            .from_reader(file)
    }
}

/// Keeps what has been read, until its row is done with.
struct Recorded<R> {
    file: R,
    bytes: Vec<u8>,
}

impl<R: Read> Read for Recorded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.bytes.extend(&buffer[..length]);
        Ok(length)
    }
}

pub(super) struct Row {
    pub line: u64,
    pub cells: csv::ByteRecord,
    pub is_quoted_well: bool,
}

pub(super) struct Rows<R> {
    reader: csv::Reader<Recorded<R>>,
    dialect: Dialect,
}

impl<R: Read> Rows<R> {
    pub fn new(file: R, dialect: Dialect) -> Self {
        let bytes = Vec::new();
        Self {
            reader: dialect.reader(Recorded { file, bytes }),
            dialect,
        }
    }

    pub fn read(&mut self) -> Result<Option<Row>> {
        let start = self.reader.position().clone();
        let mut cells = csv::ByteRecord::new();
        let found = self.reader.read_byte_record(&mut cells);
        let length = (self.reader.position().byte() - start.byte()) as usize;
        let recorded = &mut self.reader.get_mut().bytes;
        // The reader starts a row at any blank lines before it.
        let blank = recorded.iter().take_while(|byte| b"\r\n".contains(byte));
        let line = start.line() + blank.clone().filter(|byte| **byte == b'\n').count() as u64;
        let first = blank.count();
        if !found.map_err(|error| bad_record(line, error))? {
            return Ok(None);
        }
        let is_quoted_well =
            !self.dialect.quoting || is_written_as(&recorded[first..length], &cells);
        recorded.drain(..length);
        Ok(Some(Row {
            line,
            cells,
            is_quoted_well,
        }))
    }
}

/// Whether each cell that opens with a quote closes with one, and has any inside it doubled.
fn is_written_as(mut written: &[u8], cells: &csv::ByteRecord) -> bool {
    for cell in cells {
        let mut length = cell.len();
        if written.starts_with(b"\"") {
            let parts: Vec<&[u8]> = cell.split(|byte| *byte == b'"').collect();
            let quoted = [b"\"", &parts.join(&b"\"\""[..])[..], b"\""].concat();
            if !written.starts_with(&quoted) {
                return false;
            }
            length = quoted.len();
        }
        written = written.get(length + 1..).unwrap_or_default();
    }
    true
}
