//! Commands that read messages. Each scans by itself when it needs to.

use std::{fmt::Write, io::IsTerminal, time::Duration};

use engine::{Engine, Format, Freshness, PATIENT, ScanOptions, payload};
use model::{
    Address, Coverage, ErrorKind, Evidence, Explained, Found, ListQuery, Message, Place, Result,
    ScanProgress, Selection, words,
};
use tokio::sync::watch;

use super::{
    Cli, Exit,
    args::Read,
    output::{agrees, inert, or_dash, progress_bar, say, time},
};

async fn watch_scan(progress: watch::Receiver<ScanProgress>) -> Result<Coverage> {
    let (bar, latest) = (progress_bar("Scanning"), progress.clone());
    let (mut scanned, mut waited) = (std::pin::pin!(Engine::scanned(progress)), None);
    loop {
        if let Ok(result) = tokio::time::timeout(Duration::from_millis(100), &mut scanned).await {
            bar.finish_and_clear();
            return result;
        }
        let latest = latest.borrow();
        bar.set_length(latest.expected);
        bar.set_position(latest.seen);
        if let Some(what) = latest
            .waiting_for
            .filter(|what| waited.replace(*what) != Some(what))
        {
            bar.suspend(|| say(format!("Waiting for {what}…")));
        }
    }
}

/// Says when a list is partial.
fn conclude(coverage: Option<&Coverage>) -> Exit {
    let partial = coverage
        .filter(|coverage| !coverage.complete)
        .inspect(|coverage| say(format!("This is not final. The scan saw {coverage}.")));
    Exit::unless_partial(partial.is_some())
}

fn message_cells(message: &Message) -> Vec<String> {
    let payload = payload::decode(&message.body).payload;
    vec![
        message.id.clone(),
        time(message.sent_at),
        or_dash(message.group.as_ref()),
        words::clip(
            &words::clip(&payload, 400)
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
            100,
        ),
    ]
}

impl Cli {
    /// Asks before receiving from a queue that has a consumer.
    pub(super) async fn may_read(&self, queue: &Address, yes: bool) -> Result<bool> {
        let Some(hazard) = (if yes {
            None
        } else {
            self.engine.hazard(&self.actor, queue).await?
        }) else {
            return Ok(yes);
        };
        say(hazard);
        agrees("Read it anyway?")
            .await?
            .then_some(true)
            .ok_or_else(|| ErrorKind::Conflict.error("It was not read.", "Nothing was changed."))
    }

    pub(super) async fn ensure_scanned(
        &self,
        queue: &Address,
        freshness: Freshness,
        yes: bool,
    ) -> Result<()> {
        let progress = match self
            .engine
            .scan_if_needed(&self.actor, queue, freshness, yes)
            .await
        {
            Err(error) if error.kind == ErrorKind::Question => {
                self.engine
                    .scan_if_needed(
                        &self.actor,
                        queue,
                        freshness,
                        self.may_read(queue, yes).await?,
                    )
                    .await?
            }
            progress => progress?,
        };
        match progress {
            Some(progress) => watch_scan(progress).await.map(drop),
            None => Ok(()),
        }
    }

    async fn prepare(&self, read: Read) -> Result<(Address, Place, Selection)> {
        let (queue, selection) = (
            self.address(&read.queue),
            read.select.selection().unwrap_or(Selection::All),
        );
        Engine::check_selection(&selection)?;
        match read.from {
            Place::Queue => {
                self.ensure_scanned(&queue, Freshness::Current, read.yes)
                    .await?
            }
            _ => self.engine.tidy_if_due().await?,
        }
        Ok((queue, read.from, selection))
    }

