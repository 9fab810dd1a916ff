//! The real process is killed, interrupted, and runs out of disk.

use std::{
    collections::HashSet,
    io::{BufRead, BufReader},
    process::{Child, Command},
};

use crate::support::*;

/// Starts a slow redrive of 300, and signals it part-way.
fn interrupt(rig: &Rig, signal: &str) -> Ran {
    let child = rig
        .shell("nixie redrive orders-dlq --all --yes --rate 40 --json")
        .spawn()
        .unwrap();
    until(|| rig.depth("orders").0 >= 40);
    send(signal, child)
}

fn send(signal: &str, child: Child) -> Ran {
    Command::new("kill")
        .args([signal, &child.id().to_string()])
        .status()
        .unwrap();
    child.wait_with_output().unwrap().into()
}

/// Presses Ctrl-C once the command has said `words`.
fn interrupt_at(rig: &Rig, command: &str, words: &str) -> Ran {
    let mut child = rig.shell(command).spawn().unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap());
    assert!(
        (&mut said)
            .lines()
            .any(|line| line.unwrap().contains(words))
    );
    child.stderr = Some(said.into_inner());
    send("-INT", child)
}

fn resume(rig: &Rig, count: usize) {
    let job = rig.run("nixie jobs --json").lines().remove(0);
    assert_eq!(job["state"], "interrupted");
    let resumed = rig.run("nixie jobs resume 1 --yes --rate max --json");
    let (totals, mut world) = (resumed.lines().remove(0), rig.sandbox.world());
    let distinct = world
        .queue("orders")
        .messages()
        .map(|message| &message.content.body)
        .collect::<HashSet<_>>()
        .len();
    assert_eq!(
        (
            resumed.code,
            totals["done"].as_u64(),
            distinct,
            world.queue("orders-dlq").depth()
        ),
        (0, Some(count as u64), count, 0)
    );
    assert!(
        (world.queue("orders").depth() - count) as u64
            <= totals["maybe_duplicated"].as_u64().unwrap()
    );
}

#[test]
fn a_killed_job_resumes_and_loses_nothing() {
    let rig = Rig::new(300);
    interrupt(&rig, "-KILL");
    assert!(rig.serve().get("/").body.contains("Interrupted"));
    resume(&rig, 300);
    let trail = rig.run("nixie audit --json 'job 1'").lines();
    let results = trail.iter().map(|entry| {
        entry["result"]
            .as_str()
            .unwrap()
            .split([':', '.'])
            .next()
            .unwrap()
    });
    assert_eq!(
        results.collect::<Vec<_>>(),
        ["started", "interrupted", "started", "finished"]
    );
}

#[test]
fn ctrl_c_and_sigterm_release_what_is_held() {
    for signal in ["-INT", "-TERM"] {
        let rig = Rig::new(300);
        let ran = interrupt(&rig, signal);
        let done = ran.lines()[0]["done"].as_u64().unwrap() as usize;
        assert_eq!(
            (ran.code, rig.depth("orders").0, rig.depth("orders-dlq")),
            (3, done, (300 - done, 0))
        );
        assert_eq!(ran.lines()[0]["remaining"], 300 - done);
        resume(&rig, 300);
    }
}

#[test]
fn a_full_disk_stops_a_job_that_then_resumes() {
    let rig = Rig::new(3000);
    rig.run("nixie jobs");
    // A limit on file size makes writes fail as a full disk does.
    let full =
        rig.run("trap '' XFSZ; ulimit -f 1200; nixie redrive orders-dlq --all --yes --rate max");
    assert!(
        full.code != 0 && full.stderr.contains("free space"),
        "{full:?}"
    );
    assert!(rig.depth("orders-dlq").0 > 0 && rig.depth("orders-dlq").1 == 0);
    resume(&rig, 3000);
}

#[test]
fn the_command_line_and_the_server_share_one_job() {
    let rig = Rig::new(300);
    let (server, child) = (
        rig.serve(),
        rig.shell("nixie redrive orders-dlq --all --yes --rate 10 --json")
            .spawn()
            .unwrap(),
    );
    until(|| rig.depth("orders").0 > 0);
    let same = server.call(
        "POST /api/v1/jobs?confirm=true",
        &[],
        r#"{"kind":"redrive","queue":"orders-dlq","selection":"all","one_pass":true}"#,
    );
    assert_eq!(same.json()["job"], "1");
    server.call("POST /actions/cancel", &[], "job=1");
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert_eq!(
        (ran.lines()[0]["state"].as_str(), rig.depth("orders-dlq").1),
        (Some("cancelled"), 0)
    );
}

#[test]
fn ctrl_c_on_a_job_that_another_process_runs_says_that_it_goes_on() {
    let rig = Rig::new(600);
    let server = rig.serve();
    let request =
        r#"{"kind":"redrive","queue":"orders-dlq","selection":"all","one_pass":true,"rate":"1"}"#;
    server.call("POST /api/v1/jobs?confirm=true", &[], request);
    interrupt_at(&rig, "nixie redrive orders-dlq --all --yes", "joins it")
        .says(3, "`nixie jobs cancel 1` stops it");
}

#[test]
fn ctrl_c_while_a_sample_is_watched_reports_the_sample() {
    let rig = Rig::new(8);
    let ran = interrupt_at(
        &rig,
        "nixie redrive orders-dlq --all --try 5 --yes --json",
        "Watching",
    );
    assert_eq!((ran.code, ran.lines()[0]["done"].as_u64()), (3, Some(5)));
}

#[test]
fn closing_the_terminal_releases_what_is_held() {
    let rig = Rig::new(600);
    let command = r#"exec script -qc "'$0' redrive orders-dlq --all --yes --rate 2" /dev/null"#;
    let mut terminal = rig.shell(command).spawn().unwrap();
    until(|| rig.depth("orders").0 > 0);
    terminal.kill().and_then(|()| terminal.wait()).unwrap();
    until(|| rig.run("nixie audit").stdout.contains("interrupted"));
    assert_eq!(rig.depth("orders-dlq").1, 0);
}
