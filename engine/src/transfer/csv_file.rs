//! CSV, both ways.

use std::{collections::BTreeSet, io::Read};

use evidence::pattern;
use itertools::Itertools;
use model::{ErrorKind, Message, Result, words};

use super::{
    bad_record, canonical,
    csv_columns::Column,
    csv_rows::{Dialect, Row, Rows},
};

const COLUMNS: [&str; 9] = [
    "sent_at",
    "id",
    "group",
    "receives",
    "source",
    "body",
    "attributes",
    "trace_header",
    "masked",
];

fn line(cells: impl IntoIterator<Item = String>) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        .buffer_capacity(2048)
        .from_writer(Vec::new());
    writer
        .write_record(cells)
        .ok()
        .and_then(|()| writer.into_inner().ok())
        .unwrap_or_default()
}

/// The byte-order mark is what makes a spreadsheet read it as UTF-8.
pub(super) fn header() -> Vec<u8> {
    ["\u{feff}".into(), line(COLUMNS.map(String::from))].concat()
}

/// A spreadsheet would run such a cell as a formula. One that only looks guarded is guarded too, so that taking the
/// apostrophe off again is exact.
fn needs_guard(cell: &str) -> bool {
    let cell = cell.trim_start_matches('\'');
    cell.starts_with(['\t', '\r', '\n']) || cell.trim_start().starts_with(['=', '+', '-', '@'])
}

pub(super) fn record(message: &Message) -> Vec<u8> {
    let cells = [
        Some(
            message
                .sent_at
                .to_rfc3339_opts(chrono::SecondsFormat::Millis, true),
        ),
        Some(message.id.clone()),
        message.group.clone(),
        Some(message.receives.to_string()),
        message.source.clone(),
        Some(message.body.clone()),
        (!message.attributes.is_empty()).then(|| crate::store::json(&message.attributes)),
        message.trace_header.clone(),
        message.masked.then(|| "true".into()),
    ];
    line(cells.map(Option::unwrap_or_default).map(|cell| {
        if needs_guard(&cell) {
            format!("'{cell}")
        } else {
            cell
        }
    }))
}

const SEPARATORS: [(u8, &str); 4] = [
    (b',', "commas"),
    (b';', "semicolons"),
    (b'\t', "tabs"),
    (b'|', "bars"),
];