    pub(super) async fn scan(&self, queue: &str, sample: Option<u64>, yes: bool) -> Result<Exit> {
        let queue = self.address(queue);
        let progress = match self
            .engine
            .scan(&self.actor, &queue, ScanOptions { live: yes, sample })
            .await
        {
            Err(error) if error.kind == ErrorKind::Question => {
                self.engine
                    .scan(
                        &self.actor,
                        &queue,
                        ScanOptions {
                            live: self.may_read(&queue, yes).await?,
                            sample,
                        },
                    )
                    .await?
            }
            progress => progress?,
        };
        let coverage = watch_scan(progress).await?;
        self.out.one(&coverage, || format!("Read {coverage}."));
        Ok(Exit::unless_partial(!coverage.complete))
    }

    pub(super) async fn messages(&self, read: Read) -> Result<Exit> {
        let (queue, place, selection) = self.prepare(read).await?;
        let (coverage, mut batches) = self
            .engine
            .messages(&self.actor, &queue, place, &selection, 0..usize::MAX)
            .await?;
        let mut headings = &["ID", "SENT", "GROUP", "PAYLOAD"][..];
        while let Some(batch) = batches.recv().await {
            self.out
                .table(std::mem::take(&mut headings), batch?, message_cells);
        }
        if !headings.is_empty() {
            say("No message matches.");
        }
        Ok(conclude(coverage.as_ref()))
    }

    pub(super) async fn find(&self, query: String) -> Result<Exit> {
        let selection = Selection::Where(query);
        Engine::check_selection(&selection)?;
        let (mut partial, mut found) = (self.read_accounts(true).await?, Vec::new());
        let overview = self.engine.overview(&self.onlooker()).await?;
        for engine::Spot {
            at: queue, place, ..
        } in self
            .engine
            .places_to_search(&self.onlooker(), &overview)
            .await?
        {
            let search = async {
                if place == Place::Queue {
                    self.ensure_scanned(&queue, Freshness::Current, false)
                        .await?;
                }
                let (coverage, mut batches) = self
                    .engine
                    .messages(&self.actor, &queue, place, &selection, 0..usize::MAX)
                    .await?;
                while let Some(batch) = batches.recv().await {
                    found.extend(
                        batch?
                            .into_iter()
                            .map(|message| Found::new(&queue, place, message)),
                    );
                }
                Result::<_>::Ok(
                    coverage
                        .filter(|coverage| !coverage.complete)
                        .map(|coverage| format!("The scan saw {coverage}.")),
                )
            };
            if let Some(gap) = search.await.unwrap_or_else(|error| {
                // A queue that may not be read is reported once, and only if it has messages.
                (place == Place::Queue || error.kind != ErrorKind::Forbidden)
                    .then(|| error.to_string())
            }) {
                say(format!("{} was not searched in full. {gap}", queue.name));
                partial = true;
            }
        }
        if found.is_empty() {
            say(
                "No DLQ, custody or archive has a match. To look in a consumer's logs: nixie invocations FUNCTION --grep TEXT",
            );
        }
        self.out.table(
            &["QUEUE", "IN", "ID", "SENT", "GROUP", "PAYLOAD"],
            found,
            |found| {
                [
                    vec![
                        self.label(&found.account, &found.queue),
                        found.place.to_string(),
                    ],
                    message_cells(&found.message),
                ]
                .concat()
            },
        );
        Ok(Exit::unless_partial(partial))
    }

