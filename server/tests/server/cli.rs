use sandbox::Content;
use serde_json::json;

use crate::support::*;

#[test]
fn json_lines_have_the_documented_fields() {
    let rig = Rig::new(0);
    let id = rig.sandbox.world().dead_letter(
        "orders",
        Content::new("{\"a\": 1}").with("tenant", "String", "acme"),
    );
    let has = |line: &str, fields: serde_json::Value| {
        let ran = rig.run(&format!("nixie --json {line}"));
        let found = ran.lines().iter().any(|line| {
            fields
                .as_object()
                .unwrap()
                .iter()
                .all(|(key, value)| line.get(key) == Some(value))
        });
        assert!(ran.code == 0 && found, "{line}: {ran:?}");
    };
    has(
        "queues",
        json!({"name": "orders", "visible": 0, "in_flight": 0, "delayed": 0, "dead_letter_queue": "orders-dlq"}),
    );
    has(
        "scan orders-dlq",
        json!({"seen": 1, "expected": 1, "complete": true}),
    );
    has(
        "messages orders-dlq --where -zeta",
        json!({"id": id, "body": "{\"a\": 1}", "group": null, "attributes": {"tenant": {"DataType": "String", "StringValue": "acme"}}}),
    );
    has(
        "causes orders-dlq",
        json!({"title": "No evidence: {a}", "count": 1, "evidence": "none"}),
    );
    has("find acme", json!({"queue": "orders-dlq", "id": id}));
    has(
        &format!(
            "delete {} --id {id} --yes",
            sandbox::queue_arn("orders-dlq")
        ),
        json!({"job": "1", "done": 1, "failed": 0, "not_found": 0, "maybe_duplicated": 0}),
    );
    has(
        "find acme",
        json!({"queue": "orders-dlq", "place": "archive", "id": id}),
    );
    has("restore 1 --yes", json!({"done": 1}));
    has(
        &format!(
            "redrive {}/000000000000/orders-dlq --all --yes --rate max",
            rig.endpoint
        ),
        json!({"done": 1}),
    );
    has(
        "jobs",
        json!({"job": "1", "kind": "delete", "queue": "orders-dlq", "state": "finished"}),
    );
}

#[test]
fn exit_statuses_say_how_much_was_done() {
    let rig = Rig::new(3);
    rig.run("nixie redrive orders-dlq --all")
        .says(2, "no terminal");
    rig.run("nixie redrive orders-dlq --yes")
        .says(2, "Add --all");
    rig.run("nixie redrive orders-dlq --where 'age>x' --yes")
        .says(2, "mistake at character 1");
    rig.run("nixie scan orders")
        .says(2, "push healthy messages");
    rig.run("nixie redrive orders-dlq --all --dry-run")
        .says(0, "Redrive 3 messages to orders");
    rig.run("nixie --read-only delete orders-dlq --all --yes")
        .says(1, "read-only");
    rig.run("nixie delete orders-dlq --id absent --yes")
        .says(1, "not in the queue");
    assert_eq!(
        (
            rig.run("nixie delete orders-dlq --where nobody --yes").code,
            rig.depth("orders-dlq")
        ),
        (0, (3, 0))
    );
    rig.sandbox.world().faults.refuse = Some(Box::new(|action, content| {
        action == "SendMessageBatch" && content.body.contains('1')
    }));
    rig.run("nixie redrive orders-dlq --all --yes")
        .says(3, "InvalidParameterValue");
    rig.run("nixie redrive orders-dlq --all --yes")
        .says(1, "InvalidParameterValue");
    rig.sandbox.world().add_trigger("orders", "slow", 1);
    rig.sandbox
        .world()
        .add_function(
            "slow",
            sandbox::consumer::Function::new(Default::default(), Default::default(), |_, _| {
                sandbox::consumer::Verdict::Ok
            }),
        )
        .timeout = 60;
    rig.run("nixie check").says(3, "1 error");
}

#[test]
fn terminal_escapes_stay_text() {
    let rig = Rig::new(0);
    let hostile = "\u{1b}]0;title\u{7}\u{9b}31m\u{202e}";
    let id = rig.sandbox.world().dead_letter(
        "orders",
        Content::new(hostile).with("ErrorMessage", "String", hostile),
    );
    for command in [
        "messages orders-dlq",
        "causes orders-dlq",
        "causes orders-dlq --markdown",
        &format!("show orders-dlq {id}"),
        "messages orders-dlq --json",
    ] {
        let ran = rig.run(&format!("nixie {command}"));
        assert!(
            ran.stdout.contains("\\u001b")
                && !ran.stdout.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
            "{ran:?}"
        );
    }
    assert_eq!(
        rig.run("nixie messages orders-dlq --json").lines()[0]["body"],
        hostile
    );
}

