//! What can be found wrong with a request before anything is read.

use model::{Actor, Edit, Error, ErrorKind, JobId, Kind, Place, Request, Result, Selection};

use crate::{
    Engine, clock,
    payload::{Editor, MASK},
    search::Query,
    store::json,
};

pub(super) fn invalid(message: impl Into<String>, remedy: &str) -> Error {
    ErrorKind::Invalid.error(message, remedy)
}

impl Engine {
    /// Refuses a selection that is empty or has a mistake, before anything is scanned for it.
    pub fn check_selection(selection: &Selection) -> Result<()> {
        match selection {
            Selection::Where(query) if Query::parse(query, clock::now())?.is_empty() => Err(
                invalid("The query is empty.", "To choose every message, say so."),
            ),
            Selection::Ids(ids) if ids.is_empty() => Err(invalid(
                "No messages are ticked.",
                "Tick some, or choose all that match.",
            )),
            Selection::Ids(ids) if ids.len() > 10_000 || ids.iter().any(|id| id.len() > 100) => {
                Err(invalid(
                    "A selection takes up to 10,000 ids of up to 100 bytes.",
                    "Use a query.",
                ))
            }
            _ => Ok(()),
        }
    }

    /// The request that puts back what a job removed.
    pub async fn restoring(
        &self,
        actor: &Actor,
        id: JobId,
        selection: Selection,
    ) -> Result<Request> {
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
            Selection::Ids(ids) => match self.first_outside_job(id, ids.clone()).await? {
                Some(stray) => {
                    return Err(invalid(
                        format!("Job {id} did not remove {stray}."),
                        &format!("`nixie jobs show {id}` lists what it did."),
                    ));
                }
                None => Selection::Ids(ids),
            },
        };
        Ok(Request {
            selection: Some(selection),
            ..Request::new(
                if job.kind == Kind::Take {
                    Kind::PutBack
                } else {
                    Kind::Restore
                },
                &job.address(),
            )
        })
    }

    /// A reason is shown to viewers and logged, so masks apply to it.
    pub(crate) fn checked_reason(&self, reason: Option<String>) -> Result<Option<String>> {
        match reason
            .as_deref()
            .map(str::trim)
            .filter(|reason| !reason.is_empty())
        {
            Some(reason) if reason.len() > 1000 => {
                Err(invalid("A reason takes up to 1,000 bytes.", "Shorten it."))
            }
            reason => Ok(reason.map(|reason| self.masked(reason))),
        }
    }

    /// Whatever can be found wrong with a request without asking AWS.
    pub fn check_request(&self, request: &Request) -> Result<()> {
        let (kind, verb) = (request.kind, request.kind.verb());
        let replaces = |edit: &Edit| matches!(edit, Edit::Payload(_) | Edit::Attributes(_));
        match &request.selection {
            None if kind.selects() => {
                return Err(invalid(
                    "No messages are chosen.",
                    "Choose all, a query, or some ids.",
                ));
            }
            selection => selection.iter().try_for_each(Self::check_selection)?,
        }
        // A job that chooses its messages as it goes has no preview to refuse a query that a mask makes unanswerable.
        if let Some(Selection::Where(text)) = &request.selection {
            self.query(text)?;
        }
        let flaw = match () {
            _ if request.selection.is_some() && !kind.selects() => {
                "This kind of job takes no selection of messages."
            }
            _ if request.from != Place::Queue
                && kind.only_place().is_some_and(|place| place != request.from) =>
            {
                "This kind of job cannot work from there."
            }
            _ if request.trigger.is_some() && kind != Kind::Trigger => {
                "This kind of job changes no trigger."
            }
            _ if kind == Kind::Erase && request.from == Place::Queue => {
                "Only the archive and custody can be erased from; delete the messages first."
            }
            _ if request.from == Place::Archive && matches!(kind, Kind::Redrive | Kind::Delete) => {
                "Archived messages can be restored, copied or erased."
            }
            _ if request.to.is_none() && kind == Kind::Copy => "A copy needs a destination.",
            _ if request.to.is_some()
                && !matches!(kind, Kind::Redrive | Kind::Copy | Kind::MoveTask) =>
            {
                "This kind of job takes no destination."
            }
            _ if !request.edits.is_empty() && !matches!(kind, Kind::Redrive | Kind::Copy) => {
                "Only a redrive or a copy can edit messages."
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
            _ if request
                .try_first
                .is_some_and(|size| !(1..=1000).contains(&size) || kind != Kind::Redrive) =>
            {
                "A redrive can try 1 to 1,000 messages first."
            }
            _ if request
                .delay
                .is_some_and(|seconds| !(0..=900).contains(&seconds)) =>
            {
                "A delay is 0 to 900 seconds."
            }
            _ if request.group.as_ref().is_some_and(|group| {
                group.len() > 128
                    || group.is_empty()
                    || !group.bytes().all(|b| b.is_ascii_graphic())
            }) =>
            {
                "A group id is 1 to 128 ASCII letters, digits or punctuation marks."
            }
            _ if kind == Kind::Take && !self.config.durable_data_dir => {
                let remedy = "If the data directory is on a lasting disk, set durable_data_dir = true in the configuration.";
                return Err(ErrorKind::Conflict.error(
                    "Custody would make Nixie's disk the only place that has these messages.",
                    remedy,
                ));
            }
            _ => return Editor::new(&request.edits).map(drop),
        };
        Err(invalid(
            flaw,
            &format!(
                "Nothing was changed. Correct the request to {} and try again.",
                verb.to_lowercase()
            ),
        ))
    }
}
