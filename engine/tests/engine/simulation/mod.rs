//! Random queues, jobs and faults, judged by the sandbox's own ledger. Each "process" is a runtime of its own on a
//! virtual clock, and a crash drops it whole.
//!
//! `NIXIE_SEEDS=10000` runs more seeds; `NIXIE_SEEDS=41..42` replays one.

mod fates;
mod judge;
mod process;
mod scenario;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use model::{Confirmation, Job, JobId, JobState, Kind, Request, Result};
use nixie_engine::{Config, Engine, ScanOptions};
use sandbox::Sandbox;
use scenario::{Round, Scenario};
use tempfile::TempDir;
use tokio::sync::Notify;

use crate::support::{operator, scratch, sleep};

struct Run {
    sandbox: Sandbox,
    dir: TempDir,
    scenario: Scenario,
    /// Where virtual time stood when the last process ended.
    clock: i64,
    /// When a process last crashed, or ended saying that it could not release everything.
    left_holds_at: i64,
}

impl Run {
    /// None if the process crashed first.
    fn process<T>(
        &mut self,
        round: Option<&Round>,
        crash_after: Option<u32>,
        work: impl AsyncFnOnce(Engine) -> T,
    ) -> Option<T> {
        process::run_at(self.clock + 50, async {
            let crash = Arc::new(Notify::new());
            self.sandbox.world().faults.crash = crash_after.map(|steps| (steps, crash.clone()));
            if let Some(round) = round {
                tokio::spawn(self.scenario.interfere(self.sandbox.clone(), round));
            }
            let config = Config {
                durable_data_dir: true,
                ..Config::default()
            };
            let engine =
                Engine::open(config, self.dir.path(), Some(self.sandbox.sdk_config())).unwrap();
            let result = tokio::select! {
                biased;
                result = work(engine) => Some(result),
                () = crash.notified() => None,
                () = sleep(1800) => panic!("the job never ended"),
            };
            self.clock = sandbox::now();
            self.left_holds_at = if result.is_none() {
                self.clock
            } else {
                self.left_holds_at
            };
            result
        })
    }

    /// Runs one request to its end as an operator would, through whatever goes wrong. Returns the jobs that took.
    fn play(&mut self, round: &Round) -> Vec<JobId> {
        let mut jobs: Vec<JobId> = Vec::new();
        for _ in 0..80 {
            let (crash, afresh) = (
                self.scenario.crashes.pop(),
                self.scenario.starts_afresh && round.request.sweeps() && !round.bounces,
            );
            let cancel_after = self.scenario.cancel_after.take();
            let ended = self.process(Some(round), crash, async |engine| {
                let earlier = match jobs.last() {
                    Some(id) => Some(engine.job(&operator(), *id).await?)
                        .filter(|job| job.state != JobState::Preview),
                    None => None,
                };
                let job = match earlier.filter(|_| !afresh) {
                    Some(job) => {
                        engine
                            .resume(&operator(), job.id, Confirmation::default())
                            .await?
                    }
                    None => {
                        let id = preview(&engine, round).await?.id;
                        jobs.push(id);
                        engine
                            .confirm(&operator(), id, Confirmation::default())
                            .await?
                    }
                };
                if let Some(millis) = cancel_after {
                    tokio::time::sleep(std::time::Duration::from_millis(millis)).await;
                    engine.cancel(&operator(), job.id).await?;
                }
                engine.wait(&operator(), job.id, |_| {}).await
            });
            match ended {
                Some(Ok(job)) if job.state == JobState::Finished => return jobs,
                Some(Err(error)) => {
                    assert!(
                        error.kind.passes() || error.kind == model::ErrorKind::Credentials,
                        "{error}"
                    );
                    self.left_holds_at = self.clock;
                }
                Some(Ok(job)) if judge::excuses_holds(&self.sandbox.world(), &job) => {
                    self.left_holds_at = self.clock
                }
                _ => {}
            }
        }
        panic!("the job did not finish in 80 runs");
    }
}

async fn preview(engine: &Engine, round: &Round) -> Result<Job> {
    let request: Request = round.request.clone();
    if request.kind == Kind::Import {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, round.as_file()).unwrap();
        return engine
            .preview_import(&operator(), request, file.reopen().unwrap())
            .await;
    }
    if Engine::needs_scan(&request) {
        Engine::scanned(
            engine
                .scan(&operator(), &request.address(), ScanOptions::default())
                .await?,
        )
        .await?;
    }
    engine.preview(&operator(), request).await
}

fn simulate(seed: u64, crashes: Option<Vec<u32>>) -> Run {
    // The SDK draws its pauses between retries from this.
    fastrand::seed(seed);
    let (sandbox, clock) = (Sandbox::new(seed), process::start_time());
    let (mut scenario, mut next) = process::run_at(clock, async {
        let mut scenario = Scenario::new(seed, &mut sandbox.world());
        let first = scenario.first_round(&sandbox);
        (scenario, Some(first))
    });
    scenario.crashes = crashes.unwrap_or(scenario.crashes);
    let mut run = Run {
        sandbox,
        dir: scratch(),
        scenario,
        clock,
        left_holds_at: 0,
    };
    while let Some(round) = next {
        let jobs = run.play(&round);
        let (sandbox, scenario, left_holds_at) =
            (run.sandbox.clone(), run.scenario.clone(), run.left_holds_at);
        let judged = run.process(None, None, async |engine| {
            let kept =
                judge::judge(&engine, &sandbox, &scenario, &round, &jobs, left_holds_at).await;
            scenario.next_round(&sandbox, &round, kept)
        });
        next = judged.flatten();
    }
    run
}

fn for_each_seed(
    seeds: std::ops::Range<u64>,
    test: impl Fn(u64) + Sync + std::panic::RefUnwindSafe,
) {
    let (next, failed) = (
        AtomicU64::new(seeds.start),
        std::sync::Mutex::new(Vec::new()),
    );
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(2, usize::from) {
            scope.spawn(|| {
                while let Some(seed) = Some(next.fetch_add(1, Ordering::Relaxed))
                    .filter(|seed| *seed < seeds.end && failed.lock().unwrap().len() < 5)
                {
                    if std::panic::catch_unwind(|| test(seed)).is_err() {
                        eprintln!("seed {seed} failed");
                        failed.lock().unwrap().push(seed);
                    }
                }
            });
        }
    });
    assert_eq!(failed.into_inner().unwrap(), [0; 0], "these seeds failed");
}

fn seeds(by_default: u64) -> std::ops::Range<u64> {
    let seeds = std::env::var("NIXIE_SEEDS").unwrap_or(by_default.to_string());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn no_message_is_lost_over_random_jobs_and_faults() {
    for_each_seed(seeds(300), |seed| _ = simulate(seed, None));
}

#[test]
fn a_seed_replays_exactly() {
    for_each_seed(0..20, |seed| {
        let [first, second] = [(); 2].map(|()| {
            let trail = std::mem::take(&mut simulate(seed, None).sandbox.world().trail);
            Vec::from_iter(
                trail
                    .iter()
                    .map(|(at, id, what)| format!("{} {id} {what}", at - trail[0].0)),
            )
        });
        assert_eq!(first.iter().zip(&second).find(|(a, b)| a != b), None);
        assert_eq!(first.len(), second.len());
    });
}

#[test]
fn no_message_is_lost_to_a_crash_at_any_step() {
    for_each_seed(scenario::PLAIN_SEEDS, |seed| {
        let steps = (1..)
            .take_while(|step| simulate(seed, Some(vec![*step])).left_holds_at > 0)
            .count();
        assert!(steps > 20, "only {steps} steps");
    });
}
