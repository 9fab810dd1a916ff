//! Turns a request into a job that waits for confirmation, with its messages frozen.

use std::collections::HashSet;

use itertools::Itertools;
use model::{
    Actor, Diff, Edit, Error, ErrorKind, Job, JobId, Kind, Place, Preview, Rate, Request, Result, Role, Route,
    Selection, words,
};
use rusqlite::{Connection, params};

use super::{
    route::{Router, is_function, same_account},
    warnings,
};
use crate::{
    Engine,
    access::Cleared,
    clock,
    payload::{Editor, MASK, Masks, Path, decode, format},
    search::Query,
    store::{copies, json},
    triage::{View, hash},
};

const SAMPLE: u32 = 5;

fn invalid(message: impl Into<String>, remedy: &str) -> Error {
    ErrorKind::Invalid.error(message, remedy)
}

/// A job that is not yet on record.
pub(crate) struct Draft {
    pub cleared: Cleared,
    pub request: Request,
    pub preview: Preview,
    author: String,
}

#[derive(Default)]
pub(crate) struct NewItem<'a> {
    pub id: &'a str,
    pub copy: Option<i64>,
    /// The job and item that keep it in custody or the archive.
    pub origin: Option<(i64, i64)>,
    pub cause: Option<&'a str>,
}

impl Draft {
    /// Blocks.
    pub fn insert(&self, db: &Connection) -> rusqlite::Result<JobId> {
        let (request, cleared) = (&self.request, &self.cleared);
        let same_effect = json(&(
            request.kind,
            request.from,
            &request.selection,
            &request.to,
            &request.group,
            &request.edits,
            &request.trigger,
            &request.function,
        ));
        let insert = "INSERT INTO jobs (kind, account, queue, queue_key, fingerprint, request, preview, state, author, complete, created_at) VALUES (?, ?, ?, ?, ?, ?, ?, 'preview', ?, ?, ?)";
        let fingerprint = format!("{:x}", hash(&same_effect));
        let complete = !self.preview.partial && !self.preview.drains;
        let values = params![
            request.kind.to_string(),
            cleared.account.name(),
            cleared.queue.name,
            cleared.key,
            fingerprint,
            json(request),
            json(&self.preview),
            self.author,
            complete,
            clock::millis()
        ];
        db.prepare(insert)?.insert(values).map(JobId)
    }

    /// Blocks.
    pub fn add_item(db: &Connection, job: JobId, seq: usize, item: NewItem) -> rusqlite::Result<()> {
        let insert = "INSERT INTO items (job, seq, message_id, state, copy, origin_job, origin_seq, cause) VALUES (?, ?, ?, 'waiting', ?, ?, ?, ?)";
        let (origin_job, origin_seq) = item.origin.unzip();
        db.prepare_cached(insert)?
            .execute(params![job.0, seq as i64, item.id, item.copy, origin_job, origin_seq, item.cause])
            .map(drop)
    }

    /// Routes and warnings, for a job whose messages are not read beforehand.
    pub async fn survey_unread(&mut self, engine: &Engine) -> Result<()> {
        let (cleared, request) = (&self.cleared, &self.request);
        let targets = Router::new(engine, cleared, request, &self.preview).await?.expected_targets();
        let (queues, snapshot) = (warnings::destinations(cleared, targets.clone()).await, cleared.account.snapshot());
        for to in queues.values().flatten() {
            let links = snapshot.links(&to.name);
            self.preview.warnings.extend(warnings::about_destination(request, &cleared.queue, to, &links));
            self.preview.warnings.extend(warnings::about_unread(&cleared.queue, to, &links));
        }
        let (count, how) = match request.kind == Kind::Redrive && request.to.is_none() {
            true => (0, "each message goes to its own source"),
            false => (self.preview.count, "the chosen destination"),
        };
        self.preview.routes = targets.into_iter().map(|target| Route { target, count, how: how.into() }).collect();
        Ok(())
    }
}

