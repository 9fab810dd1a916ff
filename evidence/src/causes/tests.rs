use itertools::Itertools;

use super::*;
use crate::errors::Thrown;

fn signature(message: &str, payload: &str) -> Signature {
    Signature::of(
        &Thrown::new(Some("a.b.Oops"), message),
        Some(&Payload::new(payload)),
    )
}

fn causes(messages: &[&str]) -> Vec<Cause> {
    let mut catalogue = Catalogue::default();
    for (sent_at, message) in (0..).zip(messages) {
        catalogue.add(signature(message, "{}"), sent_at);
    }
    catalogue.causes(|_| None)
}

#[test]
fn errors_that_differ_in_a_variable_are_one_cause() {
    let cases: [(&[&str], &str); 12] = [
        (
            &[
                "Depot Leeds is closed",
                "Depot York is closed",
                "Depot New York is closed",
            ],
            "Depot … is closed",
        ),
        (
            &["Depot Milton Keynes is closed", "Depot Reading is closed"],
            "Depot … is closed",
        ),
        (
            &[
                "Cannot ship to Leeds today",
                "Cannot ship to New York today",
            ],
            "Cannot ship to … today",
        ),
        (
            &[
                "SKU-690: wanted 39, only 4 left in leeds",
                "SKU-404: wanted 7, only 0 left in lyon",
            ],
            "…: wanted …, only … left in …",
        ),
        (
            &[
                "no answer within 500 ms for ORD-7 at 2027-01-02T03:04:05Z",
                "no answer within 503 ms for ORD-8 at 2027-01-03T00:00:00Z",
            ],
            "no answer within … ms for … at …",
        ),
        (
            &[
                "carrier account 'leeds' is suspended",
                "carrier account 'porto' is suspended",
            ],
            "carrier account … is suspended",
        ),
        (
            &[
                "GET https://api.example.com/users/ann failed",
                "GET https://api.example.com/users/bo failed",
            ],
            "GET https://api.example.com/… failed",
        ),
        (
            &[r#"bad record {"who":"ann"}"#, r#"bad record {"who":"bo"}"#],
            "bad record …",
        ),
        (
            &[
                "no rule for kiwi",
                "no rule for plum",
                "no rule for pear",
                "no rule for fig",
            ],
            "no rule for …",
        ),
        (
            &["lines.0.qty: Field required", "lines.3.qty: Field required"],
            "lines[*].qty: Field required",
        ),
        (
            &["customer 404 has left", "customer 77 has left"],
            "customer … has left",
        ),
        (
            &[
                "connect ECONNREFUSED 192.0.2.1:5432",
                "connect ECONNREFUSED 192.0.2.9:5432",
            ],
            "connect ECONNREFUSED …:5432",
        ),
    ];
    for (messages, title) in cases {
        let titles = causes(messages)
            .into_iter()
            .map(|cause| cause.title)
            .collect_vec();
        assert_eq!(titles, [format!("Oops: {title}")]);
    }
}

#[test]
fn errors_that_differ_in_a_code_a_field_or_a_word_are_several() {
    let cases: [&[&str]; 14] = [
        &[
            "Request failed with status code 503",
            "Request failed with status code 404",
            "Request failed with status code 429",
            "Request failed with status code 500",
        ],
        &["HTTP Error 503: no", "HTTP Error 404: no"],
        &["503 from the gateway", "404 from the gateway"],
        &["gateway said 503", "gateway said 404"],
        &[
            "declined with error code 1001",
            "declined with error code 2002",
        ],
        &["payment failed: E1001", "payment failed: E2002"],
        &[
            "declined: card_expired",
            "declined: insufficient_funds",
            "declined: do_not_honor",
            "declined: lost_card",
        ],
        &["rejected (RATE_LIMITED)", "rejected (BAD_ADDRESS)"],
        &[
            "arn:aws:iam::1:role/a may not s3:GetObject on x",
            "arn:aws:iam::1:role/a may not s3:PutObject on x",
        ],
        &[
            "'iban' is a required property",
            "'vat' is a required property",
            "'bic' is a required property",
            "'eori' is a required property",
        ],
        &[
            "Cannot read properties of null (reading 'zip')",
            "Cannot read properties of null (reading 'street')",
        ],
        &["connection refused", "connection reset"],
        &["Depot Leeds is closed", "Depot Leeds is full"],
        &[
            "Lager ist leer",
            "Karte war gesperrt",
            "Konto fehlt noch",
            "Preis zu hoch",
        ],
    ];
    for messages in cases {
        assert_eq!(
            causes(messages).len(),
            messages.len(),
            "{:?}",
            causes(messages)
        );
    }
}

#[test]
fn a_value_of_the_payload_is_a_variable_unless_it_is_a_status() {
    let id = |message, payload| signature(message, payload).id();
    assert_eq!(
        id("XTS is not on the list", r#"{"c":"XTS"}"#),
        id("XXX is not on the list", r#"{"c":"XXX"}"#)
    );
    assert_ne!(
        id("status code 503", r#"{"status":503}"#),
        id("status code 404", r#"{"status":404}"#)
    );
}

#[test]
fn a_title_shows_a_name_only_while_every_message_has_it() {
    assert_eq!(
        causes(&["Depot Leeds is closed"; 2])[0].title,
        "Oops: Depot Leeds is closed"
    );
}

#[test]
fn an_id_stays_as_more_messages_arrive() {
    let arrivals = [
        "no rule for kiwi",
        "Depot York is closed",
        "no rule for plum",
        "no rule for pear",
        "no rule for fig",
        "Depot Hull is closed",
    ];
    let first = causes(&arrivals[..2]);
    for arrived in 2..=arrivals.len() {
        let now = causes(&arrivals[..arrived]);
        assert!(
            first
                .iter()
                .all(|cause| now.iter().any(|it| it.id == cause.id)),
            "{now:?}"
        );
    }
}

#[test]
fn an_error_that_says_little_is_told_apart_by_where_it_was_thrown() {
    let mut catalogue = Catalogue::default();
    for (sent_at, site) in (0..).zip(["Shop.book", "Shop.charge", "Shop.book"]) {
        let error = Thrown {
            site: Some(site.into()),
            ..Thrown::new(Some("java.lang.NullPointerException"), "")
        };
        catalogue.add(Signature::of(&error, None), sent_at);
    }
    let titles = catalogue
        .causes(|_| None)
        .into_iter()
        .map(|cause| cause.title)
        .collect_vec();
    assert_eq!(
        titles,
        [
            "NullPointerException in Shop.book",
            "NullPointerException in Shop.charge"
        ]
    );
}
