//! Evidence that goes with a message into the archive or custody, and back out, since those may outlast the logs.

use std::collections::HashMap;

use evidence::errors::Thrown;
use model::{Evidence, JobId, Kind, Message, Result};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{View, explanation::Diagnosis, hash};
use crate::{
    Engine, clock,
    store::{copies::Stored, json, read_json, word},
};

/// A message can be put back this many times and still be known.
const MOST_HOPS: usize = 10;

/// The stored form.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Kept {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    site: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    code: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    named: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    guessed: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bystander: bool,
}

impl Kept {
    fn of(diagnosis: &Diagnosis) -> Self {
        let Thrown {
            kind,
            message,
            site,
            code,
            is_named,
        } = diagnosis.root.clone();
        Self {
            kind,
            message,
            site,
            code,
            named: is_named,
            guessed: diagnosis.evidence == Evidence::Likely,
            bystander: diagnosis.bystander,
        }
    }

    pub fn evidence(&self) -> Evidence {
        if self.guessed {
            Evidence::Likely
        } else {
            Evidence::Logged
        }
    }

    pub fn root(&self) -> Thrown {
        let Self {
            kind,
            message,
            site,
            code,
            named,
            ..
        } = self.clone();
        Thrown {
            kind,
            message,
            site,
            code,
            is_named: named,
        }
    }
}

/// How Nixie gave a message its present id.
struct Resend {
    earlier_id: u128,
    /// Without its body. None for a redrive, after which its consumer knew it by the new id.
    restored: Option<Message>,
}

/// What is known of a queue's messages from before they were moved.
#[derive(Default)]
pub(super) struct Past {
    evidence: HashMap<u128, Kept>,
    resends: HashMap<u128, Resend>,
}

impl Past {
    /// The message as its consumer last saw it, if Nixie has put it back since.
    pub fn original(&self, id: &str) -> Option<&Message> {
        let first = self.resends.get(&hash(id))?;
        let hops =
            std::iter::successors(Some(first), |resend| self.resends.get(&resend.earlier_id));
        hops.take(MOST_HOPS)
            .map_while(|resend| resend.restored.as_ref())
            .last()
    }

    pub fn evidence(&self, id: &str) -> Option<Kept> {
        let mut id = hash(id);
        let mut was_redriven = false;
        for _ in 0..MOST_HOPS {
            if let Some(kept) = self.evidence.get(&id) {
                // That it failed the same way after a redrive has not been seen.
                return Some(Kept {
                    guessed: kept.guessed || was_redriven,
                    ..kept.clone()
                });
            }
            let resend = self.resends.get(&id)?;
            was_redriven |= resend.restored.is_none();
            id = resend.earlier_id;
        }
        None
    }
}

type Findings = Vec<(Kept, Vec<String>)>;

impl Engine {
    /// Leaves what the logs said where a job in any process can find it.
    pub(super) async fn save_findings(&self, view: &View) -> Result<()> {
        let mut ids: HashMap<&Diagnosis, Vec<String>> = HashMap::new();
        for (row, case) in view.rows().iter().zip(&view.explanation.cases) {
            if let Some(diagnosis) = case
                .diagnosis
                .as_deref()
                .filter(|it| it.evidence != Evidence::Stated)
            {
                ids.entry(diagnosis).or_default().push(row.id.to_string());
            }
        }
        if ids.is_empty() {
            return Ok(());
        }
        let findings: Findings = ids
            .into_iter()
            .map(|(diagnosis, ids)| (Kept::of(diagnosis), ids))
            .collect();
        let key = view.cleared.key.clone();
        let place = view.reading.place.to_string();
        let upsert = "INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?)";
        self.store
            .cache
            .run(move |db| {
                db.execute(
                    upsert,
                    params![key, place, json(&findings), clock::millis()],
                )
                .map(drop)
            })
            .await
    }

    async fn saved_findings(&self, key: &str) -> Result<HashMap<u128, Kept>> {
        let key = key.to_owned();
        let select = "SELECT findings FROM findings WHERE queue_key = ? ORDER BY made_at";
        let saved: Vec<Findings> = self
            .store
            .cache
            .run(move |db| {
                db.prepare_cached(select)?
                    .query_map([key], |row| read_json(row, 0))?
                    .collect()
            })
            .await?;
        let by_id = |(kept, ids): (Kept, Vec<String>)| {
            ids.into_iter().map(move |id| (hash(&id), kept.clone()))
        };
        Ok(saved.into_iter().flatten().flat_map(by_id).collect())
    }

    /// Puts the evidence for a job's messages beside their copies.
    pub(crate) async fn keep_evidence(&self, key: &str, job: JobId) -> Result<()> {
        if !self.store.cache.path().exists() {
            return Ok(());
        }
        let findings = self.saved_findings(key).await?;
        if findings.is_empty() {
            return Ok(());
        }
        let keep = move |db: &rusqlite::Connection| {
            let mut select = db.prepare("SELECT seq, message_id FROM items WHERE job = ? AND copy IS NOT NULL AND evidence IS NULL")?;
            let read = |row: &rusqlite::Row| Ok((row.get(0)?, hash(row.get_ref(1)?.as_str()?)));
            let items: Vec<(i64, u128)> =
                select.query_map([job.0], read)?.collect::<Result<_, _>>()?;
            let mut update =
                db.prepare("UPDATE items SET evidence = ? WHERE job = ? AND seq = ?")?;
            for (seq, kept) in items
                .iter()
                .filter_map(|(seq, id)| Some((seq, findings.get(id)?)))
            {
                update.execute(params![json(kept), job.0, seq])?;
            }
            Ok(())
        };
        self.store.durable.write(keep).await
    }

    pub(super) async fn past(&self, key: &str) -> Result<Past> {
        let select = "SELECT message_id, new_id, kind, evidence, meta, '',
                coalesce(json_array_length(request, '$.edits'), 0) > 0
            FROM jobs JOIN items ON job = jobs.id
            LEFT JOIN copies ON copies.id = copy AND kind IN ('restore', 'put_back')
            WHERE queue_key = ? AND (evidence IS NOT NULL OR (meta IS NOT NULL AND new_id IS NOT NULL))
            ORDER BY job";
        let mut past = Past {
            evidence: self.saved_findings(key).await?,
            ..Past::default()
        };
        let key = key.to_owned();
        let load = move |db: &mut rusqlite::Connection| {
            let mut select = db.prepare_cached(select)?;
            let mut rows = select.query([key])?;
            while let Some(row) = rows.next()? {
                let earlier_id = hash(row.get_ref(0)?.as_str()?);
                if let Some(kept) = read_json::<Option<Kept>>(row, 3)? {
                    past.evidence.entry(earlier_id).or_insert(kept);
                }
                let Some(new_id) = row.get_ref(1)?.as_str_or_null()? else {
                    continue;
                };
                let restored = match word(row, 2)? {
                    Kind::Restore | Kind::PutBack
                        if row.get_ref(4)?.as_str_or_null()?.is_some() =>
                    {
                        Some(Stored(row, 4).message()?)
                    }
                    // An edited message may fail for another reason.
                    Kind::Redrive if !row.get::<_, bool>(6)? => None,
                    _ => continue,
                };
                past.resends.insert(
                    hash(new_id),
                    Resend {
                        earlier_id,
                        restored,
                    },
                );
            }
            Ok(past)
        };
        self.store.durable.run(load).await
    }
}
