//! Nixie's pages. They render on the server and work as plain links and forms. Only `islands` also runs in the
//! browser, to add live updates, shortcuts and local time.

#![recursion_limit = "256"]

mod islands;

#[cfg(feature = "ssr")]
#[path = "."]
mod pages {
    pub mod action;
    pub mod functions;
    pub mod jobs;
    pub mod overview;
    pub mod page;
    pub mod queue;
    pub mod routes;
    pub mod shell;
    pub mod sign_in;
    pub mod triage;
    pub mod ui;
    pub mod watch;
}

#[cfg(feature = "ssr")]
use pages::*;
#[cfg(feature = "ssr")]
pub use pages::{
    action::{MAX_REQUEST_BYTES, action_paths},
    page::{Failure, Page, Site},
    queue::import::spool,
    routes::routes,
    shell::error_page,
    sign_in::sign_in_page,
    triage::download::export,
};

#[cfg(feature = "hydrate")]
#[wasm_bindgen::prelude::wasm_bindgen]
pub fn hydrate() {
    leptos::mount::hydrate_islands();
}
