//! Reads spans of a log group into the cache once, and replays them from there.

use model::{Invocation, Result};
use rusqlite::params;

use super::{Source, assemble::Assembler};
use crate::{Engine, account::Account, clock};

/// Events can reach CloudWatch this long after they happen, so the newest part of a span is read again.
const SETTLING: i64 = 60_000;
/// Spans are read newest first, in slices that start this long and grow, so a bound cuts off the oldest part.
const FIRST_SLICE: i64 = 5 * 60_000;

pub(crate) type Span = (i64, i64);

/// Joins spans that overlap or lie within `slack` of each other.
pub(crate) fn merge(mut spans: Vec<Span>, slack: i64) -> Vec<Span> {
    spans.sort_unstable();
    let mut merged: Vec<Span> = Vec::new();
    for (from, to) in spans.into_iter().filter(|(from, to)| from < to) {
        match merged.last_mut().filter(|last| from <= last.1 + slack) {
            Some(last) => last.1 = last.1.max(to),
            None => merged.push((from, to)),
        }
    }
    merged
}

fn subtract(wanted: &[Span], have: &[Span]) -> Vec<Span> {
    let mut missing = Vec::new();
    for &(mut from, to) in wanted {
        for &(start, end) in have.iter().filter(|(start, _)| *start < to) {
            missing.extend((from < start).then_some((from, start)));
            from = from.max(end);
        }
        missing.extend((from < to).then_some((from, to)));
    }
    missing
}

impl Engine {
    /// Makes sure that the cache has these merged spans, in at most `calls` calls. When that is too few, returns
    /// the time before which it may not.
    pub(crate) async fn fetch_logs(
        &self,
        account: &Account,
        group: &str,
        spans: &[Span],
        mut calls: usize,
    ) -> Result<Option<i64>> {
        let (aws, cache) = (account.aws().await?, &self.store.cache);
        let key = self.group_key(account, group);
        let Some(_alone) = self
            .wait_for_lock(&key, async {}, std::future::pending())
            .await?
        else {
            return Ok(Some(clock::millis()));
        };
        let (group_key, now) = (key.clone(), clock::millis());
        let wanted_until = spans.last().map_or(0, |span| span.1);
        let have = cache.run(move |db| {
            let mut select = db.prepare("SELECT from_at, CASE WHEN read_at > ?2 - 500 THEN to_at ELSE min(to_at, read_at - ?3) END FROM log_spans WHERE group_key = ?1")?;
            select.query_map(params![group_key, now, SETTLING], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
        });
        let mut length = FIRST_SLICE;
        for (start, mut to) in subtract(spans, &merge(have.await?, 0)).into_iter().rev() {
            to = to.min(now).min(wanted_until);
            while start < to {
                let from = start.max(to - length);
                let insert = "INSERT INTO log_spans (group_key, from_at, to_at, read_at) VALUES (?, ?, ?, ?)";
                let (group_key, read_at) = (key.clone(), clock::millis());
                // Empty until it is whole, so that an interrupted read is never taken for a quiet log.
                let span = cache
                    .run(move |db| {
                        db.prepare(insert)?
                            .insert(params![group_key, from, from, read_at])
                    })
                    .await?;
                let (mut token, calls_before) = (None, calls);
                let whole = loop {
                    let (events, next) = aws.log_page(group, (from, to), token).await?;
                    cache
                        .write(move |db| {
                            let mut insert = db.prepare_cached(
                                "INSERT INTO log_events (span, at, stream, message) VALUES (?, ?, ?, ?)",
                            )?;
                            events.iter().try_for_each(|event| {
                                insert.execute(params![span, event.at, event.stream, event.message]).map(drop)
                            })
                        })
                        .await?;
                    (token, calls) = (next, calls.saturating_sub(1));
                    if token.is_none() || calls == 0 {
                        break token.is_none();
                    }
                };
                let group_key = key.clone();
                cache.write(move |db| {
                    // This read replaces whatever earlier ones had of its span.
                    let others = "SELECT id FROM log_spans WHERE group_key = ?1 AND id != ?2 AND from_at < ?4 AND to_at > ?3";
                    db.execute(&format!("DELETE FROM log_events WHERE span IN ({others}) AND at >= ?3 AND at < ?4"), params![group_key, span, from, to])?;
                    // A span that was cut short keeps its events, and is marked as unsettled so that it is read again.
                    db.execute("UPDATE log_spans SET to_at = ?, read_at = ? WHERE id = ?", [to, if whole { read_at } else { from }, span]).map(drop)
                }).await?;
                if !whole || (calls == 0 && from > spans[0].0) {
                    return Ok(Some(if whole { from } else { to }));
                }
                (to, length) = (from, length * if calls_before - calls > 3 { 1 } else { 4 });
            }
        }
        Ok(None)
    }

    fn group_key(&self, account: &Account, group: &str) -> String {
        let label = &account.snapshot().account;
        account.key_of(&format!(
            "{} {} {} {group}",
            label.name,
            label.id.as_deref().unwrap_or_default(),
            label.region.as_deref().unwrap_or_default()
        ))
    }

    /// Blocks. Gives the cached invocations of these spans to `each`, optionally from one stream only.
    pub(crate) fn replay_logs(
        &self,
        account: &Account,
        source: &Source,
        spans: &[Span],
        stream: Option<&str>,
        each: impl FnMut(Invocation),
    ) -> Result<()> {
        let (key, mut assembler) = (
            self.group_key(account, &source.group),
            Assembler::new(source.function.is_none(), each),
        );
        self.store.cache.with(|db| {
            let db = db.transaction_with_behavior(rusqlite::TransactionBehavior::Deferred)?;
            // A later read replaces the tail of an earlier one, so ordering by start orders the events too.
            let mut cached = db.prepare_cached("SELECT id FROM log_spans WHERE group_key = ? AND from_at < ? AND to_at > max(from_at, ?) ORDER BY from_at, id")?;
            let mut events = db.prepare_cached("SELECT at, stream, message FROM log_events WHERE span = ? AND at >= ? AND at < ? ORDER BY at, id")?;
            for &(from, to) in spans {
                for span in cached.query_map(params![key, to, from], |row| row.get::<_, i64>(0))? {
                    let mut rows = events.query([span?, from, to])?;
                    while let Some(row) = rows.next()? {
                        let name = row.get_ref(1)?.as_str()?;
                        if stream.map_or_else(|| source.owns(name), |wanted| wanted == name) {
                            assembler.push(row.get(0)?, name, row.get_ref(2)?.as_str()?);
                        }
                    }
                }
            }
            Ok(())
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
        let faults = invocation
            .lines
            .iter_mut()
            .flat_map(|line| &mut line.unhandled);
        for error in faults
            .flat_map(|fault| &mut fault.message)
            .chain(&mut invocation.error_message)
        {
            *error = self.masks.quoting(secrets, error).into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_gaps_are_read() {
        assert_eq!(
            merge(vec![(5, 9), (0, 3), (20, 21), (8, 8)], 2),
            [(0, 9), (20, 21)]
        );
        assert_eq!(
            subtract(&[(0, 10), (20, 30)], &[(2, 4), (8, 25)]),
            [(0, 2), (4, 8), (25, 30)]
        );
    }
}
