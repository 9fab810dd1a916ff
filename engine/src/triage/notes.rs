//! What is remembered about a cause between scans: when it was first met, and the team's note.

use std::collections::HashMap;

use evidence::causes::CauseId;
use itertools::Itertools;
use model::{Actor, Address, ErrorKind, Evidence, Note, Place, Result, Role};
use rusqlite::{Connection, OptionalExtension, params};

use super::View;
use crate::{
    Engine, clock,
    store::{json, read_json},
};

const MOST_REMEMBERED: usize = 500;

pub(crate) struct Remembered {
    pub error_type: String,
    pub first_met_at: i64,
    /// It was not there when the queue was first explained, and came within the last day.
    pub new: bool,
    /// An empty one has been removed.
    pub note: Option<Note>,
}

pub(crate) type Memories = HashMap<CauseId, Remembered>;

enum Saved {
    AsRevision(u32),
    /// This one was written after the writer had read theirs.
    Outdated(Note),
}

fn is_blank(note: &Note) -> bool {
    note.text.is_empty() && note.owner.is_empty()
}

/// Blocks. Must run in a transaction.
fn save(db: &Connection, key: &str, id: CauseId, note: &Note) -> rusqlite::Result<Saved> {
    let select = "SELECT note FROM causes WHERE queue_key = ? AND id = ?";
    let stored: Note = db
        .query_row(select, params![key, id.to_string()], |row| {
            read_json::<Option<Note>>(row, 0)
        })
        .optional()?
        .flatten()
        .unwrap_or_default();
    let latest = stored.revision.unwrap_or(0);
    if !is_blank(&stored) && note.revision.is_some_and(|read| read != latest) {
        return Ok(Saved::Outdated(stored));
    }
    let note = Note {
        revision: Some(latest + 1),
        ..note.clone()
    };
    let upsert = "INSERT INTO causes (queue_key, id, error_type, first_met_at, note) VALUES (?, ?, '', ?, ?) ON CONFLICT DO UPDATE SET note = excluded.note";
    db.execute(
        upsert,
        params![key, id.to_string(), clock::millis(), json(&note)],
    )?;
    Ok(Saved::AsRevision(latest + 1))
}

/// Several causes may have become one, and each may have had a note.
fn joined<'a>(notes: impl Iterator<Item = &'a Note>) -> Option<Note> {
    let notes = notes.filter(|note| !is_blank(note)).collect_vec();
    let all = |part: fn(&Note) -> &str, separator| {
        notes
            .iter()
            .map(|note| part(note))
            .filter(|it| !it.is_empty())
            .unique()
            .join(separator)
    };
    let note = Note {
        text: all(|note| &note.text, "\n"),
        owner: all(|note| &note.owner, ", "),
        author: all(|note| &note.author, ", "),
        revision: Some(0),
    };
    (!notes.is_empty()).then_some(note)
}

impl View {
    /// Blocks. The ids other than its own by which the cause of these rows has been known.
    fn former_ids(&self, rows: &[usize], remembered: &Memories) -> Vec<CauseId> {
        let explanation = &self.explanation;
        let mut ids = explanation.cause_of(rows[0]).ids.clone();
        if remembered.keys().any(|id| !explanation.has_cause(*id)) {
            let earlier = explanation.earlier_ids(self.rows(), &self.engine.masks);
            ids.extend(rows.iter().flat_map(|at| &earlier[*at]).unique());
        }
        ids
    }

    /// Blocks. The note on the cause that these rows share.
    pub(super) fn note(&self, rows: &[usize], remembered: &Memories) -> Option<Note> {
        let note = |id: &CauseId| remembered.get(id)?.note.as_ref();
        if let Some(own) = note(&self.explanation.cause_of(rows[0]).id) {
            let own = Note {
                revision: own.revision.or(Some(0)),
                ..own.clone()
            };
            return (!is_blank(&own)).then_some(own);
        }
        if remembered.values().all(|known| known.note.is_none()) {
            return None;
        }
        joined(self.former_ids(rows, remembered).iter().filter_map(note))
    }
}

impl Engine {
    /// Applied on each read too, since a mask may be newer than the note.
    fn masked_note(&self, note: Note) -> Note {
        Note {
            text: self.masked(note.text.trim()),
            owner: self.masked(note.owner.trim()),
            ..note
        }
    }

