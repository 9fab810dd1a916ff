//! New messages wait in a nameless file until all are checked. The store has one writer at a time, and a running job
//! needs it, so it is never held while a file is read, and then only for a batch at a time.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
    path::{Path, PathBuf},
};

use model::{Error, ErrorKind, JobId, Message, Preview, Result};
use rusqlite::{Connection, params};

use crate::{
    jobs::{Draft, NewItem},
    store::{Db, copies, json},
};

const BATCH_BYTES: usize = 2 << 20;
const UNFINISHED: &str = "Only some of these messages were stored. Make the preview again.";

pub(super) struct Spool {
    dir: PathBuf,
    file: BufWriter<File>,
}

fn unusable(dir: &Path, error: io::Error) -> Error {
    ErrorKind::Store.error(
        format!("Could not keep the messages in {}: {error}.", dir.display()),
        "Nothing was sent. Check its free space and permissions.",
    )
}

/// All of these block.
impl Spool {
    pub fn new(dir: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(dir).map_err(|error| unusable(dir, error))?;
        Ok(Self {
            dir: dir.into(),
            file: BufWriter::new(file),
        })
    }

    pub fn push(&mut self, message: &Message) -> Result<()> {
        writeln!(self.file, "{}", json(message)).map_err(|error| unusable(&self.dir, error))
    }

    /// Records the draft as a job with these messages. `content` tells them from any others.
    pub fn store(self, db: &Db, mut draft: Draft, content: u128) -> Result<JobId> {
        let unreadable = |error| unusable(&self.dir, error);
        let mut file = self
            .file
            .into_inner()
            .map_err(|error| unreadable(error.into()))?;
        file.rewind().map_err(unreadable)?;
        let mut file = BufReader::new(file);

        // This is what stays on record if the process dies part of the way.
        let unfinished = Preview {
            warnings: vec![UNFINISHED.into()],
            ..Preview::default()
        };
        let preview = std::mem::replace(&mut draft.preview, unfinished);
        let job = db.with(|db| draft.insert(db))?;
        let mut stored = 0;
        loop {
            let batch = next_batch(&mut file).map_err(unreadable)?;
            if batch.is_empty() {
                break;
            }
            while_previewed(db, job, |db| add_items(db, job, stored, &batch))?;
            stored += batch.len();
        }
        while_previewed(db, job, |db| {
            let finish = "UPDATE jobs SET preview = ?, fingerprint = fingerprint || ? WHERE id = ?";
            db.execute(
                finish,
                params![json(&preview), format!("{content:x}"), job.0],
            )
            .map(drop)
        })?;
        Ok(job)
    }
}

fn next_batch(file: &mut impl BufRead) -> io::Result<Vec<Message>> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    for line in file.lines() {
        let line = line?;
        batch.push(serde_json::from_str(&line)?);
        bytes += line.len();
        if bytes >= BATCH_BYTES {
            break;
        }
    }
    Ok(batch)
}

fn add_items(
    db: &Connection,
    job: JobId,
    first_seq: usize,
    batch: &[Message],
) -> rusqlite::Result<()> {
    for (seq, message) in (first_seq..).zip(batch) {
        let item = NewItem {
            id: &message.id,
            copy: Some(copies::insert(db, None, message)?),
            ..NewItem::default()
        };
        Draft::add_item(db, job, seq, item)?;
    }
    Ok(())
}

/// One transaction. Nothing is added to a job that someone has confirmed, or that has expired.
fn while_previewed(
    db: &Db,
    job: JobId,
    work: impl FnOnce(&Connection) -> rusqlite::Result<()>,
) -> Result<()> {
    let is_preview = db.with(|db| {
        let db = db.transaction()?;
        let select = "SELECT 1 FROM jobs WHERE id = ? AND state = 'preview'";
        let is_preview = db.prepare_cached(select)?.exists([job.0])?;
        if is_preview {
            work(&db)?;
        }
        db.commit().map(|()| is_preview)
    })?;
    if is_preview {
        return Ok(());
    }
    Err(ErrorKind::Conflict.error(
        format!("Job {job} was confirmed or dropped before all its messages were stored."),
        "See what it sent before trying again.",
    ))
}
