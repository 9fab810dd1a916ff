use crate::support::*;

#[test]
fn without_sign_in_only_this_machine_is_served() {
    let rig = Rig::new(1);
    // The refusal comes before any socket is opened.
    rig.run("nixie serve --listen 0.0.0.0:0")
        .says(2, "nixie token create");
    rig.run(
        "export NIXIE__SERVER__PUBLIC_URL=https://tools.example/; nixie serve --listen 127.0.0.1:0",
    )
    .says(2, "nixie token create");
    let server = rig.serve();
    let status = |request, header, body| server.call(request, &[header], body).status;
    assert_eq!(status("GET /", ("host", "localhost:1"), ""), 200);
    assert_eq!(status("GET /", ("host", "attacker.example"), ""), 403);
    assert_eq!(
        status("GET /healthz", ("host", "attacker.example"), ""),
        200
    );
    assert_eq!(status("GET /", ("x-forwarded-for", "192.0.2.1"), ""), 403);
    for header in [
        ("origin", "https://attacker.example"),
        ("sec-fetch-site", "cross-site"),
    ] {
        assert_eq!(
            status(
                "POST /actions/triage",
                header,
                "account=default&name=orders-dlq"
            ),
            403
        );
    }
    assert!(!rig.sandbox.world().calls.contains_key("ReceiveMessage"));
    let policy = server.get("/").headers["content-security-policy"]
        .to_str()
        .unwrap()
        .to_owned();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe-inline"));
}

#[test]
fn a_form_cannot_be_too_large_or_lead_off_site() {
    let rig = Rig::new(1);
    let server = rig.serve();
    assert_eq!(
        server
            .call("POST /actions/note", &[], &"x".repeat((8 << 20) + 1))
            .status,
        413
    );
    for back in [
        "//attacker.example",
        "https://attacker.example",
        "/%5Cattacker.example",
    ] {
        assert_eq!(
            server
                .call("POST /actions/check_again", &[], &format!("back={back}"))
                .headers["location"],
            "/"
        );
    }
}

#[test]
fn a_mistake_in_a_form_leads_back_to_it_and_never_to_another_site() {
    let rig = Rig::new(0);
    let server = rig.serve();
    for (referrer, back) in [
        ("http://localhost/jobs/1?page=2", "/jobs/1?page=2"),
        ("http://localhost//b.example", "/"),
    ] {
        let body = server
            .call(
                "POST /actions/rate",
                &[("referer", referrer)],
                "job=1&rate=fast",
            )
            .body;
        assert!(
            body.contains(&format!(r#"href="{back}" class="button">Go back"#)),
            "{body}"
        );
    }
}

#[test]
fn tokens_are_hashed_expire_and_are_revoked_and_guessing_is_limited() {
    let rig = Rig::new(0);
    rig.configure("sign_in.tokens = true");
    let (server, create) = (rig.serve(), |options| {
        rig.run(&format!("nixie token create {options} --role viewer"))
            .stdout
            .trim()
            .to_owned()
    });
    let (token, expired) = (create("first"), create("second --expires 1ms"));
    let with = |token: &str| {
        server
            .call(
                "GET /api/v1/jobs",
                &[("authorization", &format!("Bearer {token}"))],
                "",
            )
            .status
    };
    assert_eq!(
        (
            with(&token),
            with(&expired),
            server.get("/api/v1/jobs").status,
            server.get("/").status
        ),
        (200, 401, 401, 303)
    );
    let signed_in = server.call("POST /sign-in", &[], &format!("token={token}"));
    let cookie = signed_in.headers["set-cookie"]
        .to_str()
        .unwrap()
        .split(';')
        .next()
        .unwrap();
    assert_eq!(server.call("GET /", &[("cookie", cookie)], "").status, 200);
    let stored: Vec<u8> = ["nixie.db", "nixie.db-wal"]
        .iter()
        .flat_map(|file| std::fs::read(rig.home.path().join("data").join(file)).unwrap_or_default())
        .collect();
    assert!(!String::from_utf8_lossy(&stored).contains(&token));

    rig.run("nixie token revoke first");
    assert_eq!(
        (
            with(&token),
            server.call("GET /", &[("cookie", cookie)], "").status
        ),
        (401, 303)
    );
    assert_eq!((0..12).map(|_| with("guess")).max(), Some(429));
}

#[test]
fn a_session_expires() {
    let rig = Rig::new(0);
    rig.configure("sign_in = { tokens = true, session_length = '1s' }");
    let (server, token) = (
        rig.serve(),
        rig.run("nixie token create first --role viewer").stdout,
    );
    let signed_in = server.call("POST /sign-in", &[], &format!("token={}", token.trim()));
    let cookie = signed_in.headers["set-cookie"]
        .to_str()
        .unwrap()
        .split(';')
        .next()
        .unwrap();
    until(|| server.call("GET /jobs", &[("cookie", cookie)], "").status == 303);
}
