//! Remembers answers, so that many pools, or five hundred joins, make one call between them.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use moka::ops::compute::Op;
use moka::policy::EvictionPolicy;
use tokio::time::Instant;

/// A failure is kept only long enough for those who ask at about the same time to share it.
pub(crate) const FAILURE_LIFETIME: Duration = Duration::from_secs(1);
/// Keys come from pools, so the least recently used are those of pools that are gone.
const MAX_KEYS: u64 = 1024;

/// Callers that ask for the same key at once share one load.
pub struct Cache<V, E> {
    /// Each is an [`Entry`]. Its type is erased so that moka is compiled once, not for every kind of value.
    entries: moka::future::Cache<String, Arc<dyn Any + Send + Sync>>,
    types: PhantomData<fn() -> (V, E)>,
}

struct Entry<V, E> {
    /// The last success. It outlasts a failure, for callers that accept an older answer.
    value: Option<V>,
    failure: Option<E>,
    loaded_at: Instant,
}

impl<V: Clone + Send + Sync + 'static, E: Clone + Send + Sync + 'static> Cache<V, E> {
    /// Without a lifetime, only [`Self::get_if`] renews a value.
    pub fn new(lifetime: impl Into<Option<Duration>>) -> Self {
        let mut builder =
            moka::future::Cache::builder().max_capacity(MAX_KEYS).eviction_policy(EvictionPolicy::lru());
        if let Some(lifetime) = lifetime.into() {
            builder = builder.time_to_live(lifetime);
        }
        Self { entries: builder.build(), types: PhantomData }
    }

    pub fn get(
        &self,
        key: &str,
        load: impl Future<Output = Result<V, E>>,
    ) -> impl Future<Output = Result<V, E>> {
        self.get_if(key, |_, _| true, load)
    }

    /// Loads again unless `is_usable` accepts the value. It is also told whether that was loaded just now.
    pub(crate) fn get_if(
        &self,
        key: &str,
        is_usable: impl FnOnce(&V, bool) -> bool,
        load: impl Future<Output = Result<V, E>>,
    ) -> impl Future<Output = Result<V, E>> {
        // Each layer below holds a copy of `load`, and loads use other caches: unboxed, they overflow the stack.
        let load = Box::pin(load);
        Box::pin(async move {
            let mut outcome = None;
            let slot = &mut outcome;
            let update = move |stored: Option<moka::Entry<String, Arc<dyn Any + Send + Sync>>>| {
                let stored = stored.and_then(|stored| stored.into_value().downcast::<Entry<V, E>>().ok());
                async move {
                    *slot = stored.as_ref().and_then(|entry| entry.outcome(is_usable));
                    if slot.is_some() {
                        return Op::Nop;
                    }
                    let loaded = slot.insert(load.await).clone();
                    let failure = loaded.as_ref().err().cloned();
                    let value = loaded.ok().or_else(|| stored?.value.clone());
                    Op::Put(Arc::new(Entry { value, failure, loaded_at: Instant::now() }) as _)
                }
            };
            self.entries.entry(key.to_owned()).and_compute_with(update).await;
            outcome.expect("moka runs the update exactly once")
        })
    }
}

impl<V: Clone, E: Clone> Entry<V, E> {
    /// `None` if it is time to load again.
    fn outcome(&self, is_usable: impl FnOnce(&V, bool) -> bool) -> Option<Result<V, E>> {
        let is_recent = self.loaded_at.elapsed() < FAILURE_LIFETIME;
        match &self.value {
            Some(value) if is_usable(value, is_recent && self.failure.is_none()) => Some(Ok(value.clone())),
            _ => self.failure.clone().filter(|_| is_recent).map(Err),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use futures::FutureExt;

    use super::*;

    /// moka keeps time by the real clock.
    #[tokio::test]
    async fn callers_share_one_load_until_it_is_stale() {
        let lifetime = Duration::from_millis(500);
        let (cache, loads) = (Cache::<_, ()>::new(lifetime), AtomicU32::new(0));
        let get = || {
            cache.get("", async {
                tokio::task::yield_now().await;
                Ok(loads.fetch_add(1, Ordering::Relaxed))
            })
        };
        assert_eq!(tokio::join!(get(), get()), (Ok(0), Ok(0)));
        tokio::time::sleep(lifetime + Duration::from_millis(50)).await;
        assert_eq!(get().await, Ok(1));
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_is_shared_and_soon_forgotten() {
        let cache = Cache::new(Duration::from_secs(60));
        assert_eq!(cache.get("", async { Err("down") }).await, Err("down"));
        assert_eq!(cache.get("", async { Ok(7) }).await, Err("down"));
        tokio::time::advance(FAILURE_LIFETIME).await;
        assert_eq!(cache.get("", async { Ok(7) }).await, Ok(7));
    }

    #[tokio::test]
    async fn a_caller_that_gives_up_holds_up_nobody() {
        let cache = Cache::<_, ()>::new(None);
        assert!(cache.get("", std::future::pending()).now_or_never().is_none());
        assert_eq!(cache.get("", async { Ok(7) }).await, Ok(7));
    }
}
