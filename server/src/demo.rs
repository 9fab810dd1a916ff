//! `nixie demo`: the real product on a simulated shop. It reads no credentials and no configuration.

use std::net::SocketAddr;

use engine::{Config, Engine, config::Account};
use model::{ErrorKind, Result};

use crate::web;

pub async fn run(listen: Option<SocketAddr>, open: bool, read_only: bool) -> Result<()> {
    let sandbox = sandbox::Sandbox::new(1);
    sandbox::shop::open(&mut sandbox.world());
    sandbox.animate();
    let store = tempfile::Builder::new().prefix("nixie-demo-").tempdir();
    let store = store.map_err(|error| {
        ErrorKind::Store.error(
            format!("Could not make a temporary directory: {error}."),
            "Check TMPDIR.",
        )
    })?;
    let mut config = Config {
        durable_data_dir: true,
        read_only,
        account: vec![Account {
            name: "demo-shop".into(),
            ..Account::default()
        }],
        ..Config::default()
    };
    config.server.listen = listen;
    web::serve(
        Engine::open(config, store.path(), Some(sandbox.sdk_config()))?,
        true,
        open,
    )
    .await
}
