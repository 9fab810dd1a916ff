//! Alerts start and end in the store, so each is announced once, across restarts too.

use std::collections::HashMap;

use model::{Actor, Alert, AlertRule, Answer, Hush, Result, Role};
use rusqlite::{Connection, params};

use super::{
    AccountView,
    hushes::Hushes,
    rules::{Condition, Conditions},
};
use crate::{
    Engine, clock,
    store::{json, read_json},
};

struct OpenAlert {
    id: i64,
    alert: Alert,
    announced: bool,
}

fn open_alerts(db: &Connection) -> rusqlite::Result<Vec<OpenAlert>> {
    let read = |row: &rusqlite::Row| {
        Ok(OpenAlert {
            id: row.get(0)?,
            alert: read_json(row, 1)?,
            announced: row.get(2)?,
        })
    };
    db.prepare_cached("SELECT id, alert, announced FROM alerts WHERE ended_at IS NULL")?
        .query_map([], read)?
        .collect()
}

fn save(db: &Connection, id: i64, alert: &Alert) -> rusqlite::Result<()> {
    let ended_at = alert.ended_at.map(|at| at.timestamp_millis());
    let update = "UPDATE alerts SET alert = ?, ended_at = ? WHERE id = ?";
    db.execute(update, params![json(alert), ended_at, id])
        .map(drop)
}

impl Engine {
    /// The resources on which this rule has an open alert.
    pub(super) async fn firing(&self, account: &str, rule: AlertRule) -> Result<Vec<String>> {
        let open = self.store.durable.run(|db| open_alerts(db)).await?;
        let alerts = open.into_iter().map(|open| open.alert);
        let wanted = alerts.filter(|alert| alert.account == account && alert.rule == rule);
        Ok(wanted.map(|alert| alert.resource).collect())
    }

    /// An acknowledgement is of a depth, so it follows the queue down, and growth from there is news again.
    async fn lower_acknowledgements(&self, view: &AccountView, hushes: &Hushes) -> Result<()> {
        let account = &view.snapshot.account.name;
        for queue in view.queues.iter().map(|view| &view.queue) {
            let total = queue.depth.total();
            let Some(hush) = hushes.get(account, &queue.name, "dlq") else {
                continue;
            };
            if queue.read_at.is_some() && Some(total) < hush.depth {
                let lowered = (total > 0).then_some(Hush {
                    depth: Some(total),
                    ..hush
                });
                self.store_hush(account, &queue.name, "dlq", lowered)
                    .await?;
            }
        }
        Ok(())
    }

    pub(super) async fn evaluate_alerts(&self) -> Result<()> {
        let hushes = self.hushes().await?;
        let views = self.overview(&Actor::nixie()).await?;
        let mut by_account = HashMap::new();
        for (account, view) in self.accounts.iter().zip(&views) {
            self.lower_acknowledgements(view, &hushes).await?;
            by_account.insert(
                account.name().to_owned(),
                self.conditions(account, view).await?,
            );
        }
        let engine = self.clone();
        let apply = move |db: &Connection| engine.apply_conditions(db, by_account, &hushes);
        self.store.durable.write(apply).await
    }

    fn apply_conditions(
        &self,
        db: &Connection,
        mut by_account: HashMap<String, Conditions>,
        hushes: &Hushes,
    ) -> rusqlite::Result<()> {
        let is_on = |rule| !self.config.alerts.off.contains(&rule);
        for open in open_alerts(db)? {
            let Alert {
                rule,
                account,
                resource,
                ..
            } = open.alert.clone();
            let condition = match by_account.get_mut(&account) {
                Some(conditions) if is_on(rule) => conditions.take(rule, resource),
                // The configuration no longer has its account or its rule.
                _ => Answer::No,
            };
            self.advance(db, open, condition, hushes)?;
        }
        // What starts now is announced at the next look, by the same rule as one whose silence has run out.
        for (account, conditions) in by_account {
            for ((rule, resource), condition) in conditions.judged {
                if let Answer::Yes(text) = condition
                    && is_on(rule)
                {
                    let alert = Alert {
                        rule,
                        account: account.clone(),
                        resource,
                        text,
                        started_at: clock::now(),
                        ended_at: None,
                        silenced: None,
                    };
                    db.execute("INSERT INTO alerts (alert) VALUES (?)", [json(&alert)])?;
                }
            }
        }
        Ok(())
    }

    /// Only a "no" ends an alert. While nobody can tell, it stays as it is.
    fn advance(
        &self,
        db: &Connection,
        open: OpenAlert,
        condition: Condition,
        hushes: &Hushes,
    ) -> rusqlite::Result<()> {
        let OpenAlert {
            id,
            mut alert,
            announced,
        } = open;
        match condition {
            Answer::No => {
                alert.ended_at = Some(clock::now());
                save(db, id, &alert)?;
                return if announced {
                    self.post_notice(db, &alert)
                } else {
                    Ok(())
                };
            }
            Answer::Yes(text) if text != alert.text => {
                alert.text = text;
                save(db, id, &alert)?;
            }
            Answer::Yes(_) | Answer::Unknown(_) => {}
        }
        let topic = format!("alert:{}", alert.rule);
        let is_silenced = hushes
            .get(&alert.account, &alert.resource, &topic)
            .is_some();
        if !announced && !is_silenced && !self.config.alerts.webhooks.is_empty() {
            db.execute("UPDATE alerts SET announced = 1 WHERE id = ?", [id])?;
            self.post_notice(db, &alert)?;
        }
        Ok(())
    }

    /// Those that are firing, and then those that ended in the last two weeks.
    pub async fn alerts(&self, actor: &Actor) -> Result<Vec<Alert>> {
        let select = "SELECT alert FROM alerts ORDER BY ended_at IS NOT NULL, id DESC LIMIT 500";
        let all: Vec<Alert> = self
            .store
            .durable
            .run(move |db| {
                db.prepare_cached(select)?
                    .query_map([], |row| read_json(row, 0))?
                    .collect()
            })
            .await?;
        let hushes = self.hushes().await?;
        let visible = all
            .into_iter()
            .filter(|alert| self.may(actor, Role::Viewer, &alert.account, &alert.resource));
        Ok(visible
            .map(|alert| Alert {
                silenced: hushes.get(
                    &alert.account,
                    &alert.resource,
                    &format!("alert:{}", alert.rule),
                ),
                ..alert
            })
            .collect())
    }
}
