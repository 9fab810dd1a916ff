use std::sync::{Arc, Mutex};

use axum::{Json, http::StatusCode};
use sandbox::Content;
use serde_json::Value;

use crate::support::*;

#[test]
fn an_alert_is_posted_once_at_each_end_through_a_failed_delivery_and_a_restart() {
    let posts = Arc::new(Mutex::new(Vec::<Value>::new()));
    let received = posts.clone();
    let receiver = axum::Router::new().fallback(async move |Json(post): Json<Value>| {
        let mut posts = received.lock().unwrap();
        posts.push(post);
        if posts.len() == 1 {
            StatusCode::SERVICE_UNAVAILABLE
        } else {
            StatusCode::OK
        }
    });
    let listener = RUNTIME
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let rig = Rig::new(0);
    rig.configure(&format!(
        "alerts.webhooks = ['http://{}/hook']",
        listener.local_addr().unwrap()
    ));
    RUNTIME.spawn(async { axum::serve(listener, receiver).await });

    // With the page open, the queue is polled every few seconds.
    let watch_for = |server: &Server, count| {
        until(|| {
            server.get("/queues/orders-dlq").status == 200 && posts.lock().unwrap().len() >= count
        })
    };
    let server = rig.serve();
    until(|| server.get("/").body.contains("No DLQ has"));
    rig.sandbox
        .world()
        .dead_letter("orders", Content::new("SECRET"));
    watch_for(&server, 2);
    until(|| {
        !server
            .get("/alerts")
            .body
            .contains("could not be delivered")
    });
    drop(server);
    let server = rig.serve();
    rig.run("nixie delete orders-dlq --all --yes");
    watch_for(&server, 3);
    assert_eq!(server.call("POST /actions/test_alert", &[], "").status, 303);

    let posts = posts.lock().unwrap();
    assert_eq!(
        posts
            .iter()
            .map(|post| post["state"].as_str().unwrap())
            .collect::<Vec<_>>(),
        ["started", "started", "ended", "test"]
    );
    assert!(
        posts[1]["link"]
            .as_str()
            .unwrap()
            .contains("/queues/orders-dlq")
            && !format!("{posts:?}").contains("SECRET")
    );
}
