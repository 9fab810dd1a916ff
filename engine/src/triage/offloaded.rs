//! Payloads that an extended client put in S3. Each is fetched once, and kept in the cache.

use std::{collections::HashMap, time::Duration};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use evidence::payload::{Pointer, decode};
use futures::{StreamExt, stream};
use itertools::Itertools;
use model::{Error, ErrorKind, Message, Result};
use rusqlite::{OptionalExtension, params};

use crate::{Engine, account::Account, clock};

const MOST_BYTES_EACH: usize = 8 << 20;
const MOST_BYTES: usize = 1 << 30;
const LONGEST: Duration = Duration::from_secs(120);
const AT_ONCE: usize = 32;

fn key(account: &Account, pointer: &Pointer) -> String {
    account.key_of(&format!(
        "{} s3://{}/{}",
        account.name(),
        pointer.bucket,
        pointer.key
    ))
}

pub(crate) fn pointer_in(message: &Message) -> Option<Pointer> {
    message
        .body
        .contains("S3Pointer")
        .then(|| decode(&message.body).pointer())?
}

impl Engine {
    /// Blocks.
    pub(crate) fn offloaded(&self, account: &Account, pointer: &Pointer) -> Result<Option<String>> {
        let select = "SELECT body FROM payloads WHERE key = ?";
        self.store.cache.with(|db| {
            db.prepare_cached(select)?
                .query_row([key(account, pointer)], |row| row.get(0))
                .optional()
        })
    }

    async fn fetch_one(&self, account: &Account, pointer: &Pointer) -> Result<usize> {
        let key = key(account, pointer);
        let known = key.clone();
        let select = "SELECT 1 FROM payloads WHERE key = ?";
        if self
            .store
            .cache
            .run(move |db| db.prepare_cached(select)?.exists([known]))
            .await?
        {
            return Ok(0);
        }
        let bytes = account
            .aws()
            .await?
            .object(pointer, MOST_BYTES_EACH)
            .await?;
        // As base64, gzip and protobuf are opened as they are in a message.
        let body = String::from_utf8(bytes)
            .unwrap_or_else(|binary| BASE64_STANDARD.encode(binary.as_bytes()));
        let length = body.len();
        let insert = "INSERT OR REPLACE INTO payloads VALUES (?, ?, ?)";
        self.store
            .cache
            .run(move |db| db.execute(insert, params![key, body, clock::millis()]))
            .await?;
        Ok(length)
    }

    /// Fetches what it can, and gives one reason for those that it could not.
    pub(crate) async fn fetch_offloaded(
        &self,
        account: &Account,
        pointers: Vec<Pointer>,
    ) -> Option<Error> {
        let too_much = || {
            ErrorKind::TooLarge.error(
                "Nixie reads up to 1 GiB from S3 for a scan, for up to two minutes.",
                "Scan again for more.",
            )
        };
        let mut problem = None;
        let mut bytes = 0;
        let fetch_all = async {
            let buckets: HashMap<_, _> = pointers
                .into_iter()
                .unique()
                .into_group_map_by(|pointer| pointer.bucket.clone());
            for (_, pointers) in buckets.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
                let fetches = pointers
                    .into_iter()
                    .map(|pointer| async move { self.fetch_one(account, &pointer).await });
                let mut fetches = stream::iter(fetches).buffer_unordered(AT_ONCE);
                let mut failures_in_a_row = 0;
                // A bucket that refuses this many refuses all.
                while failures_in_a_row < AT_ONCE
                    && let Some(fetched) = fetches.next().await
                {
                    failures_in_a_row = if fetched.is_ok() {
                        0
                    } else {
                        failures_in_a_row + 1
                    };
                    match fetched {
                        Ok(length) => bytes += length,
                        Err(error) => problem = Some(error),
                    }
                    if bytes > MOST_BYTES {
                        return Err(());
                    }
                }
            }
            Ok(())
        };
        match tokio::time::timeout(LONGEST, fetch_all).await {
            Ok(Ok(())) => problem,
            _ => Some(too_much()),
        }
    }

    /// For a message that no scan has read.
    pub(crate) async fn offloaded_payload_of(
        &self,
        account: &std::sync::Arc<Account>,
        message: &Message,
    ) -> Option<String> {
        let pointer = pointer_in(message)?;
        self.fetch_one(account, &pointer).await.ok()?;
        let engine = self.clone();
        let account = account.clone();
        crate::blocking(move || engine.offloaded(&account, &pointer))
            .await
            .ok()?
    }
}