/// Moves `size` messages to the front: one from each cause in turn, or from the head of each FIFO group.
fn sample_first(view: &View, chosen: Vec<usize>, size: usize) -> Vec<usize> {
    let fifo = view.cleared.queue.is_fifo();
    let strands = chosen
        .iter()
        .copied()
        .into_group_map_by(|at| if fifo { view.rows()[*at].lane } else { view.explanation.findings[*at].cause.into() });
    let strands =
        strands.into_values().sorted_by_key(|strand| (std::cmp::Reverse(strand.len()), strand[0])).collect_vec();
    let sample = (0..size)
        .flat_map(|round| strands.iter().filter_map(move |strand| strand.get(round).copied()))
        .take(size)
        .collect_vec();
    let sampled: HashSet<usize> = sample.iter().copied().collect();
    sample.into_iter().chain(chosen.into_iter().filter(|at| !sampled.contains(at))).collect()
}

impl Engine {
    /// Refuses a selection that is empty or has a mistake, before anything is scanned for it.
    pub fn check_selection(selection: &Selection) -> Result<()> {
        match selection {
            Selection::Where(query) if Query::parse(query, clock::now())?.is_empty() => {
                Err(invalid("The query is empty.", "To choose every message, say so."))
            }
            Selection::Ids(ids) if ids.is_empty() => {
                Err(invalid("No messages are ticked.", "Tick some, or choose all that match."))
            }
            Selection::Ids(ids) if ids.len() > 10_000 || ids.iter().any(|id| id.len() > 100) => {
                Err(invalid("A selection takes up to 10,000 ids of up to 100 bytes.", "Use a query."))
            }
            _ => Ok(()),
        }
    }

    /// The request that puts back what a job removed.
    pub async fn restoring(&self, actor: &Actor, id: JobId, selection: Selection) -> Result<Request> {
        let job = self.job(actor, id).await?;
        if !matches!(job.kind, Kind::Delete | Kind::Redrive | Kind::Take) {
            return Err(invalid(
                format!("Job {id} is a {} job, which keeps no messages.", job.kind),
                "Only a delete, a redrive or a take into custody can be restored.",
            ));
        }
        Self::check_selection(&selection)?;
        let selection = match selection {
            Selection::All => Selection::Where(format!("job:{id}")),
            Selection::Where(query) => Selection::Where(format!("job:{id} {query}")),
            ids => ids,
        };
        Ok(Request {
            selection: Some(selection),
            ..Request::new(if job.kind == Kind::Take { Kind::PutBack } else { Kind::Restore }, &job.address())
        })
    }

    /// Whatever can be found wrong with a request without asking AWS.
    pub fn check_request(&self, request: &Request) -> Result<()> {
        let (kind, verb) = (request.kind, request.kind.verb());
        let replaces = |edit: &Edit| matches!(edit, Edit::Payload(_) | Edit::Attributes(_));
        let touches_mask = |edit: &Edit| match edit {
            Edit::Set { path, .. } | Edit::Remove(path) => Path::parse(path).is_ok_and(|path| self.masks.covers(&path)),
            _ => !self.masks.is_empty(),
        };
        match &request.selection {
            None if kind.selects() => {
                return Err(invalid("No messages are chosen.", "Choose all, a query, or some ids."));
            }
            selection => selection.iter().try_for_each(Self::check_selection)?,
        }
        let flaw = match () {
            _ if kind == Kind::Erase && request.from == Place::Queue => {
                "Only the archive and custody can be erased from; delete the messages first."
            }
            _ if request.from == Place::Archive && matches!(kind, Kind::Redrive | Kind::Delete) => {
                "Archived messages can be restored, copied or erased."
            }
            _ if request.to.is_none() && kind == Kind::Copy => "A copy needs a destination.",
            _ if request.to.is_some() && !matches!(kind, Kind::Redrive | Kind::Copy | Kind::MoveTask) => {
                "This kind of job takes no destination."
            }
            _ if !request.edits.is_empty() && !matches!(kind, Kind::Redrive | Kind::Copy) => {
                "Only a redrive or a copy can edit messages."
            }
            _ if kind == Kind::Copy && request.edits.iter().any(touches_mask) => {
                "A copy cannot change a masked value, since Nixie could then no longer hide it where the copy quotes it."
            }
            _ if request.edits.len() > 20 => "A job takes up to 20 edits.",
            _ if request.edits.iter().any(replaces)
                && !matches!(&request.selection, Some(Selection::Ids(ids)) if ids.len() == 1) =>
            {
                "A whole payload can be replaced in only one message at a time."
            }
            _ if !self.masks.is_empty() && json(&request.edits).contains(MASK) => {
                "The edit still has masked values, which would replace the true ones. Set or remove single paths."
            }
            _ if request.try_first.is_some_and(|size| !(1..=1000).contains(&size) || kind != Kind::Redrive) => {
                "A redrive can try 1 to 1,000 messages first."
            }
            _ if request.delay.is_some_and(|seconds| !(0..=900).contains(&seconds)) => "A delay is 0 to 900 seconds.",
            _ if request.group.as_ref().is_some_and(|group| {
                group.len() > 128 || group.is_empty() || !group.bytes().all(|b| b.is_ascii_graphic())
            }) =>
            {
                "A group id is 1 to 128 ASCII letters, digits or punctuation marks."
            }
            _ if request.reason.as_ref().is_some_and(|reason| reason.len() > 1000) => {
                "A reason takes up to 1,000 bytes."
            }
            _ if kind == Kind::Take && !self.config.durable_data_dir => {
                let remedy =
                    "If the data directory is on a lasting disk, set durable_data_dir = true in the configuration.";
                return Err(ErrorKind::Conflict
                    .error("Custody would make Nixie's disk the only place that has these messages.", remedy));
            }
            _ => return Editor::new(&request.edits).map(drop),
        };
        Err(invalid(
            flaw,
            &format!("Nothing was changed. Correct the request to {} and try again.", verb.to_lowercase()),
        ))
    }

