//! A listing in Markdown, for the incident channel.

use std::fmt::Write;

use itertools::Itertools;
use model::{Cause, Doubt, Evidence, Listing, words};

use crate::Engine;

const MOST_CAUSES: usize = 10;

fn code(text: &str) -> String {
    format!("`{}`", text.replace(['`', '\n', '\r'], " "))
}

fn cause_lines(cause: &Cause) -> String {
    let basis = match cause.evidence {
        Evidence::None if cause.logs_read => "unexplained".into(),
        Evidence::None => "unknown, as the logs were not read".into(),
        _ => format!("evidence: {}", cause.basis()),
    };
    let since = cause.first_seen.format("%b %-d %H:%M UTC");
    let mut text = format!(
        "\n- {} × {} ({basis}, first sent {since})",
        words::count(cause.count),
        code(&cause.title)
    );
    if let Some(note) = &cause.note {
        let note = [&note.owner, &note.text]
            .iter()
            .filter(|part| !part.is_empty())
            .join(": ");
        let _ = write!(text, " — {}", note.replace('\n', " "));
    }
    for error in &cause.meanwhile {
        let _ = write!(
            text,
            "\n  - logged meanwhile: {} × {}",
            words::count(error.count),
            code(&error.title)
        );
    }
    text
}

impl Engine {
    pub fn incident_summary(queue: &str, listing: &Listing) -> String {
        // The causes are those of the search, whichever of them is selected.
        let count: u64 = listing.causes.iter().map(|cause| cause.count).sum();
        let mut text = format!(
            "**{}**: {}",
            queue.replace('_', "\\_"),
            words::messages(count)
        );
        if count < listing.total {
            let _ = write!(
                text,
                " that match a search, of {}",
                words::count(listing.total)
            );
        }
        if let Some(coverage) = &listing.coverage {
            let _ = write!(
                text,
                " (read {coverage}, {})",
                coverage.read_at.format("%Y-%m-%d %H:%M UTC")
            );
        }
        text.extend(listing.causes.iter().take(MOST_CAUSES).map(cause_lines));
        if listing.causes.len() > MOST_CAUSES {
            let _ = write!(
                text,
                "\n- and {} more",
                words::plural(listing.causes.len() - MOST_CAUSES, "cause")
            );
        }
        // The first line says how much was read, and when.
        let doubts = listing
            .doubts
            .iter()
            .filter(|doubt| !matches!(doubt, Doubt::Partial(_) | Doubt::OldScan { .. }));
        let caveats = listing
            .gaps
            .iter()
            .cloned()
            .chain(doubts.map(|doubt| doubt.explained().reason));
        text.extend(caveats.map(|caveat| format!("\n\n{caveat}")));
        text
    }
}
