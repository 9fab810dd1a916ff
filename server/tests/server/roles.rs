//! Walks every page, server function and API operation with every role. A new one fails here until it has a rule.

use std::collections::BTreeSet;

use model::Role::{self, *};
use sandbox::Content;

use crate::support::*;

const ON: &str = "account=default&name=orders-dlq&back=/";
const UPLOAD: &str =
    "--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\n[\"x\"]\r\n--b--\r\n";

/// A request, its body, and the least role that may make it. `ON` in a body stands for the fields above.
const RULES: &[(&str, &str, Role)] = &[
    ("GET /", "", Viewer),
    ("GET /search?q=card", "", Viewer),
    ("GET /queues/{name}?in=queue", "", Viewer),
    ("GET /queues/{name}/body?m={message}", "", Reader),
    ("GET /queues/{name}/export", "", Reader),
    ("GET /queues/{name}/edit?m={message}", "", Operator),
    ("GET /queues/{name}/send", "", Operator),
    ("POST /queues/{name}/import", UPLOAD, Operator),
    ("GET /jobs", "", Viewer),
    ("GET /jobs/{id}", "", Viewer),
    ("GET /audit", "", Viewer),
    ("GET /functions", "", Viewer),
    ("GET /functions/{name}", "", Viewer),
    ("GET /map", "", Viewer),
    ("GET /checks", "", Viewer),
    ("GET /alerts", "", Viewer),
    ("GET /status", "", Viewer),
    ("GET /metrics", "", Viewer),
    ("POST /actions/check_again", "ON", Viewer),
    // It scans only what the actor may read, which for a viewer is nothing.
    ("POST /actions/scan_all", "ON", Viewer),
    ("POST /actions/scan", "ON", Reader),
    ("POST /actions/triage", "ON", Reader),
    (
        "POST /actions/insights",
        "account=default&name=charge&back=/&since=60",
        Reader,
    ),
    ("POST /actions/preview", "ON&act=delete:all", Operator),
    ("POST /actions/edit", "ON&id={message}&body={}", Operator),
    ("POST /actions/send", "ON&to=orders&body=x", Operator),
    ("POST /actions/confirm", "job=1", Operator),
    ("POST /actions/resume", "job=1", Operator),
    ("POST /actions/cancel", "job=1", Operator),
    ("POST /actions/rate", "job=1&rate=5", Operator),
    ("POST /actions/backlog", "job=1&limit=5", Operator),
    (
        "POST /actions/note",
        "ON&cause={cause}&text=x&owner=y",
        Operator,
    ),
    ("POST /actions/acknowledge", "ON&on=true", Operator),
    ("POST /actions/cancel_move_task", "ON", Operator),
    ("POST /actions/mute", "ON&rule=no-dlq&reason=x", Operator),
    (
        "POST /actions/silence",
        "ON&rule=dlq_growing&hours=1",
        Operator,
    ),
    ("POST /actions/test_alert", "", Operator),
    ("GET /api/v1/queues", "", Viewer),
    ("GET /api/v1/findings", "", Viewer),
    ("GET /api/v1/audit", "", Viewer),
    ("GET /api/v1/jobs", "", Viewer),
    ("GET /api/v1/jobs/{job}", "", Viewer),
    ("GET /api/v1/queues/{queue}/move-tasks", "", Viewer),
    ("POST /api/v1/queues/{queue}/scans", "", Reader),
    ("GET /api/v1/queues/{queue}/messages", "", Reader),
    ("GET /api/v1/queues/{queue}/messages/{message}", "", Reader),
    // It searches only what the actor may read.
    ("GET /api/v1/matches?where=card", "", Viewer),
    ("GET /api/v1/queues/{queue}/export", "", Reader),
    ("GET /api/v1/queues/{queue}/causes", "", Reader),
    ("GET /api/v1/functions/{function}/invocations", "", Reader),
    ("GET /api/v1/jobs/{job}/items", "", Reader),
    (
        "PUT /api/v1/queues/{queue}/causes/{cause}/note",
        "{}",
        Operator,
    ),
    (
        "POST /api/v1/queues/{queue}/messages",
        r#"{"messages":[{"body":"x"}]}"#,
        Operator,
    ),
    ("POST /api/v1/queues/{queue}/imports", "[\"x\"]", Operator),
    (
        "POST /api/v1/queues/{queue}/move-tasks/cancel",
        "",
        Operator,
    ),
    (
        "POST /api/v1/jobs",
        r#"{"kind":"purge","queue":"orders-dlq"}"#,
        Operator,
    ),
    ("POST /api/v1/jobs/{job}/confirm", "{}", Operator),
    ("POST /api/v1/jobs/{job}/resume", "", Operator),
    ("POST /api/v1/jobs/{job}/cancel", "", Operator),
    ("PUT /api/v1/jobs/{job}/rate", r#"{"rate":"5"}"#, Operator),
    (
        "PUT /api/v1/jobs/{job}/backlog",
        r#"{"max_backlog":5}"#,
        Operator,
    ),
];

/// There is no webhook to test, and the job has ended.
fn when_allowed(request: &str) -> &'static [u16] {
    let is_conflict = ["test_alert", "rate", "backlog"]
        .iter()
        .any(|end| request.ends_with(end));
    if is_conflict { &[409] } else { &[200, 303] }
}