    pub(super) async fn meet_causes(&self, view: &View) -> Result<()> {
        let remembered = self.remembered(&view.cleared.key).await?;
        let view = view.clone();
        let now = clock::millis();
        let insert = "INSERT OR IGNORE INTO causes (queue_key, id, error_type, first_met_at) VALUES (?, ?, ?, ?)";
        let meet = move || {
            let explanation = &view.explanation;
            let is_new = |at: &usize| {
                explanation.findings[*at].evidence != Evidence::None
                    && !remembered.contains_key(&explanation.cause_of(*at).id)
            };
            let by_cause = view
                .present()
                .filter(is_new)
                .into_group_map_by(|at| explanation.findings[*at].cause);
            let largest = by_cause
                .into_values()
                .sorted_by_key(|rows| std::cmp::Reverse(rows.len()))
                .take(MOST_REMEMBERED);
            // A cause that only has a new id is not new.
            let first_met_at = |rows: &[usize]| {
                let former = view.former_ids(rows, &remembered);
                former
                    .iter()
                    .filter_map(|id| Some(remembered.get(id)?.first_met_at))
                    .min()
                    .unwrap_or(now)
            };
            let met = largest
                .map(|rows| (explanation.cause_of(rows[0]), first_met_at(&rows)))
                .collect_vec();
            view.engine.store.durable.with(|db| {
                let db = db.transaction()?;
                for (cause, at) in met {
                    db.execute(
                        insert,
                        params![view.cleared.key, cause.id.to_string(), cause.error_type, at],
                    )?;
                }
                db.commit()
            })
        };
        crate::blocking(meet).await
    }

    pub(crate) async fn remembered(&self, key: &str) -> Result<Memories> {
        let select = "SELECT id, error_type, first_met_at, note, first_met_at > max(?2, min(first_met_at) OVER ()) FROM causes WHERE queue_key = ?1";
        let key = key.to_owned();
        let yesterday = clock::millis() - 86_400_000;
        let read = |row: &rusqlite::Row| {
            let known = Remembered {
                error_type: row.get(1)?,
                first_met_at: row.get(2)?,
                note: read_json(row, 3)?,
                new: row.get(4)?,
            };
            Ok(row.get_ref(0)?.as_str()?.parse().ok().map(|id| (id, known)))
        };
        let load = move |db: &mut rusqlite::Connection| {
            db.prepare_cached(select)?
                .query_map(params![key, yesterday], read)?
                .filter_map(Result::transpose)
                .collect()
        };
        let mut memories: Memories = self.store.durable.run(load).await?;
        for known in memories.values_mut() {
            known.note = known.note.take().map(|note| self.masked_note(note));
        }
        Ok(memories)
    }

    /// An empty note removes the one that is there. One that names a revision replaces only that.
    pub async fn set_note(
        &self,
        actor: &Actor,
        queue: &Address,
        cause: &str,
        note: Note,
    ) -> Result<Note> {
        let cleared = self
            .clear_at(actor, Role::Operator, queue, Place::Custody)
            .await?;
        let refuse = |message: String| {
            ErrorKind::Invalid.error(message, "`nixie causes QUEUE` lists the ids.")
        };
        let Some(id) = cause
            .parse::<CauseId>()
            .ok()
            .filter(|_| note.text.len() <= 4000 && note.owner.len() <= 200)
        else {
            return Err(refuse("A note needs a cause's id of eight hex digits, and takes up to 4,000 bytes, with an owner of up to 200.".into()));
        };
        let mut is_known = self.remembered(&cleared.key).await?.contains_key(&id);
        for place in [Place::Queue, Place::Custody, Place::Archive] {
            if !is_known && let Some(view) = self.view(&cleared, place).await? {
                is_known = view
                    .explained(super::PATIENT)
                    .await
                    .explanation
                    .has_cause(id);
            }
        }
        if !is_known {
            return Err(refuse(format!("{} has no cause {id}.", cleared.queue.name)));
        }
        let mut note = self.masked_note(Note {
            author: actor.name.clone(),
            ..note
        });
        let key = cleared.key.clone();
        let written = note.clone();
        match self
            .store
            .durable
            .write(move |db| save(db, &key, id, &written))
            .await?
        {
            Saved::AsRevision(revision) => note.revision = Some(revision),
            Saved::Outdated(newer) => {
                let newer = self.masked_note(newer);
                return Err(ErrorKind::Conflict.error(
                    format!(
                        "{} has changed this note since you read it, to “{}”.",
                        newer.author, newer.text
                    ),
                    format!(
                        "Reload it, and add yours, which was not saved: “{}”.",
                        note.text
                    ),
                ));
            }
        }
        self.audit(
            &actor.name,
            "note",
            (cleared.account.name(), &cleared.queue.name),
            None,
            &format!("on cause {id}"),
        )
        .await?;
        Ok(note)
    }
}
