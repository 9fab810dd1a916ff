//! A consumer's invocations over a time range.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use evidence::{Span, errors, pattern};
use itertools::Itertools;
use model::{
    Actor, Address, ErrorKind, Insights, Invocation, LogQuery, LogReport, Outcome, Repeat, Result,
    Role, Snapshot, Statistics,
};
use regex::RegexBuilder;

use super::{Reread, Source, Wanted, insights_cost, statistics::Tally};
use crate::{Engine, account::Account, clock};

/// About 100 MB of events.
const MOST_CALLS: usize = 100;
const BUCKETS: i64 = 30;
const LONGEST: i64 = 30 * 86_400;

const INSIGHTS_QUERY: &str = r#"filter @type = "REPORT" or type = "platform.report"
| fields coalesce(@duration, record.metrics.durationMs) as ms, coalesce(@initDuration, record.metrics.initDurationMs) as init,
  coalesce(@maxMemoryUsed / 1000000, record.metrics.maxMemoryUsedMB) as mb
| stats count(*) as invocations, count(init) as cold, pct(ms, 50) as p50, pct(ms, 95) as p95, pct(ms, 99) as p99,
  avg(init) as init_mean, pct(init, 95) as init_p95, max(mb) as memory"#;

pattern!(
    MESSAGE_ID,
    r"(?i-u)(?:message|msg|record)[ _-]?(?:id)?[\x22':= \\]*([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
);
pattern!(GROUP_ID, r"(?i-u)group[ _-]?(?:id)?[\x22':= \\]+([\w.-]+)");

fn count_tries(tries: &mut HashMap<String, Repeat>, invocation: &Invocation) {
    let named = invocation.lines.iter().enumerate().flat_map(|(at, line)| {
        MESSAGE_ID
            .captures_iter(&line.text)
            .map(move |found| (at, found[1].to_owned()))
    });
    let named = named.unique_by(|(_, id)| id.clone()).collect_vec();
    for (position, (at, id)) in named.iter().enumerate() {
        let end = named[position..]
            .iter()
            .map(|(next, _)| *next)
            .find(|next| next > at)
            .unwrap_or(invocation.lines.len());
        let own_error = invocation.lines[*at..end]
            .iter()
            .find(|line| line.level == model::Level::Error);
        let new = || Repeat {
            id: id.clone(),
            group: None,
            failures: 0,
            successes: 0,
            last_at: invocation.started_at,
            error: None,
        };
        let repeat = tries.entry(id.clone()).or_insert_with(new);
        if invocation.outcome == Outcome::Ok && own_error.is_none() {
            repeat.successes += 1;
        } else {
            repeat.failures += 1;
            repeat.group = GROUP_ID
                .captures(&invocation.lines[*at].text)
                .map(|found| found[1].into());
            let logged = own_error.and_then(|line| errors::kind_in(&line.text));
            repeat.error = invocation
                .error_type
                .clone()
                .or(logged)
                .or(Some(invocation.outcome.label().into()).filter(|_| own_error.is_none()));
        }
        repeat.last_at = repeat.last_at.max(invocation.lines[*at].at);
    }
}

impl Engine {
    /// Logs hold payloads from every queue that a consumer reads, so the role is needed on all of them.
    pub(crate) fn authorize_consumer(
        &self,
        actor: &Actor,
        role: Role,
        snapshot: &Snapshot,
        name: &str,
    ) -> Result<()> {
        let queues = Source::queues_of(snapshot, name)
            .into_iter()
            .sorted()
            .collect_vec();
        (if queues.is_empty() { vec!["*"] } else { queues })
            .iter()
            .try_for_each(|queue| self.authorize(actor, role, &snapshot.account.name, queue))
    }