struct Team {
    rig: Rig,
    server: Server,
    message: String,
    cause: String,
}

impl Team {
    fn new(more_config: &str) -> Self {
        let rig = Rig::new(0);
        let message = {
            let world = &mut *rig.sandbox.world();
            world.create_queue("other", &[]);
            world.add_trigger("orders", "charge", 1);
            world.log(
                "/aws/lambda/charge",
                "s",
                world.now,
                "t\t11111111-2222-3333-4444-555555555555\tINFO\tSECRET".into(),
            );
            world.dead_letter("orders", Content::new("SECRET gone"));
            world.dead_letter("orders", Content::new(r#"{"card":"SECRET"}"#))
        };
        rig.run("nixie delete orders-dlq --where 'SECRET gone' --yes");
        let cause = rig.run("nixie causes orders-dlq --json").lines()[0]["id"]
            .as_str()
            .unwrap()
            .to_owned();
        rig.configure(&format!("sign_in.tokens = true\n{more_config}"));
        Self {
            server: rig.serve(),
            rig,
            message,
            cause,
        }
    }

    /// Makes every request with a new token, and gives each answer.
    fn walk(&self, token_options: &str) -> Vec<(&'static str, Role, Answer)> {
        let bearer = format!(
            "Bearer {}",
            self.rig
                .run(&format!("nixie token create {token_options}"))
                .stdout
                .trim()
        );
        let call = |request: &str, body: &str| {
            self.server
                .call(request, &[("authorization", &bearer)], body)
        };
        until(|| {
            !call("GET /functions", "").body.contains("Asking AWS")
                && !call("GET /", "").body.contains("Reading the queues")
        });
        let names = [
            ("/functions/{name}", "/functions/charge"),
            ("{name}", "orders-dlq"),
            ("{queue}", "orders-dlq"),
            ("{function}", "charge"),
            ("{id}", "1"),
            ("{job}", "1"),
            ("{cause}", &self.cause),
            ("{message}", &self.message),
            ("ON", ON),
        ];
        let fill = |text: &str| {
            names.iter().fold(text.to_owned(), |text, (name, value)| {
                text.replace(name, value)
            })
        };
        RULES
            .iter()
            .map(|(request, body, role)| (*request, *role, call(&fill(request), &fill(body))))
            .collect()
    }
}

#[test]
fn every_route_has_a_rule_and_every_role_gets_just_that() {
    let team = Team::new("");
    let bearer = format!(
        "Bearer {}",
        team.rig
            .run("nixie token create docs --role viewer")
            .stdout
            .trim()
    );
    let api = team
        .server
        .call(
            "GET /api/v1/openapi.json",
            &[("authorization", &bearer)],
            "",
        )
        .json();
    let operations = api["paths"]
        .as_object()
        .unwrap()
        .iter()
        .flat_map(|(path, methods)| {
            methods
                .as_object()
                .unwrap()
                .keys()
                .map(move |method| format!("{} {path}", method.to_uppercase()))
        });
    let pages = app::routes()
        .into_iter()
        .map(|(path, _)| path)
        .filter(|path| *path != "/actions/{name}")
        .chain(app::action_paths())
        .chain(["/metrics"]);
    let ruled = RULES
        .iter()
        .filter_map(|(request, ..)| request.split('?').next())
        .map(|request| {
            if request.contains("/api/") {
                request
            } else {
                request.split_once(' ').unwrap().1
            }
        });
    assert_eq!(
        ruled.map(String::from).collect::<BTreeSet<_>>(),
        pages.map(String::from).chain(operations).collect()
    );

    for (request, ..) in RULES {
        let answer = team.server.call(request, &[], "");
        assert!(
            answer.status == 401
                || answer.headers["location"]
                    .to_str()
                    .unwrap()
                    .starts_with("/sign-in"),
            "{request}"
        );
    }
    for role in [None, Some(Viewer), Some(Reader), Some(Operator)] {
        for (request, least, answer) in
            team.walk(&role.map_or("nobody".into(), |role| format!("{role} --role {role}")))
        {
            let expected = if role < Some(least) {
                &[403]
            } else {
                when_allowed(request)
            };
            assert!(
                expected.contains(&answer.status),
                "{request} as {role:?}: {} {}",
                answer.status,
                answer.body.rsplit("<main").next().unwrap()
            );
            assert!(
                role >= Some(Reader) || !answer.body.contains("SECRET"),
                "{request} shows a payload to {role:?}"
            );
        }
    }
}

#[test]
fn a_grant_on_other_queues_and_a_counts_only_rule_show_no_payload_and_read_only_changes_nothing() {
    let elsewhere =
        Team::new("[[grant]]\nto = 'token:t'\nrole = 'operator'\nqueues = 'other'").walk("t");
    let counts_only =
        Team::new("[[queue]]\nname = 'orders*'\ncounts_only = true").walk("t --role operator");
    for (request, least, answer) in elsewhere.iter().chain(&counts_only) {
        let expected: &[u16] = match least {
            Viewer => &[200, 303, 403],
            // It is about no queue, so a counts-only rule does not forbid it.
            Operator if request.ends_with("test_alert") => &[403, 409],
            Reader | Operator => &[403],
        };
        assert!(
            expected.contains(&answer.status),
            "{request}: {}",
            answer.status
        );
        assert!(!answer.body.contains("SECRET"), "{request}");
    }
    assert!(
        elsewhere
            .iter()
            .all(|(_, _, answer)| answer.status == 403 || !answer.body.contains("orders-dlq"))
    );
    for (request, least, answer) in Team::new("read_only = true").walk("t --role operator") {
        let expected: &[u16] = if least == Operator {
            &[403]
        } else {
            &[200, 303]
        };
        assert!(
            expected.contains(&answer.status),
            "{request}: {}",
            answer.status
        );
    }
}

#[test]
fn an_edit_takes_the_role_where_the_message_goes_and_may_not_lift_a_mask() {
    let team = Team::new(
        "mask.paths = ['$.card']\n[[grant]]\nto = 'token:narrow'\nrole = 'operator'\nqueues = 'orders-dlq'",
    );
    let quoting =
        Content::new(r#"{"card":"4111-SECRET"}"#).with("ErrorMessage", "String", "bad 4111-SECRET");
    let quoting = team.rig.sandbox.world().dead_letter("orders", quoting);
    team.rig.run("nixie scan orders-dlq");
    let [narrow, wide] = ["narrow", "wide --role operator"].map(|name| {
        format!(
            "Bearer {}",
            team.rig
                .run(&format!("nixie token create {name}"))
                .stdout
                .trim()
        )
    });
    let redrive = |bearer: &str, id: &str, edits: &str| {
        let request = format!(
            r#"{{"kind":"redrive","queue":"orders-dlq","selection":{{"ids":["{id}"]}},"edits":[{edits}],"reason":"card=1234"}}"#
        );
        team.server
            .call("POST /api/v1/jobs", &[("authorization", bearer)], &request)
    };
    let removal = r#"{"remove":"$.card"}"#;
    assert_eq!(
        redrive(&narrow, &team.message, "").json()["reason"],
        "card=•••"
    );
    assert_eq!(
        [&narrow, &wide].map(|bearer| redrive(bearer, &team.message, removal).status),
        [403, 200]
    );
    let plant = |bearer: &String| {
        team.server
            .call(
                "POST /api/v1/queues/orders-dlq/messages",
                &[("authorization", bearer)],
                r#"{"messages":[{"body":"x"}]}"#,
            )
            .status
    };
    assert_eq!([&narrow, &wide].map(plant), [403, 200]);
    assert!(
        redrive(&wide, &quoting, removal).json()["message"]
            .as_str()
            .unwrap()
            .contains("uncover a masked value")
    );
}