// Such as `"hello" said Bob`, which no program that quotes would write.
pattern!(STARTS_WITH_QUOTATION, r#"^"[^"]+"[^"]*[^"\s]"#);

struct Header {
    separator: u8,
    /// How many rows come before it.
    row: usize,
    headings: Vec<String>,
    /// Whoever types a space after each separator of the header does so in the rows too.
    is_spaced: bool,
}

impl Header {
    /// The first row that has a body column.
    fn find(head: &[u8]) -> Option<Self> {
        let candidates = SEPARATORS
            .iter()
            .filter_map(|(separator, _)| Self::find_with(head, *separator));
        candidates.min_by_key(|header| (header.row, std::cmp::Reverse(header.headings.len())))
    }

    fn find_with(head: &[u8], separator: u8) -> Option<Self> {
        let rows = Dialect {
            separator,
            quoting: true,
        }
        .reader(head)
        .into_byte_records();
        let is_body = |heading: &String| canonical(heading) == "body" && heading.len() < 16;
        for (row, cells) in rows.take(50).map_while(Result::ok).enumerate() {
            let headings = cells
                .iter()
                .map(|cell| String::from_utf8_lossy(cell).trim().to_owned())
                .collect_vec();
            if headings.iter().any(is_body) {
                let is_spaced =
                    cells.len() > 1 && cells.iter().skip(1).all(|cell| cell.starts_with(b" "));
                return Some(Self {
                    separator,
                    row,
                    headings,
                    is_spaced,
                });
            }
        }
        None
    }

    fn dialect(&self, head: &[u8]) -> Dialect {
        let head = String::from_utf8_lossy(head);
        let mut quoted = head
            .split(['\t', '\r', '\n'])
            .filter(|cell| cell.starts_with('"'))
            .peekable();
        let quotes_are_text = self.separator == b'\t'
            && quoted.peek().is_some()
            && quoted.all(|cell| STARTS_WITH_QUOTATION.is_match(cell));
        Dialect {
            separator: self.separator,
            quoting: !quotes_are_text,
        }
    }
}

/// The rows under a header, as messages.
struct Table {
    header: Header,
    columns: Vec<Column>,
    is_own_export: bool,
    first_row: Option<FirstRow>,
    /// The positions of the cells that had something in them, and were left out.
    dropped: BTreeSet<usize>,
    first_multiline_row: Option<u64>,
}

#[derive(Clone, Copy)]
struct FirstRow {
    line: u64,
    width: usize,
}

impl Table {
    fn new(header: Header) -> Result<Self> {
        let columns = header
            .headings
            .iter()
            .map(|heading| Column::headed(heading))
            .collect_vec();
        let repeated = columns
            .iter()
            .zip(&header.headings)
            .filter(|(column, _)| !matches!(column, Column::Ignored | Column::Id))
            .duplicates_by(|(column, _)| *column)
            .next();
        if let Some((_, heading)) = repeated {
            let why = format!("two columns are headed “{}”", words::clip(heading, 40));
            return Err(bad_record(header.row as u64 + 1, why));
        }
        let has = |own: &&str| {
            header
                .headings
                .iter()
                .any(|heading| canonical(heading) == canonical(own))
        };
        Ok(Self {
            is_own_export: COLUMNS.iter().all(has),
            header,
            columns,
            first_row: None,
            dropped: BTreeSet::new(),
            first_multiline_row: None,
        })
    }

    /// None for a row that is blank, or is the header again.
    fn message(&mut self, row: &Row) -> Result<Option<Message>> {
        let cells = self.cells(row).map_err(|why| bad_record(row.line, why))?;
        let trimmed = || cells.iter().map(|cell| cell.trim());
        let repeats_header = self.columns.len() > 1 && trimmed().eq(&self.header.headings);
        if repeats_header || trimmed().all(str::is_empty) {
            return Ok(None);
        }
        self.check_width(row.line, &cells)?;
        let mut message = Message::default();
        for (at, (column, cell)) in self.columns.iter().zip(cells).enumerate() {
            if cell.is_empty() {
                continue;
            }
            if *column == Column::Ignored {
                self.dropped.insert(at);
            }
            let unguarded = cell
                .strip_prefix('\'')
                .filter(|rest| self.is_own_export && needs_guard(rest));
            column
                .fill(&mut message, unguarded.unwrap_or(cell))
                .map_err(|why| bad_record(row.line, why))?;
        }
        if message.body.contains(['\r', '\n']) {
            self.first_multiline_row.get_or_insert(row.line);
        }
        Ok(Some(message))
    }

    fn cells<'a>(&self, row: &'a Row) -> Result<Vec<&'a str>, &'static str> {
        if !row.is_quoted_well {
            return Err(
                "a cell opens with a double quote and does not end with one; close it, or if the quote is part of the text, put the whole cell in quotes and double those inside",
            );
        }
        let cells = row.cells.iter().map(str::from_utf8);
        let mut cells: Vec<&str> = cells
            .try_collect()
            .map_err(|_| "it is not UTF-8; save the file as “CSV UTF-8”")?;
        if self.header.is_spaced {
            for cell in cells.iter_mut().skip(1) {
                if cell.starts_with(" \"") {
                    return Err("a space comes before an opening quote, and CSV allows none there");
                }
                *cell = cell.strip_prefix(' ').unwrap_or(cell);
            }
        }
        Ok(cells)
    }

    /// Some programs end every row with a separator. Where only some rows do, or it follows text, it may be text.
    fn check_width(&mut self, line: u64, cells: &[&str]) -> Result<()> {
        let (width, headings) = (cells.len(), self.columns.len());
        if width == 1 && headings > 1 {
            let why = "it has no separator, so it may be a footer; remove it, or end it with one if it is a message";
            return Err(bad_record(line, why));
        }
        let too_wide = |line, width| {
            let why = format!(
                "it has {width} cells under a header of {headings}; a body with the separator in it, or at its end, needs double quotes"
            );
            Err(bad_record(line, why))
        };
        let first = *self.first_row.get_or_insert(FirstRow { line, width });
        let only_ends_with_separator = width == first.width
            && cells.iter().skip(headings).all(|cell| cell.is_empty())
            && !self.columns.last().is_some_and(Column::is_text);
        if width > headings && !only_ends_with_separator {
            return too_wide(line, width);
        }
        if first.width > headings && width != first.width {
            return too_wide(first.line, first.width);
        }
        Ok(())
    }

    fn ignored_columns(&self) -> Vec<String> {
        let mut ignored = Vec::new();
        for (at, heading) in self.header.headings.iter().enumerate() {
            let is_own = self.is_own_export
                && COLUMNS
                    .iter()
                    .any(|own| canonical(own) == canonical(heading));
            if self.columns[at] != Column::Ignored || is_own {
                continue;
            }
            if !heading.is_empty() {
                ignored.push(words::clip(heading, 40));
            } else if self.dropped.contains(&at) {
                ignored.push(format!("number {} (it has no heading)", at + 1));
            }
        }
        ignored
    }

    /// Completes "The file was read as …".
    fn description(&self, dialect: Dialect) -> String {
        let mut names = SEPARATORS
            .iter()
            .filter(|(separator, _)| *separator == dialect.separator);
        let mut parts = vec![format!(
            "CSV separated by {}",
            names.next().map_or("", |(_, name)| name)
        )];
        if !dialect.quoting {
            parts.push("with quotes kept as text".into());
        }
        if self.header.row > 0 {
            parts.push(format!(
                "skipping {} above the header",
                words::plural(self.header.row, "row")
            ));
        }
        if let Some(line) = self.first_multiline_row {
            parts.push(format!(
                "with a quoted body of several lines at line {line}"
            ));
        }
        let ignored = self.ignored_columns();
        if !ignored.is_empty() {
            parts.push(format!(
                "ignoring the columns {}",
                ignored.iter().take(20).join(", ")
            ));
        }
        if ignored.len() > 20 {
            parts.push(format!("and {} more", ignored.len() - 20));
        }
        parts.join(", ")
    }
}

/// Gives each record, with its line, to `each`. Returns how the file was read.
pub(super) fn read(
    head: &[u8],
    file: impl Read,
    each: &mut dyn FnMut(u64, Message) -> Result<()>,
) -> Result<String> {
    let header = Header::find(head).ok_or_else(|| {
        ErrorKind::Invalid.error(
            "The file does not start with { or [ as JSON does, and as CSV it has no column headed “body”.",
            "Add a header row, or use JSON Lines. Nothing was sent.",
        )
    })?;
    let dialect = header.dialect(head);
    let mut rows = Rows::new(file, dialect);
    for _ in 0..=header.row {
        rows.read()?;
    }
    let mut table = Table::new(header)?;
    while let Some(row) = rows.read()? {
        if let Some(message) = table.message(&row)? {
            each(row.line, message)?;
        }
    }
    Ok(table.description(dialect))
}
