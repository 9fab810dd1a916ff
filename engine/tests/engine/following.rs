//! What a redrive says of "processed" and "came back" was seen.

use model::{
    Answer, Confirmation, ErrorKind, Job, JobState, Kind, Place, Rate, Request, Selection::All,
};
use sandbox::{
    Content, Runtime,
    consumer::{Function, Logs, Verdict, throw},
};

use crate::support::*;

fn healthy() -> Function {
    Function::new(Runtime::Node, Logs::MessageId, |_, _| Verdict::Ok)
}

/// It fails every message, in words that do not look like an error.
fn quietly_failing() -> Function {
    let mut function = Function::new(Runtime::Node, Logs::MessageId, |_, _| throw("X", "y"));
    function.hides_errors = true;
    function
}

fn consume(rig: &Rig, source: &str, function: Function, visibility: u32) {
    let mut world = rig.sandbox.world();
    if function.container {
        let tags = &mut world.queue(source).tags;
        tags.insert("nixie:log-groups".into(), "/aws/lambda/consumer".into());
    }
    world.add_function("consumer", function);
    world.add_trigger(source, "consumer", 1);
    let attributes = &mut world.queue(source).attributes;
    attributes.insert("VisibilityTimeout".into(), visibility.to_string());
    rig.sandbox.animate();
}

fn try_five(dlq: &str) -> Request {
    Request {
        try_first: Some(5),
        auto_continue: true,
        live: true,
        ..request(Kind::Redrive, dlq, All)
    }
}

async fn followed(rig: &Rig, job: &Job) -> Job {
    rig.engine.follow(&operator(), job.id).await.unwrap();
    rig.wait(job).await
}

async fn sample(rig: &Rig, dlq: &str) -> Job {
    let options = nixie_engine::ScanOptions {
        live: true,
        ..Default::default()
    };
    let address = dlq.into();
    let scan = rig.engine.scan(&operator(), &address, options).await;
    nixie_engine::Engine::scanned(scan.unwrap()).await.unwrap();
    rig.run(try_five(dlq)).await
}

fn remove(rig: &Rig, queue: &str, ids: &[String]) {
    let world = &mut *rig.sandbox.world();
    for (seq, message) in world.receive(queue, 1000, 0) {
        if ids.contains(&message.id) {
            world.delete(queue, seq);
        }
    }
}

#[test]
fn a_failure_in_unknown_words_does_not_pass_for_success() {
    for (container, receives) in [(false, 5), (true, 5), (false, 1)] {
        rig(async |rig| {
            rig.set_policy("orders", "orders-dlq", receives);
            let mut function = quietly_failing();
            function.container = container;
            consume(&rig, "orders", function, 30);
            rig.fill("orders", 40, 0);
            let job = followed(&rig, &sample(&rig, "orders-dlq").await).await;
            let counts = job.counts;
            assert_eq!(
                (job.state, counts.done, counts.processed, counts.came_back),
                (JobState::Paused, 5, 0, 5)
            );
            assert!(
                job.status
                    .unwrap()
                    .starts_with("5 of the 5 tried came back")
            );
        });
    }
}