    /// A function by name or ARN, or a worker by its log group.
    pub(crate) async fn clear_consumer(
        &self,
        actor: &Actor,
        role: Role,
        address: &Address,
    ) -> Result<(Arc<Account>, Source)> {
        let account = self.account_for(actor, address).await?;
        if account.snapshot().listed_at.is_none()
            && self
                .config
                .queue
                .iter()
                .any(|rule| rule.counts_only || !rule.log_groups.is_empty())
        {
            account.read_all().await?;
        }
        let (snapshot, name) = (account.snapshot(), &address.name);
        self.authorize_consumer(actor, role, &snapshot, name)?;
        if snapshot
            .links
            .values()
            .any(|links| links.worker_logs.contains(name))
        {
            return Ok((
                account,
                Source {
                    group: name.clone(),
                    function: None,
                    trigger: None,
                },
            ));
        }
        let mut source = Source::of_function(&snapshot, name);
        if snapshot.function(name).is_none() {
            match account.aws().await?.function(name).await {
                Ok(function) => {
                    source = Source {
                        group: function.log_group.clone(),
                        function: Some(function),
                        trigger: None,
                    }
                }
                // Its logs may be readable all the same, and may outlive it.
                Err(error)
                    if matches!(
                        error.kind,
                        ErrorKind::Denied | ErrorKind::NotFound | ErrorKind::Refused
                    ) => {}
                Err(error) => return Err(error),
            }
        }
        Ok((account, source))
    }

    /// None while the first read is still going after `patience`.
    pub async fn log_report(
        &self,
        actor: &Actor,
        consumer: &Address,
        query: LogQuery,
        patience: Duration,
    ) -> Result<Option<Arc<LogReport>>> {
        let (account, source) = self.clear_consumer(actor, Role::Reader, consumer).await?;
        if !(1..=LONGEST).contains(&query.since) || query.text.len() > 1000 {
            return Err(ErrorKind::Invalid.error(
                "Logs are read for up to 30 days at a time, and searched for up to 1,000 bytes.",
                "Ask for less.",
            ));
        }
        let key = (
            Address {
                account: Some(account.name().into()),
                name: source.name().into(),
            },
            query.clone(),
        );
        let fresh_for = Duration::from_secs((query.since as u64 / 300).clamp(2, 300));
        self.logs
            .reports
            .get(
                key,
                fresh_for,
                patience,
                self.clone().make_report(account, source, query),
            )
            .await
            .transpose()
    }

    async fn make_report(
        self,
        account: Arc<Account>,
        source: Source,
        query: LogQuery,
    ) -> Result<Arc<LogReport>> {
        let to = query
            .until
            .map_or(clock::millis(), |until| until.timestamp_millis());
        let from = to - query.since * 1000;
        let spans = [Span::new(from, to)];
        let wanted = Wanted {
            group: &source.group,
            spans: &spans,
            most_calls: MOST_CALLS,
            reread: Reread::Polling,
        };
        let fetched = self.fetch_logs(&account, wanted).await.map_err(|error| {
                match error.kind {
                    ErrorKind::NotFound => model::Error {
                        remedy: format!(
                            "Check the name and region. {} may never have run, or may lack permission to write logs.",
                            source.name()
                        ),
                        ..error
                    },
                    _ => error,
                }
            })?;
        let text = RegexBuilder::new(&regex::escape(query.text.trim()))
            .case_insensitive(true)
            .build()
            .ok()
            .filter(|_| !query.text.trim().is_empty());
        crate::blocking(move || {
            let mut report = LogReport {
                from: model::time(from),
                to: model::time(to),
                cut_short_at: fetched.unread_before.map(model::time),
                billed: fetched.insights_bytes.map(|bytes| format!("This log group is Infrequent Access, so Logs Insights read it. It scanned {}, which costs {}. It is read again after a quarter of an hour.", model::words::bytes(bytes), insights_cost(bytes))),
                ..LogReport::default()
            };
            let (mut all, mut versions, mut buckets) = (
                Tally::default(),
                BTreeMap::<String, Tally>::new(),
                BTreeMap::<i64, Tally>::new(),
            );
            let (mut newest, mut tries, step) = (
                VecDeque::new(),
                HashMap::new(),
                ((to - from) / BUCKETS).max(1),
            );
            self.replay_logs(&account, &source, &spans, None, |stretch| {
 let mut invocation = stretch.into_invocation();
                self.mask_invocation(&mut invocation, &[]);
                all.add(&invocation);
                versions
                    .entry(invocation.version.clone().unwrap_or_default())
                    .or_default()
                    .add(&invocation);
                buckets
                    .entry((invocation.started_at.timestamp_millis() - from).max(0) / step)
                    .or_default()
                    .add(&invocation);
                if tries.len() < 200_000 {
                    count_tries(&mut tries, &invocation);
                }
                let wanted_line = |line: &model::LogLine| {
                    query.level.is_none_or(|level| line.level >= level)
                        && text.as_ref().is_none_or(|text| text.is_match(&line.text))
                };
                let by_id = text.as_ref().map_or(query.level.is_none(), |text| {
                    text.is_match(&invocation.request_id)
                });
                if (!query.failed_only || invocation.outcome != Outcome::Ok)
                    && (by_id || invocation.lines.iter().any(wanted_line))
                {
                    report.matching += 1;
                    if source.function.is_none() && !by_id {
                        invocation.lines.retain(wanted_line);
                    }
                    newest.push_back(Arc::new(invocation));
                    if newest.len() > query.limit {
                        newest.pop_front();
                    }
                }
            })?;
            report.invocations = newest
                .into_iter()
                .sorted_by_key(|invocation| invocation.started_at)
                .rev()
                .collect();
            report.statistics = all.finish();
            report.by_version = versions
                .into_iter()
                .filter(|(version, _)| !version.is_empty())
                .map(|(version, tally)| (version, tally.finish()))
                .collect();
            report.over_time = (0..BUCKETS)
                .map(|at| {
                    (
                        model::time(from + at * step),
                        buckets.remove(&at).unwrap_or_default().finish(),
                    )
                })
                .collect();
            let repeats = tries.into_values().filter(|repeat| {
                repeat.successes > 1 || (repeat.failures > 1 && repeat.successes == 0)
            });
            report.repeats = repeats
                .sorted_by_key(|repeat| repeat.last_at)
                .rev()
                .take(200)
                .collect();
            Ok(Arc::new(report))
        })
        .await
    }