    /// Checks a request, and settles its queue, destination and defaults.
    pub(crate) async fn draft(&self, actor: &Actor, mut request: Request) -> Result<Draft> {
        request.from = match request.kind {
            Kind::Restore => Place::Archive,
            Kind::PutBack => Place::Custody,
            Kind::Redrive | Kind::Delete | Kind::Copy | Kind::Erase => request.from,
            _ => Place::Queue,
        };
        self.check_request(&request)?;
        let cleared = self.clear_fresh(actor, Role::Operator, &request.address()).await?;
        let mut warnings = Vec::from_iter(cleared.hazard().filter(|_| request.sweeps()));
        if let Some(to) = &mut request.to {
            if !is_function(to) {
                self.authorize(actor, Role::Operator, cleared.account.name(), model::short_name(to))?;
                *to = cleared.account.describe(to).await?.arn;
            }
            self.authorize_destination(actor, cleared.account.name(), &cleared.key, to)?;
            if !same_account(to, &cleared.queue.arn) {
                warnings.push(format!("The destination is in another account or region: {to}."));
            }
            if *to == cleared.queue.arn {
                return Err(invalid(
                    "The destination is the queue that the messages are in.",
                    "Choose another, or restore or put back instead.",
                ));
            }
        }
        if request.sweeps() {
            cleared.confirm_live(request.live)?;
        }
        let feeds_consumer =
            matches!(request.kind, Kind::Redrive | Kind::Copy | Kind::Import | Kind::Send | Kind::MoveTask);
        request.rate = request.rate.or(Some(if feeds_consumer { Rate::GENTLE } else { Rate::MAX }));
        (request.account, request.queue) = (Some(cleared.account.name().into()), cleared.queue.name.clone());
        let preview = Preview {
            notes: self.notes(&request),
            warnings,
            trusts_named_targets: self.may(actor, Role::Operator, cleared.account.name(), "*"),
            ..Preview::default()
        };
        Ok(Draft { cleared, request, preview, author: actor.name.clone() })
    }

    /// A function takes the role on every queue, and another account takes it on every account.
    pub(super) fn authorize_destination(&self, actor: &Actor, account: &str, queue_key: &str, to: &str) -> Result<()> {
        let account = if same_account(to, queue_key.rsplit(' ').next().unwrap_or_default()) { account } else { "*" };
        self.authorize(actor, Role::Operator, account, if is_function(to) { "*" } else { model::short_name(to) })
    }

