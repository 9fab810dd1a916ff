//! Everything that the command line prints. Bodies, names and log lines are untrusted, so none of it can carry a
//! terminal's control codes.

use std::{
    borrow::Cow,
    io::{self, IsTerminal, Write},
};

use indicatif::{ProgressBar, ProgressStyle};
use model::{ErrorKind, Result, Time};
use serde::Serialize;

fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Writes control characters as JSON would, apart from those in `keep`.
pub fn inert<'a>(text: &'a str, keep: &str) -> Cow<'a, str> {
    let is_plain = text
        .bytes()
        .all(|byte| (b' '..0x7f).contains(&byte) || keep.as_bytes().contains(&byte));
    let escape = |c: char| {
        if is_unsafe(c) && !keep.contains(c) {
            format!("\\u{:04x}", c as u32)
        } else {
            c.into()
        }
    };
    if is_plain {
        text.into()
    } else {
        text.chars().map(escape).collect()
    }
}

/// A line on standard error.
pub fn say(text: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", inert(text.as_ref(), "\n"));
}

pub fn time(at: Time) -> String {
    at.format("%Y-%m-%d %H:%M:%SZ").to_string()
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// Draws only on a terminal.
pub fn progress_bar(verb: &'static str) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{prefix} {wide_bar} {human_pos} of about {human_len} {msg}")
            .unwrap_or(ProgressStyle::default_bar());
    ProgressBar::new(0).with_style(style).with_prefix(verb)
}

/// Reads an answer from the terminal.
pub async fn ask(question: &str) -> Result<String> {
    if !io::stdin().is_terminal() {
        return Err(ErrorKind::Question.error(
            "There is no terminal to ask on, so nothing was changed.",
            "Add --yes to go ahead.",
        ));
    }
    eprint!("{} ", inert(question, ""));
    // On a thread of its own, since the runtime would wait for an answer before it let the process end.
    let (answer, line) = tokio::sync::oneshot::channel();
    std::thread::spawn(|| answer.send(io::stdin().lines().next()));
    Ok(line
        .await
        .ok()
        .flatten()
        .and_then(io::Result::ok)
        .unwrap_or_default()
        .trim()
        .into())
}

pub async fn agrees(question: &str) -> Result<bool> {
    Ok(matches!(
        &*ask(&format!("{question} [y/N]")).await?.to_lowercase(),
        "y" | "yes"
    ))
}

pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json }
    }

    /// When the reader has gone, as with `| head`, the rest is dropped. Any other failure must not pass for success.
    pub fn bytes(&self, bytes: &[u8]) {
        let mut stdout = io::stdout().lock();
        if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush())
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            say(format!("nixie: Could not write the output: {error}."));
            std::process::exit(super::Exit::NoneDone as i32);
        }
    }

    pub fn text(&self, text: &str) {
        self.bytes(format!("{}\n", inert(text, "\n\t")).as_bytes());
    }

    /// One value: as JSON, or in words.
    pub fn one(&self, value: &impl Serialize, words: impl FnOnce() -> String) {
        if self.json {
            self.table(&[], [value], |_| Vec::new())
        } else {
            self.text(&words())
        }
    }

    /// Values as JSON Lines, or as a table with aligned columns.
    pub fn table<T: Serialize>(
        &self,
        headings: &[&str],
        values: impl IntoIterator<Item = T>,
        cells: impl Fn(&T) -> Vec<String>,
    ) {
        if self.json {
            let lines = values.into_iter().map(|value| {
                inert(&serde_json::to_string(&value).unwrap_or_default(), "").into_owned() + "\n"
            });
            return self.bytes(lines.collect::<String>().as_bytes());
        }
        let rows: Vec<String> = values
            .into_iter()
            .map(|value| {
                cells(&value)
                    .iter()
                    .map(|cell| inert(cell, ""))
                    .collect::<Vec<_>>()
                    .join("\t")
                    + "\n"
            })
            .collect();
        let heading = if headings.is_empty() || rows.is_empty() {
            String::new()
        } else {
            headings.join("\t") + "\n"
        };
        let mut table = tabwriter::TabWriter::new(Vec::new());
        let _ = table.write_all((heading + &rows.concat()).as_bytes());
        self.bytes(&table.into_inner().unwrap_or_default());
    }
}
