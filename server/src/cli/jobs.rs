//! Showing a preview, asking, and seeing a job through.

use std::sync::atomic::Ordering;

use model::{Answer, Confirmation, ErrorKind, Fate, Job, JobId, JobState, Kind, Result, words};

use super::{
    Cli, Exit,
    args::{Consent, Jobs},
    output::{agrees, ask, or_dash, progress_bar, say, time},
};

fn exit(job: &Job) -> Exit {
    let counts = job.counts;
    let left = counts.failed + counts.not_found + counts.remaining > 0
        || job.error.is_some()
        || !matches!(job.state, JobState::Finished | JobState::Preview);
    match () {
        _ if job
            .error
            .as_ref()
            .is_some_and(|error| error.kind == ErrorKind::Question) =>
        {
            Exit::Usage
        }
        _ if job.state == JobState::Running => Exit::InPart,
        _ if left && counts.done == 0 && counts.maybe_duplicated == 0 => Exit::NoneDone,
        _ => Exit::unless_partial(left || !job.complete || counts.came_back > 0),
    }
}

fn totals(job: &Job) -> String {
    let counts = job.counts;
    let parts = [
        (counts.failed, "failed"),
        (counts.not_found, "not found"),
        (
            counts.remaining,
            if job.preview.drains {
                "or so left"
            } else {
                "left"
            },
        ),
        (counts.maybe_duplicated, "maybe duplicated"),
        (counts.processed, "seen processed"),
        (counts.came_back, "came back"),
    ];
    let parts: String = parts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!(", {} {what}", words::count(count)))
        .collect();
    format!(
        "Job {} {}{}.",
        job.id,
        match job.state {
            JobState::Trying => "has sent its sample".into(),
            JobState::Running => "is running".into(),
            state => state.to_string(),
        },
        if job.kind.has_items() {
            format!(": {} done{parts}", words::count(counts.done))
        } else {
            String::new()
        }
    )
}

fn say_what_is_unknown(job: &Job) {
    if let Answer::Unknown(unknown) = job.returns() {
        say(format!(
            "Nixie cannot tell whether any came back. {unknown}"
        ));
    }
    if let Some(unknown) = job
        .findings
        .processing_unknown
        .as_ref()
        .filter(|_| job.counts.of_unknown_fate() > 0)
    {
        say(format!("Some were not seen processed. {unknown}"));
    }
}

impl Cli {
    fn show_heading(&self, job: &Job) {
        let account = self.engine.account_label(&job.account);
        let production = if account.production {
            format!(", PRODUCTION ({})", account.name)
        } else {
            String::new()
        };
        let place = [account.id, account.region]
            .into_iter()
            .flatten()
            .map(|part| format!(", {part}"))
            .collect::<String>();
        say(format!(
            "{}\n  on {}{place}{production}",
            job.title(),
            self.label(&job.account, &job.queue)
        ));
    }

    async fn show_preview(&self, job: &Job) -> Result<()> {
        self.show_heading(job);
        for route in &job.preview.routes {
            say(format!(
                "  {}to {}: {}",
                if route.count > 0 && !job.preview.drains {
                    words::count(route.count) + " "
                } else {
                    String::new()
                },
                words::target(&route.target),
                route.how
            ));
        }
        if job.request.try_first.is_some() {
            let then = if job.request.auto_continue {
                "follow once those are seen processed"
            } else {
                "wait for you"
            };
            say(format!(
                "  {} go first, and the rest {then}",
                job.preview.sample
            ));
        }
        if let Some(rate) = job
            .rate
            .0
            .filter(|rate| job.preview.count > u64::from(rate.get()))
        {
            say(format!(
                "  at {rate} a second, which takes about {}; --rate changes that",
                words::span((job.preview.count / u64::from(rate.get())) as i64)
            ));
        }
        job.preview
            .notes
            .iter()
            .for_each(|note| say(format!("  {note}")));
        job.preview
            .warnings
            .iter()
            .for_each(|warning| say(format!("  Warning: {warning}")));
        for excerpt in self.engine.first_messages(&self.actor, job).await? {
            say(format!("  {}:", excerpt.heading()));
            excerpt
                .body
                .lines()
                .for_each(|line| say(format!("    {line}")));
        }
        for diff in self.engine.diffs(&self.actor, job).await? {
            say(format!("  The change to {}:", diff.id));
            diff.lines
                .iter()
                .for_each(|(sign, line)| say(format!("  {sign} {line}")));
        }
        Ok(())
    }

