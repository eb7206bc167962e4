//! Answers that many pools share.
//!
//! Age is counted in syncs, not seconds, so that one setting paces every call to a cloud.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use slipway_planner::CloudError;
use tokio::time::Instant;

/// A failure, or an answer that lacks a name, is not asked for again by each pool of one pass.
const JUST_NOW: Duration = Duration::from_secs(1);

/// Answers that nobody has renewed for this many syncs belong to pools that are gone.
const ABANDONED: u64 = 100;

/// No lock here guards anything that a panic could leave half-written.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
pub struct Syncs {
    current: AtomicU64,
    distrusted_before: AtomicU64,
}

impl Syncs {
    pub fn begin_next(&self) {
        self.current.fetch_add(1, Relaxed);
    }

    /// For when the cloud refuses something that a cached answer said was there.
    pub fn distrust_all(&self) {
        self.distrusted_before.store(self.current.fetch_add(1, Relaxed) + 1, Relaxed);
    }

    /// Accepts answers from the last `count` syncs.
    pub fn within(&self, count: u64) -> Freshness {
        let now = self.current.load(Relaxed);
        let oldest = (now + 1).saturating_sub(count).max(self.distrusted_before.load(Relaxed));
        Freshness { now, oldest }
    }
}

#[derive(Clone, Copy)]
pub struct Freshness {
    now: u64,
    oldest: u64,
}

/// Answers by question. Callers that ask the same at once make one call.
pub struct Cache<T> {
    entries: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Entry<T>>>>>,
}

struct Entry<T> {
    answer: Option<Arc<T>>,
    sync: u64,
    asked: Instant,
    failure: Option<CloudError>,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { entries: Mutex::default() }
    }
}

impl<T> Cache<T> {
    pub async fn get(
        &self,
        question: &str,
        freshness: Freshness,
        ask: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<Arc<T>, CloudError> {
        self.get_with(question, freshness, |_| true, ask).await
    }

    /// Asks again if the cached answer is not `complete`: what it lacks may have been made since.
    pub async fn get_with(
        &self,
        question: &str,
        freshness: Freshness,
        complete: impl Fn(&T) -> bool,
        ask: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<Arc<T>, CloudError> {
        let entry = self.entry(question, freshness.now);
        let mut entry = entry.lock().await;
        let just_asked = entry.asked.elapsed() < JUST_NOW;
        if let Some(answer) = &entry.answer
            && entry.sync >= freshness.oldest
            && (complete(answer) || just_asked && entry.failure.is_none())
        {
            return Ok(answer.clone());
        }
        if let Some(failure) = entry.failure.as_ref().filter(|_| just_asked) {
            return Err(failure.clone());
        }
        let answer = ask.await.map(Arc::new);
        entry.asked = Instant::now();
        entry.failure = answer.as_ref().err().cloned();
        if let Ok(answer) = &answer {
            (entry.answer, entry.sync) = (Some(answer.clone()), freshness.now);
        }
        answer
    }

    fn entry(&self, question: &str, sync: u64) -> Arc<tokio::sync::Mutex<Entry<T>>> {
        let mut entries = lock(&self.entries);
        if let Some(entry) = entries.get(question) {
            return entry.clone();
        }
        entries.retain(|_, entry| entry.try_lock().map_or(true, |entry| entry.sync + ABANDONED > sync));
        let entry = Entry { answer: None, sync, asked: Instant::now(), failure: None };
        entries.entry(question.to_owned()).or_insert(Arc::new(entry.into())).clone()
    }
}

#[cfg(test)]
mod tests {
    use slipway_planner::CloudErrorKind;

    use super::*;

    #[tokio::test]
    async fn an_answer_lasts_its_number_of_syncs_unless_distrusted() {
        let (syncs, cache) = (Syncs::default(), Cache::default());
        let read = async |next: u32| *cache.get("", syncs.within(2), async { Ok(next) }).await.unwrap();
        assert_eq!(read(1).await, 1);
        syncs.begin_next();
        assert_eq!(read(2).await, 1);
        syncs.begin_next();
        assert_eq!(read(3).await, 3);
        syncs.distrust_all();
        assert_eq!(read(4).await, 4);
    }

    #[tokio::test(start_paused = true)]
    async fn gaps_and_failures_are_asked_about_again_but_not_by_every_pool() {
        let (syncs, cache) = (Syncs::default(), Cache::default());
        let read = async |next| cache.get_with("", syncs.within(9), |found| *found, async { next }).await;
        let down = CloudError::new(CloudErrorKind::Transient, "down");
        assert_eq!(read(Ok(false)).await, Ok(false.into()));
        assert_eq!(read(Ok(true)).await, Ok(false.into()));
        tokio::time::advance(JUST_NOW).await;
        assert_eq!(read(Err(down.clone())).await, Err(down.clone()));
        assert_eq!(read(Ok(true)).await, Err(down));
        tokio::time::advance(JUST_NOW).await;
        assert_eq!(read(Ok(true)).await, Ok(true.into()));
    }
}
