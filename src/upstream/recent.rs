//! What upstreams said a moment ago, kept within a weight and a time.

use std::sync::{Arc, Once};
use std::time::Duration;

use moka::future::Cache;

use super::fault::Fault;

const LIFE: Duration = Duration::from_secs(600);
const LARGE: usize = 4 << 20;

/// Keyed by an upstream's key and a name there. Those who ask at once share one request, and no failure is kept.
pub struct Recent<T> {
    entries: Arc<Cache<(String, String), T>>,
    weigh: fn(&T) -> usize,
    sweeper: Once,
}

impl<T: Clone + Send + Sync + 'static> Recent<T> {
    /// `weigh` estimates a value's bytes, of which `capacity` are kept.
    pub fn new(capacity: u64, weigh: fn(&T) -> usize) -> Self {
        let weigher = move |_: &_, value: &T| u32::try_from(weigh(value) + 512).unwrap_or(u32::MAX);
        let entries = Cache::builder().max_capacity(capacity).weigher(weigher).time_to_live(LIFE);
        let entries = entries.eviction_policy(moka::policy::EvictionPolicy::lru()).build();
        Self { entries: Arc::new(entries), weigh, sweeper: Once::new() }
    }

    pub async fn get(
        &self,
        key: &str,
        name: &str,
        request: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        self.sweeper.call_once(|| self.sweep());
        let found = self.entries.try_get_with((key.to_owned(), name.to_owned()), Box::pin(request)).await;
        // moka evicts in batches, which large values would outgrow.
        if found.as_ref().is_ok_and(|value| (self.weigh)(value) > LARGE) {
            self.entries.run_pending_tasks().await;
        }
        found.map_err(Arc::unwrap_or_clone)
    }

    pub async fn forget(&self, key: &str, name: &str) {
        self.entries.invalidate(&(key.to_owned(), name.to_owned())).await;
    }

    /// moka frees expired entries only while it is used, and a door may not fill again for weeks.
    fn sweep(&self) {
        let entries = Arc::downgrade(&self.entries);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(LIFE).await;
                let Some(entries) = entries.upgrade() else { break };
                entries.run_pending_tasks().await;
            }
        });
    }
}
