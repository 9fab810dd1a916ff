//! The configuration, the data directory, logging and signals.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};
use std::{
    io::IsTerminal,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use engine::{Config, Engine};
use model::{ErrorKind, Result};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::{filter::Targets, prelude::*};

use super::{Args, Exit, output::say};

/// Where the packages put them.
const SYSTEM_CONFIG: &str = "/etc/nixie/nixie.toml";
const SERVICE_ENVIRONMENT: &str = "/etc/nixie/environment";

fn is_root() -> bool {
    std::fs::metadata("/proc/self").is_ok_and(|own| own.uid() == 0)
}

/// What systemd gives the service, for a command that root runs on the service's store. The caller's own values win.
fn service_environment(args: &Args) -> Result<Vec<(String, String)>> {
    if !is_root()
        || args.config.is_some()
        || args.data_dir.is_some()
        || !Path::new(SERVICE_ENVIRONMENT).exists()
    {
        return Ok(Vec::new());
    }
    let file = ini::Ini::load_from_file_noescape(SERVICE_ENVIRONMENT).map_err(|error| {
        ErrorKind::Invalid.error(
            format!("Could not read {SERVICE_ENVIRONMENT}: {error}."),
            "Write one NAME=value on each line.",
        )
    })?;
    let unset = file
        .general_section()
        .iter()
        .filter(|(name, _)| std::env::var_os(name).is_none());
    Ok(unset
        .map(|(name, value)| (name.into(), value.into()))
        .collect())
}

pub fn config(args: &Args) -> Result<Config> {
    let file = args
        .config
        .as_deref()
        .or(Some(Path::new(SYSTEM_CONFIG)).filter(|file| file.exists()));
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let config = Config::load(file, variables.chain(service_environment(args)?))?;
    Ok(Config {
        read_only: config.read_only || args.read_only,
        ..config
    })
}

pub fn data_dir(args: &Args, config: &Config) -> Result<PathBuf> {
    let dir = args
        .data_dir
        .clone()
        .or(config.data_dir.clone())
        .or_else(|| Some(dirs::data_local_dir()?.join("nixie")));
    dir.ok_or_else(|| {
        ErrorKind::Invalid.error(
            "There is no home directory to keep the store in.",
            "Name a place with --data-dir.",
        )
    })
}

/// Files that root made in the service's store would lock the service out, so root runs the command as its owner.
pub fn run_as_owner(args: &Args, data_dir: &Path) -> Result<()> {
    let Some(owner) = std::fs::metadata(data_dir)
        .ok()
        .filter(|dir| is_root() && dir.uid() != 0)
    else {
        return Ok(());
    };
    let mut again = Command::new("/proc/self/exe");
    let error = again
        .arg0("nixie")
        .args(std::env::args_os().skip(1))
        .envs(service_environment(args)?)
        .env("NIXIE_DATA_DIR", data_dir)
        .env("HOME", data_dir)
        .uid(owner.uid())
        .gid(owner.gid())
        .exec();
    Err(ErrorKind::Store.error(
        format!(
            "Could not run as the owner of {}: {error}.",
            data_dir.display()
        ),
        "Run Nixie as that user.",
    ))
}

/// Only Nixie's own events are ever logged: the SDK's would include payloads.
pub fn logging(json: bool, serving: bool) {
    let level = if serving {
        tracing::Level::INFO
    } else {
        tracing::Level::WARN
    };
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal());
    let layer = if json {
        layer.json().flatten_event(true).boxed()
    } else {
        layer.with_target(false).boxed()
    };
    tracing_subscriber::registry()
        .with(layer)
        .with(Targets::new().with_target("nixie", level))
        .init();
}

/// Listens from now on, so a signal that comes before the future is polled is not fatal.
pub fn stop_signal() -> impl Future<Output = ()> {
    // `nohup` takes the terminal away from standard error, and its hang-ups must stay ignored.
    let hang_up = std::io::stderr().is_terminal().then(SignalKind::hangup);
    let signals = [SignalKind::interrupt(), SignalKind::terminate()]
        .into_iter()
        .chain(hang_up)
        .flat_map(signal);
    let waits = signals
        .map(|mut signal| Box::pin(async move { signal.recv().await }))
        .collect::<Vec<_>>();
    async { drop(futures::future::select_all(waits).await) }
}

/// Ctrl-C lets a scan or job release what it holds. A second one does not wait. Once `has_job` is set, the command
/// ends by itself, with the job's report and its status.
pub fn stop_on_signal(engine: Engine, has_job: Arc<AtomicBool>) {
    let first = stop_signal();
    tokio::spawn(async move {
        first.await;
        say("Stopping, and releasing any held messages…");
        let stop = async {
            engine.stop().await;
            tokio::time::sleep(Duration::from_secs(if has_job.load(Ordering::Relaxed) {
                60
            } else {
                1
            }))
            .await;
        };
        // A closing terminal may send its hang-up twice, so only a second Ctrl-C cuts this short.
        tokio::select! { () = stop => {}, _ = tokio::signal::ctrl_c() => {} }
        std::process::exit(Exit::NoneDone as i32);
    });
}
