//! What the lists of one command share: upstreams, the store and findings.

use std::cell::OnceCell;
use std::future::poll_fn;
use std::hash::Hash;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::task::Poll;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

use crate::audit::Sink;
use crate::config::Config;
use crate::digest::{Blob, Digest};
use crate::error::{Error, Result};
use crate::inspect::{Inspected, Inspector, Subject};
use crate::memory;
use crate::store::{Presence, Store};
use crate::upstream::Upstreams;

/// How many of one list's files are on their way at once.
const FILES_AT_ONCE: usize = 16;
/// The most entries of each memo. What drops out is worked out again.
const MEMO_LIMIT: u64 = 50_000;
/// The solver and its explanations recurse once for each release that was ruled out. Only what is used is mapped.
const SOLVER_STACK: usize = 256 << 20;

/// A cap on memory counts each stack whole, so under one the solvers take turns, with a quarter of it for their stacks.
static SOLVERS: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(memory::cap().map_or(Semaphore::MAX_PERMITS, |cap| (cap / 4 / SOLVER_STACK as u64).max(1) as usize))
});

pub struct Session {
    pub config: Config,
    pub upstreams: Upstreams,
    pub store: Store,
    pub progress: ProgressBar,
    inspector: Inspector,
    cores: Semaphore,
}

/// Works each value out once, however many ask at the same time. Failures are not remembered.
pub struct Memo<K, V>(moka::future::Cache<K, V>);

impl Session {
    pub fn open(config: &Config, journal: Arc<dyn Sink>, progress: ProgressBar) -> Result<Self> {
        let store = Store::open(config)?;
        Ok(Self {
            config: config.clone(),
            upstreams: Upstreams::new(config, store.clone(), journal)?,
            inspector: Inspector::new(store.clone()),
            store,
            progress,
            cores: Semaphore::new(std::thread::available_parallelism().map_or(2, |cores| cores.get().min(8))),
        })
    }

    /// Opens an archive off the runtime's threads, and only as many at once as there are cores.
    pub async fn inspect<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Inspector, &Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _core = self.cores.acquire().await;
        let (inspector, store) = (self.inspector.clone(), self.store.clone());
        tokio::task::spawn_blocking(move || work(&inspector, &store)).await.map_err(|_| broke("inspection"))?
    }

    /// Inspects a file that the store has, and that is about to be pinned.
    pub async fn examine(&self, subject: Subject, blob: Blob) -> Result<Inspected> {
        self.inspect(move |inspector, _| inspector.before_pinning(subject, blob)).await
    }

    pub fn has(&self, digest: Option<Digest>) -> bool {
        digest.is_some_and(|digest| matches!(self.store.check(digest), Ok(Presence::Good(_))))
    }

    /// Does `work` for several files at once, and gives the results in order.
    pub async fn each<I, T, F>(&self, files: Vec<I>, work: impl Fn(I) -> F) -> Result<Vec<T>>
    where
        F: Future<Output = Result<T>>,
    {
        self.each_with_grace(Duration::ZERO, files, work).await
    }

    /// As [`Self::each`], but after a failure what is under way has this long to end.
    pub async fn each_with_grace<I, T, F>(
        &self,
        grace: Duration,
        files: Vec<I>,
        work: impl Fn(I) -> F,
    ) -> Result<Vec<T>>
    where
        F: Future<Output = Result<T>>,
    {
        self.progress.inc_length(files.len() as u64);
        let has_failed = AtomicBool::new(false);
        let numbered = files.into_iter().take_while(|_| !has_failed.load(Ordering::Relaxed)).enumerate().map(
            |(position, file)| {
                let work = work(file);
                async move { work.await.map(|done| (position, done)) }
            },
        );
        let mut running = stream::iter(numbered).buffer_unordered(FILES_AT_ONCE).inspect(|_| self.progress.inc(1));
        let done: Result<Vec<_>> = running.by_ref().try_collect().await;
        if done.is_err() && !grace.is_zero() {
            has_failed.store(true, Ordering::Relaxed);
            let _ = tokio::time::timeout(grace, running.count()).await;
        }
        let mut done = done?;
        done.sort_by_key(|(position, _)| *position);
        Ok(done.into_iter().map(|(_, done)| done).collect())
    }
}

/// Whether a solver's answer is still awaited. Once it is not, the runtime may be gone, and its timers would panic.
struct Awaited(Arc<Mutex<bool>>);

thread_local! {
    static AWAITED: OnceCell<Arc<Mutex<bool>>> = const { OnceCell::new() };
}

impl Drop for Awaited {
    fn drop(&mut self) {
        *self.0.lock() = false;
    }
}

/// Runs a solver on a thread of its own, where it may wait for pages.
pub async fn solve<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let ((send, receive), runtime) = (oneshot::channel(), tokio::runtime::Handle::current());
    let awaited = Awaited(Arc::new(true.into()));
    let (flag, turn) = (awaited.0.clone(), SOLVERS.acquire().await);
    let thread = std::thread::Builder::new().stack_size(SOLVER_STACK).spawn(move || {
        let _entered = runtime.enter();
        AWAITED.with(|own| drop(own.set(flag)));
        drop(send.send(work()));
        drop(turn);
    });
    let advice = "The solver reserves 256 MiB for its stack: raise `ulimit -d`";
    thread.map_err(|error| Error::failed(format!("cannot start a thread: {error}. {advice}")))?;
    receive.await.map_err(|_| broke("solving"))?
}

/// Waits, on a solver's thread.
pub fn wait<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let (flag, mut work) = (AWAITED.with(|own| own.get().cloned()), pin!(work));
    tokio::runtime::Handle::current().block_on(poll_fn(|context| {
        // Held through the poll, so that the runtime outlasts it.
        let is_awaited = flag.as_ref().map(|flag| flag.lock());
        match is_awaited.as_deref() {
            Some(false) => Poll::Ready(Err(Error::failed("the command has ended"))),
            _ => work.as_mut().poll(context),
        }
    }))
}

pub fn broke(doing: &str) -> Error {
    Error::failed(format!("{doing} stopped on a fault in door. Nothing was changed; please report it"))
}

impl<K: Hash + Eq + Send + Sync + 'static, V: Clone + Send + Sync + 'static> Memo<K, V> {
    /// The value, if it has been worked out. It spares the caller the building of a large future.
    pub async fn known(&self, key: &K) -> Option<V> {
        self.0.get(key).await
    }

    pub async fn get(&self, key: K, make: impl Future<Output = Result<V>>) -> Result<V> {
        self.0.try_get_with(key, make).await.map_err(Arc::unwrap_or_clone)
    }
}

impl<K: Hash + Eq + Send + Sync + 'static, V: Clone + Send + Sync + 'static> Default for Memo<K, V> {
    fn default() -> Self {
        Self(moka::future::Cache::new(MEMO_LIMIT))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_solver_that_outlasts_its_command_ends_without_a_panic() {
        let ((started, has_started), (ended, end)) = (oneshot::channel(), std::sync::mpsc::channel());
        let pause = async move {
            started.send(()).unwrap();
            tokio::time::sleep(std::time::Duration::from_secs(3600)).await;
            Ok(())
        };
        let solver = solve(move || ended.send(wait(pause)).map_err(|_| broke("the test")));
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(async { drop(futures_util::future::select(Box::pin(solver), has_started).await) });
        drop(runtime);
        assert_eq!(end.recv().unwrap().unwrap_err().to_string(), "the command has ended");
    }
}
