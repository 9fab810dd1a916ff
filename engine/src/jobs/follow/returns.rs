//! Whether a redrive's messages are back in the DLQ. Only a whole scan can say no: counts trail, and move for other
//! reasons too.

use std::collections::{HashMap, HashSet};

use model::{Fate, Place, Result, Unknown, short_name};

use super::{Destination, Look, processed::Tried};
use crate::{
    Engine, clock,
    triage::{PATIENT, View, hash},
};

/// When the follower last scanned. Scans of a large DLQ are further apart.
#[derive(Default)]
pub(super) struct Scans {
    last_at: i64,
}

/// The result of looking for returns just now. Those that were found are on record.
pub(super) struct Returns {
    /// Why there may be others.
    pub doubt: Option<Unknown>,
}

/// A message that the job sent.
struct Sent {
    seq: i64,
    /// Why it had failed.
    cause: Option<String>,
}

fn comparison(now: Option<&str>, before: Option<&str>) -> String {
    match (now, before) {
        (Some(now), Some(before)) if now == before => format!("Failed as before: {now}"),
        (_, Some(before)) => format!("Now: {}. Before: {before}", now.unwrap_or("unexplained")),
        (_, None) => format!("Now: {}", now.unwrap_or("unexplained")),
    }
}

impl Look<'_> {
    /// None when no scan was due. What someone else's scan shows is recorded all the same.
    pub(super) async fn find_returns(
        &self,
        scans: &mut Scans,
        tried: &Tried,
        is_last: bool,
    ) -> Result<Option<Returns>> {
        let scan_is_due = !self.destinations.is_empty()
            && (is_last || self.scan_is_worthwhile(scans, tried).await?);
        let mut doubt = None;
        if scan_is_due {
            doubt = self.scan().await.err();
            scans.last_at = clock::millis();
        }
        let view = self.engine.view(&self.cleared, Place::Queue).await?;
        self.record_returns(view.clone()).await?;
        if !scan_is_due {
            return Ok(None);
        }
        if doubt.is_none() {
            doubt = self.blind_spot(view.as_ref()).await?;
        }
        Ok(Some(Returns { doubt }))
    }

    async fn scan_is_worthwhile(&self, scans: &Scans, tried: &Tried) -> Result<bool> {
        let since_last = (clock::millis() - scans.last_at) / 1000;
        let depth = self.cleared.queue.depth.total() as i64;
        if tried.has_quiet_ones() {
            return Ok(since_last >= (depth / 2000).max(5));
        }
        let waited = clock::seconds_since(self.ended_at);
        if waited < 5 || since_last < (waited / 4).max(depth / 300).max(5) {
            return Ok(false);
        }
        // Until the last look, the count is a hint that saves scans.
        let view = self.engine.view(&self.cleared, Place::Queue).await?;
        let known = view.map_or(0, |view| view.standing.remaining);
        let now = self.cleared.account.describe(&self.cleared.queue.name);
        Ok(!now.await.is_ok_and(|queue| queue.depth.total() == known))
    }

    /// The error is why it did not see the whole DLQ.
    async fn scan(&self) -> Result<(), Unknown> {
        let name = &self.cleared.queue.name;
        if self.cleared.hazard().is_some() {
            return Err(Unknown::new(
                format!(
                    "Reading {name} can affect its messages, so Nixie does not read it unasked."
                ),
                "Watch its count, or read it from its own page.",
            ));
        }
        let who = format!("{} (job {})", self.job.author, self.job.id);
        let scan = self
            .engine
            .begin_scan(&who, self.cleared.clone(), None, true);
        let coverage = Engine::scanned(scan).await?;
        if coverage.complete {
            return Ok(());
        }
        Err(Unknown::new(
            format!("A scan of {name} saw {coverage}."),
            format!(
                "Watch its count. `nixie jobs follow {}` looks again.",
                self.job.id
            ),
        ))
    }

    /// Why even a whole scan may not show a return.
    async fn blind_spot(&self, view: Option<&View>) -> Result<Option<Unknown>> {
        let dlq = &self.cleared.queue;
        let see_logs = "See the consumer's logs.";
        if self.engine.purge_since(self.job).await?.is_some() {
            let reason = format!("{} has been purged since.", dlq.name);
            return Ok(Some(Unknown::new(reason, see_logs)));
        }
        if clock::seconds_since(self.ended_at) > dlq.retention {
            let reason = format!("They would have expired from {} by now.", dlq.name);
            return Ok(Some(Unknown::new(reason, see_logs)));
        }
        let started_at = self.job.created_at.timestamp_millis();
        let has_newcomers =
            view.is_some_and(|view| view.rows().iter().any(|row| row.sent_at > started_at));
        let doubt = |destination| self.doubt_about(destination, has_newcomers);
        Ok(self.destinations.iter().find_map(doubt))
    }

    fn doubt_about(&self, destination: &Destination, has_newcomers: bool) -> Option<Unknown> {
        let queue = match &destination.queue {
            Ok(queue) => queue,
            Err(error) => return Some(error.clone().into()),
        };
        let dlq = &self.cleared.queue;
        match &queue.redrive_policy {
            Some(policy) if policy.dlq_arn == dlq.arn => None,
            Some(policy) => {
                let other = short_name(&policy.dlq_arn);
                Some(Unknown::new(
                    format!("What fails in {} goes to {other}.", queue.name),
                    format!("Scan {other}."),
                ))
            }
            // A framework that moves failures by itself sends them under new ids.
            None if has_newcomers => Some(Unknown::new(
                format!(
                    "New messages have entered {}, and may be these under new ids.",
                    dlq.name
                ),
                "Compare them with the ones that were sent.",
            )),
            None => None,
        }
    }

    /// By the hash of its new id, each sent message that is not yet on record as back, with its reason.
    async fn not_yet_back(&self) -> Result<HashMap<u128, Sent>> {
        let id = self.job.id;
        let select = "SELECT new_id, seq, cause FROM items
            WHERE job = ? AND new_id IS NOT NULL AND (fate IS NOT 'came_back' OR detail IS NULL)";
        let read = |row: &rusqlite::Row| {
            let sent = Sent {
                seq: row.get(1)?,
                cause: row.get(2)?,
            };
            Ok((hash(row.get_ref(0)?.as_str()?), sent))
        };
        let durable = &self.engine.store.durable;
        durable
            .run(move |db| {
                db.prepare_cached(select)?
                    .query_map([id.0], read)?
                    .collect()
            })
            .await
    }

    async fn record_returns(&self, view: Option<View>) -> Result<()> {
        let mut sent = self.not_yet_back().await?;
        let mut fates = Vec::new();
        if let Some(view) = view.filter(|view| view.standing.came_back.contains(&true)) {
            let is_back = |at: usize| Some((at, sent.remove(&hash(&view.rows()[at].id))?));
            let back: Vec<(usize, Sent)> = view
                .present()
                .filter(|at| view.standing.came_back[*at])
                .filter_map(is_back)
                .collect();
            if !back.is_empty() {
                let view = view.explained(PATIENT).await;
                for (at, message) in back {
                    let now = view.known_cause(at);
                    let detail = comparison(now.as_deref(), message.cause.as_deref());
                    fates.push((message.seq, Some(detail)));
                }
            }
        }
        let since = self.ended_at.timestamp_millis() + 1;
        let moved_on: HashSet<u128> = self.engine.removed_since(&self.cleared.key, since).await?;
        let detail = "It came back, and another job has since taken it out.";
        for message in moved_on.iter().filter_map(|id| sent.get(id)) {
            fates.push((message.seq, Some(detail.into())));
        }
        self.set_fates(Fate::CameBack, fates).await
    }
}
