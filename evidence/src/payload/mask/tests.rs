use serde_json::json;

use super::*;
use crate::payload::decode::tests::{gzip64, sns};

fn masks() -> Masks {
    let config = MaskSettings {
        paths: vec!["$.card.number".into()],
        attributes: vec!["token".into()],
        patterns: vec![r"\S+@\S+".into()],
    };
    Masks::new(&config).unwrap()
}

#[test]
fn masks_reach_through_every_envelope() {
    let body = sns(&gzip64(
        br#"{"card":{"number":4111111111111111},"to":"a\u0040b.example","n":1}"#,
    ));
    let attributes = [
        ("token", "s3cret"),
        ("ErrorMessage", "4111111111111111 declined"),
    ]
    .map(|(k, v)| (k.into(), Attribute::new("String", v)));
    let masked = masks().message(Message {
        body,
        attributes: attributes.into(),
        ..Message::default()
    });
    assert_eq!(
        decode(&masked.body).payload,
        r#"{"card":{"number":"•••"},"to":"•••","n":1}"#
    );
    assert_eq!(
        (
            masked.attribute("token"),
            masked.attribute("ErrorMessage"),
            masked.masked
        ),
        (Some(MASK), Some("••• declined"), true)
    );
}

#[test]
fn masks_reach_keys_groups_and_an_envelopes_json_error() {
    let body = r#"{"requestContext":{"functionArn":"f"},"requestPayload":{"card":{"number":["4111","•"]},"a@b.example":1},"responsePayload":{"errorMessage":"{\"n\":\"4111\"}"}}"#;
    let masked = masks().message(Message {
        body: body.into(),
        group: Some("a@b.example".into()),
        ..Message::default()
    });
    assert!(
        !format!("{masked:?}").contains("4111") && !format!("{masked:?}").contains("b.example"),
        "{masked:?}"
    );
}

