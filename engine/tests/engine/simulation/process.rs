//! A simulated process: a runtime on a virtual clock, with nothing left to the operating system's scheduler.

use std::{
    sync::{
        Arc, Barrier,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::runtime::{Builder, Runtime};

/// The one thread for disk work runs only while every task waits, so that they never race.
struct Turns {
    has_work: AtomicBool,
    handover: Barrier,
}

impl Turns {
    fn let_disk_work(&self) {
        if self.has_work.swap(false, Ordering::SeqCst) {
            // Once as its thread starts, and once as it stops.
            self.handover.wait();
            self.handover.wait();
        }
    }
}

struct Process(Option<Runtime>, Arc<Turns>);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.take().unwrap().shutdown_background();
        self.1.let_disk_work();
    }
}

/// A whole hour that real time does not reach during one seed.
pub fn start_time() -> i64 {
    (sandbox::now() / 3_600_000 + 3) * 3_600_000
}

/// Starts at `clock`, in milliseconds. Whatever `future` leaves running is dropped, as in a kill.
pub fn run_at<T>(clock: i64, future: impl Future<Output = T>) -> T {
    let turns = Arc::new(Turns {
        has_work: AtomicBool::new(false),
        handover: Barrier::new(2),
    });
    let [wanted, start, stop, idle] = [(); 4].map(|()| turns.clone());
    let runtime = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .max_blocking_threads(1)
        .thread_keep_alive(Duration::ZERO)
        // The only hook that the spawning task itself calls.
        .thread_name_fn(move || {
            wanted.has_work.store(true, Ordering::SeqCst);
            "disk".into()
        })
        .on_thread_start(move || _ = start.handover.wait())
        .on_thread_stop(move || _ = stop.handover.wait())
        .on_thread_park(move || idle.let_disk_work())
        .build();
    let process = Process(Some(runtime.unwrap()), turns);
    process.0.as_ref().unwrap().block_on(async {
        sandbox::leave_real_time().await;
        tokio::time::sleep(Duration::from_millis((clock - sandbox::now()) as u64)).await;
        future.await
    })
}