    fn notes(&self, request: &Request) -> Vec<String> {
        let kept = words::span(self.config.keep_archive.as_secs() as i64);
        let note = match request.kind {
            Kind::Redrive => format!("Redriven messages get new ids. The originals stay in the archive for {kept}."),
            Kind::Delete => format!("Deleted messages stay in the archive for {kept}, and can be restored."),
            Kind::Restore | Kind::PutBack => "They get new ids and a new time sent. Nixie remembers where each came from.".into(),
            Kind::Take => "This empties the DLQ of them, which silences CloudWatch alarms on it. In custody they never expire, and can be searched, redriven in order or put back.".into(),
            Kind::Copy => "The originals stay where they are. The copies get new ids.".into(),
            Kind::Erase => "Erasing removes these payloads from Nixie's store for good. It cannot be undone.".into(),
            _ => return Vec::new(),
        };
        vec![note]
    }

    /// Whether a request needs a scan before it can be previewed.
    pub fn needs_scan(request: &Request) -> bool {
        let alone = match &request.selection {
            Some(Selection::Where(query)) => {
                Query::parse(query, clock::now()).map_or(true, |query| query.stands_alone())
            }
            _ => true,
        };
        request.kind.selects()
            && request.from == Place::Queue
            && !matches!(request.kind, Kind::Restore | Kind::PutBack | Kind::Erase)
            && !(request.one_pass && request.sweeps() && request.try_first.is_none() && alone)
    }

    /// Records what a request would do. Nothing changes until the job is confirmed.
    pub async fn preview(&self, actor: &Actor, request: Request) -> Result<Job> {
        let mut draft = self.draft(actor, request).await?;
        let id = match draft.request.selection.clone().filter(|_| draft.request.kind.selects()) {
            None => {
                self.preview_action(&mut draft).await?;
                self.store.durable.write(move |db| draft.insert(db)).await?
            }
            Some(selection) if draft.request.from == Place::Queue && !Self::needs_scan(&draft.request) => {
                self.preview_unread(draft, selection).await?
            }
            Some(selection) => self.preview_read(actor, draft, selection).await?,
        };
        self.load_job(id).await
    }

    async fn preview_unread(&self, mut draft: Draft, selection: Selection) -> Result<JobId> {
        let ids = if let Selection::Ids(ids) = &selection {
            ids.iter().map(|id| id.trim().to_lowercase()).unique().collect()
        } else {
            Vec::new()
        };
        draft.preview.drains = ids.is_empty();
        draft.preview.count = if ids.is_empty() { draft.cleared.queue.depth.total() } else { ids.len() as u64 };
        if matches!(selection, Selection::Where(_)) {
            draft
                .preview
                .notes
                .push("That count is the whole queue's. Only the messages that match the query are touched.".into());
        }
        if draft.request.kind.sends() {
            draft.survey_unread(self).await?;
        }
        self.store
            .durable
            .write(move |db| {
                let job = draft.insert(db)?;
                ids.iter()
                    .enumerate()
                    .try_for_each(|(seq, id)| Draft::add_item(db, job, seq, NewItem { id, ..NewItem::default() }))
                    .map(|()| job)
            })
            .await
    }

