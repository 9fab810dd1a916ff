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
