//! Masks in what is made from a message: its cause, its evidence and the preview of an edit.

use model::{Edit, Kind, Place, Request, Selection};
use nixie_engine::{Config, config::Mask};
use sandbox::Content;
use serde_json::json;

use crate::support::*;

fn masking(test: impl AsyncFnOnce(Rig)) {
    rig_with(
        Config {
            mask: Mask {
                paths: vec!["$.private".into()],
                ..Mask::default()
            },
            ..Config::default()
        },
        test,
    );
}

#[test]
fn errors_that_quote_masked_values_are_one_cause_with_no_scrap_of_them() {
    masking(async |rig| {
        rig.sandbox.world().add_trigger("orders", "ship", 1);
        let values = [
            "14 SECRET Street, 10119 SECRET",
            "Ann O'SECRET",
            "Flat SECRET\nSECRET Street",
        ];
        let ids = values.map(|value| {
            let world = &mut *rig.sandbox.world();
            let id = world.dead_letter(
                "orders",
                Content::new(json!({"private": value}).to_string()),
            );
            let mut log = |line: &str| world.log("/aws/lambda/ship", "s", world.now, line.into());
            log(&format!("START RequestId: {id} Version: 1"));
            log(&format!("processing {id}"));
            serde_json::to_string_pretty(&json!({"private": {"other": "SECRET"}}))
                .unwrap()
                .lines()
                .for_each(&mut log);
            value.lines().for_each(&mut log);
            log(&format!(
                "[ERROR] ValueError: Cannot ship to {value}\nTraceback"
            ));
            log(&format!("REPORT RequestId: {id}\tDuration: 1 ms"));
            id
        });
        sleep(1).await;
        let causes = rig.causes("orders-dlq").await;
        let titles: Vec<_> = causes
            .iter()
            .map(|cause| (&*cause.title, cause.count))
            .collect();
        assert_eq!(titles, [("ValueError: Cannot ship to …", 3)]);
        for id in ids {
            let detail = rig
                .engine
                .message(
                    &operator(),
                    &"orders-dlq".into(),
                    Place::Queue,
                    &id,
                    PATIENT,
                )
                .await
                .unwrap();
            assert!(
                detail.attempts.len() == 1 && !format!("{detail:?}").contains("SECRET"),
                "{detail:?}"
            );
        }
    });
}

#[test]
fn the_preview_of_an_edit_shows_only_that_edit() {
    masking(async |rig| {
        rig.sandbox.world().dead_letter(
            "orders",
            Content::new(r#"{"amount":1234,"private":"123","tax":null}"#),
        );
        rig.scan("orders-dlq").await;
        let edits = vec![Edit::Set {
            path: "$.tax".into(),
            value: "0".into(),
        }];
        let job = rig
            .preview(Request {
                edits,
                one_pass: false,
                ..request(Kind::Redrive, "orders-dlq", Selection::All)
            })
            .await;
        let mut lines = rig
            .engine
            .diffs(&operator(), &job)
            .await
            .unwrap()
            .remove(0)
            .lines;
        lines.retain(|(sign, _)| *sign != ' ');
        assert_eq!(
            lines,
            [
                ('-', r#"  "tax": null"#.into()),
                ('+', r#"  "tax": 0"#.into())
            ]
        );
    });
}

#[test]
fn an_error_that_quotes_a_whole_batch_loses_every_value_and_keeps_its_type() {
    masking(async |rig| {
        {
            let world = &mut *rig.sandbox.world();
            world.add_trigger("orders", "ship", 10);
            let ids = ["Tim", "Sarah", "Olga"].map(|name| {
                world.dead_letter("orders", Content::new(json!({"private": name}).to_string()))
            });
            for line in [
                "START RequestId: r Version: 1",
                &format!("processing {}", ids.join(" ")),
                "[ERROR] TimeoutError: no answer for Tim, Sarah, Olga\nTraceback",
                "REPORT RequestId: r\tDuration: 1 ms",
            ] {
                world.log("/aws/lambda/ship", "s", world.now, line.into());
            }
        }
        sleep(1).await;
        let titles: Vec<_> = rig
            .causes("orders-dlq")
            .await
            .into_iter()
            .map(|cause| cause.title)
            .collect();
        assert_eq!(titles, ["TimeoutError: no answer for …"]);
    });
}