    async fn preview_read(&self, actor: &Actor, mut draft: Draft, selection: Selection) -> Result<JobId> {
        let request = draft.request.clone();
        let mut view = self.scanned_view(actor, &request.address(), request.from).await?;
        if request.try_first.is_some() {
            view = view.explained(crate::triage::PATIENT).await;
        }
        let (view, mut chosen, missing) = view.select(&selection).await?;
        let (preview, coverage) = (&mut draft.preview, view.reading.coverage.as_ref());
        let incomplete = coverage.filter(|coverage| !coverage.complete && !matches!(selection, Selection::Ids(_)));
        preview.drains = incomplete.is_some() && selection == Selection::All && request.sweeps();
        preview.partial = incomplete.is_some() && !preview.drains;
        preview.count =
            if preview.drains { draft.cleared.queue.depth.total() } else { (chosen.len() + missing.len()) as u64 };
        match incomplete {
            Some(coverage) if preview.drains => preview.notes.push(format!("The scan saw {coverage}. The job drains the whole queue, in order within each group, and skips messages sent after this preview.")),
            Some(coverage) => preview.warnings.push(format!("The scan saw {coverage}. More messages may match. Custody can reach them all.")),
            None => {
                let unseen = coverage.map_or(0, |_| draft.cleared.queue.depth.total().saturating_sub(view.standing.remaining));
                preview.notes.extend((unseen > 0 && !matches!(selection, Selection::Ids(_))).then(|| format!("The queue counts about {} more than the scan has. Those stay.", words::count(unseen))));
            }
        }
        preview.warnings.extend(
            (!missing.is_empty())
                .then(|| format!("{} of the ids given are not among these messages.", words::count(missing.len()))),
        );
        if request.kind.sends() {
            warnings::survey(preview, &view, &chosen, &request).await?;
            // A single edit that cannot be made is a mistake to correct, not a job to confirm.
            if let (Some(why), 1, true) = (
                preview.warnings.iter().find_map(|warning| warning.split_once("It cannot be edited: ")),
                chosen.len(),
                preview.routes.is_empty(),
            ) {
                return Err(invalid(format!("The message cannot be edited so: {}", why.1), "Nothing was changed."));
            }
        }
        let size = request.try_first.unwrap_or(SAMPLE) as usize;
        if request.kind == Kind::Redrive && (chosen.len() > size || request.try_first.is_some()) {
            preview.sample = size.min(chosen.len()) as u64;
            chosen = sample_first(&view, chosen, size);
        }
        if preview.drains {
            chosen.truncate(preview.sample as usize);
        }
        self.store
            .durable
            .write(move |db| {
                let job = draft.insert(db)?;
                for (seq, at) in chosen.iter().enumerate() {
                    let row = &view.rows()[*at];
                    let copy = match (row.keeper, request.kind) {
                        (Some(_), _) => Some(row.copy),
                        // The cache may be dropped at any time, so a job that sends from it takes its own copies.
                        (None, Kind::Copy) => Some(copies::insert(
                            db,
                            None,
                            &view.load(*at).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?,
                        )?),
                        (None, _) => None,
                    };
                    let cause = view.known_cause(*at).filter(|_| request.kind == Kind::Redrive);
                    Draft::add_item(db, job, seq, NewItem { id: &row.id, copy, origin: row.keeper, cause })?;
                }
                missing
                    .iter()
                    .enumerate()
                    .try_for_each(|(at, id)| {
                        Draft::add_item(db, job, chosen.len() + at, NewItem { id, ..NewItem::default() })
                    })
                    .map(|()| job)
            })
            .await
    }

    /// What a job's edits do to its first few messages.
    pub async fn diffs(&self, actor: &Actor, job: &Job) -> Result<Vec<Diff>> {
        let editor = Editor::new(&job.request.edits)?;
        let cleared = self.clear(actor, Role::Reader, &job.address()).await?;
        let Some(view) = (if editor.is_empty() { None } else { self.view(&cleared, job.request.from).await? }) else {
            return Ok(Vec::new());
        };
        let items = self.job_items(actor, job.id, false, 0, 3).await?;
        crate::blocking(move || {
            let laid_out = |message| {
                let message: model::Message = view.engine.masks.message(message);
                let attributes = message
                    .attributes
                    .iter()
                    .map(|(name, a)| format!("attr.{name} ({}) = {}\n", a.data_type, a.value()));
                format(&decode(&message.body).payload) + "\n" + &attributes.collect::<String>()
            };
            let diff = |at: usize| {
                let before = view.load(at)?;
                let Ok(after) = editor.apply(&before) else { return Ok(None) };
                let secrets = view.engine.masks.secrets(&before);
                let (id, before, after) =
                    (before.id.clone(), laid_out(before), Masks::without(&secrets, &laid_out(after)));
                let diff = similar::TextDiff::configure()
                    .timeout(std::time::Duration::from_millis(200))
                    .diff_lines(&before, &after);
                let changes = diff
                    .grouped_ops(3)
                    .concat()
                    .iter()
                    .flat_map(|op| diff.iter_changes(op))
                    .take(200)
                    .map(|change| {
                        (
                            change.tag().to_string().chars().next().unwrap_or(' '),
                            words::clip(change.value().trim_end(), 400),
                        )
                    })
                    .collect();
                Ok(Some(Diff { id, lines: changes }))
            };
            items.iter().filter_map(|item| view.find(&item.id)).map(diff).filter_map(Result::transpose).collect()
        })
        .await
    }
}
