use axum::{
    extract::DefaultBodyLimit,
    routing::{MethodRouter, get, post},
};

use crate::{action, functions, jobs, overview, queue, triage, watch};

/// Every page. None checks a role itself: the engine does, in each call.
pub fn routes() -> Vec<(&'static str, MethodRouter)> {
    vec![
        ("/", get(overview::page)),
        ("/search", get(overview::search::page)),
        ("/queues/{name}", get(queue::page)),
        ("/queues/{name}/body", get(triage::download::body)),
        ("/queues/{name}/export", get(triage::download::export)),
        ("/queues/{name}/edit", get(queue::compose::edit_page)),
        ("/queues/{name}/send", get(queue::compose::send_page)),
        (
            "/queues/{name}/import",
            post(queue::import::upload).layer(DefaultBodyLimit::disable()),
        ),
        ("/jobs", get(jobs::list::page)),
        ("/jobs/{id}", get(jobs::page)),
        ("/audit", get(jobs::list::audit_page)),
        ("/functions", get(functions::list_page)),
        ("/functions/{name}", get(functions::page)),
        ("/map", get(watch::map::page)),
        ("/checks", get(watch::checks::page)),
        ("/alerts", get(watch::alerts::page)),
        ("/status", get(watch::status::page)),
        ("/actions/{name}", post(action::act)),
    ]
}
