//! Copies of messages. Both files keep them in a table of the same shape.

use std::{borrow::Cow, collections::BTreeMap};

use model::{Attribute, Message, Result};
use rayon::prelude::*;
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::Db;

/// The stored form, kept apart from the model so that the API can change without a migration.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Meta<'a> {
    id: Cow<'a, str>,
    sent: i64,
    first_received: Option<i64>,
    receives: u32,
    source: Cow<'a, Option<String>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    attributes: Cow<'a, BTreeMap<String, Attribute>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Cow<'a, Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace: Cow<'a, Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deduplication: Cow<'a, Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence: Option<u128>,
}

pub fn insert(db: &Connection, id: Option<i64>, message: &Message) -> rusqlite::Result<i64> {
    let meta = Meta {
        id: Cow::Borrowed(&message.id),
        sent: message.sent_at.timestamp_millis(),
        first_received: message.first_received_at.map(|at| at.timestamp_millis()),
        receives: message.receives,
        source: Cow::Borrowed(&message.source),
        attributes: Cow::Borrowed(&message.attributes),
        group: Cow::Borrowed(&message.group),
        trace: Cow::Borrowed(&message.trace_header),
        deduplication: Cow::Borrowed(&message.deduplication_id),
        sequence: message.sequence,
    };
    db.prepare_cached("INSERT INTO copies (id, meta, body) VALUES (?, ?, ?)")?
        .insert(params![id, super::json(&meta), message.body])
}

/// A row whose `meta` and `body` are at `column` and the one after. Nothing is parsed until it is asked for.
#[derive(Clone, Copy)]
pub struct Stored<'a>(pub &'a Row<'a>, pub usize);

impl<'a> Stored<'a> {
    pub fn body(self) -> rusqlite::Result<&'a str> {
        Ok(self.0.get_ref(self.1 + 1)?.as_str()?)
    }

    pub fn message(self) -> rusqlite::Result<Message> {
        let meta: Meta = super::read_json(self.0, self.1)?;
        Ok(Message {
            id: meta.id.into_owned(),
            body: self.body()?.into(),
            attributes: meta.attributes.into_owned(),
            group: meta.group.into_owned(),
            trace_header: meta.trace.into_owned(),
            sent_at: model::time(meta.sent),
            first_received_at: meta.first_received.map(model::time),
            receives: meta.receives,
            source: meta.source.into_owned(),
            deduplication_id: meta.deduplication.into_owned(),
            sequence: meta.sequence,
            masked: false,
        })
    }
}

pub fn load(db: &Connection, id: i64) -> rusqlite::Result<Message> {
    db.prepare_cached("SELECT meta, body FROM copies WHERE id = ?")?
        .query_row([id], |row| Stored(row, 0).message())
}

/// Visits copies on every core, given their ids in rising order, and collects what `visit` returns, in that order.
/// `visit` gets each id's position.
pub fn visit<T: Send>(
    db: &Db,
    ids: &[i64],
    visit: impl Fn(usize, Stored) -> rusqlite::Result<Option<T>> + Sync,
) -> Result<Vec<T>> {
    const CHUNK: usize = 1024;
    const WAVE: usize = 32 * CHUNK;
    let read = |first: usize, ids: &[i64]| {
        db.with(|db| {
            let mut select =
                db.prepare_cached("SELECT id, meta, body FROM copies WHERE id BETWEEN ? AND ?")?;
            let (mut found, mut at) = (Vec::new(), first);
            // Stepping over a few unwanted rows is cheaper than seeking.
            for run in ids.chunk_by(|a, b| b - a <= 8) {
                let mut rows = select.query([run[0], run[run.len() - 1]])?;
                while let Some(row) = rows.next()? {
                    if let Ok(within) = run.binary_search(&row.get(0)?) {
                        found.extend(visit(at + within, Stored(row, 1))?);
                    }
                }
                at += run.len();
            }
            Ok(found)
        })
    };
    // In waves, so that the results never exist twice. Capacity that is not written to takes no memory.
    let mut all = Vec::with_capacity(ids.len());
    for (wave, ids) in ids.chunks(WAVE).enumerate() {
        let chunks = ids
            .par_chunks(CHUNK)
            .enumerate()
            .map(|(chunk, ids)| read(wave * WAVE + chunk * CHUNK, ids));
        all.extend(chunks.collect::<Result<Vec<_>>>()?.into_iter().flatten());
    }
    Ok(all)
}
