use crate::support::*;

#[test]
fn lists_are_paged_and_errors_have_one_shape() {
    let rig = Rig::new(5);
    let server = rig.serve();
    assert_eq!(
        server
            .call("POST /api/v1/queues/orders-dlq/scans", &[], "")
            .json()["seen"],
        5
    );
    let page = |query: &str| {
        let page = server
            .get(&format!(
                "/api/v1/queues/orders-dlq/messages?where=$.n>0&limit=3{query}"
            ))
            .json();
        (
            page["items"].as_array().unwrap().len(),
            page["next_offset"].as_u64(),
        )
    };
    assert_eq!([page(""), page("&offset=3")], [(3, Some(3)), (1, None)]);
    for (request, status) in [
        ("GET /api/v1/jobs/9", 404),
        ("GET /api/v1/nothing", 404),
        ("GET /api/v1/jobs?limit=x", 400),
        ("DELETE /api/v1/jobs", 405),
        ("POST /api/v1/jobs", 400),
    ] {
        let answer = server.call(request, &[], "{");
        assert_eq!(
            (
                answer.status,
                answer
                    .json()
                    .as_object()
                    .unwrap()
                    .keys()
                    .map(String::as_str)
                    .collect()
            ),
            (status, vec!["kind", "message", "remedy"])
        );
    }
}

