//! Ages a cloud's answers in syncs, not seconds, so that one setting paces every call to that cloud.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use slipway_planner::CloudError;

use crate::cache::Cache;

#[derive(Default)]
pub struct Syncs {
    current: AtomicU64,
    invalidated_before: AtomicU64,
}

impl Syncs {
    pub fn begin_next(&self) {
        self.current.fetch_add(1, Relaxed);
    }

    /// For when the cloud refuses something that a cached answer said was there.
    pub fn invalidate_all(&self) {
        self.invalidated_before.store(self.current.fetch_add(1, Relaxed) + 1, Relaxed);
    }

    /// Accepts answers from the last `count` syncs.
    pub fn within(&self, count: u64) -> Freshness {
        let now = self.current.load(Relaxed);
        let oldest = (now + 1).saturating_sub(count).max(self.invalidated_before.load(Relaxed));
        Freshness { now, oldest }
    }
}

#[derive(Clone, Copy)]
pub struct Freshness {
    now: u64,
    oldest: u64,
}

/// Each answer with the sync in which it was given.
pub struct SyncCache<T>(Cache<(Arc<T>, u64), CloudError>);

impl<T: Send + Sync + 'static> Default for SyncCache<T> {
    fn default() -> Self {
        Self(Cache::new(None))
    }
}

impl<T: Send + Sync + 'static> SyncCache<T> {
    pub async fn get(
        &self,
        key: &str,
        freshness: Freshness,
        ask: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<Arc<T>, CloudError> {
        self.get_with(key, freshness, |_| true, ask).await
    }

    /// Asks again if the answer is not `complete`, as what it lacks may have been made since; but not for each pool.
    pub async fn get_with(
        &self,
        key: &str,
        freshness: Freshness,
        complete: impl Fn(&T) -> bool,
        ask: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<Arc<T>, CloudError> {
        let is_usable = move |(answer, sync): &(Arc<T>, u64), is_recent: bool| {
            *sync >= freshness.oldest && (is_recent || complete(answer))
        };
        let load = async move { Ok((Arc::new(ask.await?), freshness.now)) };
        self.0.get_if(key, is_usable, load).await.map(|(answer, _)| answer)
    }
}

#[cfg(test)]
mod tests {
    use slipway_planner::CloudErrorKind;

    use super::*;
    use crate::cache::FAILURE_LIFETIME;

    #[tokio::test]
    async fn an_answer_lasts_its_number_of_syncs_unless_invalidated() {
        let (syncs, cache) = (Syncs::default(), SyncCache::default());
        let read = async |next: u32| *cache.get("", syncs.within(2), async { Ok(next) }).await.unwrap();
        assert_eq!(read(1).await, 1);
        syncs.begin_next();
        assert_eq!(read(2).await, 1);
        syncs.begin_next();
        assert_eq!(read(3).await, 3);
        syncs.invalidate_all();
        assert_eq!(read(4).await, 4);
    }

    #[tokio::test(start_paused = true)]
    async fn gaps_and_failures_are_asked_about_again_but_not_by_every_pool() {
        let (syncs, cache) = (Syncs::default(), SyncCache::default());
        let read = async |next| cache.get_with("", syncs.within(9), |found| *found, async { next }).await;
        let down = CloudError::new(CloudErrorKind::Transient, "down");
        assert_eq!(read(Ok(false)).await, Ok(false.into()));
        assert_eq!(read(Ok(true)).await, Ok(false.into()));
        tokio::time::advance(FAILURE_LIFETIME).await;
        assert_eq!(read(Err(down.clone())).await, Err(down.clone()));
        assert_eq!(read(Ok(true)).await, Err(down));
        tokio::time::advance(FAILURE_LIFETIME).await;
        assert_eq!(read(Ok(true)).await, Ok(true.into()));
    }
}
