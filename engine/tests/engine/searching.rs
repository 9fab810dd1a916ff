//! "No match" needs a whole, current look, and nobody sees or reads more than their role allows.

mod everywhere;
mod masked;
mod roles;

use model::{Actor, ErrorKind, HitsWanted, Kind, Note, Place, Request, Search, Selection};
use sandbox::Content;

use crate::support::*;

async fn search_as(rig: &Rig, actor: &Actor, text: &str) -> model::Result<Search> {
    let everything = HitsWanted::Rows(0..usize::MAX);
    rig.engine
        .search_everywhere(actor, text, everything, PATIENT)
        .await
}

async fn search(rig: &Rig, text: &str) -> Search {
    search_as(rig, &operator(), text).await.unwrap()
}

#[test]
fn a_url_means_a_queue_only_in_the_region_that_it_names() {
    rig(async |rig| {
        rig.fill("orders", 1, 1);
        rig.run(request(Kind::Delete, "orders-dlq", Selection::All))
            .await;
        let elsewhere = Some(ErrorKind::NotFound);
        let unknown = Some(ErrorKind::Invalid);
        let hosts = [
            ("sqs.REGION.amazonaws.com", None, elsewhere),
            ("sqs.REGION.amazonaws.com.cn:443", None, elsewhere),
            ("REGION.queue.amazonaws.com", None, elsewhere),
            ("sqs-fips.REGION.amazonaws.com", None, elsewhere),
            ("sqs.REGION.api.aws", None, elsewhere),
            (
                "vpce-0a1b-c2d3.sqs.REGION.vpce.amazonaws.com",
                None,
                elsewhere,
            ),
            ("queue.amazonaws.com", elsewhere, elsewhere),
            ("sqs.amazonaws.com", unknown, unknown),
            ("Queues.REGION.API.AWS", unknown, unknown),
            ("localhost:4566", None, None),
        ];
        for (host, here, there) in hosts {
            for (region, expected) in [("eu-west-1", here), ("us-gov-west-1", there)] {
                let host = host.replace("REGION", region);
                let url = format!("https://{host}/000000000000/orders-dlq");
                let purge = Request::new(Kind::Purge, &url.as_str().into());
                let purge = rig.engine.preview(&operator(), purge).await;
                assert_eq!(purge.err().map(|error| error.kind), expected, "{url}");
                let archive = messages(&rig.engine, &url, Place::Archive).await;
                assert_eq!(archive.err().map(|error| error.kind), expected, "{url}");
            }
        }
    });
}

#[test]
fn a_note_never_replaces_one_that_its_writer_has_not_read() {
    rig(async |rig| {
        rig.sandbox.world().dead_letter("orders", Content::new("x"));
        let cause = rig.causes("orders-dlq").await.remove(0).id;
        let save = async |text: &str, revision| {
            let note = Note {
                text: text.into(),
                revision,
                ..Note::default()
            };
            rig.engine
                .set_note(&operator(), &"orders-dlq".into(), &cause, note)
                .await
        };
        save("do not redrive", Some(0)).await.unwrap();
        let refusal = save("safe", Some(0)).await.unwrap_err();
        assert_eq!(refusal.kind, ErrorKind::Conflict);
        assert!(refusal.message.contains("do not redrive"));

        let note = rig.causes("orders-dlq").await.remove(0).note.unwrap();
        assert_eq!(note.text, "do not redrive");
        save("", note.revision).await.unwrap();
        save("first again", Some(0)).await.unwrap();
        assert!(save("late", note.revision).await.is_err());
        save("from a script", None).await.unwrap();
    });
}
