//! Commands that change something: each becomes a request, a preview, a question and a job.

use engine::{Engine, Freshness};
use model::{
    Attribute, Edit, Error, ErrorKind, Job, Kind, Message, Place, Request, Result, Selection,
    TriggerChange,
};

use super::{
    Cli, Exit,
    args::{Change, Command, Consent, Custody, Deliver, Pace},
};

fn invalid(message: String, remedy: &str) -> Error {
    ErrorKind::Invalid.error(message, remedy)
}

pub fn trigger_change(text: &str) -> Result<TriggerChange, &'static str> {
    match text {
        "pause" => Ok(TriggerChange::Pause),
        "resume" => Ok(TriggerChange::Resume),
        "uncap" => Ok(TriggerChange::Cap(None)),
        most => most
            .parse()
            .map(|most| TriggerChange::Cap(Some(most)))
            .map_err(|_| "give pause, resume, uncap or a number"),
    }
}

fn paced(request: Request, pace: Pace) -> Request {
    Request {
        rate: pace.rate,
        group: pace.group,
        ..request
    }
}

fn delivered(request: Request, deliver: Deliver) -> Result<Request> {
    let set = |text: &String| {
        let (path, value) = text.split_once('=').ok_or_else(|| {
            invalid(
                format!("--set {text} has no value."),
                "Write it like --set '$.tax=0'.",
            )
        })?;
        let value = value.into();
        Ok(match path.strip_suffix(':') {
            Some(path) => Edit::SetJson {
                path: path.into(),
                value,
            },
            None => Edit::Set {
                path: path.into(),
                value,
            },
        })
    };
    let edits = deliver
        .payload
        .map(Edit::Payload)
        .into_iter()
        .map(Ok)
        .chain(deliver.set.iter().map(set))
        .chain(deliver.remove.into_iter().map(Edit::Remove).map(Ok));
    Ok(Request {
        to: deliver.to,
        edits: edits.collect::<Result<_>>()?,
        ..paced(request, deliver.pace)
    })
}

fn attribute(text: &String) -> Result<(String, Attribute)> {
    let (name, value) = text.split_once('=').ok_or_else(|| {
        invalid(
            format!("--attribute {text} has no value."),
            "Write it like tenant=acme or count:Number=3.",
        )
    })?;
    let (name, kind) = name.split_once(':').unwrap_or((name, "String"));
    Ok((name.into(), Attribute::new(kind, value)))
}

impl Cli {
    fn request(&self, kind: Kind, queue: &str) -> Request {
        Request::new(kind, &self.address(queue))
    }

    fn selected(&self, kind: Kind, change: Change) -> Result<(Request, Consent)> {
        let selection = change.select.selection().ok_or_else(|| {
            invalid(
                "No messages are chosen.".into(),
                "Add --all, --where QUERY or --id ID.",
            )
        })?;
        let from = if kind == Kind::Erase && change.from == Place::Queue {
            Place::Archive
        } else {
            change.from
        };
        Ok((
            Request {
                selection: Some(selection),
                from,
                ..self.request(kind, &change.queue)
            },
            change.consent,
        ))
    }

    pub(super) async fn change(&self, command: Command) -> Result<Exit> {
        let (request, consent) = match command {
            Command::Redrive {
                change,
                deliver,
                try_first,
                auto_continue,
                max_backlog,
                ignore_returns,
            } => {
                let (request, consent) = self.selected(Kind::Redrive, change)?;
                (
                    Request {
                        try_first,
                        auto_continue,
                        max_backlog,
                        ignore_returns,
                        ..delivered(request, deliver)?
                    },
                    consent,
                )
            }
            Command::Copy { change, deliver } => self
                .selected(Kind::Copy, change)
                .and_then(|(request, consent)| Ok((delivered(request, deliver)?, consent)))?,
            Command::Delete(change) => self.selected(Kind::Delete, change)?,
            Command::Erase(change) => self.selected(Kind::Erase, change)?,
            Command::Custody(Custody::Take(change)) => self.selected(Kind::Take, change)?,
            Command::Custody(Custody::PutBack(change)) => self.selected(Kind::PutBack, change)?,
            Command::Restore {
                job,
                select,
                consent,
            } => {
                self.check_account_of(job).await?;
                self.engine.tidy_if_due().await?;
                let request = self
                    .engine
                    .restoring(
                        &self.actor,
                        job,
                        select.selection().unwrap_or(Selection::All),
                    )
                    .await?;
                (
                    Request {
                        account: request.account.or(self.account.clone()),
                        ..request
                    },
                    consent,
                )
            }
            Command::Purge { queue, consent } => (self.request(Kind::Purge, &queue), consent),
            Command::MoveTask {
                queue,
                to,
                rate,
                consent,
                ..
            } => (
                Request {
                    to,
                    rate,
                    ..self.request(Kind::MoveTask, &queue)
                },
                consent,
            ),
            Command::Trigger {
                queue,
                change,
                function,
                consent,
            } => (
                Request {
                    trigger: Some(change),
                    function,
                    ..self.request(Kind::Trigger, &queue)
                },
                consent,
            ),
            Command::Import {
                queue,
                file,
                pace,
                consent,
            } => {
                let opened = std::fs::File::open(&file).map_err(|error| {
                    invalid(
                        format!("Could not open {}: {error}.", file.display()),
                        "Nothing was sent.",
                    )
                })?;
                let job = self
                    .engine
                    .preview_import(
                        &self.actor,
                        paced(self.request(Kind::Import, &queue), pace),
                        opened,
                    )
                    .await?;
                return self.confirm(job, consent).await;
            }
            Command::Send {
                queue,
                body,
                attributes,
                delay,
                deduplication_id,
                pace,
                consent,
            } => {
                let message = Message {
                    attributes: attributes.iter().map(attribute).collect::<Result<_>>()?,
                    deduplication_id,
                    ..Message::default()
                };
                let messages = body
                    .into_iter()
                    .map(|body| Message {
                        body,
                        ..message.clone()
                    })
                    .collect();
                let job = self
                    .engine
                    .preview_send(
                        &self.actor,
                        Request {
                            delay,
                            ..paced(self.request(Kind::Send, &queue), pace)
                        },
                        messages,
                    )
                    .await?;
                return self.confirm(job, consent).await;
            }
            _ => unreachable!("every other command is dispatched before this"),
        };
        self.confirm(self.preview(request, &consent).await?, consent)
            .await
    }

    async fn preview(&self, mut request: Request, consent: &Consent) -> Result<Job> {
        (request.one_pass, request.live) = (consent.yes && !consent.dry_run, consent.yes);
        self.engine.check_request(&request)?;
        if Engine::needs_scan(&request) {
            let queue = self
                .engine
                .locate(
                    &self.actor,
                    model::Role::Operator,
                    &request.address(),
                    request.from,
                )
                .await?;
            self.ensure_scanned(&queue, Freshness::Current, consent.yes)
                .await?;
            // The preview repeats any hazard, and is confirmed in its turn.
            request.live = true;
        }
        self.engine.preview(&self.actor, request).await
    }
}
