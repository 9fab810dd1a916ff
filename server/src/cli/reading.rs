//! Commands that read messages. Each scans by itself when it needs to.

use std::{fmt::Write, io::IsTerminal, time::Duration};

use engine::{Engine, Format, Freshness, Matches, PATIENT, ScanOptions, payload};
use model::{
    Actor, Address, Answer, Coverage, ErrorKind, Evidence, Explained, Found, HitsWanted, ListQuery,
    Message, Place, Result, ScanProgress, Selection, words,
};
use tokio::sync::watch;

use super::{
    Cli, Exit,
    args::Read,
    output::{agrees, inert, or_dash, progress_bar, say, time},
};

/// The messages that a command is to read.
struct Target {
    queue: Address,
    place: Place,
    selection: Selection,
}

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
    /// With nothing found, any doubt leaves the answer open.
    async fn conclude_search(
        &self,
        target: &Target,
        matches: &Matches,
        found: usize,
    ) -> Result<Exit> {
        if found > 0 {
            matches
                .unreadable
                .iter()
                .map(ToString::to_string)
                .for_each(say);
            return Ok(conclude(matches.coverage.as_ref()));
        }
        let doubts = self
            .engine
            .doubts(&self.actor, &target.queue, target.place, &target.selection)
            .await?;
        say(if doubts.is_empty() {
            "No message matches."
        } else {
            "No message that was read matches."
        });
        for doubt in &doubts {
            say(format!("This is not final. {doubt}"));
        }
        Ok(Exit::unless_partial(!doubts.is_empty()))
    }

    /// Asks before receiving from a queue that may have a consumer.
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

    async fn prepare(&self, read: Read) -> Result<Target> {
        let (queue, selection) = (
            self.address(&read.queue),
            read.select.selection().unwrap_or(Selection::All),
        );
        Engine::check_selection(&selection)?;
        if let Selection::Where(query) = &selection {
            self.engine.query(query)?;
        }
        match read.from {
            Place::Queue => {
                self.ensure_scanned(&queue, Freshness::Current, read.yes)
                    .await?
            }
            _ => self.engine.tidy_if_due().await?,
        }
        Ok(Target {
            queue,
            place: read.from,
            selection,
        })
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
        let target = self.prepare(read).await?;
        let mut matches = self
            .engine
            .messages(
                &self.actor,
                &target.queue,
                target.place,
                &target.selection,
                0..usize::MAX,
            )
            .await?;
        let mut found = 0;
        let mut headings = &["ID", "SENT", "GROUP", "PAYLOAD"][..];
        while let Some(batch) = matches.batches.recv().await.transpose()? {
            found += batch.len();
            self.out
                .table(std::mem::take(&mut headings), batch, message_cells);
        }
        self.conclude_search(&target, &matches, found).await
    }

    /// Says why a DLQ could not be scanned, unless a search will.
    async fn scan_every_dlq(&self, actor: &Actor) -> Result<()> {
        let overview = self.engine.overview(actor).await?;
        for spot in self.engine.places_to_search(actor, &overview).await? {
            if spot.place == Place::Queue
                && let Err(error) = self
                    .ensure_scanned(&spot.at, Freshness::Current, false)
                    .await
                && error.kind != ErrorKind::Forbidden
            {
                say(format!("{} was not scanned. {error}", spot.at.name));
            }
        }
        Ok(())
    }

    pub(super) async fn find(&self, query: String) -> Result<Exit> {
        Engine::check_selection(&Selection::Where(query.clone()))?;
        self.engine.query(&query)?;
        let actor = self.onlooker();
        self.read_accounts(true).await?;
        self.scan_every_dlq(&actor).await?;
        let search = self
            .engine
            .search_everywhere(&actor, &query, HitsWanted::Rows(0..usize::MAX), PATIENT)
            .await?;
        for unsearched in &search.unsearched {
            say(unsearched.explained().to_string());
        }
        match search.answer() {
            Answer::Yes(_) => {}
            Answer::No => say(
                "No DLQ, custody or archive has a match. To look in a consumer's logs: nixie invocations FUNCTION --grep TEXT",
            ),
            Answer::Unknown(unknown) => say(unknown.to_string()),
        }
        let found: Vec<Found> = search.found().collect();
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
        Ok(Exit::unless_partial(!search.is_complete()))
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
            match detail.evidence {
                Evidence::None if !detail.logs_read => text.push_str("Its consumer's logs were not read, so why it failed is unknown.\n"),
                Evidence::None if !detail.meanwhile.is_empty() => text.push_str("Nothing ties it to one of these errors, which were logged while it was being tried:\n"),
                Evidence::None | Evidence::Likely => text.extend([detail.evidence.meaning(), "\n"]),
                Evidence::Stated | Evidence::Logged => {}
            }
            text.extend(detail.meanwhile.iter().map(|error| format!("  {} × {}\n", words::count(error.count), error.title)));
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

    pub(super) async fn causes(
        &self,
        read: Read,
        markdown: bool,
        by: Option<String>,
    ) -> Result<Exit> {
        let Target {
            queue,
            place,
            selection,
        } = self.prepare(read).await?;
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
                    breakdown: by.clone(),
                    ..ListQuery::default()
                },
                PATIENT,
            )
            .await?
            .unwrap_or_default();
        listing.gaps.iter().for_each(say);
        listing
            .unreadable
            .iter()
            .map(ToString::to_string)
            .for_each(say);
        if by.is_some() {
            self.out
                .table(&["COUNT", "VALUE", "SEARCH"], &listing.breakdown, |share| {
                    vec![
                        words::count(share.count),
                        share.label.clone(),
                        share.term.clone(),
                    ]
                });
        } else if markdown && !self.out.json {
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
                        cause.basis(),
                        format!("{}{note}", cause.title),
                    ]
                },
            );
        }
        if !markdown && !self.out.json && by.is_none() {
            for error in listing.causes.iter().flat_map(|cause| &cause.meanwhile) {
                say(format!(
                    "Logged meanwhile: {} × {}",
                    words::count(error.count),
                    error.title
                ));
            }
        }
        if let Answer::Unknown(unknown) = listing.answer() {
            say(format!("This is not final. {unknown}"));
            return Ok(Exit::InPart);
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
        let target = self.prepare(read).await?;
        let mut found = 0;
        let mut matches = self
            .engine
            .export(&self.actor, &target.queue, target.place, &target.selection)
            .await?;
        let on_screen = std::io::stdout().is_terminal();
        self.out.bytes(&format.header());
        while let Some(batch) = matches.batches.recv().await.transpose()? {
            found += batch.len();
            let bytes = batch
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
        self.conclude_search(&target, &matches, found).await
    }
}
