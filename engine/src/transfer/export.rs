//! Streams a selection out, in the order in which it would be sent.

use model::{Actor, Address, Coverage, Message, Place, Result, Selection, Unreadable};
use tokio::sync::mpsc;

use super::csv_file;
use crate::{Engine, triage::Chosen};

#[derive(Clone, Copy, Default, PartialEq, strum::EnumString, strum::Display)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Format {
    /// Lossless.
    #[default]
    Jsonl,
    Csv,
}

impl Format {
    pub fn header(self) -> Vec<u8> {
        if self == Self::Csv {
            csv_file::header()
        } else {
            Vec::new()
        }
    }

    pub fn record(self, message: &Message) -> Vec<u8> {
        if self == Self::Csv {
            csv_file::record(message)
        } else {
            (crate::store::json(message) + "\n").into_bytes()
        }
    }
}

pub struct Matches {
    /// Of the scan that they come from.
    pub coverage: Option<Coverage>,
    pub unreadable: Option<Unreadable>,
    /// Masked, a few at a time.
    pub batches: mpsc::Receiver<Result<Vec<Message>>>,
}

impl Matches {
    /// Whether every message was searched.
    pub fn is_complete(&self) -> bool {
        self.unreadable.is_none()
            && self
                .coverage
                .as_ref()
                .is_none_or(|coverage| coverage.complete)
    }
}

impl Engine {
    pub async fn messages(
        &self,
        actor: &Actor,
        queue: &Address,
        place: Place,
        selection: &Selection,
        page: std::ops::Range<usize>,
    ) -> Result<Matches> {
        let Chosen {
            view,
            rows: chosen,
            unreadable,
            ..
        } = self
            .scanned_view(actor, queue, place)
            .await?
            .select(selection)
            .await?;
        let (coverage, (batches, receiver)) = (view.reading.coverage.clone(), mpsc::channel(4));
        tokio::task::spawn_blocking(move || {
            let mut rest = chosen
                .into_iter()
                .skip(page.start)
                .take(page.len())
                .peekable();
            while rest.peek().is_some() {
                let batch = view.reading.db.with(|db| {
                    let (db, mut batch, mut bytes) = (
                        db.transaction_with_behavior(rusqlite::TransactionBehavior::Deferred)?,
                        Vec::new(),
                        0,
                    );
                    while let Some(at) = rest.next_if(|_| bytes < 1 << 19) {
                        let message = crate::store::copies::load(&db, view.rows()[at].copy)?;
                        bytes += message.size() + 200;
                        batch.push(view.engine.masks.message(message));
                    }
                    Ok(batch)
                });
                let failed = batch.is_err();
                if batches.blocking_send(batch).is_err() || failed {
                    return;
                }
            }
        });
        Ok(Matches {
            coverage,
            unreadable,
            batches: receiver,
        })
    }

    /// As [`Self::messages`], and on the audit trail, since the payloads leave Nixie.
    pub async fn export(
        &self,
        actor: &Actor,
        queue: &Address,
        place: Place,
        selection: &Selection,
    ) -> Result<Matches> {
        let (export, cleared) = (
            self.messages(actor, queue, place, selection, 0..usize::MAX)
                .await?,
            self.clear_at(actor, model::Role::Reader, queue, place)
                .await?,
        );
        self.audit(
            &actor.name,
            "export",
            (cleared.account.name(), &cleared.queue.name),
            None,
            &format!("from the {place}"),
        )
        .await
        .map(|()| export)
    }
}
