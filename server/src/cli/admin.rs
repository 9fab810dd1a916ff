//! Commands for whoever runs Nixie.

use clap::CommandFactory;
use engine::Config;
use model::{Note, Result};
use serde_json::json;

use super::{
    Args, Cli, Exit,
    args::{Command, Token},
    output::{Output, or_dash, say, time},
};

pub fn completions(shell: clap_complete::Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "nixie", &mut script);
    Output::new(false).bytes(&script);
    Exit::AllDone
}

pub fn iam_policy(out: &Output, config: &Config, with: &[String]) -> Exit {
    let policy = engine::iam_policy(config, with);
    out.one(&policy, || format!("{policy:#}"));
    Exit::AllDone
}

impl Cli {
    async fn doctor(&self) -> Exit {
        let (mut working, mut failing) = (0, 0);
        for status in self.engine.doctor(&self.onlooker()).await {
            let account = &status.account.name;
            let reached = json!({"account": account, "action": "connect", "state": if status.problem.is_some() { "failed" } else { "ok" }, "detail": status.problem.as_ref().map(ToString::to_string)});
            let permissions = status.permissions.iter().filter(|_| status.problem.is_none()).map(|permission| {
                let state = if permission.usage.problem.is_some() {
                    "failed"
                } else if permission.usage.calls > 0 {
                    "ok"
                } else {
                    "not_tried"
                };
                let detail = permission
                    .usage
                    .problem
                    .as_ref()
                    .map_or(format!("for {}", permission.purpose), ToString::to_string);
                json!({"account": account, "action": permission.action, "state": state, "detail": detail})
            });
            let rows: Vec<_> = [reached].into_iter().chain(permissions).collect();
            (working, failing) = (
                working + usize::from(status.problem.is_none()),
                failing + rows.iter().filter(|row| row["state"] == "failed").count(),
            );
            self.out
                .table(&["ACCOUNT", "ACTION", "STATE", "DETAIL"], rows, |row| {
                    ["account", "action", "state", "detail"]
                        .map(|key| row[key].as_str().unwrap_or_default().into())
                        .into()
                });
        }
        if let Err(error) = self.engine.inspect_store().await {
            say(error.to_string());
            return Exit::NoneDone;
        }
        say("The store passes its integrity check.");
        say("Permissions that receive or change messages are never tried here.");
        if working == 0 {
            Exit::NoneDone
        } else {
            Exit::unless_partial(failing > 0)
        }
    }

    pub(super) async fn administer(&self, command: Command) -> Result<Exit> {
        let (engine, actor) = (&self.engine, &self.actor);
        let (value, words) = match command {
            Command::Note {
                queue,
                cause,
                text,
                owner,
            } => {
                engine
                    .set_note(
                        actor,
                        &self.address(&queue),
                        &cause,
                        Note {
                            text,
                            owner,
                            ..Note::default()
                        },
                    )
                    .await?;
                (json!({"cause": cause}), "Noted.".into())
            }
            Command::Token(Token::Create {
                name,
                role,
                expires,
            }) => {
                let token = engine.create_token(actor, &name, role, expires).await?;
                [
                    (
                        role.is_none(),
                        format!("Without --role, it may do only what the configuration grants to token:{name}."),
                    ),
                    (
                        !engine.config.sign_in.tokens,
                        "Tokens work once sign_in.tokens = true is in the configuration.".into(),
                    ),
                ]
                .into_iter()
                .filter(|(applies, _)| *applies)
                .for_each(|(_, advice)| say(advice));
                (json!({"name": name, "token": token}), token)
            }
            Command::Token(Token::List) => {
                self.out.table(
                    &["NAME", "ROLE", "EXPIRES"],
                    engine.list_tokens(actor).await?,
                    |token| {
                        vec![
                            token.name.clone(),
                            or_dash(token.role),
                            time(token.expires_at),
                        ]
                    },
                );
                return Ok(Exit::AllDone);
            }
            Command::Token(Token::Revoke { name }) => engine
                .revoke_token(actor, &name)
                .await
                .map(|()| (json!({"name": name}), "Revoked.".into()))?,
            Command::SignOut { name } => {
                engine.end_sessions_of(actor, &name).await.map(|ended| {
                    (
                        json!({"ended": ended}),
                        format!("Ended {}.", model::words::plural(ended, "session")),
                    )
                })?
            }
            Command::Backup { file } => {
                engine.backup(&file).await?;
                (
                    json!({"file": file}),
                    format!(
                        "Wrote {}. To restore it, put it in an empty data directory as nixie.db.",
                        file.display()
                    ),
                )
            }
            _ => return Ok(self.doctor().await),
        };
        self.out.one(&value, || words);
        Ok(Exit::AllDone)
    }
}