    pub(super) async fn confirm(&self, job: Job, consent: Consent) -> Result<Exit> {
        let matches_nothing = job.kind.has_items() && job.preview.count == 0 && !job.preview.drains;
        self.show_preview(&job).await?;
        if consent.dry_run || matches_nothing {
            let words = match (matches_nothing, job.kind) {
                (true, Kind::Restore) => {
                    "No message matches. One leaves the archive when it is restored or expires."
                }
                (true, _) => "No message matches.",
                (false, _) => "Nothing was changed.",
            };
            self.out.one(&job, || words.into());
            return Ok(Exit::unless_partial(job.preview.partial));
        }
        let typed_name = match (consent.yes, job.needs_typed_name()) {
            (true, _) => job.queue.clone(),
            (false, true) => ask(&format!("Type {} to confirm:", job.queue)).await?,
            (false, false) if agrees("Go ahead?").await? => String::new(),
            (false, false) => {
                return Err(
                    ErrorKind::Conflict.error("It was not confirmed.", "Nothing was changed.")
                );
            }
        };
        let started = self
            .engine
            .confirm(
                &self.actor,
                job.id,
                Confirmation {
                    typed_name: Some(typed_name),
                    reason: consent.reason,
                    ..Confirmation::default()
                },
            )
            .await?;
        if started.id != job.id {
            say(format!(
                "{} is doing the same in job {}, so this joins it.",
                started.author, started.id
            ));
            say(format!(
                "It takes nothing that arrived after {}.",
                time(started.created_at)
            ));
        }
        self.see_through(started, consent.yes).await
    }

    async fn wait(&self, job: &Job) -> Result<Job> {
        self.has_job.store(true, Ordering::Relaxed);
        let (bar, mut status) = (progress_bar("Working"), None);
        let show = |job: &Job| {
            bar.set_length(job.total());
            bar.set_position(job.counts.done + job.counts.failed + job.counts.not_found);
            if std::mem::replace(&mut status, job.status.clone()) != job.status {
                bar.suspend(|| job.status.iter().for_each(say));
            }
        };
        let job = self.engine.wait(&self.actor, job.id, show).await;
        bar.finish_and_clear();
        job
    }

    async fn follow(&self, job: &Job) -> Result<Job> {
        let left = job
            .follow_until
            .map_or(0, |until| (until - engine::now()).num_seconds());
        say(format!(
            "Watching the logs and the DLQ for the {} sent, for up to {}…",
            words::count(job.counts.done),
            words::span(left)
        ));
        self.engine
            .unless_stopped(self.engine.follow(&self.actor, job.id))
            .await
            .transpose()?;
        self.wait(job).await
    }

    async fn see_through(&self, job: Job, yes: bool) -> Result<Exit> {
        let mut job = self.wait(&job).await?;
        if job.state == JobState::Trying {
            job = self.follow(&job).await?;
        }
        let question = format!(
            "{} {}",
            job.status.as_deref().unwrap_or_default(),
            if job.has_sent_sample() {
                "Send the rest?"
            } else {
                "Try the sample again?"
            }
        );
        if job.state == JobState::Trying
            && !yes
            && self.engine.unless_stopped(agrees(&question)).await == Some(Ok(true))
        {
            job = self
                .wait(
                    &self
                        .engine
                        .resume(&self.actor, job.id, Confirmation::default())
                        .await?,
                )
                .await?;
        }
        self.report(&job).await
    }

    async fn report(&self, job: &Job) -> Result<Exit> {
        job.status
            .iter()
            .filter(|status| !job.preview.notes.contains(status))
            .for_each(say);
        job.error
            .iter()
            .for_each(|error| say(format!("nixie: {error}")));
        for item in self
            .engine
            .job_items(&self.actor, job.id, true, 0, 5)
            .await?
        {
            let detail = match (&item.detail, item.fate) {
                (Some(detail), _) => detail,
                (None, Some(Fate::CameBack)) => "it came back",
                (None, _) => {
                    "it may have been sent before, or its original was never seen to be deleted, so there may be two"
                }
            };
            say(format!("  {} {}: {detail}", item.id, item.state));
        }
        if job.state == JobState::Running {
            say(format!(
                "Another process runs job {0}, so it goes on. `nixie jobs cancel {0}` stops it.",
                job.id
            ));
        } else if job.can_resume() {
            say(format!(
                "`nixie jobs show {0}` lists every result, and `nixie jobs resume {0}` goes on with the rest.",
                job.id
            ));
        }
        self.out.one(job, || totals(job));
        Ok(exit(job))
    }

