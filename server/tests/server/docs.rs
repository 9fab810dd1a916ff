//! Runs the commands and loads the configuration that the docs show.

use std::{fs, path::Path};

use crate::support::*;

/// Each fenced block in this language.
fn blocks(language: &str) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut pages: Vec<_> = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")])
        .collect();
    pages.sort();
    let texts = pages
        .iter()
        .filter_map(|page| fs::read_to_string(page).ok());
    texts
        .flat_map(|text| {
            text.split("```")
                .filter_map(|block| {
                    block
                        .strip_prefix(&format!("{language}\n"))
                        .map(String::from)
                })
                .collect::<Vec<_>>()
        })
        .collect()
}

#[test]
fn the_example_configuration_loads_and_the_policy_is_current() {
    let rig = Rig::new(0);
    assert_eq!(
        rig.run("nixie iam-policy --json").lines()[0],
        serde_json::from_str::<serde_json::Value>(&blocks("json")[0]).unwrap()
    );
    for toml in blocks("toml")
        .iter()
        .map(String::as_str)
        .chain([include_str!("../../../packaging/nixie.toml")])
    {
        rig.configure(toml);
        rig.run("nixie iam-policy").says(0, "");
    }
}

#[test]
fn the_example_commands_work_on_the_demo_shop() {
    let rig = Rig::new(0);
    rig.sandbox.world().queues.clear();
    sandbox::shop::open(&mut rig.sandbox.world());
    RUNTIME.block_on(async { rig.sandbox.animate() });
    rig.configure("durable_data_dir = true");
    let first =
        |line: &str, field: &str| rig.run(line).lines()[0][field].as_str().unwrap().to_owned();
    let server = rig.serve();
    let values = [
        ("CAUSE", first("nixie causes orders-dlq --json", "id")),
        (
            "MESSAGE",
            first("nixie messages refund-failures --json", "id"),
        ),
        (
            "JOB",
            first("nixie delete loyalty-dlq --all --yes --json", "job"),
        ),
        ("$NIXIE", server.url.clone()),
        ("curl", "curl --silent --fail".into()),
    ];
    let examples = blocks("sh").concat();
    for example in examples
        .lines()
        .filter(|line| line.starts_with("nixie ") || line.starts_with("curl "))
    {
        let line = values
            .iter()
            .fold(example.to_owned(), |line, (name, value)| {
                line.replace(name, value)
            });
        let changes = [
            "redrive",
            "import",
            "copy",
            "send",
            "custody",
            "restore",
            "trigger",
            "jobs resume",
        ]
        .iter()
        .any(|verb| line.starts_with(&format!("nixie {verb} ")));
        let ran = rig.run(&if changes {
            format!("{line} --yes")
        } else {
            line
        });
        assert!(
            ran.code == 0
                || (ran.code == 3 && ["check", "find"].iter().any(|verb| example.contains(verb))),
            "{example}: {ran:?}"
        );
        // The API answers as soon as a job starts, and the next example may choose the same messages.
        until(|| {
            !server
                .get("/api/v1/jobs")
                .body
                .contains(r#""state":"running""#)
        });
    }
}
