//! Reads spans of a log group from AWS into the cache, once.

use evidence::Span;
use model::{ErrorKind, Result};

use super::{
    cache::{CachedGroup, CachedSpan},
    plan::{Plan, Slice},
};
use crate::{
    Engine,
    account::Account,
    aws::{Aws, LogPage},
    clock,
};

/// Events can reach CloudWatch ten minutes after they happen, so a span is final only when read later than that.
pub(crate) const SETTLING_MS: i64 = 11 * 60_000;
/// Nearly all arrive within this.
pub(crate) const USUAL_LAG_MS: i64 = 60_000;
/// Two callers this close together share one read.
const JUST_NOW_MS: i64 = 500;
/// Insights bills by the byte, so what it read is not read again by a page that refreshes itself.
const INSIGHTS_KEEPS_MS: i64 = 15 * 60_000;
const INSIGHTS_DOLLARS_PER_GB: f64 = 0.005;

/// How much of what was read lately is read again, for events that came late.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reread {
    /// All that is not final.
    Unsettled,
    /// For a caller that asks every few seconds: the last minute each time, and the rest once a minute.
    Polling,
}

pub(crate) struct Wanted<'a> {
    pub group: &'a str,
    /// Merged.
    pub spans: &'a [Span],
    pub most_calls: usize,
    pub reread: Reread,
}

#[derive(Default)]
pub(crate) struct Fetched {
    /// The calls were too few, and what is older than this may be missing.
    pub unread_before: Option<i64>,
    /// What Logs Insights scanned, for a group that only it can read.
    pub insights_bytes: Option<u64>,
}

pub(crate) fn insights_cost(bytes: u64) -> String {
    match bytes as f64 / 1e9 * INSIGHTS_DOLLARS_PER_GB {
        ..0.01 => "under $0.01".into(),
        dollars => format!("about ${dollars:.2}"),
    }
}

/// The part of a cached span that need not be read again.
fn settled(cached: &CachedSpan, reread: Reread, is_infrequent: bool, now: i64) -> Span {
    let age = now - cached.read_at;
    let until = match reread {
        _ if age < JUST_NOW_MS => i64::MAX,
        Reread::Polling if is_infrequent && age < INSIGHTS_KEEPS_MS => {
            return Span::new(cached.span.from, cached.span.to + INSIGHTS_KEEPS_MS);
        }
        Reread::Polling if age < USUAL_LAG_MS => cached.read_at - USUAL_LAG_MS,
        _ => cached.read_at - SETTLING_MS,
    };
    Span::new(cached.span.from, cached.span.to.min(until))
}

enum Outcome {
    Whole,
    OutOfCalls,
    GapIsBusy,
}

struct Fetch<'a> {
    engine: &'a Engine,
    aws: std::sync::Arc<Aws>,
    group: &'a str,
    cached: CachedGroup,
    calls_left: usize,
    fetched: Fetched,
}

impl Fetch<'_> {
    fn is_infrequent(&self) -> bool {
        self.engine
            .logs
            .infrequent_groups
            .lock()
            .contains(&self.cached.key)
    }

    async fn page(&mut self, span: Span, token: Option<String>) -> Result<LogPage> {
        self.calls_left = self.calls_left.saturating_sub(1);
        if !self.is_infrequent() {
            match self.aws.log_page(self.group, span, token.clone()).await {
                // Not every policy allows asking for the class, and Insights reads either.
                Err(error) if error.kind == ErrorKind::Refused => {
                    if self.aws.is_infrequent_access(self.group).await == Ok(false) {
                        return Err(error);
                    }
                }
                page => return page,
            }
        }
        let (page, bytes) = self
            .engine
            .insights_page(&self.aws, self.group, span, token)
            .await?;
        self.engine
            .logs
            .infrequent_groups
            .lock()
            .insert(self.cached.key.clone());
        *self.fetched.insights_bytes.get_or_insert(0) += bytes;
        Ok(page)
    }

    async fn read(&mut self, slice: Slice) -> Result<Outcome> {
        let Slice { span, bridges } = slice;
        let read_at = clock::millis();
        let id = self.cached.begin(span.from, read_at).await?;
        let mut token = None;
        loop {
            let page = self.page(span, token).await?;
            token = page.next;
            if token.is_some() && bridges {
                return Ok(Outcome::GapIsBusy);
            }
            self.cached.add(id, page.events).await?;
            if token.is_none() {
                self.cached.finish(id, CachedSpan { span, read_at }).await?;
                return Ok(Outcome::Whole);
            }
            if self.calls_left == 0 {
                // It keeps its events, and is dated so that it is read again.
                self.cached
                    .finish(
                        id,
                        CachedSpan {
                            span,
                            read_at: span.from,
                        },
                    )
                    .await?;
                return Ok(Outcome::OutOfCalls);
            }
        }
    }

    async fn follow(mut self, mut plan: Plan) -> Result<Fetched> {
        while let Some(slice) = plan.next().filter(|_| self.calls_left > 0) {
            let calls_before = self.calls_left;
            match self.read(slice).await? {
                Outcome::Whole => plan.was_read(slice, calls_before - self.calls_left),
                Outcome::GapIsBusy => plan.stop_bridging(),
                Outcome::OutOfCalls => break,
            }
            // Insights bills for the gaps too.
            if self.is_infrequent() {
                plan.stop_bridging();
            }
        }
        Ok(Fetched {
            unread_before: plan.unread_before(),
            ..self.fetched
        })
    }
}

impl Engine {
    /// Makes sure that the cache has these spans.
    pub(crate) async fn fetch_logs(
        &self,
        account: &Account,
        wanted: Wanted<'_>,
    ) -> Result<Fetched> {
        let fetch = Fetch {
            engine: self,
            aws: account.aws().await?,
            group: wanted.group,
            cached: CachedGroup::new(self, account, wanted.group),
            calls_left: wanted.most_calls,
            fetched: Fetched::default(),
        };
        let Some(_alone) = self
            .wait_for_lock(&fetch.cached.key, async {}, std::future::pending())
            .await?
        else {
            return Ok(Fetched {
                unread_before: Some(clock::millis()),
                insights_bytes: None,
            });
        };
        let now = clock::millis();
        let cached = fetch.cached.spans().await?;
        let mut have = cached
            .iter()
            .map(|cached| settled(cached, wanted.reread, fetch.is_infrequent(), now))
            .collect::<Vec<_>>();
        have.push(Span::new(now, i64::MAX));
        let missing = Span::subtract(wanted.spans, &Span::merge(have, 0));
        fetch.follow(Plan::new(missing)).await
    }
}