    /// Refuses a job of another account than `--account` names.
    pub(super) async fn check_account_of(&self, id: JobId) -> Result<()> {
        match (
            self.engine.job(&self.actor, id).await?.address().account,
            &self.account,
        ) {
            (Some(own), Some(named)) if own != *named => Err(ErrorKind::Invalid.error(
                format!("Job {id} is in {own}, not {named}."),
                "Nothing was changed.",
            )),
            _ => Ok(()),
        }
    }

    pub(super) async fn jobs(&self, command: Option<Jobs>) -> Result<Exit> {
        let (engine, actor) = (&self.engine, &self.actor);
        if let Some(
            Jobs::Show { job }
            | Jobs::Resume { job, .. }
            | Jobs::Follow { job }
            | Jobs::Cancel { job, .. }
            | Jobs::Rate { job, .. }
            | Jobs::Backlog { job, .. },
        ) = &command
        {
            self.check_account_of(*job).await?;
        }
        let job = match command {
            None => {
                self.out.table(
                    &["JOB", "STATE", "STARTED", "BY", "QUEUE", "DONE", "WHAT"],
                    engine.jobs(&self.onlooker(), 0, usize::MAX).await?,
                    |job| {
                        vec![
                            job.id.to_string(),
                            job.state.to_string(),
                            or_dash(job.started_at.map(time)),
                            job.author.clone(),
                            self.label(&job.account, &job.queue),
                            or_dash(job.kind.has_items().then(|| words::count(job.counts.done))),
                            job.title(),
                        ]
                    },
                );
                return Ok(Exit::AllDone);
            }
            Some(Jobs::Show { job }) => {
                self.out.table(
                    &["ID", "RESULT", "NEW ID", "THEN", "DETAIL"],
                    engine.job_items(actor, job, false, 0, usize::MAX).await?,
                    |item| {
                        let result = format!(
                            "{}{}",
                            item.state,
                            if item.maybe_duplicated {
                                ", maybe twice"
                            } else {
                                ""
                            }
                        );
                        vec![
                            item.id.clone(),
                            result,
                            or_dash(item.new_id.as_ref()),
                            or_dash(item.fate),
                            item.detail.clone().unwrap_or_default(),
                        ]
                    },
                );
                say(totals(&engine.job(actor, job).await?));
                return Ok(Exit::AllDone);
            }
            Some(Jobs::Resume {
                job,
                rate,
                max_backlog,
                skip_sample,
                consent,
            }) => {
                let job = engine.job(actor, job).await?;
                self.show_heading(&job);
                say(format!("  {}", totals(&job)));
                if consent.dry_run {
                    job
                } else if consent.yes || !job.can_resume() || agrees("Go on with it?").await? {
                    if !job.kind.has_items() && job.state == JobState::Interrupted {
                        say(
                            "This kind of job cannot be resumed. If it is still needed, start another.",
                        );
                    }
                    let changes = Confirmation {
                        rate,
                        max_backlog,
                        try_first: skip_sample.then_some(false),
                        reason: consent.reason,
                        ..Confirmation::default()
                    };
                    return self
                        .see_through(engine.resume(actor, job.id, changes).await?, consent.yes)
                        .await;
                } else {
                    return Ok(Exit::NoneDone);
                }
            }
            Some(Jobs::Follow { job }) => {
                let job = self
                    .follow(&self.wait(&engine.job(actor, job).await?).await?)
                    .await?;
                if job.state != JobState::Trying {
                    say_what_is_unknown(&job);
                }
                return self.report(&job).await.map(|exit| {
                    if job.counts.processed < job.counts.done {
                        Exit::InPart
                    } else {
                        exit
                    }
                });
            }
            Some(Jobs::Cancel { job, .. }) => {
                let job = self.wait(&engine.cancel(actor, job).await?).await?;
                job.status.iter().for_each(say);
                job
            }
            Some(Jobs::Rate { job, rate }) => engine.set_rate(actor, job, rate).await?,
            Some(Jobs::Backlog { job, limit }) => engine.set_max_backlog(actor, job, limit).await?,
        };
        self.out.one(&job, || totals(&job));
        Ok(Exit::AllDone)
    }
}
