//! Tokens and browser sessions. Only their hashes are stored.

use std::time::Duration;

use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};
use model::{Actor, ErrorKind, Result, Role, Time};
use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    Engine, clock,
    config::matches,
    store::{json, read_json},
};

/// Who someone has proved to be. What they may do is looked up on each request, so a changed grant applies at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Identity {
    Person { name: String, groups: Vec<String> },
    Token { name: String, hash: String },
}

impl Identity {
    fn name(&self) -> String {
        match self {
            Self::Person { name, .. } => name.clone(),
            Self::Token { name, .. } => format!("token:{name}"),
        }
    }
}

#[derive(Serialize)]
pub struct Token {
    pub name: String,
    pub role: Option<Role>,
    pub created_at: Time,
    pub expires_at: Time,
}

/// A secret has 244 random bits, so a fast hash protects it.
pub(crate) fn digest(secret: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(secret.trim()))
}

fn new_secret() -> String {
    format!(
        "{}{}",
        uuid::Uuid::new_v4().simple(),
        uuid::Uuid::new_v4().simple()
    )
}

fn after(length: Duration) -> i64 {
    clock::millis().saturating_add(length.as_millis().min(1 << 42) as i64)
}

impl Engine {
    /// Returns the secret, which is never shown again. `role` applies to every queue, beside any grants to the name.
    pub async fn create_token(
        &self,
        actor: &Actor,
        name: &str,
        role: Option<Role>,
        lasts: Duration,
    ) -> Result<String> {
        self.authorize_sign_ins(actor)?;
        if name.is_empty()
            || name.len() > 64
            || !name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c))
        {
            return Err(ErrorKind::Invalid.error(
                "A token's name is 1 to 64 letters, digits, dots, dashes, underscores or @.",
                "Choose another.",
            ));
        }
        let secret = format!("nixie_{}", new_secret());
        let (owned, hash, now) = (name.to_owned(), digest(&secret), clock::millis());
        let insert = "INSERT OR IGNORE INTO tokens (name, hash, role, created_at, expires_at) VALUES (?, ?, ?, ?, ?)";
        if self
            .store
            .durable
            .run(move |db| {
                db.execute(
                    insert,
                    params![owned, hash, role.map(<&str>::from), now, after(lasts)],
                )
            })
            .await?
            == 0
        {
            return Err(ErrorKind::Conflict.error(
                format!("There is a token named {name} already."),
                "Revoke it first, or choose another name.",
            ));
        }
        self.audit(
            &actor.name,
            "token",
            ("*", "*"),
            None,
            &format!("created {name}"),
        )
        .await
        .map(|()| secret)
    }

    pub async fn list_tokens(&self, actor: &Actor) -> Result<Vec<Token>> {
        self.authorize_sign_ins(actor)?;
        let read = |row: &rusqlite::Row| {
            let role = row
                .get::<_, Option<String>>(1)?
                .and_then(|role| role.parse().ok());
            Ok(Token {
                name: row.get(0)?,
                role,
                created_at: model::time(row.get(2)?),
                expires_at: model::time(row.get(3)?),
            })
        };
        self.store
            .durable
            .run(move |db| {
                db.prepare("SELECT name, role, created_at, expires_at FROM tokens ORDER BY name")?
                    .query_map([], read)?
                    .collect()
            })
            .await
    }

    /// Its browser sessions end with it.
    pub async fn revoke_token(&self, actor: &Actor, name: &str) -> Result<()> {
        self.authorize_sign_ins(actor)?;
        let owned = name.to_owned();
        if self
            .store
            .durable
            .run(move |db| db.execute("DELETE FROM tokens WHERE name = ?", [owned]))
            .await?
            == 0
        {
            return Err(ErrorKind::NotFound.error(
                format!("There is no token named {name}."),
                "`nixie token list` shows them.",
            ));
        }
        self.audit(
            &actor.name,
            "token",
            ("*", "*"),
            None,
            &format!("revoked {name}"),
        )
        .await
    }

    async fn live_token(&self, hash: String) -> Result<Option<(String, Option<String>)>> {
        let (select, now) = (
            "SELECT name, role FROM tokens WHERE hash = ? AND expires_at > ?",
            clock::millis(),
        );
        let token = self.store.durable.run(move |db| {
            db.prepare_cached(select)?
                .query_row(params![hash, now], |row| Ok((row.get(0)?, row.get(1)?)))
                .optional()
        });
        Ok(token.await?.filter(|_| self.config.sign_in.tokens))
    }

    pub async fn identify_token(&self, secret: &str) -> Result<Option<Identity>> {
        Ok(self
            .live_token(digest(secret))
            .await?
            .map(|(name, _)| Identity::Token {
                name,
                hash: digest(secret),
            }))
    }

    /// None when the identity is a token that has expired or been revoked.
    pub async fn actor(&self, identity: &Identity) -> Result<Option<Actor>> {
        let (subjects, role): (Vec<String>, _) = match identity {
            Identity::Person { name, groups } => (
                groups
                    .iter()
                    .map(|group| format!("group:{group}"))
                    .chain([format!("user:{name}")])
                    .collect(),
                None,
            ),
            Identity::Token { hash, .. } => match self.live_token(hash.clone()).await? {
                Some((_, role)) => (
                    vec![identity.name()],
                    role.and_then(|role| role.parse().ok()),
                ),
                None => return Ok(None),
            },
        };
        let mut actor = role.map_or(
            Actor {
                name: identity.name(),
                grants: Vec::new(),
            },
            |role| Actor::with_role(identity.name(), role),
        );
        actor.grants.extend(
            self.config
                .grant
                .iter()
                .filter(|grant| subjects.iter().any(|subject| matches(&grant.to, subject)))
                .cloned(),
        );
        Ok(Some(actor))
    }

    /// Returns the cookie's value.
    pub async fn begin_session(&self, identity: &Identity) -> Result<String> {
        let (secret, until) = (new_secret(), after(self.config.sign_in.session_length));
        let (hash, name, stored) = (digest(&secret), identity.name(), json(identity));
        self.store
            .durable
            .run(move |db| {
                db.execute(
                    "INSERT INTO sessions VALUES (?, ?, ?, ?)",
                    params![hash, name, stored, until],
                )
            })
            .await?;
        self.audit(&identity.name(), "sign_in", ("*", "*"), None, "signed in")
            .await
            .map(|()| secret)
    }

    pub async fn identify_session(&self, secret: &str) -> Result<Option<Identity>> {
        let (select, hash, now) = (
            "SELECT identity FROM sessions WHERE hash = ? AND expires_at > ?",
            digest(secret),
            clock::millis(),
        );
        self.store
            .durable
            .run(move |db| {
                db.prepare_cached(select)?
                    .query_row(params![hash, now], |row| read_json(row, 0))
                    .optional()
            })
            .await
    }

    pub async fn end_session(&self, secret: &str) -> Result<()> {
        let hash = digest(secret);
        self.store
            .durable
            .run(move |db| {
                db.execute("DELETE FROM sessions WHERE hash = ?", [hash])
                    .map(drop)
            })
            .await
    }

    /// Signs someone out everywhere, and returns how many sessions that ended.
    pub async fn end_sessions_of(&self, actor: &Actor, name: &str) -> Result<usize> {
        self.authorize_sign_ins(actor)?;
        let owned = name.to_owned();
        let ended = self
            .store
            .durable
            .run(move |db| {
                db.execute(
                    "DELETE FROM sessions WHERE name IN (?1, 'token:' || ?1)",
                    [owned],
                )
            })
            .await?;
        self.audit(
            &actor.name,
            "sign_out",
            ("*", "*"),
            None,
            &format!("ended {ended} of {name}"),
        )
        .await
        .map(|()| ended)
    }
}
