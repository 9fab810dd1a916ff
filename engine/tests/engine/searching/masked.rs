use model::{Answer, ErrorKind, Kind, Note, Place, Request};
use nixie_engine::{Config, Engine, config::Mask};
use sandbox::Content;

use super::{search, search_as};
use crate::support::*;

/// The example in docs/security.md.
const EXAMPLE: &str = r#"
paths = ["$..email", "$..card"]
attributes = ["authorization"]
patterns = [
  '[\w.%+-]+@[\w-]+(\.[\w-]+)+',  # Email addresses.
  '\d{4}([ -]?\d{4}){3}\d*',  # Card numbers of 16 digits or more,
  '3\d{3}[ -]?\d{6}[ -]?\d{4,5}',  # and of 14 or 15.
]
"#;

fn masking(settings: &str) -> Config {
    let mask: Mask = toml::from_str(settings).unwrap();
    Config {
        mask,
        ..Config::default()
    }
}

async fn with_customers(rig: &Rig) {
    for body in [
        r#"{"n":1,"customer":{"email":"x","tier":"gold"},"card":{"kind":"visa"},"ref":"S-1"}"#,
        r#"{"n":2,"customer":{"email":"y","tier":"free"},"card":{"kind":"amex"},"ref":"S-2"}"#,
    ] {
        let content = Content::new(body).with("token", "String", "secret");
        rig.sandbox.world().dead_letter("orders", content);
    }
    rig.engine.read_accounts(&operator(), true).await;
    rig.scan("orders-dlq").await;
}

const CUSTOMERS: &str =
    "paths = ['$.customer.email', '$.card']\nattributes = ['Token']\npatterns = ['S-\\d']";

fn delete(query: &str) -> Request {
    Request {
        one_pass: false,
        ..request(Kind::Delete, "orders-dlq", matching(query))
    }
}

#[test]
fn a_query_that_a_mask_leaves_unanswerable_is_refused() {
    rig_with(masking(CUSTOMERS), async |rig| {
        with_customers(&rig).await;
        for query in [
            "$.customer.email!=x",
            "-$.customer.email=x",
            "$.customer.email=x",
            "$.customer.email>\"a\"",
            "$..email!=x",
            "$.*.email~x",
            "$.n=1 OR $.card.kind!=visa",
            "-$.card.kind",
            "attr.token!=secret",
            "$.ref!=S-1",
            "$.ref!=other",
            "-$.customer~x",
            "-visa",
            "S-1",
        ] {
            let refusal = rig.engine.preview(&operator(), delete(query)).await.err();
            assert_eq!(
                refusal.map(|error| error.kind),
                Some(ErrorKind::Invalid),
                "{query}"
            );
        }
        for (query, count) in [
            ("$.customer.tier!=gold", 1),
            ("$.customer.email", 2),
            ("$..tier=gold", 1),
            ("gold", 1),
        ] {
            assert_eq!(
                rig.preview(delete(query)).await.preview.count,
                count,
                "{query}"
            );
        }
    });
}

#[test]
fn a_job_that_reads_as_it_goes_takes_nothing_for_what_a_mask_hides() {
    rig_with(masking(CUSTOMERS), async |rig| {
        with_customers(&rig).await;
        let by_path = request(Kind::Delete, "orders-dlq", matching("$.customer.email!=x"));
        let refusal = rig.engine.preview(&operator(), by_path).await.unwrap_err();
        assert_eq!(refusal.kind, ErrorKind::Invalid);
        rig.run(request(
            Kind::Delete,
            "orders-dlq",
            matching("$.ref!=other"),
        ))
        .await;
        assert_eq!(rig.depth("orders-dlq").0, 2);
    });
}

#[test]
fn text_that_may_be_masked_is_not_said_to_be_missing() {
    rig_with(masking(CUSTOMERS), async |rig| {
        with_customers(&rig).await;
        assert!(matches!(
            search(&rig, "visa").await.answer(),
            Answer::Unknown(_)
        ));
        assert!(matches!(search(&rig, "$.n=3").await.answer(), Answer::No));
        assert!(
            search_as(&rig, &operator(), "$.customer.email=x")
                .await
                .is_err()
        );
    });
}

#[test]
fn the_example_mask_hides_emails_and_cards_wherever_they_stand() {
    rig_with(masking(EXAMPLE), async |rig| {
        for body in [
            r#"{"customers":[{"email":"anna@example.com"}],"cards":["4111 1111 1111 1111"]}"#,
            r#"[{"Customer":{"Email":"Anna.B+x@mail.example.com"},"Card":{"Number":4111111111111111}}]"#,
            "<order><Email>anna@example.com</Email><pan n=\"4111-1111-1111-1111\"/></order>",
            "to=anna%40example.com&pan=378282246311111",
            "Amex 3782 822463 11111 for anna@example.com",
        ] {
            rig.sandbox
                .world()
                .dead_letter("orders", Content::new(body));
        }
        let innocent = r#"{"order":"ORD-48113","at":1798857000123,"on":"2027-01-02"}"#;
        rig.sandbox
            .world()
            .dead_letter("orders", Content::new(innocent));
        rig.scan("orders-dlq").await;
        let shown = messages(&rig.engine, "orders-dlq", Place::Queue)
            .await
            .unwrap();
        for message in &shown {
            let body = message.body.to_lowercase();
            assert!(
                ["anna", "example", "111"]
                    .iter()
                    .all(|it| !body.contains(it)),
                "{body}"
            );
        }
        assert!(shown.iter().any(|message| message.body == innocent));
    });
}

#[test]
fn a_mask_that_is_newer_than_a_note_hides_its_text_and_owner() {
    rig(async |mut rig| {
        rig.fill("orders", 1, 1);
        let cause = rig.causes("orders-dlq").await.remove(0).id;
        let note = Note {
            text: "refund anna@example.com".into(),
            owner: "bob@example.com".into(),
            ..Note::default()
        };
        rig.engine
            .set_note(&operator(), &"orders-dlq".into(), &cause, note)
            .await
            .unwrap();

        let sdk = Some(rig.sandbox.sdk_config());
        rig.engine = Engine::open(masking(EXAMPLE), rig.dir.path(), sdk).unwrap();
        let note = rig.causes("orders-dlq").await.remove(0).note.unwrap();
        assert_eq!([note.text, note.owner], ["refund •••", "•••"]);
    });
}
