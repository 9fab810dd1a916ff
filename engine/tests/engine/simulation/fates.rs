//! The sixth promise: what a job says of "processed" and "came back" is true by the ledger, or is "unknown".

use std::collections::HashSet;

use model::{Answer, Fate, Job, JobState, Kind, Request, Selection};
use sandbox::{
    Runtime, World,
    consumer::{Function, Logs, Verdict, throw},
};

use crate::support::*;

struct Plot {
    source: &'static str,
    dlq: &'static str,
    /// Nothing keeps Nixie from seeing every fate.
    is_plain: bool,
}

fn stage(rig: &Rig, rng: &mut fastrand::Rng) -> Plot {
    let is_fifo = rng.u8(..3) == 0;
    let (source, dlq) = if is_fifo {
        ("orders.fifo", "orders-dlq.fifo")
    } else {
        ("orders", "orders-dlq")
    };
    rig.set_policy(source, dlq, rng.u32(1..4));
    rig.sandbox
        .world()
        .queue(source)
        .attributes
        .insert("VisibilityTimeout".into(), rng.u8(1..8).to_string());
    rig.fill(source, rng.usize(6..40), rng.usize(1..5));

    let world = &mut *rig.sandbox.world();
    let failing = [0, 1, 2, 5][rng.usize(..4)];
    let handler = move |payload: &serde_json::Value, _| match payload["n"].as_u64() {
        Some(n) if failing > 0 && n % failing == 0 => throw("KeyError", "'tax'"),
        _ => Verdict::Ok,
    };
    let logs = [Logs::MessageId, Logs::MessageId, Logs::Body, Logs::Nothing][rng.usize(..4)];
    let runtime = [Runtime::Node, Runtime::Python, Runtime::Java][rng.usize(..3)];
    let function = world.add_function("consumer", Function::new(runtime, logs, handler));
    function.hides_errors = rng.bool();
    function.container = rng.u8(..3) == 0;
    if function.container {
        let tags = &mut world.queue(source).tags;
        tags.insert("nixie:log-groups".into(), "/aws/lambda/consumer".into());
    }
    let batch_size = if is_fifo { 1 } else { rng.usize(1..5) };
    let trigger = world.add_trigger(source, "consumer", batch_size);
    trigger.partial_responses = rng.bool();
    trigger.disabled = rng.u8(..10) == 0;
    let is_plain = !trigger.disabled && !is_fifo && failing == 0 && logs == Logs::MessageId;
    if !is_plain {
        world.faults.counter_lag_ms = [0, 0, 20_000][rng.usize(..3)];
        world.faults.server_error = [0.0, 0.05][rng.usize(..2)];
        world.faults.empty_receive = [0.0, 0.1][rng.usize(..2)];
    }
    Plot {
        source,
        dlq,
        is_plain,
    }
}

fn ids_in(world: &mut World, queue: &str) -> HashSet<String> {
    let messages = world.queue(queue).messages();
    messages.map(|message| message.id.clone()).collect()
}

async fn judge(rig: &Rig, plot: &Plot, job: &Job, is_over: bool) {
    let items = rig.items(job).await;
    let waiting = ids_in(&mut rig.sandbox.world(), plot.source);
    let dead = ids_in(&mut rig.sandbox.world(), plot.dlq);
    for item in &items {
        let Some(id) = &item.new_id else { continue };
        match item.fate {
            Some(Fate::Processed) => assert!(
                !waiting.contains(id) && !dead.contains(id),
                "6: {id} was not processed"
            ),
            Some(Fate::CameBack) => assert!(dead.contains(id), "6: {id} did not come back"),
            None if is_over && dead.contains(id) => assert!(
                job.findings.returns_unknown.is_some() && job.returns() != Answer::No,
                "6: {id} came back, and the job neither says so nor that it cannot tell"
            ),
            None => {}
        }
    }
}

#[test]
fn what_a_job_says_of_its_messages_is_true_or_unknown() {
    super::for_each_seed(super::seeds(60), |seed| {
        rig(async |rig| {
            let mut rng = fastrand::Rng::with_seed(seed);
            let plot = stage(&rig, &mut rng);
            rig.sandbox.animate();
            rig.scan(plot.dlq).await;
            let request = Request {
                try_first: rng.bool().then_some(5),
                ..request(Kind::Redrive, plot.dlq, Selection::All)
            };
            let job = rig.run(request).await;
            let actor = operator();
            let watch = async {
                loop {
                    sleep(3).await;
                    judge(&rig, &plot, &job, false).await;
                }
            };
            tokio::select! {
                followed = rig.engine.follow(&actor, job.id) => followed.unwrap(),
                () = watch => {}
            }
            let job = rig.wait(&job).await;
            judge(&rig, &plot, &job, true).await;
            if plot.is_plain {
                assert!(job.counts.done > 0 && job.state != JobState::Paused);
                assert_eq!(job.counts.processed, job.counts.done, "{job:?}");
            }
        });
    });
}
