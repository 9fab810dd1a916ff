//! The one rule for whether a scan still stands for its queue, and so whether "no match" is true.

use model::{Actor, Address, Doubt, Place, Result, Selection};

use super::{PATIENT, View};
use crate::{Engine, access::Cleared, clock};

/// Messages can be swapped for as many others without SQS's count showing it.
const SCAN_LASTS_SECONDS: i64 = 300;
/// The poller counts every DLQ more often than this.
const COUNT_LASTS_SECONDS: i64 = 600;

impl Cleared {
    /// Why the queue's count may not be SQS's present one.
    pub(super) fn doubt_about_count(&self) -> Option<Doubt> {
        if let Some(problem) = self.queue.problem.clone().or(self.account.outage()) {
            return Some(Doubt::Failed(problem));
        }
        let is_recent = |at| clock::seconds_since(at) < COUNT_LASTS_SECONDS;
        (!self.queue.read_at.is_some_and(is_recent)).then_some(Doubt::Uncounted)
    }
}

impl View {
    /// Why the queue may hold other messages than these. Custody and the archive never do.
    pub(super) fn doubt_about_scan(&self) -> Option<Doubt> {
        let coverage = self.reading.coverage.as_ref()?;
        let queue = &self.cleared.queue;
        let counted = queue.depth.total();
        let scanned = self.standing.remaining;
        let seconds = clock::seconds_since(coverage.read_at);
        // A count from before the scan ended knows less than the scan does.
        let is_count_newer = queue.read_at >= Some(coverage.read_at);
        if !coverage.complete {
            Some(Doubt::Partial(coverage.clone()))
        } else if self.standing.refilled {
            Some(Doubt::Refilled)
        } else if let Some(doubt) = self.cleared.doubt_about_count() {
            Some(doubt)
        } else if is_count_newer && counted != scanned {
            Some(Doubt::Changed { counted, scanned })
        } else if queue.grew_at > Some(coverage.read_at) {
            Some(Doubt::Grew)
        } else {
            (seconds >= SCAN_LASTS_SECONDS).then_some(Doubt::OldScan { seconds })
        }
    }
}

impl Engine {
    /// The keys of the queues that a job has put messages into since then.
    pub(super) async fn refilled_since(&self, millis: i64) -> Result<Vec<String>> {
        let select = "SELECT DISTINCT queue_key FROM jobs
            WHERE kind IN ('restore', 'put_back', 'send', 'import') AND state != 'preview'
            AND (state = 'running' OR ended_at >= ?)";
        let read = move |db: &mut rusqlite::Connection| {
            db.prepare_cached(select)?
                .query_map([millis], |row| row.get(0))?
                .collect()
        };
        self.store.durable.run(read).await
    }

    /// Why a selection may match more messages than it finds in this place.
    pub async fn doubts(
        &self,
        actor: &Actor,
        queue: &Address,
        place: Place,
        selection: &Selection,
    ) -> Result<Vec<Doubt>> {
        let view = self.scanned_view(actor, queue, place).await?;
        let Selection::Where(text) = selection.clone() else {
            return Ok(Vec::from_iter(view.doubt_about_scan()));
        };
        let view = view.ready_for(&text, PATIENT).await?;
        crate::blocking(move || Ok(view.search(&text)?.doubts)).await
    }
}
