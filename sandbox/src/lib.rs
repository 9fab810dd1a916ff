//! A simulated AWS account. It speaks the wire protocols for the calls that Nixie makes, is as unkind as AWS
//! documents itself to be, and misbehaves on request.

mod cloudwatch;
pub mod consumer;
mod control;
mod faults;
pub mod incident;
mod lambda;
mod logs;
mod queue;
mod runtime;
mod s3;
pub mod shop;
mod sns;
mod sqs;
mod wire;
mod world;

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_sqs::config::{Credentials, SharedCredentialsProvider};
use axum::serve::ListenerExt;
use chrono::{DateTime, Utc};
pub use faults::Faults;
use parking_lot::{Mutex, MutexGuard};
pub use queue::{Attribute, Content, Queue, Stored};
pub use runtime::Runtime;
pub use sns::Subscription;
pub use world::{ACCOUNT, REGION, Recorded, World, function_arn, queue_arn, topic_arn};

#[derive(Clone)]
pub struct Sandbox(Arc<Mutex<World>>);

impl Sandbox {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(World::new(seed))))
    }

    /// The account's state, brought up to the present.
    pub fn world(&self) -> MutexGuard<'_, World> {
        let mut world = self.0.lock();
        world.now = now();
        world
    }

    /// Serves on a loopback port (0 picks one) and returns the endpoint URL.
    pub fn listen(&self, port: u16) -> io::Result<String> {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(SocketAddr::from(([127, 0, 0, 1], port)))?;
        let listener = socket.listen(4096)?;
        let url = format!("http://{}", listener.local_addr()?);
        self.world().endpoint = url.clone();
        let router = axum::Router::new()
            .fallback(wire::serve)
            .with_state(self.clone());
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        tokio::spawn(async move { axum::serve(listener, router).await });
        Ok(url)
    }

    /// SDK settings that reach this sandbox with no socket, and that read nothing from the environment.
    pub fn sdk_config(&self) -> SdkConfig {
        SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(REGION))
            .credentials_provider(SharedCredentialsProvider::new(Credentials::new(
                "sandbox", "sandbox", None, None, "sandbox",
            )))
            .endpoint_url(self.world().endpoint.clone())
            .http_client(wire::Direct(self.clone()))
            .build()
    }

    /// Lets producers and consumers act once a second, for as long as the runtime lives.
    pub fn animate(&self) {
        let sandbox = self.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                sandbox.world().tick();
            }
        });
    }
}

/// Runs a future on a virtual clock, where waiting takes no real time.
pub fn in_virtual_time<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .start_paused(true)
        .build();
    runtime.expect("a runtime starts").block_on(async {
        leave_real_time().await;
        future.await
    })
}

/// Puts a virtual clock so far ahead that [`now`] no longer reads the real one, whose every reading differs.
pub async fn leave_real_time() {
    tokio::time::sleep(Duration::from_secs(3600)).await;
}

/// Milliseconds since the epoch, on tokio's clock so that virtual time moves it.
pub fn now() -> i64 {
    static START: LazyLock<(Instant, DateTime<Utc>)> =
        LazyLock::new(|| (Instant::now(), Utc::now()));
    let (virtual_now, real) = (tokio::time::Instant::now().into_std(), Instant::now());
    let now = if virtual_now > real {
        START.1 + (virtual_now - START.0)
    } else {
        Utc::now() - (real - virtual_now)
    };
    now.timestamp_millis()
}
