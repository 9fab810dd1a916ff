//! Each fault says what happened and what to do.

use crate::support::*;

#[test]
fn a_command_names_what_is_missing() {
    let rig = Rig::new(0);
    rig.run("unset AWS_ACCESS_KEY_ID; nixie queues")
        .says(1, "No AWS credentials were found");
    rig.run("unset AWS_REGION; nixie queues")
        .says(1, "Set AWS_REGION");
    rig.run("export AWS_ENDPOINT_URL=http://127.0.0.1:9; nixie queues")
        .says(1, "Could not reach AWS");
    rig.run("nixie scan absent")
        .says(1, "does not know the queue absent");
    rig.run("nixie invocations absent")
        .says(1, "the log group /aws/lambda/absent");
    rig.run(&format!(
        "nixie serve --listen {}",
        rig.endpoint.trim_start_matches("http://")
    ))
    .says(1, "choose another with --listen");
    rig.sandbox
        .world()
        .faults
        .errors
        .insert("ListFunctions".into(), "AccessDeniedException".into());
    let doctor = rig.run("nixie doctor");
    assert!(
        doctor.code == 3 && doctor.stdout.contains("Allow lambda:ListFunctions"),
        "{doctor:?}"
    );
    rig.configure("\nread_olny = true");
    rig.run("nixie queues")
        .says(2, "line 2: unknown field `read_olny`");
}

#[test]
fn the_server_recovers_without_a_restart() {
    let rig = Rig::new(7);
    let server =
        Server::start(rig.shell(
            "unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY; nixie serve --listen 127.0.0.1:0",
        ));
    let shows = |words: &str| until(|| server.get("/").body.contains(words));
    shows("No AWS credentials were found");
    assert!(!server.get("/").body.contains("There are no queues"));
    rig.sandbox
        .world()
        .faults
        .errors
        .insert("*".into(), "ExpiredToken".into());
    std::fs::create_dir(rig.home.path().join(".aws")).unwrap();
    std::fs::write(
        rig.home.path().join(".aws/credentials"),
        "[default]\naws_access_key_id=test\naws_secret_access_key=test",
    )
    .unwrap();
    shows("credentials have expired");
    rig.sandbox.world().faults.errors.clear();
    shows("Triage orders-dlq");
    rig.sandbox.world().queues.remove("orders");
    until(|| server.get("/queues/orders").status == 404);
}

#[test]
fn the_overview_keeps_its_last_row_fresh_and_names_a_denied_count() {
    let rig = Rig::new(0);
    for n in 0..45 {
        rig.sandbox
            .world()
            .create_pair(&format!("q{n}"), &format!("q{n}-dlq"), 5);
    }
    let server = rig.serve();
    let shows = |words: &str| until(|| server.get("/").body.contains(words));
    shows("No DLQ has");
    for _ in 0..777 {
        rig.sandbox.world().send("q9", sandbox::Content::new("x"));
    }
    shows(">777<");
    rig.sandbox
        .world()
        .faults
        .errors
        .insert("GetQueueAttributes".into(), "AccessDenied".into());
    shows("Allow sqs:GetQueueAttributes");
    assert!(!server.get("/").body.contains("No DLQ has"));
    for page in ["/map", "/alerts", "/checks?q=denied"] {
        assert!(
            server
                .get(page)
                .body
                .contains("Allow sqs:GetQueueAttributes"),
            "{page}"
        );
    }
}

#[test]
fn a_damaged_store_fails_the_doctor_and_the_readiness_check() {
    let rig = Rig::new(300);
    assert_eq!(
        rig.run("nixie delete orders-dlq --all --yes --data-dir data")
            .code,
        0
    );
    let data = rig.home.path().join("data");
    std::fs::write(data.join("cache.db"), "garbage ".repeat(5000)).unwrap();
    rig.run("nixie doctor --data-dir data")
        .says(0, "being rebuilt");

    let mut bytes = std::fs::read(data.join("nixie.db")).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..].fill(0x5a);
    std::fs::write(data.join("nixie.db"), bytes).unwrap();
    rig.run("nixie doctor --data-dir data")
        .says(1, "nixie.db is damaged");
    let server = Server::start(rig.shell("nixie serve --listen 127.0.0.1:0 --data-dir data"));
    until(|| server.get("/readyz").status == 503);
    assert_eq!(server.get("/healthz").status, 200);
    assert!(server.get("/status").body.contains("nixie.db is damaged"));
}