#[test]
fn masks_reach_a_value_that_is_repeated_or_inside_a_string() {
    let order = r#"{"card":{"number":"4111-SECRET"}}"#;
    let in_sns = r#"{"Type":"Notification","TopicArn":"t","Message":"x","MessageAttributes":{"TOKEN":{"Value":"SECRET"}}}"#;
    let failure = |response| {
        json!({"requestContext": {"functionArn": "f"}, "requestPayload": {}, "responsePayload": response}).to_string()
    };
    for body in [
        json!({"card": {"number": "4111-SECRET"}, "error": "declined 4111-SECRET"}).to_string(),
        json!({"card": r#"{"number":"4111-SECRET"}"#}).to_string(),
        json!({"Records": [{"Sns": {"Message": "{}"}}, {"Sns": {"Message": order}}]}).to_string(),
        json!({"requestContext": {"functionArn": "f"}, "requestPayload": {"Records": [{"body": sns(order)}]}, "responsePayload": "bad 4111-SECRET"}).to_string(),
        in_sns.replace(r#""x""#, r#""bad SECRET""#),
        json!({"Records": [{"messageAttributes": {"token": {"stringValue": "SECRET", "dataType": "String"}}}]}).to_string(),
        json!({"body": "{\n \"number\": {\n  \"cvv\": \"SECRET\"\n }\n}"}).to_string(),
        json!({"card": {"number": ["411111", "411111SECRET"]}, "error": "bad 411111SECRET"}).to_string(),
        json!({"body": r#"{"number":"SECRET","cut sho"#}).to_string(),
        json!({"error": format!("Failed to process {order}")}).to_string(),
        json!({"body": json!(order).to_string()}).to_string(),
        json!({"body": r#"{"to":"SECRET\u0040b.example"}"#}).to_string(),
        json!({"card": {"number": "SECRÉT\"SECRET"}, "error": r#"bad "SECR\u00c9T\"SECRET""#}).to_string(),
        failure(json!({"errorMessage": "bad input number=SECRET"})),
        failure(json!({"card": {"number": "SECRET"}})),
        failure(json!({"errorMessage": json!({"number": "SECRET", "why": "SECRET declined"}).to_string()})),
        failure(json!({"config": {"headers": {"Token": "SECRET"}}, "body": {"card": {"number": "SECRET2"}}})),
        failure(json!({"errorMessage": r#"{"number=SECRET": 1}"#})),
        json!({"card": {"number": "12, SECRET} St"}, "error": "bad number: 12, SECRET} St"}).to_string(),
        json!({"card": {"number": "SECRET <a@b>"}, "error": "Error: cannot mail SECRET <a@b>"}).to_string(),
        json!({"card": {"number": ["SECRET é Hartmann", "Hartmann"]}, "error": r"SECRET \u00e9 Hartmann"}).to_string(),
        json!({"card": {"number": "😀\u{8}SECRET"}, "error": r"bad \ud83d\ude00\bSECRET \ud83d"}).to_string(),
        json!({"cc": r#"["SECRET\u0040b.example"]"#}).to_string(),
        json!({"error": "declined number=SECRET"}).to_string(),
        json!({"first": format!("Failed to process {order}"), "then": "4111-SECRET declined"}).to_string(),
        json!({"card": {"number": "é & SECRET"}, "error": r"bad \u00E9 \u0026 SECRET"}).to_string(),
        json!({"source": "s", "detail-type": "t", "detail": {}, "card": {"number": "SECRET"}}).to_string(),
        json!({"error": "Failed: {\n  \"number\": {\n    \"a\": \"}\",\n    \"b\": \"SECRET\"\n  }\n}"}).to_string(),
        json!({"error": "Order(number=Number(a=O'Brien, b=SECRET), n=1)"}).to_string(),
        json!({"card": {"number": "a+b, SECRET c"}, "error": "404 for /u?q=a%2Bb%2C+SECRET+c"}).to_string(),
        json!({"card": {"number": "Zoë O'SECRET"}, "error": r"b'no Zo\xc3\xab O\'SECRET'"}).to_string(),
        (0..12).fold(order.to_owned(), |inner, _| json!([inner]).to_string()),
        in_sns.into(),
    ] {
        let attributes = [("Token".into(), Attribute::new("String", "SECRET"))].into_iter().filter(|_| body == in_sns).collect();
        let masked = masks().message(Message { body, attributes, ..Message::default() });
        assert!(masked.masked && json::is_valid(&masked.body) && !format!("{masked:?}").contains("SECRET"), "{masked:?}");
    }
}

#[test]
fn masks_leave_the_rest_of_a_payload_as_it_is() {
    for payload in [
        r#"{"number":7,"card":{"number":"123"},"amount":1234}"#,
        r#"{"card":{"number":"credit"},"credit_limit":5,"error":"Missing number, see https://x/?phone_number=1"}"#,
        r#"{"card":{"number":"100000"},"at":1710000012,"body":"{\"number\":\"100000\",\"order\":1}"}"#,
        r#"{"card":{"number":"Top"}}"#,
    ] {
        let masked = masks().message(Message {
            body: sns(payload),
            ..Message::default()
        });
        let expected =
            ["123", "credit", "100000", "Top"]
                .iter()
                .fold(payload.to_owned(), |text, secret| {
                    text.replace(&format!("\"{secret}\""), "\"•••\"")
                        .replace(&format!("\"{secret}\\"), "\"•••\\")
                });
        assert_eq!(masked.body, sns(&expected));
    }
}

#[test]
fn paths_may_overlap_and_a_short_one_leaves_an_envelopes_own_fields() {
    let paths = [
        "$.id",
        "$.detail",
        "$.detail.ssn",
        "$.card",
        "$.card.number",
        "$.customer.name",
    ]
    .map(String::from)
    .into();
    let masks = Masks::new(&MaskSettings {
        paths,
        ..Default::default()
    })
    .unwrap();
    for shown in [
        r#"{"id":"e1","source":"s","detail-type":"t","detail":{"id":"•••","ssn":"•••","card":"•••","n":1}}"#,
        r#"{"requestContext":{"functionArn":"f"},"requestPayload":{"card":"•••"},"responsePayload":{"name":"•••","errorType":"secret"}}"#,
    ] {
        let body = shown
            .replace(r#""card":"•••""#, r#""card":{"number":"4111"}"#)
            .replace(MASK, "secret");
        assert_eq!(
            masks
                .message(Message {
                    body,
                    ..Message::default()
                })
                .body,
            shown
        );
    }
}

#[test]
fn hiding_one_value_neither_uncovers_another_nor_alters_the_text_around_it() {
    let paths = ["$.payment.cvv", "$.customer.name"]
        .map(String::from)
        .into();
    let masks = Masks::new(&MaskSettings {
        paths,
        ..Default::default()
    })
    .unwrap();
    let body = r#"{"payment":{"cvv":"737"},"error":"Invalid(name='payment')"}"#.into();
    assert!(
        !masks
            .message(Message {
                body,
                ..Message::default()
            })
            .body
            .contains("737")
    );
    assert_eq!(
        Masks::without(&["Zoë".into()], r"C:\new\temp Zo\u00eb!"),
        r"C:\new\temp •••!"
    );
}

#[test]
fn an_edit_lifts_a_mask_only_if_the_old_value_then_shows() {
    let message = |body: &str| Message {
        body: body.into(),
        ..Message::default()
    };
    let lifts = |before, after| !masks().lifted(&message(before), &message(after)).is_empty();
    assert!(lifts(
        r#"{"card":{"number":"411111"},"e":"bad 411111"}"#,
        r#"{"card":{},"e":"bad 411111"}"#
    ));
    assert!(!lifts(
        r#"{"card":{"number":"411111"}}"#,
        r#"{"card":{"number":"411111"},"source":"s","detail-type":"t","detail":{}}"#
    ));
    assert!(!lifts(
        r#"{"card":{"number":"411111"}}"#,
        r#"{"card":{"number":"422222"}}"#
    ));
    assert!(lifts(
        r#"{"card":{"number":"Zoë Ma"},"e":"bad Zo\\u00eb Ma"}"#,
        r#"{"e":"bad Zo\\u00eb Ma"}"#
    ));
    assert!(!lifts(
        r#"{"card":{"number":"123"},"amount":1234}"#,
        r#"{"amount":1234}"#
    ));
}

#[test]
fn log_lines_lose_masked_keys_however_they_are_quoted() {
    for line in [
        r#"got {"number": "4111 1111", "n": 1}"#,
        r#"{\"number\":\"4111\"}"#,
        "{'number': 4111}",
        "number=4111 ok",
        "token: Bearer 4111",
        r#"number="4 111" status=500"#,
        r#""token":{"stringValue":"4111"}"#,
    ] {
        assert!(
            !masks().text(line).contains("111"),
            "{}",
            masks().text(line)
        );
    }
}

#[test]
fn a_value_in_text_is_hidden_to_its_end_and_no_further() {
    for (text, shown) in [
        (
            r#"{"number": "4\"1", "n": 1}"#,
            r#"{"number": "•••", "n": 1}"#,
        ),
        (
            r#"got "{\"number\":\"4,1\",\"n\":1}""#,
            r#"got "{\"number\":\"•••\",\"n\":1}""#,
        ),
        ("Card{number='O'Brien, 1', n=1}", "Card{number='•••', n=1}"),
        (
            "Card(number=4 High St, Leeds, n=1)",
            "Card(number=•••, n=1)",
        ),
        (
            "no number=41, card is blocked",
            "no number=•••, card is blocked",
        ),
        (
            "  get('/u?number=' + n)\nOops: no",
            "  get('/u?number='•••\nOops: no",
        ),
        ("Card{number='4\n1', n=1}", "Card{number='•••', n=1}"),
        (
            "Card(number=Number(a=4, b=[1, 1]), n=1)",
            "Card(number=•••, n=1)",
        ),
        (
            "{\n  number: {\n    a: '}',\n    b: 1\n  },\n  n: 1\n}",
            "{\n  number: •••,\n  n: 1\n}",
        ),
        (
            r#"{"number"=>"4,1", "n"=>1}"#,
            r#"{"number"=>"•••", "n"=>1}"#,
        ),
        ("number:\n  a: 4\n  b: 1\nn: 1", "number:\n  •••\nn: 1"),
        (
            "number={a=4, b…\nKeyError: 'tax'",
            "number=•••\nKeyError: 'tax'",
        ),
        (r"refused:\nnumber: 4", r"refused:\nnumber: •••"),
        ("GET /?to=a%40b.example 200", "GET ••• 200"),
    ] {
        assert_eq!(masks().text(text), shown);
    }
}

#[test]
fn an_object_is_hidden_across_log_lines() {
    let shown = |text: &str| {
        let mut lines = text.lines().map(String::from).collect_vec();
        masks().lines(&[], lines.iter_mut());
        lines.join("\n")
    };
    assert_eq!(
        shown("{\n \"token\": {\n  \"a\": [\n   4\n  ],\n  \"b\": 1\n },\n \"n\": 1\n}"),
        "{\n \"token\": •••\n  •••\n   •••\n  •••\n  •••\n •••,\n \"n\": 1\n}"
    );
    assert_eq!(
        shown("token={a=4…\nOops: no\n at main"),
        "token=•••\nOops: no\n at main"
    );
}

#[test]
fn a_broken_body_loses_its_values_wherever_it_repeats_them() {
    let body = "\u{feff}{\"card\":{\"number\":\"4111-1\"},\"error\":\"bad 4111-1\",".into();
    let masked = masks().message(Message {
        body,
        ..Message::default()
    });
    assert_eq!(
        masked.body,
        "\u{feff}{\"card\":{\"number\":\"•••\"},\"error\":\"bad •••\","
    );
}

#[test]
fn a_stated_error_survives_masking() {
    let stated = |message| {
        let message = masks().message(message);
        assert!(!format!("{message:?}").contains("SECRET"), "{message:?}");
        crate::payload::Headers::of(&message, &decode(&message.body))
            .stated_error()
            .unwrap()
            .fault
            .message
            .unwrap()
    };
    let headers =
        json!({"Token": "SECRET", "NServiceBus.ExceptionInfo.Message": "bad number: SECRET"})
            .to_string();
    let attributes = [(
        "NServiceBus.AmazonSQS.Headers".into(),
        Attribute::new("String", headers),
    )]
    .into();
    assert_eq!(
        stated(Message {
            attributes,
            ..Message::default()
        }),
        "bad number: •••"
    );
    let record = json!({
        "requestContext": {"functionArn": "f"},
        "requestPayload": "reindex number=SECRET",
        "responsePayload": {"errorMessage": "no tax"},
    });
    assert_eq!(
        stated(Message {
            body: record.to_string(),
            ..Message::default()
        }),
        "no tax"
    );
}

#[test]
fn any_text_can_be_masked_and_any_json_stays_json() {
    let parts = [
        "number", "token", ":", "=", "\"", "'", "\\", "\\n", "\\u00e9", "%C3%A9", "%", "é", "😀",
        " ", "\n", "{", "}", ",", "@",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let masks = masks();
    for _ in 0..5000 {
        let text: String = (0..random.usize(..16))
            .map(|_| parts[random.usize(..parts.len())])
            .collect();
        masks.lines(
            &["é😀".into()],
            [text.clone(), format!(" {text}")].iter_mut(),
        );
        let body = json!({"card": {"number": "é😀"}, "error": text}).to_string();
        assert!(
            json::is_container(
                &masks
                    .message(Message {
                        body,
                        ..Message::default()
                    })
                    .body
            ),
            "{text}"
        );
    }
}

#[test]
fn a_short_value_is_not_found_inside_a_word_or_a_number() {
    let secrets = ["Tim", "123"].map(String::from);
    assert_eq!(
        Masks::without(&secrets, r"Timeout 1234 for\nTim, cvv123"),
        r"Timeout 1234 for\n•••, cvv•••"
    );
}