#[test]
fn equal_names_in_two_accounts_never_mix_and_one_failing_does_not_stop_the_other() {
    let (rig, other) = (Rig::new(2), Rig::new(5));
    let accounts = [
        ("staging", &*rig.endpoint, false),
        ("live", &other.endpoint, true),
        ("down", "http://127.0.0.1:9", false),
    ];
    rig.configure(
        &accounts
            .map(|(name, url, production)| {
                format!(
                    "[[account]]\nname = '{name}'\nendpoint = '{url}'\nproduction = {production}\n"
                )
            })
            .concat(),
    );
    rig.run("nixie queues")
        .says(3, "The account down could not be read");
    rig.run("nixie check").says(3, "The account down");
    rig.run("nixie jobs --account typo")
        .says(2, "staging, live, down");
    rig.run("nixie scan orders-dlq").says(2, "--account");
    assert!(
        rig.serve()
            .get("/queues/orders-dlq")
            .body
            .contains(r#"href="/queues/orders-dlq?account=live""#)
    );
    assert_eq!(
        rig.run("nixie messages orders-dlq --json --account staging")
            .lines()
            .len(),
        2
    );
    rig.run("nixie redrive orders-dlq --all --yes --account live")
        .says(0, "PRODUCTION (live)");
    assert_eq!(
        rig.run("nixie messages orders-dlq --json --account staging")
            .lines()
            .len(),
        2
    );
    assert_eq!((rig.depth("orders-dlq").0, other.depth("orders").0), (2, 5));
    rig.run("nixie jobs resume 1 --yes --account staging")
        .says(2, "Job 1 is in live");
    assert!(rig.run("nixie jobs").stdout.contains("orders-dlq (live)"));
    assert_eq!(
        (
            rig.run("nixie jobs --json --account staging").stdout,
            rig.run("nixie doctor --account staging").code
        ),
        (String::new(), 0)
    );
}

#[test]
fn a_deleted_queues_custody_still_makes_its_name_ambiguous() {
    let (rig, other) = (Rig::new(2), Rig::new(5));
    let live = format!(
        "[[account]]\nname = 'live'\nendpoint = '{}'",
        other.endpoint
    );
    rig.configure(&format!(
        "durable_data_dir = true\n[[account]]\nname = 'staging'\n{live}"
    ));
    assert_eq!(
        rig.run("nixie custody take orders-dlq --all --yes --account staging")
            .code,
        0
    );
    rig.sandbox.world().queues.remove("orders-dlq");
    rig.run("nixie erase orders-dlq --from custody --all --yes")
        .says(2, "--account");
    assert_eq!(
        rig.run("nixie messages orders-dlq --from custody --json --account staging")
            .lines()
            .len(),
        2
    );
}

#[test]
fn an_arn_or_url_finds_its_account_while_others_are_down() {
    let rig = Rig::new(2);
    let down = "endpoint = 'http://127.0.0.1:9'";
    rig.configure(&format!(
        "[[account]]\nname = 'far'\nregion = 'us-east-2'\n{down}\n\
         [[account]]\nname = 'other'\nrole_arn = 'arn:aws:iam::111111111111:role/nixie'\n{down}\n\
         [[account]]\nname = 'live'"
    ));
    for address in [
        "arn:aws:sqs:eu-west-1:000000000000:orders-dlq",
        "https://sqs.eu-west-1.amazonaws.com/000000000000/orders-dlq",
    ] {
        assert_eq!(
            rig.run(&format!("nixie messages {address} --json"))
                .lines()
                .len(),
            2
        );
    }
}

#[test]
fn a_backup_taken_while_serving_opens_whole() {
    let rig = Rig::new(4);
    let _server = rig.serve();
    rig.run("nixie delete orders-dlq --all --yes");
    rig.run("nixie serve --listen 127.0.0.1:0")
        .says(1, "Another Nixie server");
    std::fs::create_dir(rig.home.path().join("new")).unwrap();
    rig.run("nixie backup empty.db --data-dir typo")
        .says(2, "no store in typo");
    assert_eq!(rig.run("nixie backup new/nixie.db").code, 0);
    assert_eq!(
        (
            rig.run("nixie restore 1 --yes --data-dir new").code,
            rig.depth("orders-dlq").0
        ),
        (0, 4)
    );
}

#[test]
fn masks_hide_values_everywhere_and_a_redrive_sends_the_truth() {
    let rig = Rig::new(0);
    rig.configure("mask.paths = ['$.card', '$.address']\njson_logs = true");
    let id = rig.sandbox.world().dead_letter(
        "orders",
        Content::new(r#"{"card":"4111-SECRET","address":"High St, SECRET Town","n":1}"#),
    );
    {
        let world = &mut *rig.sandbox.world();
        world.add_trigger("orders", "charge", 1);
        for line in [
            "START RequestId: r Version: 1",
            &format!(r#"{id} {{"card":"4111-SECRET"}}"#),
            "[ERROR] Declined: card 4111-SECRET for address: High St, SECRET Town\nTraceback",
            "REPORT RequestId: r\tDuration: 1 ms",
        ] {
            world.log("/aws/lambda/charge", "s", world.now, line.into());
        }
    }
    let server = rig.serve();
    for command in [
        "messages orders-dlq",
        "export orders-dlq",
        "causes orders-dlq",
        &format!("show orders-dlq {id}"),
        "redrive orders-dlq --all --set '$.n=2' --dry-run",
    ] {
        let ran = rig.run(&format!("nixie {command}"));
        assert!(
            ran.code == 0 && !format!("{ran:?}").contains("SECRET"),
            "{ran:?}"
        );
    }
    assert!(
        !server
            .get("/queues/orders-dlq?by=$.card")
            .body
            .contains("SECRET")
    );
    assert_eq!(
        rig.run("nixie messages orders-dlq --json --where 4111")
            .stdout,
        ""
    );
    rig.run("nixie export orders-dlq > masked.jsonl");
    rig.run("nixie import orders masked.jsonl --yes")
        .says(2, "masked export");
    server.call(
        "POST /api/v1/jobs?confirm=true",
        &[],
        r#"{"kind":"redrive","queue":"orders-dlq","selection":"all","edits":[{"set":{"path":"$.n","value":"2"}}]}"#,
    );
    server.call(
        "POST /actions/mute",
        &[],
        "account=default&name=orders&back=/&rule=no-dlq&reason=card%3D4111-SECRET",
    );
    rig.run("nixie token create shipped");
    until(|| {
        ["1 done", "check:no-dlq", "shipped"]
            .iter()
            .all(|entry| server.log.lock().unwrap().contains(entry))
    });
    assert_eq!(
        rig.sandbox
            .world()
            .queue("orders")
            .messages()
            .next()
            .unwrap()
            .content
            .body,
        r#"{"card":"4111-SECRET","address":"High St, SECRET Town","n":2}"#
    );
    let log = server.log.lock().unwrap();
    assert!(
        !log.contains("SECRET")
            && log
                .lines()
                .all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok())
    );
}

#[test]
fn a_job_can_be_restored_after_its_account_is_given_a_name() {
    let rig = Rig::new(3);
    rig.run("nixie delete orders-dlq --all --yes")
        .says(0, "Delete about 3");
    rig.configure("[[account]]\nname = \"live\"");
    assert_eq!(
        (
            rig.run("nixie restore 1 --yes").code,
            rig.depth("orders-dlq")
        ),
        (0, (3, 0))
    );
    rig.run("nixie note orders-dlq deadbeef typo")
        .says(2, "has no cause deadbeef");
}

#[test]
fn the_list_of_queues_shows_what_is_in_custody() {
    let rig = Rig::new(3);
    rig.configure("durable_data_dir = true");
    assert_eq!(rig.run("nixie custody take orders-dlq --all --yes").code, 0);
    let queues = rig.run("nixie --json queues").lines();
    let dlq = queues
        .iter()
        .find(|queue| queue["name"] == "orders-dlq")
        .unwrap();
    assert_eq!(
        (&dlq["visible"], &dlq["in_custody"]),
        (&json!(0), &json!(3))
    );
}

#[test]
fn an_accounts_profile_beats_the_environment() {
    let rig = Rig::new(1);
    std::fs::create_dir(rig.home.path().join(".aws")).unwrap();
    let profile = "[profile live]\nregion = us-east-2\naws_access_key_id = profiled\naws_secret_access_key = test";
    std::fs::write(rig.home.path().join(".aws/config"), profile).unwrap();
    rig.configure(
        "account = [{name = 'live', profile = 'live'}, {name = 'lost', profile = 'typo'}]",
    );
    rig.run("nixie delete orders-dlq --all --dry-run --account live")
        .says(0, "us-east-2");
    assert_eq!(
        rig.sandbox.world().signers.iter().collect::<Vec<_>>(),
        ["profiled"]
    );
    rig.run("nixie queues --account lost").says(1, "typo");
}

#[test]
fn a_url_of_another_accounts_queue_is_not_taken_for_this_ones() {
    let rig = Rig::new(1);
    let ran = rig.run(&format!(
        "nixie delete {}/111111111111/orders-dlq --all --yes",
        rig.endpoint
    ));
    assert!(ran.code != 0 && rig.depth("orders-dlq").0 == 1, "{ran:?}");
}

#[test]
fn the_read_only_flag_covers_tokens_and_the_policy() {
    let rig = Rig::new(0);
    rig.run("nixie --read-only token create t --role operator")
        .says(1, "changes nothing");
    let policy = rig
        .run("nixie --read-only iam-policy --with purge,kms")
        .stdout;
    assert!(
        !policy.contains("PurgeQueue") && policy.contains("kms:Decrypt"),
        "{policy}"
    );
}
