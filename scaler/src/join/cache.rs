//! Remembers answers for a while, so that five hundred joins make one call between them.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::api::Problem;

/// A failure is kept only long enough for those who waited on it to share it.
const FAILURE_LIFETIME: Duration = Duration::from_secs(1);

type Slot<V> = Arc<OnceCell<(Instant, Result<V, Problem>)>>;

pub struct Cache<K, V> {
    lifetime: Duration,
    slots: Mutex<HashMap<K, Slot<V>>>,
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, slots: Mutex::default() }
    }

    /// Each layer below holds a copy of `load`, and loads use other caches: unboxed, they overflow the stack.
    pub fn get(
        &self,
        key: K,
        load: impl Future<Output = Result<V, Problem>>,
    ) -> impl Future<Output = Result<V, Problem>> {
        self.share(key, Box::pin(load))
    }

    async fn share(&self, key: K, load: impl Future<Output = Result<V, Problem>>) -> Result<V, Problem> {
        let slot = {
            let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
            slots.retain(|_, slot| slot.get().is_none_or(|(expiry, _)| Instant::now() < *expiry));
            slots.entry(key).or_default().clone()
        };
        let load = async {
            let outcome = load.await;
            (Instant::now() + if outcome.is_ok() { self.lifetime } else { FAILURE_LIFETIME }, outcome)
        };
        slot.get_or_init(|| load).await.1.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn callers_share_one_load_until_it_is_stale() {
        let (cache, loads) = (Cache::new(Duration::from_secs(60)), AtomicU32::new(0));
        let get = || {
            cache.get((), async {
                tokio::task::yield_now().await;
                Ok(loads.fetch_add(1, Ordering::Relaxed))
            })
        };
        assert_eq!(tokio::join!(get(), get()), (Ok(0), Ok(0)));
        tokio::time::advance(Duration::from_secs(61)).await;
        assert_eq!(get().await, Ok(1));
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_is_soon_forgotten() {
        let cache = Cache::new(Duration::from_secs(60));
        assert!(cache.get((), async { Err(Problem::invalid("a", "b")) }).await.is_err());
        tokio::time::advance(FAILURE_LIFETIME).await;
        assert_eq!(cache.get((), async { Ok(7) }).await, Ok(7));
    }
}