#[test]
fn a_healthy_sample_passes_with_a_worker_and_with_large_bodies() {
    for (container, padding) in [(false, 0), (true, 0), (false, 200_000)] {
        rig(async |rig| {
            let mut function = healthy();
            function.container = container;
            consume(&rig, "orders", function, 30);
            for n in 0..12 {
                let body = format!(r#"{{"n":{n},"pad":"{}"}}"#, "x".repeat(padding));
                rig.sandbox
                    .world()
                    .dead_letter("orders", Content::new(body));
            }
            let job = followed(&rig, &sample(&rig, "orders-dlq").await).await;
            assert_eq!(
                (job.state, job.counts.done, job.counts.processed),
                (JobState::Finished, 12, 5)
            );
        });
    }
}

#[test]
fn a_message_that_waits_for_a_stopped_consumer_is_not_processed() {
    rig(async |rig| {
        consume(&rig, "orders", quietly_failing(), 30);
        rig.fill("orders", 10, 0);
        let job = sample(&rig, "orders-dlq").await;
        sleep(2).await;
        rig.sandbox.world().triggers[0].disabled = true;
        let job = followed(&rig, &job).await;
        assert_eq!((job.state, job.counts.processed), (JobState::Trying, 0));
        assert!(job.status.unwrap().contains("orders still has messages"));
    });
}

#[test]
fn returns_are_found_although_as_many_others_left() {
    rig(async |rig| {
        let ids = rig.fill("orders", 30, 0);
        let job = sample(&rig, "orders-dlq").await;
        let queued = rig.list("orders-dlq", Place::Queue, "").await.lines;
        let others: Vec<_> = queued.iter().take(5).map(|line| line.id.clone()).collect();
        assert!(others.iter().all(|id| ids.contains(id)));
        remove(&rig, "orders-dlq", &others);
        rig.sandbox.world().bounce("orders");
        assert_eq!(rig.depth("orders-dlq").0, 25);
        assert_eq!(followed(&rig, &job).await.returns(), Answer::Yes(5));
    });
}

#[test]
fn where_returns_cannot_be_seen_the_job_says_so() {
    let cases = [
        ("orders.fifo", "orders-dlq.fifo", "first ten of each group"),
        ("orders", "orders-dlq", "does not read it unasked"),
    ];
    for (source, dlq, reason) in cases {
        rig(async |rig| {
            rig.set_policy("orders-dlq", "orders-dlq-dlq", 100);
            rig.fill(source, 60, 2);
            let job = sample(&rig, dlq).await;
            rig.sandbox.world().bounce(source);
            let job = followed(&rig, &job).await;
            assert!(matches!(job.returns(), Answer::Unknown(_)), "{job:?}");
            let status = job.status.unwrap();
            assert!(
                status.starts_with("Nixie cannot tell") && status.contains(reason),
                "{status}"
            );
        });
    }
}

#[test]
fn returns_are_unknown_until_the_dlq_is_read_and_again_after_a_resume() {
    rig(async |rig| {
        rig.fill("orders", 12, 0);
        let job = sample(&rig, "orders-dlq").await;
        assert!(matches!(job.returns(), Answer::Unknown(_)));
        assert_eq!(followed(&rig, &job).await.returns(), Answer::No);
        let job = rig.resume(&job).await;
        rig.sandbox.world().bounce("orders");
        assert!(matches!(job.returns(), Answer::Unknown(_)));
        assert_eq!(followed(&rig, &job).await.returns(), Answer::Yes(12));
    });
}

#[test]
fn a_destination_with_another_dlq_gives_no_all_clear() {
    rig(async |rig| {
        rig.sandbox.world().create_pair("other", "other-dlq", 1);
        consume(&rig, "other", quietly_failing(), 1);
        rig.fill("orders", 3, 0);
        let request = Request {
            to: Some("other".into()),
            ..request(Kind::Redrive, "orders-dlq", All)
        };
        let job = followed(&rig, &rig.run(request).await).await;
        assert_eq!((job.counts.processed, rig.depth("other-dlq").0), (0, 3));
        assert!(matches!(job.returns(), Answer::Unknown(why) if why.reason.contains("other-dlq")));
    });
}

fn at_the_default_rate(dlq: &str) -> Request {
    Request {
        rate: None,
        ..request(Kind::Redrive, dlq, All)
    }
}

#[test]
fn a_deep_fifo_redrive_pauses_when_its_messages_come_back() {
    rig(async |rig| {
        rig.fill("orders.fifo", 400, 2);
        let preview = rig.preview(at_the_default_rate("orders-dlq.fifo")).await;
        let job = rig.start(&preview).await;
        let bounce = |_: &Job| rig.sandbox.world().bounce("orders.fifo");
        let job = rig.engine.wait(&operator(), job.id, bounce).await.unwrap();
        assert!(
            job.state == JobState::Paused && job.counts.done <= 100,
            "{job:?}"
        );
    });
}

#[test]
fn counters_that_trail_do_not_pause_a_healthy_fifo_redrive() {
    for lag_ms in [0, 3000, 8000, 20_000, 60_000] {
        rig(async |rig| {
            rig.fill("orders.fifo", 1500, 2);
            rig.sandbox.animate();
            sleep(70).await;
            rig.sandbox.world().faults.counter_lag_ms = lag_ms;
            rig.scan("orders-dlq.fifo").await;
            let job = rig.run(at_the_default_rate("orders-dlq.fifo")).await;
            assert_eq!((job.state, job.counts.done), (JobState::Finished, 1500));
        });
    }
}

#[test]
fn the_rest_can_follow_a_sample_that_is_gone() {
    rig(async |rig| {
        rig.fill("orders", 30, 0);
        rig.scan("orders-dlq").await;
        let preview = rig.preview(try_five("orders-dlq")).await;
        let items = rig.items(&preview).await;
        let sample: Vec<_> = items.into_iter().take(5).map(|item| item.id).collect();
        remove(&rig, "orders-dlq", &sample);
        let job = followed(&rig, &rig.start(&preview).await).await;
        let job = followed(&rig, &job).await;
        assert_eq!((job.state, job.counts.done), (JobState::Trying, 0));
        assert!(job.status.as_ref().unwrap().contains("nothing was tried"));
        assert_eq!(rig.resume(&job).await.counts.done, 25);
    });
}

async fn start_with_limit(rig: &Rig) -> Job {
    rig.fill("orders", 1500, 0);
    let request = Request {
        max_backlog: Some(100),
        ..request(Kind::Redrive, "orders-dlq", All)
    };
    rig.start(&rig.preview(request).await).await
}

#[test]
fn a_backlog_limit_holds_at_full_speed_and_can_be_changed() {
    for lag_ms in [0, 20_000] {
        rig(async |rig| {
            rig.sandbox.world().faults.counter_lag_ms = lag_ms;
            rig.sandbox.animate();
            let job = start_with_limit(&rig).await;
            let actor = operator();
            sleep(120).await;
            assert_eq!(rig.depth("orders").0, 100);
            let raise = |limit| rig.engine.set_max_backlog(&actor, job.id, limit);
            assert_eq!(raise(Some(250)).await.unwrap().max_backlog, Some(250));
            sleep(120).await;
            assert_eq!(rig.depth("orders").0, 250);
            raise(None).await.unwrap();
            assert_eq!(rig.wait(&job).await.counts.done, 1500);
        });
    }
}

#[test]
fn a_backlog_that_cannot_be_read_has_no_room() {
    rig(async |rig| {
        let job = start_with_limit(&rig).await;
        sleep(10).await;
        let denied = ("GetQueueAttributes".into(), "AccessDenied".into());
        rig.sandbox.world().faults.errors.extend([denied]);
        rig.sandbox.world().bounce("orders");
        sleep(10).await;
        assert_eq!(rig.depth("orders").0, 0);
        let job = rig.engine.job(&operator(), job.id).await.unwrap();
        assert!(job.counts.done == 100, "{job:?}");
    });
}

#[test]
fn the_limits_of_a_finished_job_stay_as_they_were() {
    rig(async |rig| {
        rig.fill("orders", 3, 0);
        let job = rig.run(at_the_default_rate("orders-dlq")).await;
        let changed = rig.engine.set_rate(&operator(), job.id, Rate::MAX).await;
        assert_eq!(changed.unwrap_err().kind, ErrorKind::Conflict);
        let changes = Confirmation {
            rate: Some(Rate::MAX),
            ..Confirmation::default()
        };
        let resumed = rig.engine.resume(&operator(), job.id, changes).await;
        assert_eq!(resumed.unwrap().rate, job.rate);
    });
}

#[test]
fn a_healthy_sample_passes_while_other_messages_keep_failing() {
    rig(async |rig| {
        let handler = |payload: &serde_json::Value, _| match payload.get("poison") {
            Some(_) => throw("KeyError", "'tax'"),
            None => Verdict::Ok,
        };
        let function = Function::new(Runtime::Node, Logs::MessageId, handler);
        consume(&rig, "orders", function, 30);
        rig.fill("orders", 12, 0);
        let sandbox = rig.sandbox.clone();
        tokio::spawn(async move {
            for _ in 0..20 {
                let poison = Content::new(r#"{"poison":true}"#);
                sandbox.world().send("orders", poison);
                sleep(35).await;
            }
        });
        let job = followed(&rig, &sample(&rig, "orders-dlq").await).await;
        assert_eq!((job.state, job.counts.processed), (JobState::Finished, 5));
    });
}