#[test]
fn an_idempotency_key_makes_one_job() {
    let rig = Rig::new(0);
    let server = rig.serve();
    let send = |body: &str| {
        server.call(
            "POST /api/v1/queues/orders/messages?confirm=true",
            &[("idempotency-key", "k")],
            &format!(r#"{{"messages":[{{"body":"{body}"}}]}}"#),
        )
    };
    assert_eq!(send("a").json()["job"], "1");
    until(|| send("a").json()["state"] == "finished");
    assert_eq!((send("b").status, rig.depth("orders").0), (409, 1));
    assert!(
        server
            .get("/metrics")
            .body
            .contains(r#"nixie_aws_calls_total{account="default",action="sqs:SendMessage"} 1"#)
    );
}

#[test]
fn an_idempotency_key_tells_files_apart_by_their_last_byte() {
    let rig = Rig::new(0);
    let server = rig.serve();
    let import = |last: char| {
        let file = format!("{{\"body\":\"{}{last}\"}}", "x".repeat(100_000));
        server
            .call(
                "POST /api/v1/queues/orders/imports",
                &[("idempotency-key", "k")],
                &file,
            )
            .status
    };
    assert_eq!(['a', 'a', 'b'].map(import), [200, 200, 409]);
}

#[test]
fn a_message_is_found_across_places_and_shown_and_a_misspelt_parameter_is_refused() {
    let rig = Rig::new(5);
    let server = rig.serve();
    until(|| server.get("/api/v1/queues").json()["items"][0]["visible"] == 5);
    assert_eq!(
        server.get("/api/v1/matches?where=n").json()["complete"],
        false
    );
    rig.run("nixie delete orders-dlq --where '$.n<2' --yes");
    rig.run("nixie scan orders-dlq");
    until(|| server.get("/api/v1/matches?where=n").json()["complete"] == true);
    let page = server
        .get("/api/v1/matches?where=n&offset=2&limit=2")
        .json();
    assert_eq!(
        [&page["items"][0]["place"], &page["items"][1]["place"]],
        ["queue", "archive"]
    );
    assert_eq!(page["next_offset"], 4);
    let id = page["items"][1]["id"].as_str().unwrap();
    let shown = server
        .get(&format!(
            "/api/v1/queues/orders-dlq/messages/{id}?from=archive"
        ))
        .json();
    assert_eq!(shown["payload"], page["items"][1]["body"]);
    assert_eq!(
        server
            .get("/api/v1/queues/orders-dlq/messages?wher=acme")
            .json()["kind"],
        "invalid"
    );
}

/// As the console would. The sandbox is not animated, so it runs until it is cancelled.
fn start_move_task(rig: &Rig) {
    let start = engine::http_client().unwrap().post(&rig.endpoint);
    let start = start.header("x-amz-target", "AmazonSQS.StartMessageMoveTask");
    let body = format!(r#"{{"SourceArn":"{}"}}"#, sandbox::queue_arn("orders-dlq"));
    assert_eq!(
        RUNTIME
            .block_on(async { start.body(body).send().await })
            .unwrap()
            .status(),
        200
    );
}

#[test]
fn a_move_task_started_elsewhere_is_listed_and_cancelled() {
    let rig = Rig::new(5);
    let (server, tasks) = (rig.serve(), "/api/v1/queues/orders-dlq/move-tasks");
    rig.run("nixie move-task orders-dlq --cancel")
        .says(0, "No move task is running");
    start_move_task(&rig);
    let listed = rig.run("nixie move-task orders-dlq --list --json").lines();
    assert_eq!(
        (listed[0]["status"].as_str(), listed[0]["total"].as_u64()),
        (Some("RUNNING"), Some(5))
    );
    assert_eq!(server.get(tasks).json()["items"][0], listed[0]);
    rig.run("nixie move-task orders-dlq --cancel --read-only")
        .says(1, "read-only");
    assert_eq!(
        rig.run("nixie move-task orders-dlq --cancel --json")
            .lines()[0]["status"],
        "CANCELLED"
    );
    start_move_task(&rig);
    let cancel =
        || server.call(&format!("POST {tasks}/cancel"), &[], "").json()["cancelled"].as_bool();
    assert_eq!([cancel(), cancel()], [Some(true), Some(false)]);
}

#[test]
fn a_move_task_started_elsewhere_is_not_disturbed_by_a_read_or_by_cancelling_another() {
    let rig = Rig::new(5);
    let mut own = rig
        .shell("nixie move-task orders-dlq --yes")
        .spawn()
        .unwrap();
    until(|| {
        rig.run("nixie jobs --json")
            .stdout
            .contains("SQS has moved")
    });
    own.kill().and_then(|()| own.wait()).unwrap();
    rig.run("nixie move-task orders-dlq --cancel");
    start_move_task(&rig);
    assert_eq!(
        rig.run("nixie jobs cancel 1 --json").lines()[0]["state"],
        "cancelled"
    );
    for read in [
        "scan orders-dlq",
        "redrive orders-dlq --all --dry-run",
        "delete orders-dlq --all --yes",
    ] {
        rig.run(&format!("nixie {read}"))
            .says(1, "An SQS move task is emptying orders-dlq");
    }
    assert!(!rig.sandbox.world().calls.contains_key("ReceiveMessage"));
}

#[test]
fn each_body_is_in_the_openapi_document_and_a_missing_or_misspelt_field_is_refused() {
    let rig = Rig::new(1);
    let server = rig.serve();
    let api = server.get("/api/v1/openapi.json").json();
    let without_body = api["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, methods)| {
            ["post", "put"].iter().any(|method| {
                methods
                    .get(method)
                    .is_some_and(|call| call["requestBody"].is_null())
            })
        });
    assert_eq!(
        Vec::from_iter(without_body.filter_map(|(path, _)| path.rsplit('/').next())),
        ["cancel", "cancel", "scans"]
    );
    for (request, body) in [
        (
            "jobs",
            r#"{"queue":"orders-dlq","selection":"all","one_pass":true}"#,
        ),
        (
            "queues/orders/messages",
            r#"{"messages":[{"body":"x","atributes":{}}]}"#,
        ),
        (
            "queues/orders/messages",
            r#"{"messages":[["x",{},null,null,null]]}"#,
        ),
        (
            "jobs",
            r#"{"kind":"delete","queue":"orders-dlq","one_pass":true,"selection":{"where":"x"},"selection":"all"}"#,
        ),
        ("jobs/1/confirm", "try_first=true"),
        ("jobs/1/resume", r#"{"rat":"max"}"#),
    ] {
        assert_eq!(
            server
                .call(&format!("POST /api/v1/{request}"), &[], body)
                .json()["kind"],
            "invalid",
            "{body}"
        );
    }
    rig.run("nixie delete orders-dlq --id absent --yes");
    assert_eq!(
        server
            .call("POST /api/v1/jobs/1/resume", &[], r#"{"rate":"7"}"#)
            .json()["rate"],
        "7"
    );
}

#[test]
fn pages_tell_no_match_from_not_knowing() {
    let rig = Rig::new(5);
    let server = rig.serve();
    let says = |path: &str, words: &str| server.get(path).body.contains(words);
    let processed = "It may have been processed";
    until(|| says("/search?q=nobody", "It has not been scanned"));
    assert!(!says("/search?q=nobody", processed));

    server.call("POST /actions/scan_all", &[], "back=/");
    until(|| says("/search?q=nobody", processed));
    assert!(!says("/search?q=gruop:eu", processed));
    let list = "/queues/orders-dlq";
    assert!(says(&format!("{list}?q=nobody"), "None of the 5 messages"));
    assert!(says(&format!("{list}?page=9"), "past the end"));
    until(|| {
        says(
            &format!("{list}?q=n&cause=deadbeef"),
            "5 messages under other causes",
        )
    });
    assert!(says(
        &format!("{list}?q=sent%3E2020-01-02+10:00&zone=60"),
        "sent&gt;2020-01-02 10:00+01:00"
    ));

    rig.sandbox.world().queues.remove("orders-dlq");
    rig.sandbox.world().create_pair("orders", "orders-dlq", 5);
    rig.sandbox
        .world()
        .dead_letter("orders", sandbox::Content::new("nobody"));
    until(|| says(list, "some of those may be gone"));
    assert!(!says("/search?q=nobody", processed));
    for path in [
        "matches",
        "queues/orders-dlq/messages",
        "queues/orders-dlq/causes",
    ] {
        let answer = server.get(&format!("/api/v1/{path}?where=nobody")).json();
        assert_eq!(answer["complete"], false, "{path}");
        assert!(answer["unknown"][0]["remedy"].is_string(), "{path}");
    }
}
