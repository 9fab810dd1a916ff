//! What is remembered about a cause between scans: when it was first met, and the team's note.

use std::collections::HashMap;

use itertools::Itertools;
use model::{Actor, Address, ErrorKind, Evidence, Note, Place, Result, Role};
use rusqlite::params;

use super::View;
use crate::{
    Engine, clock,
    store::{json, read_json},
};

pub(crate) struct Remembered {
    pub error_type: String,
    pub first_met_at: i64,
    /// It was not there when the queue was first explained, and came within the last day.
    pub new: bool,
    pub note: Option<Note>,
}

impl Engine {
    pub(super) async fn meet_causes(&self, view: &View) -> Result<()> {
        let found = view
            .present()
            .map(|at| view.explanation.findings[at])
            .filter(|finding| finding.evidence != Evidence::None);
        let causes = found
            .map(|finding| finding.cause)
            .unique()
            .take(500)
            .map(|at| view.explanation.causes[at as usize].clone())
            .collect_vec();
        let (key, now) = (view.cleared.key.clone(), clock::millis());
        let insert = "INSERT OR IGNORE INTO causes (queue_key, id, error_type, first_met_at) VALUES (?, ?, ?, ?)";
        self.store
            .durable
            .write(move |db| {
                causes.iter().try_for_each(|cause| {
                    db.execute(insert, params![key, cause.id, cause.error_type, now])
                        .map(drop)
                })
            })
            .await
    }

    pub(crate) async fn remembered(&self, key: &str) -> Result<HashMap<String, Remembered>> {
        let select = "SELECT id, error_type, first_met_at, note, first_met_at > max(?2, min(first_met_at) OVER ()) FROM causes WHERE queue_key = ?1";
        let (key, yesterday) = (key.to_owned(), clock::millis() - 86_400_000);
        let read = |row: &rusqlite::Row| {
            Ok((
                row.get(0)?,
                Remembered {
                    error_type: row.get(1)?,
                    first_met_at: row.get(2)?,
                    note: read_json(row, 3)?,
                    new: row.get(4)?,
                },
            ))
        };
        self.store
            .durable
            .run(move |db| {
                db.prepare_cached(select)?
                    .query_map(params![key, yesterday], read)?
                    .collect()
            })
            .await
    }

    /// An empty note removes the one that is there.
    pub async fn set_note(
        &self,
        actor: &Actor,
        queue: &Address,
        cause: &str,
        note: Note,
    ) -> Result<()> {
        let cleared = self
            .clear_at(actor, Role::Operator, queue, model::Place::Custody)
            .await?;
        if cause.len() != 8
            || !cause.bytes().all(|b| b.is_ascii_hexdigit())
            || note.text.len() > 4000
            || note.owner.len() > 200
        {
            let message = "A note needs a cause's id of eight hex digits, and takes up to 4,000 bytes, with an owner of up to 200.";
            return Err(ErrorKind::Invalid.error(message, "`nixie causes QUEUE` lists the ids."));
        }
        let cause = &cause.to_lowercase();
        let mut is_known = self.remembered(&cleared.key).await?.contains_key(cause);
        for place in [Place::Queue, Place::Custody, Place::Archive] {
            let has = |view: View| {
                view.explanation
                    .causes
                    .iter()
                    .any(|known| known.id == *cause)
            };
            is_known = is_known || self.view(&cleared, place).await?.is_some_and(has);
        }
        if !is_known {
            let message = format!("{} has no cause {cause}.", cleared.queue.name);
            return Err(ErrorKind::Invalid.error(message, "`nixie causes QUEUE` lists the ids."));
        }
        let note = Note {
            text: self.masked(note.text.trim()),
            owner: note.owner.trim().into(),
            author: actor.name.clone(),
        };
        let stored = (!note.text.is_empty() || !note.owner.is_empty()).then(|| json(&note));
        let upsert = "INSERT INTO causes (queue_key, id, error_type, first_met_at, note) VALUES (?, ?, '', ?, ?) ON CONFLICT DO UPDATE SET note = excluded.note";
        let (key, id, now) = (cleared.key.clone(), cause.clone(), clock::millis());
        self.store
            .durable
            .run(move |db| db.execute(upsert, params![key, id, now, stored]))
            .await?;
        self.audit(
            &actor.name,
            "note",
            (cleared.account.name(), &cleared.queue.name),
            None,
            &format!("on cause {cause}"),
        )
        .await
    }
}
