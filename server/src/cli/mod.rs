//! The command line: a thin face of the engine.

mod admin;
mod args;
mod changes;
mod jobs;
mod lists;
mod output;
mod reading;
mod setup;

use std::{
    path::Path,
    process::ExitCode,
    sync::{Arc, atomic::AtomicBool},
};

pub use args::Args;
use args::{Command, Token};
use engine::{Config, Engine};
use model::{Actor, Address, ErrorKind, Result, Role};
use output::{Output, say};
pub use setup::stop_signal;

#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    AllDone = 0,
    NoneDone = 1,
    Usage = 2,
    InPart = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl Exit {
    fn unless_partial(partial: bool) -> Self {
        if partial { Self::InPart } else { Self::AllDone }
    }
}

/// What every command works with.
struct Cli {
    engine: Engine,
    /// Whoever can read the data directory and the AWS credentials can do anything already.
    actor: Actor,
    account: Option<String>,
    out: Output,
    /// Set once there is a job to report on.
    has_job: Arc<AtomicBool>,
}

impl Cli {
    fn address(&self, name: &str) -> Address {
        Address {
            account: self.account.clone(),
            name: name.trim().into(),
        }
    }

    /// For commands that list: the actor, seeing only the account that `--account` names.
    fn onlooker(&self) -> Actor {
        let mut actor = self.actor.clone();
        actor
            .grants
            .iter_mut()
            .for_each(|grant| grant.accounts = self.account.clone().unwrap_or("*".into()));
        actor
    }

    /// A name as a table shows it.
    fn label(&self, account: &str, name: &str) -> String {
        if self.engine.config.account.len() > 1 && account != "*" {
            format!("{name} ({account})")
        } else {
            name.into()
        }
    }
}

pub fn local_actor() -> Actor {
    let name = ["SUDO_USER", "USER", "USERNAME"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|user| !user.is_empty()));
    Actor::with_role(name.unwrap_or("local".into()), Role::Operator)
}

/// Before the store is opened, since that would make one.
fn refuse_early(args: &Args, config: &Config, data_dir: &Path) -> Result<()> {
    let names: Vec<String> = config
        .accounts()
        .into_iter()
        .map(|account| account.name)
        .collect();
    if let Some(name) = args.account.as_ref().filter(|name| !names.contains(name)) {
        return Err(ErrorKind::Invalid.error(
            format!("There is no account named {name}."),
            format!("The configuration has {}.", names.join(", ")),
        ));
    }
    match &args.command {
        // Only the flag: a team whose server is read-only still needs tokens.
        Command::Token(Token::Create { .. } | Token::Revoke { .. }) | Command::SignOut { .. }
            if args.read_only =>
        {
            Err(ErrorKind::Forbidden.error("--read-only changes nothing.", "Run it without that."))
        }
        Command::Backup { .. } if !data_dir.join("nixie.db").exists() => Err(ErrorKind::Invalid
            .error(
                format!("There is no store in {} to back up.", data_dir.display()),
                "Name its place with --data-dir.",
            )),
        _ => Ok(()),
    }
}

async fn dispatch(args: Args) -> Result<Exit> {
    match args.command {
        Command::Demo(listen) => {
            setup::logging(false, true);
            return crate::demo::run(listen.listen, listen.open, args.read_only)
                .await
                .map(|()| Exit::AllDone);
        }
        Command::Completions { shell } => return Ok(admin::completions(shell)),
        _ => {}
    }
    let (mut config, out) = (setup::config(&args)?, Output::new(args.json));
    setup::logging(config.json_logs, matches!(args.command, Command::Serve(_)));
    match &args.command {
        Command::IamPolicy { with } => return Ok(admin::iam_policy(&out, &config, with)),
        Command::Serve(listen) => config.server.listen = listen.listen.or(config.server.listen),
        _ => {}
    }
    let data_dir = setup::data_dir(&args, &config)?;
    setup::run_as_owner(&args, &data_dir)?;
    refuse_early(&args, &config, &data_dir)?;
    let cli = Cli {
        engine: Engine::open(config, &data_dir, None)?,
        actor: local_actor(),
        account: args.account,
        out,
        has_job: Arc::default(),
    };
    if !matches!(args.command, Command::Serve(_)) {
        setup::stop_on_signal(cli.engine.clone(), cli.has_job.clone());
    }
    let exit = match args.command {
        Command::Serve(listen) => {
            return crate::web::serve(cli.engine, false, listen.open)
                .await
                .map(|()| Exit::AllDone);
        }
        Command::Queues => cli.queues().await,
        Command::Scan { queue, sample, yes } => cli.scan(&queue, sample, yes).await,
        Command::Messages(read) => cli.messages(read).await,
        Command::Find { query } => cli.find(query).await,
        Command::Show { queue, id, from } => cli.show(&queue, &id, from).await,
        Command::Causes { read, markdown, by } => cli.causes(read, markdown, by).await,
        Command::Export { read, format } => cli.export(read, format).await,
        Command::Jobs { command } => cli.jobs(command).await,
        Command::Audit { words } => cli.audit(&words.join(" ")).await,
        Command::Invocations {
            function,
            since,
            grep,
            failed,
        } => cli.invocations(&function, since, grep, failed).await,
        Command::MoveTask {
            queue,
            list,
            cancel,
            ..
        } if list || cancel => cli.move_tasks(&queue, cancel).await,
        Command::Check => cli.check().await,
        command @ (Command::Note { .. }
        | Command::Doctor
        | Command::Token(_)
        | Command::SignOut { .. }
        | Command::Backup { .. }) => cli.administer(command).await,
        command => cli.change(command).await,
    };
    cli.engine.stop().await;
    // With no server running, this is what drops old copies. The command's own result is the one that matters.
    let _ = cli.engine.tidy_if_due().await;
    exit
}

pub async fn run(args: Args) -> Exit {
    dispatch(args).await.unwrap_or_else(|error| {
        say(format!("nixie: {error}"));
        if matches!(error.kind, ErrorKind::Invalid | ErrorKind::Question) {
            Exit::Usage
        } else {
            Exit::NoneDone
        }
    })
}
