//! The stylesheet, icon, scripts and wasm, from inside the binary.

use axum::{
    Router,
    http::header::{CACHE_CONTROL, CONTENT_TYPE},
    routing::get,
};

/// Its name is a hash of its contents.
pub const FOLDER: &str = env!("NIXIE_ASSETS");

macro_rules! asset {
    ($name:literal, $kind:literal) => {
        (
            $name,
            $kind,
            include_bytes!(concat!(env!("OUT_DIR"), "/", $name)),
        )
    };
}

static ASSETS: [(&str, &str, &[u8]); 5] = [
    asset!("app_bg.wasm", "application/wasm"),
    asset!("app.js", "text/javascript"),
    asset!("idiomorph.min.js", "text/javascript"),
    asset!("nixie.css", "text/css"),
    asset!("icon.svg", "image/svg+xml"),
];

pub fn has_wasm() -> bool {
    !ASSETS[0].2.is_empty()
}

pub fn router() -> Router {
    ASSETS
        .iter()
        .fold(Router::new(), |router, (name, kind, bytes)| {
            router.route(
                &format!("/{FOLDER}/{name}"),
                get((
                    [
                        (CONTENT_TYPE, *kind),
                        (CACHE_CONTROL, "public, max-age=31536000, immutable"),
                    ],
                    *bytes,
                )),
            )
        })
}
