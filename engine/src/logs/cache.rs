//! The spans of log groups that the cache holds, and their events.

use evidence::{
    Span,
    records::{Assembler, Stretch},
};
use model::{Invocation, Result};
use rusqlite::{TransactionBehavior, params};

use super::Source;
use crate::{Engine, account::Account, aws::Event, store::Db};

/// One log group in the cache.
#[derive(Clone)]
pub(super) struct CachedGroup {
    db: Db,
    pub key: String,
}

pub(super) struct CachedSpan {
    pub span: Span,
    pub read_at: i64,
}

/// The id of a span that is being read.
#[derive(Clone, Copy)]
pub(super) struct SpanId(i64);

impl CachedGroup {
    pub fn new(engine: &Engine, account: &Account, group: &str) -> Self {
        let label = &account.snapshot().account;
        let id = label.id.as_deref().unwrap_or_default();
        let region = label.region.as_deref().unwrap_or_default();
        Self {
            db: engine.store.cache.clone(),
            key: account.key_of(&format!("{} {id} {region} {group}", label.name)),
        }
    }

    pub async fn spans(&self) -> Result<Vec<CachedSpan>> {
        let key = self.key.clone();
        let select = "SELECT from_at, to_at, read_at FROM log_spans WHERE group_key = ?";
        let read = |row: &rusqlite::Row| {
            Ok(CachedSpan {
                span: Span::new(row.get(0)?, row.get(1)?),
                read_at: row.get(2)?,
            })
        };
        self.db
            .run(move |db| db.prepare_cached(select)?.query_map([key], read)?.collect())
            .await
    }

    /// The span is empty until it is finished, so that an interrupted read is never taken for a quiet log.
    pub async fn begin(&self, from: i64, now: i64) -> Result<SpanId> {
        let key = self.key.clone();
        let insert =
            "INSERT INTO log_spans (group_key, from_at, to_at, read_at) VALUES (?1, ?2, ?2, ?3)";
        self.db
            .run(move |db| {
                db.prepare_cached(insert)?
                    .insert(params![key, from, now])
                    .map(SpanId)
            })
            .await
    }

    pub async fn add(&self, id: SpanId, events: Vec<Event>) -> Result<()> {
        let insert = "INSERT INTO log_events (span, at, stream, message) VALUES (?, ?, ?, ?)";
        let add = move |db: &rusqlite::Connection| {
            let mut insert = db.prepare_cached(insert)?;
            for event in events {
                insert.execute(params![id.0, event.at, event.stream, event.message])?;
            }
            Ok(())
        };
        self.db.write(add).await
    }

    /// This read replaces whatever earlier ones had of its span.
    pub async fn finish(&self, id: SpanId, read: CachedSpan) -> Result<()> {
        let key = self.key.clone();
        let replace = "DELETE FROM log_events WHERE at >= ?3 AND at < ?4 AND span IN (
            SELECT id FROM log_spans WHERE group_key = ?1 AND id != ?2 AND from_at < ?4 AND to_at > ?3)";
        let finish = move |db: &rusqlite::Connection| {
            db.execute(replace, params![key, id.0, read.span.from, read.span.to])?;
            db.execute(
                "UPDATE log_spans SET to_at = ?, read_at = ? WHERE id = ?",
                [read.span.to, read.read_at, id.0],
            )
        };
        self.db.write(finish).await.map(drop)
    }

    /// Blocks. Gives `each` the time, stream and text of every event in these spans, oldest first.
    fn events(&self, spans: &[Span], mut each: impl FnMut(i64, &str, &str)) -> Result<()> {
        let overlapping = "SELECT id, from_at, to_at FROM log_spans WHERE group_key = ? AND from_at < ? AND to_at > max(from_at, ?) ORDER BY id DESC";
        let events = "SELECT at, stream, message FROM log_events WHERE span = ? AND at >= ? AND at < ? ORDER BY at, id";
        self.db.with(|db| {
            let db = db.transaction_with_behavior(TransactionBehavior::Deferred)?;
            let mut overlapping = db.prepare_cached(overlapping)?;
            let mut events = db.prepare_cached(events)?;
            for wanted in spans {
                // Each moment is taken from the latest read that has it.
                let mut open = vec![*wanted];
                let mut parts = Vec::new();
                let mut cached = overlapping.query(params![self.key, wanted.to, wanted.from])?;
                while let Some(row) = cached.next()? {
                    let rest = Span::subtract(&open, &[Span::new(row.get(1)?, row.get(2)?)]);
                    let id: i64 = row.get(0)?;
                    parts.extend(
                        Span::subtract(&open, &rest)
                            .into_iter()
                            .map(|part| (part, id)),
                    );
                    open = rest;
                }
                parts.sort_unstable();
                for (part, id) in parts {
                    let mut rows = events.query([id, part.from, part.to])?;
                    while let Some(row) = rows.next()? {
                        each(
                            row.get(0)?,
                            row.get_ref(1)?.as_str()?,
                            row.get_ref(2)?.as_str()?,
                        );
                    }
                }
            }
            Ok(())
        })
    }
}

impl Engine {
    /// Blocks. Gives the cached invocations of these spans to `each`, optionally from one stream only.
    pub(crate) fn replay_logs(
        &self,
        account: &Account,
        source: &Source,
        spans: &[Span],
        stream: Option<&str>,
        each: impl FnMut(Stretch),
    ) -> Result<()> {
        let mut assembler = Assembler::new(source.function.is_none(), each);
        CachedGroup::new(self, account, &source.group).events(spans, |at, name, text| {
            if stream.map_or_else(|| source.owns(name), |wanted| wanted == name) {
                assembler.push(at, name, text);
            }
        })?;
        assembler.finish();
        Ok(())
    }

    /// Hides what the configuration masks. Evidence is joined first, on the true text.
    pub(crate) fn mask_invocation(&self, invocation: &mut Invocation, secrets: &[String]) {
        if self.masks.is_empty() {
            return;
        }
        self.masks.lines(
            secrets,
            invocation.lines.iter_mut().map(|line| &mut line.text),
        );
        if let Some(error) = &mut invocation.error_message {
            *error = self.masks.quoting(secrets, error).into();
        }
    }
}