    pub(super) async fn show(&self, queue: &str, id: &str, place: Place) -> Result<Exit> {
        let queue = self.address(queue);
        if place == Place::Queue {
            self.ensure_scanned(&queue, Freshness::Current, false)
                .await?;
        }
        let detail = self
            .engine
            .message(&self.actor, &queue, place, id, PATIENT)
            .await?;
        let removal = detail
            .removal
            .as_ref()
            .map(|removal| format!("{removal}, {}\n", time(removal.at)));
        let detail = Explained::from(detail);
        self.out.one(&detail, || {
            let (message, source) = (
                &detail.message,
                detail.message.source.as_deref().map(model::short_name),
            );
            let mut text = format!(
                "Sent {} to {}, received {}\n",
                time(message.sent_at),
                source.unwrap_or("an unstated source"),
                words::plural(message.receives, "time")
            );
            text.extend(removal);
            text.extend(
                detail
                    .error
                    .as_ref()
                    .map(|error| format!("Failed with {error} ({})\n", detail.evidence)),
            );
            text.extend(
                (detail.evidence > Evidence::Logged)
                    .then(|| format!("{}\n", detail.evidence.meaning())),
            );
            text.extend(detail.bystander.then_some(
                "It only shared a batch with the culprit, and may already have been processed.\n",
            ));
            text.extend(
                message
                    .attributes
                    .iter()
                    .map(|(name, a)| format!("attr.{name} ({}) = {}\n", a.data_type, a.value())),
            );
            text.extend(
                detail
                    .layers
                    .iter()
                    .map(|layer| format!("Inside: {}\n", layer.label())),
            );
            let _ = write!(text, "\n{}\n", payload::format(&detail.payload));
            for (number, invocation) in (1..).zip(&detail.attempts) {
                let _ = write!(
                    text,
                    "\nTry {number} at {}: {} {}\n",
                    time(invocation.started_at),
                    invocation.outcome.label(),
                    invocation.request_id
                );
                text.extend(
                    invocation
                        .lines
                        .iter()
                        .map(|line| format!("  {}\n", line.text.replace('\n', "\n  "))),
                );
            }
            text.trim_end().into()
        });
        Ok(Exit::AllDone)
    }

    pub(super) async fn causes(&self, read: Read, markdown: bool) -> Result<Exit> {
        let (queue, place, selection) = self.prepare(read).await?;
        let search = match selection {
            Selection::All => String::new(),
            Selection::Where(query) => query,
            Selection::Ids(_) => {
                return Err(ErrorKind::Invalid.error(
                    "Causes are of all messages, or of a query.",
                    "For one message, use `nixie show`.",
                ));
            }
        };
        let listing = self
            .engine
            .listing(
                &self.actor,
                &queue,
                place,
                ListQuery {
                    search,
                    ..ListQuery::default()
                },
                PATIENT,
            )
            .await?
            .unwrap_or_default();
        listing.gaps.iter().for_each(say);
        if markdown && !self.out.json {
            self.out.text(&Engine::incident_summary(
                model::short_name(&queue.name),
                &listing,
            ));
        } else {
            self.out.table(
                &["COUNT", "ID", "EVIDENCE", "CAUSE"],
                &listing.causes,
                |cause| {
                    let note = cause
                        .note
                        .as_ref()
                        .map(|note| {
                            format!("  [{}]", format!("{} {}", note.text, note.owner).trim())
                        })
                        .unwrap_or_default();
                    vec![
                        words::count(cause.count),
                        cause.id.clone(),
                        cause.evidence.to_string(),
                        format!("{}{note}", cause.title),
                    ]
                },
            );
        }
        Ok(conclude(listing.coverage.as_ref()))
    }

    pub(super) async fn export(&self, read: Read, format: Format) -> Result<Exit> {
        if self.out.json && format == Format::Csv {
            return Err(ErrorKind::Invalid.error(
                "--json promises JSON Lines, and --format csv is not that.",
                "Use one or the other.",
            ));
        }
        let (queue, place, selection) = self.prepare(read).await?;
        let (coverage, mut batches) = self
            .engine
            .export(&self.actor, &queue, place, &selection)
            .await?;
        let on_screen = std::io::stdout().is_terminal();
        self.out.bytes(&format.header());
        while let Some(batch) = batches.recv().await {
            let bytes = batch?
                .iter()
                .map(|message| format.record(message))
                .collect::<Vec<_>>()
                .concat();
            if on_screen {
                self.out.bytes(
                    inert(&String::from_utf8_lossy(&bytes).replace("\r\n", "\n"), "\n").as_bytes(),
                )
            } else {
                self.out.bytes(&bytes)
            }
        }
        Ok(conclude(coverage.as_ref()))
    }
}
