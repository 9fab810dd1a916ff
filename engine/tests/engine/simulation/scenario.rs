//! What one seed sets up: queues, messages, a job, and what goes wrong.

use std::{
    collections::HashSet,
    num::NonZeroU32,
    sync::{Arc, Mutex},
    time::Duration,
};

use model::{Edit, Kind, Place, Rate, Request, Selection};
use sandbox::{
    Content, Faults, Runtime, Sandbox, World,
    consumer::{Function, Logs, Verdict},
    function_arn,
};
use serde_json::json;

use crate::support::{elaborate, request};

/// Small scenarios with no fault but the crash: a redrive and a delete, each on a standard and a FIFO queue.
pub const PLAIN_SEEDS: std::ops::Range<u64> = 1 << 40..(1 << 40) + 4;

#[derive(Clone)]
pub struct Letter {
    pub id: String,
    /// Its position among the messages first made, which is also in its body.
    pub n: usize,
    pub content: Content,
    /// Where it should arrive, if the round sends it.
    pub destination: String,
    pub chosen: bool,
}

/// One request, and the messages that it starts from.
pub struct Round {
    pub request: Request,
    pub letters: Vec<Letter>,
    pub bounces: bool,
    pub is_first: bool,
    started_at: i64,
}

impl Round {
    pub fn as_file(&self) -> String {
        let line = |Letter { content, .. }: &Letter| json!({"body": content.body, "attributes": content.attributes, "group": content.group, "trace_header": content.trace});
        self.letters
            .iter()
            .map(|letter| line(letter).to_string() + "\n")
            .collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Plot {
    Redrive,
    Edit,
    Replay,
    Delete,
    Custody,
    Copy,
    Import,
}

#[derive(Clone)]
pub struct Scenario {
    rng: fastrand::Rng,
    plot: Plot,
    plain: bool,
    pub dlq: String,
    pub sources: [String; 2],
    pub crashes: Vec<u32>,
    pub cancel_after: Option<u64>,
    /// After a crash the operator starts a new job, and does not resume.
    pub starts_afresh: bool,
    competitor: bool,
    /// Renewals fail for most of a minute.
    leases_lapse: bool,
    /// The competitor's holds, and the ids that it deleted.
    pub taken: Arc<Mutex<(Vec<u64>, HashSet<String>)>>,
    /// Ids whose handles went stale by a delivery that Nixie could not see.
    pub unseen_deliveries: Arc<Mutex<HashSet<String>>>,
}

pub fn number(body: &str) -> usize {
    body.split("\"n\":")
        .nth(1)
        .and_then(|rest| rest.split([',', '}']).next()?.parse().ok())
        .unwrap()
}

impl Scenario {
    pub fn new(seed: u64, world: &mut World) -> Self {
        let (mut rng, plain) = (fastrand::Rng::with_seed(seed), PLAIN_SEEDS.contains(&seed));
        let plots = [
            Plot::Redrive,
            Plot::Redrive,
            Plot::Redrive,
            Plot::Redrive,
            Plot::Edit,
            Plot::Replay,
            Plot::Delete,
            Plot::Custody,
            Plot::Copy,
            Plot::Import,
        ];
        let plot = if plain {
            [Plot::Redrive, Plot::Delete][seed as usize / 2 % 2]
        } else {
            plots[rng.usize(..plots.len())]
        };
        let suffix = if plot != Plot::Replay && seed % 2 == 1 {
            ".fifo"
        } else {
            ""
        };
        let (dlq, sources) = (
            format!("dlq{suffix}"),
            [format!("a{suffix}"), format!("b{suffix}")],
        );
        for source in &sources {
            world.create_pair(source, &dlq, 3).attributes.extend(
                (!suffix.is_empty()).then(|| ("ContentBasedDeduplication".into(), "true".into())),
            );
        }
        world
            .add_function(
                "f",
                Function::new(Runtime::Node, Logs::Nothing, |_, _| Verdict::Ok),
            )
            .on_failure = (plot == Plot::Replay).then(|| dlq.clone());
        let mut sometimes = |chance: f64| {
            if !plain && rng.u8(..3) == 0 {
                chance
            } else {
                0.0
            }
        };
        world.faults = Faults {
            throttle: sometimes(0.1),
            server_error: sometimes(0.08),
            lost_answer: sometimes(0.1),
            entry_failure: sometimes(0.15),
            empty_receive: sometimes(0.2),
            short_receive: sometimes(0.7),
            expired_token: sometimes(0.05),
            duplicate_delivery: sometimes(0.3),
            jitter_ms: sometimes(300.0) as u64,
            counter_lag_ms: sometimes(20_000.0) as i64,
            in_flight_cap: (sometimes(1.0) * sometimes(1.0) > 0.0).then_some(15),
            latency_ms: 10,
            ..Faults::default()
        };
        if sometimes(1.0) > 0.0 {
            let refused = rng.usize(..40);
            world.faults.refuse = Some(Box::new(move |action, content| {
                action == ["SendMessageBatch", "DeleteMessageBatch"][refused % 2]
                    && number(&content.body) % 20 == refused / 2
            }));
        }
        world.keeps_ledger = true;
        let mut rarely = |one_in| !plain && rng.u8(..one_in) == 0;
        let (competitor, leases_lapse, starts_afresh, cancels) =
            (rarely(5), rarely(8), rarely(4), rarely(6));
        Self {
            crashes: (0..rng.usize(..4)).map(|_| rng.u32(1..70)).collect(),
            cancel_after: cancels.then(|| rng.u64(..600)),
            taken: Arc::default(),
            unseen_deliveries: Arc::default(),
            rng,
            plot,
            plain,
            dlq,
            sources,
            starts_afresh,
            competitor,
            leases_lapse,
        }
    }

    pub fn first_round(&mut self, sandbox: &Sandbox) -> Round {
        let (rng, world, fifo) = (
            &mut self.rng,
            &mut *sandbox.world(),
            self.dlq.ends_with(".fifo"),
        );
        let (count, groups, shared) = (
            if self.plain { 12 } else { rng.usize(..70) },
            rng.usize(1..6),
            rng.bool(),
        );
        let (style, cut) = (
            if self.plain || self.plot == Plot::Import {
                0
            } else {
                rng.u8(..4)
            },
            rng.usize(..70),
        );
        let mut letters = Vec::new();
        // An empty file is refused.
        for n in 0..count.max(usize::from(self.plot == Plot::Import)) {
            let (body, group) = (
                format!(r#"{{"n":{n}, "big":9007199254740993}}"#),
                rng.usize(..groups),
            );
            let mut content = if rng.u8(..4) == 0 {
                elaborate(&body)
            } else {
                Content::new(body.as_str())
            };
            content.group = if fifo {
                Some(format!("g{group}"))
            } else {
                content.group
            };
            let source = &self.sources[usize::from(shared && group % 2 == 1)];
            let (id, destination) = match self.plot {
                Plot::Replay => {
                    content = Content::new(format!(
                        r#"{{"requestContext":{{"functionArn":"{}"}},"requestPayload":{body}}}"#,
                        function_arn("f")
                    ));
                    (world.send(&self.dlq, content.clone()), "f".into())
                }
                Plot::Import => (format!("line {}", n + 1), self.sources[0].clone()),
                Plot::Copy => (
                    world.dead_letter(source, content.clone()),
                    self.sources[0].clone(),
                ),
                _ => (world.dead_letter(source, content.clone()), source.clone()),
            };
            letters.push(Letter {
                id,
                n,
                content,
                destination,
                chosen: [true, true, n < cut, n == 0 || rng.bool()][style as usize],
            });
        }
        let ids = letters
            .iter()
            .filter(|letter| letter.chosen)
            .map(|letter| letter.id.clone())
            .chain(["absent".into()]);
        let selection = [
            Selection::All,
            Selection::All,
            Selection::Where(format!("$.n<{cut}")),
            Selection::Ids(ids.collect()),
        ][style as usize]
            .clone();
        let (kind, queue) = match self.plot {
            Plot::Delete => (Kind::Delete, &self.dlq),
            Plot::Custody => (Kind::Take, &self.dlq),
            Plot::Copy => (Kind::Copy, &self.dlq),
            Plot::Import => (Kind::Import, &self.sources[0]),
            _ => (Kind::Redrive, &self.dlq),
        };
        let request = Request {
            one_pass: self.plain || rng.bool(),
            rate: Some(Rate(NonZeroU32::new(if self.leases_lapse {
                1
            } else if self.plain {
                0
            } else {
                [0, 0, 7, 50][rng.usize(..4)]
            }))),
            to: (self.plot == Plot::Copy).then(|| self.sources[0].clone()),
            edits: Vec::from_iter((self.plot == Plot::Edit).then(|| Edit::Set {
                path: "$.fixed".into(),
                value: "true".into(),
            })),
            ignore_returns: rng.bool(),
            selection: kind.selects().then_some(selection),
            ..Request::new(kind, &queue.as_str().into())
        };
        Round {
            request,
            letters,
            bounces: self.plot == Plot::Redrive && !self.plain && rng.u8(..3) == 0,
            is_first: true,
            started_at: world.now,
        }
    }

    /// What an operator would do next: restore a delete, empty custody, or redrive again what bounced.
    pub fn next_round(
        &self,
        sandbox: &Sandbox,
        last: &Round,
        kept: HashSet<String>,
    ) -> Option<Round> {
        let world = &mut *sandbox.world();
        let from_store = |kind, from, to_dlq: bool| {
            let letters = last
                .letters
                .iter()
                .filter(|letter| kept.contains(&letter.id))
                .cloned();
            let letters = letters.map(|letter| Letter {
                destination: if to_dlq {
                    self.dlq.clone()
                } else {
                    letter.destination.clone()
                },
                ..letter
            });
            (
                Request {
                    from,
                    ..request(kind, &self.dlq, Selection::All)
                },
                letters.collect(),
            )
        };
        let (request, letters) = match self.plot {
            _ if !last.is_first || self.plain => return None,
            Plot::Delete => from_store(Kind::Restore, Place::Archive, true),
            Plot::Custody if last.letters.len().is_multiple_of(2) => {
                from_store(Kind::PutBack, Place::Custody, true)
            }
            Plot::Custody => from_store(Kind::Redrive, Place::Custody, false),
            Plot::Redrive if last.bounces => {
                self.sources.iter().for_each(|source| world.bounce(source));
                let mut numbers = HashSet::new();
                let again = |message: &sandbox::Stored| {
                    let letter = last.letters[number(&message.content.body)].clone();
                    // The ledger tells messages apart by their numbers, and order is judged by them too.
                    (numbers.insert(letter.n) && message.id != letter.id).then(|| Letter {
                        id: message.id.clone(),
                        ..letter
                    })
                };
                (
                    request(Kind::Redrive, &self.dlq, Selection::All),
                    world
                        .queue(&self.dlq)
                        .messages()
                        .map(again)
                        .collect::<Option<_>>()?,
                )
            }
            _ => return None,
        };
        self.sources
            .iter()
            .chain([&self.dlq])
            .for_each(|queue| world.queue(queue).arrivals.clear());
        Some(Round {
            request,
            letters,
            bounces: false,
            is_first: false,
            started_at: world.now,
        })
    }

    /// What goes on around Nixie while it works.
    pub fn interfere(&self, sandbox: Sandbox, round: &Round) -> impl Future<Output = ()> + use<> {
        let (scenario, bounces, started_at, competes) = (
            self.clone(),
            round.bounces,
            round.started_at,
            self.competitor && round.is_first,
        );
        async move {
            loop {
                {
                    let world = &mut *sandbox.world();
                    scenario
                        .sources
                        .iter()
                        .filter(|_| bounces)
                        .for_each(|source| world.bounce(source));
                    world.faults.errors.clear();
                    // Someone renews the credentials for good in the end.
                    if world.now - started_at > 20_000 {
                        world.faults.expired_token = 0.0;
                    }
                    if scenario.leases_lapse && (5_000..55_000).contains(&(world.now - started_at))
                    {
                        world.faults.errors.insert(
                            "ChangeMessageVisibilityBatch".into(),
                            "InternalError".into(),
                        );
                    }
                    if competes && world.now - started_at < 60_000 && world.chance(0.3) {
                        let (seconds, mut taken) =
                            (world.rng.i64(1..8), scenario.taken.lock().unwrap());
                        let hidden = HashSet::<String>::from_iter(
                            world
                                .queue(&scenario.dlq)
                                .messages()
                                .filter(|message| message.is_hidden())
                                .map(|message| message.id.clone()),
                        );
                        for (seq, message) in world.receive(&scenario.dlq, 2, seconds) {
                            scenario
                                .unseen_deliveries
                                .lock()
                                .unwrap()
                                .extend(hidden.get(&message.id).cloned());
                            taken.0.push(seq);
                            if world.chance(0.3) {
                                world.delete(&scenario.dlq, seq);
                                taken.1.insert(message.id);
                            }
                        }
                    }
                }
                tokio::time::sleep(Duration::from_millis(700)).await;
            }
        }
    }
}
