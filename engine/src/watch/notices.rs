//! Posts alerts to webhooks from an outbox in the store, so that a failed delivery is tried again.

use std::time::Duration;

use model::{Actor, Alert, AlertRule, ErrorKind, Result, Role};
use rusqlite::{Connection, params};
use serde_json::{Value, json};
use url::Url;

use crate::{Engine, clock, sessions::digest};

/// With pauses that double up to five minutes, this is about a day.
const MOST_TRIES: i64 = 300;

/// The error never has the URL, which is a secret.
async fn post(webhook: &Url, body: String) -> Result<(), String> {
    let request = crate::http_client()
        .map_err(|error| error.message)?
        .post(webhook.clone())
        .header("content-type", "application/json")
        .body(body);
    let status = request
        .send()
        .await
        .map_err(|error| error.without_url().to_string())?
        .status();
    if status.is_success() {
        Ok(())
    } else {
        Err(format!("it answered {status}"))
    }
}

impl Engine {
    /// Slack reads `text` and ignores the rest.
    fn notice(&self, alert: &Alert) -> Value {
        let server = &self.config.server;
        let fallback = || {
            format!(
                "http://{}/",
                server
                    .listen
                    .map_or("127.0.0.1:7878".into(), |listen| listen.to_string())
            )
            .parse()
            .ok()
        };
        let link = server
            .public_url
            .clone()
            .or_else(fallback)
            .map(|mut link: Url| {
                let page = if matches!(alert.rule, AlertRule::ErrorRate | AlertRule::ColdStarts) {
                    "functions"
                } else {
                    "queues"
                };
                if let Ok(mut path) = link.path_segments_mut() {
                    path.pop_if_empty().extend(if alert.resource.is_empty() {
                        vec!["status"]
                    } else {
                        vec![page, &alert.resource]
                    });
                }
                link.query_pairs_mut()
                    .append_pair("account", &alert.account);
                link.to_string()
            });
        let (state, prefix) = if alert.ended_at.is_some() {
            ("ended", "Over: ")
        } else {
            ("started", "")
        };
        let text = format!("[{}] {prefix}{}", alert.account, alert.text)
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        json!({
            "text": format!("{text} {}", link.as_deref().unwrap_or_default()), "state": state, "rule": alert.rule, "account": alert.account,
            "resource": alert.resource, "started_at": alert.started_at, "ended_at": alert.ended_at, "link": link,
        })
    }

    /// Blocks. Queues the notice in the caller's transaction.
    pub(super) fn post_notice(&self, db: &Connection, alert: &Alert) -> rusqlite::Result<()> {
        let (insert, body) = (
            "INSERT INTO notices (webhook, body, due_at) VALUES (?, ?, 0)",
            self.notice(alert).to_string(),
        );
        self.config.alerts.webhooks.iter().try_for_each(|webhook| {
            db.execute(insert, params![digest(webhook.as_str()), body])
                .map(drop)
        })
    }

    pub(super) async fn deliver_notices(self) {
        while !self.config.alerts.webhooks.is_empty() {
            for webhook in &self.config.alerts.webhooks {
                while self
                    .deliver_next(webhook)
                    .await
                    .inspect_err(|error| tracing::warn!("{error}"))
                    == Ok(true)
                {}
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Oldest first, so that an end never arrives before its start. Says whether one was delivered.
    async fn deliver_next(&self, webhook: &Url) -> Result<bool> {
        let (select, key) = (
            "SELECT id, body, tries, due_at FROM notices WHERE webhook = ? ORDER BY id LIMIT 1",
            digest(webhook.as_str()),
        );
        let read = |row: &rusqlite::Row| {
            Ok((
                row.get::<_, i64>(0)?,
                row.get(1)?,
                row.get::<_, i64>(2)?,
                row.get::<_, i64>(3)?,
            ))
        };
        let next = self
            .store
            .durable
            .run(move |db| {
                rusqlite::OptionalExtension::optional(
                    db.prepare_cached(select)?.query_row([key], read),
                )
            })
            .await?;
        let Some((id, body, tries, _)) = next.filter(|(.., due_at)| *due_at <= clock::millis())
        else {
            return Ok(false);
        };
        let (failure, now) = (post(webhook, body).await.err(), clock::millis());
        self.store
            .durable
            .run(move |db| match failure.filter(|_| tries < MOST_TRIES) {
                Some(error) => db
                    .execute(
                        "UPDATE notices SET tries = tries + 1, error = ?, due_at = ? WHERE id = ?",
                        params![error, now + (2000 << tries.min(8)).min(300_000), id],
                    )
                    .map(|_| false),
                None => db
                    .execute("DELETE FROM notices WHERE id = ?", [id])
                    .map(|_| true),
            })
            .await
    }

    /// How many notices have failed so far and wait for another try, and the latest reason.
    pub async fn undelivered(&self) -> Result<(i64, Option<String>)> {
        self.store
            .durable
            .run(|db| {
                db.query_row(
                    "SELECT count(*), max(error) FROM notices WHERE error IS NOT NULL",
                    [],
                    |row| Ok((row.get(0)?, row.get(1)?)),
                )
            })
            .await
    }

    pub async fn send_test_notice(&self, actor: &Actor) -> Result<()> {
        self.authorize(actor, Role::Operator, "*", "*")?;
        if self.config.alerts.webhooks.is_empty() {
            return Err(ErrorKind::Conflict.error(
                "No webhook is configured.",
                "Add one to alerts.webhooks in the configuration.",
            ));
        }
        for (number, webhook) in (1..).zip(&self.config.alerts.webhooks) {
            let body =
                json!({"text": "This is a test of Nixie's alerts.", "state": "test"}).to_string();
            post(webhook, body).await.map_err(|why| {
                ErrorKind::Unreachable.error(
                    format!("Webhook {number} did not take the test: {why}."),
                    "Check its URL.",
                )
            })?;
        }
        self.audit(&actor.name, "alert_test", ("*", "*"), None, "delivered")
            .await
    }
}
