//! The first messages of a send or an import. They are kept out of the stored preview, which viewers can see.

use model::{Actor, Excerpt, Job, Kind, Result, Role, words};

use crate::{Engine, store::copies};

const MOST_CHARACTERS: usize = 1000;

impl Engine {
    /// None for a job that sends no new messages.
    pub async fn first_messages(&self, actor: &Actor, job: &Job) -> Result<Vec<Excerpt>> {
        if !matches!(job.kind, Kind::Send | Kind::Import) {
            return Ok(Vec::new());
        }
        self.authorize(actor, Role::Reader, &job.account, &job.queue)?;
        let id = job.id;
        let messages = self.store.durable.run(move |db| {
            let select = "SELECT meta, body FROM items JOIN copies ON copies.id = items.copy WHERE job = ? ORDER BY seq LIMIT 3";
            db.prepare(select)?
                .query_map([id.0], |row| copies::Stored(row, 0).message())?
                .collect::<rusqlite::Result<Vec<_>>>()
        });
        let excerpt = |message| {
            let message = self.masks.message(message);
            Excerpt {
                body: words::clip(&message.body, MOST_CHARACTERS),
                id: message.id,
                group: message.group,
                attributes: message.attributes.into_keys().collect(),
            }
        };
        Ok(messages.await?.into_iter().map(excerpt).collect())
    }
}