    /// Asks Logs Insights, which bills by the bytes it scans, and so runs only on request.
    pub async fn run_insights(
        &self,
        actor: &Actor,
        function: &Address,
        since: i64,
    ) -> Result<Insights> {
        let (account, source) = self.clear_consumer(actor, Role::Reader, function).await?;
        let (since, now) = (since.clamp(60, LONGEST), clock::now());
        let own_streams = if source
            .group
            .ends_with(&format!("/aws/lambda/{}", source.name()))
        {
            String::new()
        } else {
            format!(
                "filter @logStream like {}\n| ",
                crate::payload::json::quote(&format!("/{}[", source.name()))
            )
        };
        let span = Span::new(
            now.timestamp_millis() - since * 1000,
            now.timestamp_millis(),
        );
        let answer = self
            .ask_insights(
                &account.aws().await?,
                &source.group,
                span,
                own_streams + INSIGHTS_QUERY,
            )
            .await?;
        let bytes_scanned = answer.bytes_scanned;
        let get = |name: &str| answer.rows.first()?.get(name)?.parse::<f64>().ok();
        let statistics = Statistics {
            invocations: get("invocations").unwrap_or(0.0) as u64,
            cold: get("cold").unwrap_or(0.0) as u64,
            durations: get("p50")
                .zip(get("p95"))
                .zip(get("p99"))
                .map(|((median, p95), p99)| [median, p95, p99]),
            init_mean: get("init_mean"),
            init_p95: get("init_p95"),
            max_memory_mb: get("memory").map(|mb| mb as u32),
            ..Statistics::default()
        };
        let insights = Insights {
            statistics,
            bytes_scanned,
            since,
            at: now,
        };
        self.logs.insights.lock().insert(
            Address {
                account: Some(account.name().into()),
                name: source.name().into(),
            },
            insights.clone(),
        );
        Ok(insights)
    }

    pub async fn last_insights(
        &self,
        actor: &Actor,
        function: &Address,
    ) -> Result<Option<Insights>> {
        let (account, source) = self.clear_consumer(actor, Role::Reader, function).await?;
        Ok(self
            .logs
            .insights
            .lock()
            .get(&Address {
                account: Some(account.name().into()),
                name: source.name().into(),
            })
            .cloned())
    }
}
