//! CSV, both ways.

use std::io::Read;

use itertools::Itertools;
use model::{Attribute, ErrorKind, Message, Result};

use super::{bad_record, canonical};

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

fn reader<R: Read>(file: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(file)
}

/// The separator, the header's row and its cells. The header is the first row that has a body column.
fn find_header(head: &[u8]) -> Option<(u8, usize, Vec<String>)> {
    let with = |separator| {
        let rows = reader(head, separator)
            .into_byte_records()
            .take(50)
            .map_while(Result::ok);
        let rows = rows.map(|row| {
            row.iter()
                .map(|cell| String::from_utf8_lossy(cell).trim().to_owned())
                .collect_vec()
        });
        rows.enumerate()
            .find(|(_, cells)| {
                cells
                    .iter()
                    .any(|cell| canonical(cell) == "body" && cell.len() < 16)
            })
            .map(|(row, cells)| (separator, row, cells))
    };
    b",;\t|"
        .iter()
        .copied()
        .filter_map(with)
        .min_by_key(|(_, row, cells)| (*row, std::cmp::Reverse(cells.len())))
}

/// Gives each record, with its line, to `each`. Returns how the file was read.
pub(super) fn read(
    head: &[u8],
    file: impl Read,
    each: &mut dyn FnMut(u64, Message) -> Result<()>,
) -> Result<String> {
    let (separator, header_row, header) = find_header(head).ok_or_else(|| {
        ErrorKind::Invalid.error(
            "The file is not JSON, and as CSV it has no column headed “body”.",
            "Add a header row, or use JSON Lines. Nothing was sent.",
        )
    })?;
    let names = header.iter().map(|name| canonical(name)).collect_vec();
    if let Some(twice) = names
        .iter()
        .filter(|name| ["body", "group", "attributes"].contains(&name.as_str()))
        .duplicates()
        .next()
    {
        return Err(bad_record(
            header_row as u64 + 1,
            format!("two columns are headed “{twice}”"),
        ));
    }
    let own = COLUMNS
        .iter()
        .all(|column| names.contains(&canonical(column)));
    let (mut rows, mut row) = (reader(file, separator), csv::ByteRecord::new());
    let mut spaced = false;
    for index in 0.. {
        if !rows
            .read_byte_record(&mut row)
            .map_err(|error| bad_record(rows.position().line(), error))?
        {
            break;
        }
        // The reader's own start position is that of any blank lines before the row.
        let inner_breaks = row.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64;
        let line = (rows.position().line() - inner_breaks)
            .saturating_sub(u64::from(!head.contains(&b'\r')))
            .max(row.position().map_or(1, csv::Position::line));
        if index <= header_row {
            // Whoever types a space after each separator of the header does so in the rows too.
            spaced = row.len() > 1 && row.iter().skip(1).all(|cell| cell.starts_with(b" "));
            continue;
        }
        let mut cells: Vec<&str> = row
            .iter()
            .map(str::from_utf8)
            .try_collect()
            .map_err(|_| bad_record(line, "it is not UTF-8; save the file as “CSV UTF-8”"))?;
        if cells.iter().all(|cell| cell.trim().is_empty())
            || (header.len() > 1
                && cells
                    .iter()
                    .map(|cell| cell.trim())
                    .eq(header.iter().map(String::as_str)))
        {
            continue;
        }
        for cell in cells.iter_mut().skip(1).filter(|_| spaced) {
            if cell.starts_with(" \"") {
                return Err(bad_record(
                    line,
                    "a space comes before an opening quote, and CSV allows none there",
                ));
            }
            *cell = cell.strip_prefix(' ').unwrap_or(cell);
        }
        if cells.len() == 1 && names.len() > 1 {
            let why = "it has no separator, so it may be a footer; remove it, or end it with one if it is a message";
            return Err(bad_record(line, why));
        }
        if cells.iter().skip(names.len()).any(|cell| !cell.is_empty()) {
            return Err(bad_record(
                line,
                format!(
                    "it has {} cells under a header of {}; a body with the separator in it needs double quotes",
                    cells.len(),
                    names.len()
                ),
            ));
        }
        let mut message = Message::default();
        for ((name, heading), cell) in names
            .iter()
            .zip(&header)
            .zip(cells)
            .filter(|(_, cell)| !cell.is_empty())
        {
            let cell = cell
                .strip_prefix('\'')
                .filter(|rest| own && needs_guard(rest))
                .unwrap_or(cell);
            let trimmed = Some(cell.trim().to_owned()).filter(|cell| !cell.is_empty());
            match (
                name.as_str(),
                heading
                    .split_once('.')
                    .filter(|(prefix, _)| prefix.eq_ignore_ascii_case("attr")),
            ) {
                (_, Some((_, attribute))) => drop(
                    message
                        .attributes
                        .insert(attribute.into(), Attribute::new("String", cell)),
                ),
                ("body", _) => message.body = cell.into(),
                ("id", _) => message.id = trimmed.unwrap_or_default(),
                ("group", _) => message.group = trimmed,
                ("traceheader", _) => message.trace_header = trimmed,
                ("masked", _) => message.masked = cell.trim().eq_ignore_ascii_case("true"),
                ("attributes" | "messageattributes", _) if trimmed.is_some() => {
                    message.attributes.extend(
                        super::json_file::attributes(cell.trim())
                            .map_err(|why| bad_record(line, why))?,
                    )
                }
                _ => {}
            }
        }
        each(line, message)?;
    }
    let is_used = |name: &String| {
        own || name.is_empty()
            || name.starts_with("attr")
            || ["body", "id", "group", "traceheader", "messageattributes"].contains(&name.as_str())
    };
    let ignored = header
        .iter()
        .zip(&names)
        .filter(|(_, name)| !is_used(name))
        .map(|(heading, _)| model::words::clip(heading, 40))
        .take(20)
        .join(", ");
    let separator = ["commas", "semicolons", "tabs", "bars"][b",;\t|"
        .iter()
        .position(|each| *each == separator)
        .unwrap_or(0)];
    Ok(format!(
        "CSV separated by {separator}{}{ignored}",
        if ignored.is_empty() {
            ""
        } else {
            ", ignoring the columns "
        }
    ))
}
