//! Commands that list queues, move tasks, invocations, findings and the audit trail.

use std::time::Duration;

use engine::PATIENT;
use model::{LogQuery, Result, Severity, words};

use super::{
    Cli, Exit,
    output::{or_dash, say, time},
};

impl Cli {
    /// Says whether some account could not be read. That none could is an error.
    pub(super) async fn read_accounts(&self, with_wiring: bool) -> Result<bool> {
        let mut errors = self
            .engine
            .read_accounts(&self.onlooker(), with_wiring)
            .await;
        if self
            .engine
            .snapshots(&self.onlooker())
            .iter()
            .all(|snapshot| snapshot.listed_at.is_none())
        {
            errors.pop().map_or(Ok(()), |(_, error)| Err(error))?;
        }
        errors.iter().for_each(|(account, error)| {
            say(format!("The account {account} could not be read. {error}"))
        });
        Ok(!errors.is_empty())
    }

    pub(super) async fn queues(&self) -> Result<Exit> {
        let (partial, queues) = (
            self.read_accounts(false).await?,
            self.engine.queues(&self.onlooker()).await?,
        );
        self.out.table(
            &[
                "QUEUE",
                "WAITING",
                "IN FLIGHT",
                "DELAYED",
                "DLQ",
                "CONSUMERS",
                "STATE",
            ],
            &queues,
            |queue| {
                let name = self.label(&queue.account, &queue.name);
                let dlq = queue
                    .dead_letter_queue
                    .clone()
                    .or(queue.is_dlq.then(|| "(is one)".into()));
                let [visible, in_flight, delayed] = [queue.visible, queue.in_flight, queue.delayed]
                    .map(|count| count.map_or("?".into(), words::count));
                let custody = (queue.in_custody > 0)
                    .then(|| format!("{} in custody", words::count(queue.in_custody)));
                let state = queue
                    .verdict
                    .iter()
                    .cloned()
                    .chain(custody)
                    .collect::<Vec<_>>()
                    .join("; ");
                vec![
                    name,
                    visible,
                    in_flight,
                    delayed,
                    or_dash(dlq),
                    queue.consumers.join(", "),
                    state,
                ]
            },
        );
        let unread: Vec<_> = queues
            .iter()
            .filter_map(|queue| queue.error.as_ref())
            .collect();
        match unread.first() {
            Some(error) => say(format!(
                "{} could not be read. {error}",
                words::plural(unread.len(), "queue")
            )),
            None if queues.is_empty() => say("This account and region have no queues."),
            None => {}
        }
        Ok(Exit::unless_partial(partial || !unread.is_empty()))
    }

    pub(super) async fn move_tasks(&self, queue: &str, cancel: bool) -> Result<Exit> {
        let queue = self.address(queue);
        if cancel && !self.engine.cancel_move_task(&self.actor, &queue).await? {
            say("No move task is running, so none was cancelled.");
        }
        let tasks = self.engine.move_tasks(&self.actor, &queue).await?;
        self.out.table(
            &["STARTED", "STATUS", "MOVED", "OF", "TO", "FAILURE"],
            &tasks,
            |task| {
                vec![
                    time(task.started_at),
                    task.status.to_lowercase(),
                    words::count(task.moved),
                    or_dash(task.total.map(words::count)),
                    task.destination
                        .as_deref()
                        .map_or("each one's source", model::short_name)
                        .into(),
                    task.failure.clone().unwrap_or_default(),
                ]
            },
        );
        if tasks.is_empty() && !cancel {
            say(format!("SQS lists no move task for {}.", queue.name));
        }
        Ok(Exit::AllDone)
    }

    pub(super) async fn invocations(
        &self,
        function: &str,
        since: Duration,
        text: String,
        failed_only: bool,
    ) -> Result<Exit> {
        let query = LogQuery {
            since: since.as_secs().min(1 << 40) as i64,
            text,
            failed_only,
            limit: usize::MAX,
            ..LogQuery::default()
        };
        let report = self
            .engine
            .log_report(&self.actor, &self.address(function), query, PATIENT)
            .await?
            .unwrap_or_default();
        self.out.table(
            &[
                "STARTED",
                "REQUEST",
                "OUTCOME",
                "DURATION",
                "MEMORY",
                "COLD START",
                "ERROR",
            ],
            report.invocations.iter().rev(),
            |call| {
                let error = [&call.error_type, &call.error_message]
                    .into_iter()
                    .flatten()
                    .cloned()
                    .collect::<Vec<_>>()
                    .join(": ");
                let [duration, init] = [call.duration_ms, call.init_ms.filter(|_| call.cold)]
                    .map(|ms| or_dash(ms.map(words::millis)));
                let memory = or_dash(call.max_memory_mb.map(|mb| format!("{mb} MB")));
                vec![
                    time(call.started_at),
                    call.request_id.clone(),
                    call.outcome.to_string(),
                    duration,
                    memory,
                    init,
                    words::clip(&error, 100),
                ]
            },
        );
        let figures = &report.statistics;
        let init = figures
            .init_mean
            .map(|ms| format!(", with a mean init of {}", words::millis(ms)))
            .unwrap_or_default();
        say(format!(
            "{}: {} failed, {} cold{init}.",
            words::plural(figures.invocations, "invocation"),
            words::count(figures.failures()),
            words::percent(figures.cold_share())
        ));
        report.billed.iter().for_each(say);
        report.cut_short_at.inspect(|at| {
            say(format!(
                "There was too much to read in full. Before {}, this is only a part.",
                time(*at)
            ))
        });
        Ok(Exit::unless_partial(report.cut_short_at.is_some()))
    }

    pub(super) async fn check(&self) -> Result<Exit> {
        let partial = self.read_accounts(true).await?;
        let checks = self.engine.checks(&self.onlooker(), PATIENT).await?;
        if checks.running {
            say("Some checks did not finish.");
        }
        let partial = partial || checks.running;
        let (muted, findings): (Vec<_>, Vec<_>) = checks
            .findings
            .into_iter()
            .partition(|finding| finding.muted.is_some());
        for finding in &findings {
            let fix = finding
                .fix
                .as_ref()
                .map(|fix| format!("\n  {fix}"))
                .unwrap_or_default();
            self.out.one(finding, || {
                format!(
                    "{} {} [{}]\n  {}{fix}\n",
                    finding.severity.to_string().to_uppercase(),
                    self.label(&finding.account, &finding.resource),
                    finding.rule,
                    finding.message
                )
            });
        }
        let count = |severity| {
            findings
                .iter()
                .filter(|finding| finding.severity == severity)
                .count()
        };
        let [errors, warnings] = [(Severity::Error, "error"), (Severity::Warning, "warning")]
            .map(|(severity, noun)| words::plural(count(severity), noun));
        say(format!(
            "{errors}, {warnings}, {} not run, {} muted.",
            count(Severity::NotRun),
            muted.len()
        ));
        Ok(Exit::unless_partial(partial || count(Severity::Error) > 0))
    }

    pub(super) async fn audit(&self, search: &str) -> Result<Exit> {
        let entries = self
            .engine
            .audit_trail(&self.onlooker(), search, 0, usize::MAX)
            .await?;
        self.out.table(
            &["WHEN", "WHO", "WHAT", "QUEUE", "JOB", "RESULT"],
            entries.iter().rev(),
            |entry| {
                vec![
                    time(entry.at),
                    entry.actor.clone(),
                    entry.action.clone(),
                    self.label(&entry.account, &entry.queue),
                    or_dash(entry.job),
                    entry.result.clone(),
                ]
            },
        );
        Ok(Exit::AllDone)
    }
}
