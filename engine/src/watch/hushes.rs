//! Acknowledged DLQs, muted findings and silenced alerts.

use std::{collections::HashMap, time::Duration};

use model::{Actor, Address, AlertRule, ErrorKind, Finding, Hush, Result, Role};
use rusqlite::params;

use crate::{
    Engine, clock,
    store::{json, read_json},
};

pub(super) struct Hushes(HashMap<[String; 3], Hush>);

impl Hushes {
    pub fn get(&self, account: &str, resource: &str, topic: &str) -> Option<Hush> {
        let hush = (!self.0.is_empty())
            .then(|| self.0.get(&[account, resource, topic].map(String::from)))??;
        hush.until
            .is_none_or(|until| until > clock::now())
            .then(|| hush.clone())
    }

    pub fn muting(&self, finding: &Finding) -> Option<Hush> {
        self.get(
            &finding.account,
            &finding.resource,
            &format!("check:{}", finding.rule),
        )
    }
}

impl Engine {
    pub(super) async fn hushes(&self) -> Result<Hushes> {
        let engine = self.clone();
        let read = move |row: &rusqlite::Row| {
            let mut hush: Hush = read_json(row, 3)?;
            // A mask may be newer than the reason.
            hush.reason = engine.masked(&hush.reason);
            Ok(([row.get(0)?, row.get(1)?, row.get(2)?], hush))
        };
        self.store
            .durable
            .run(move |db| {
                db.prepare_cached("SELECT account, resource, topic, hush FROM hushes")?
                    .query_map([], read)?
                    .collect()
            })
            .await
            .map(Hushes)
    }

    /// None lifts it.
    pub(super) async fn store_hush(
        &self,
        account: &str,
        resource: &str,
        topic: &str,
        hush: Option<Hush>,
    ) -> Result<()> {
        let [account, resource, topic] = [account, resource, topic].map(String::from);
        self.store
            .durable
            .run(move |db| match hush {
                Some(hush) => db
                    .execute(
                        "INSERT OR REPLACE INTO hushes VALUES (?, ?, ?, ?)",
                        params![account, resource, topic, json(&hush)],
                    )
                    .map(drop),
                None => db
                    .execute(
                        "DELETE FROM hushes WHERE account = ? AND resource = ? AND topic = ?",
                        [account, resource, topic],
                    )
                    .map(drop),
            })
            .await
    }

    async fn hush(
        &self,
        actor: &Actor,
        address: &Address,
        topic: &str,
        hush: Option<Hush>,
    ) -> Result<()> {
        let account = self.account_for(actor, address).await?;
        self.authorize(
            actor,
            Role::Operator,
            account.name(),
            if address.name.is_empty() {
                "*"
            } else {
                &address.name
            },
        )?;
        if address.name.len() + topic.len() > 600 {
            return Err(ErrorKind::Invalid.error(
                "No queue, function or rule has a name so long.",
                "Check the name.",
            ));
        }
        let result = hush.as_ref().map_or(format!("{topic} lifted"), |hush| {
            format!("{topic} {}", hush.reason)
        });
        self.store_hush(
            account.name(),
            &address.name,
            topic,
            hush.map(|hush| Hush {
                author: actor.name.clone(),
                since: Some(clock::now()),
                ..hush
            }),
        )
        .await?;
        self.audit(
            &actor.name,
            "hush",
            (account.name(), &address.name),
            None,
            result.trim(),
        )
        .await
    }

    /// Keeps a known DLQ off the top of the overview until it grows.
    pub async fn acknowledge(&self, actor: &Actor, queue: &Address, on: bool) -> Result<()> {
        let depth = Some(
            self.clear(actor, Role::Operator, queue)
                .await?
                .queue
                .depth
                .total(),
        );
        self.hush(
            actor,
            queue,
            "dlq",
            on.then(|| Hush {
                depth,
                ..Hush::default()
            }),
        )
        .await
    }

    /// No reason lifts the mute.
    pub async fn mute(
        &self,
        actor: &Actor,
        resource: &Address,
        rule: &str,
        reason: Option<String>,
    ) -> Result<()> {
        if reason
            .as_ref()
            .is_some_and(|reason| reason.trim().is_empty())
        {
            return Err(ErrorKind::Invalid.error(
                "Muting a finding needs a reason.",
                "Say why, for the next person who sees it.",
            ));
        }
        let reason = self.checked_reason(reason)?;
        self.hush(
            actor,
            resource,
            &format!("check:{rule}"),
            reason.map(|reason| Hush {
                reason,
                ..Hush::default()
            }),
        )
        .await
    }

    /// Silences expire, after 30 days at the most. No length lifts it.
    pub async fn silence(
        &self,
        actor: &Actor,
        resource: &Address,
        rule: AlertRule,
        length: Option<Duration>,
    ) -> Result<()> {
        let hush = length.map(|length| Hush {
            until: Some(clock::now() + length.min(Duration::from_secs(30 * 86_400))),
            ..Hush::default()
        });
        self.hush(actor, resource, &format!("alert:{rule}"), hush)
            .await
    }
}
