//! A rate limit for each of many keys, in bounded memory.

use std::hash::Hash;
use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};

use governor::clock::{Clock, MonotonicClock};
use governor::middleware::NoOpMiddleware;
use governor::state::keyed::HashMapStateStore;
use governor::{Quota, RateLimiter};

const MAX_KEYS: usize = 16 * 1024;

type KeyedLimiter<K, C> = RateLimiter<K, HashMapStateStore<K>, C, NoOpMiddleware<<C as Clock>::Instant>>;

pub struct RateLimit<K: Eq + Hash + Clone, C: Clock = MonotonicClock> {
    quota: Quota,
    limiter: Mutex<KeyedLimiter<K, C>>,
}

/// For constants: a zero fails the build.
pub const fn quota(per_second: u32, burst: u32) -> Quota {
    Quota::per_second(NonZeroU32::new(per_second).unwrap()).allow_burst(NonZeroU32::new(burst).unwrap())
}

impl<K: Eq + Hash + Clone, C: Clock + Clone> RateLimit<K, C> {
    pub fn new(quota: Quota, clock: C) -> Self {
        Self { quota, limiter: Mutex::new(RateLimiter::hashmap_with_clock(quota, clock)) }
    }

    pub fn allows(&self, key: &K) -> bool {
        let mut limiter = self.limiter.lock().unwrap_or_else(PoisonError::into_inner);
        if limiter.len() >= MAX_KEYS {
            limiter.retain_recent();
            // Forgetting is better than refusing every new key, or than sweeping at each call.
            if limiter.len() >= MAX_KEYS / 2 {
                *limiter = RateLimiter::hashmap_with_clock(self.quota, limiter.clock().clone());
            }
        }
        limiter.check_key(key).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use governor::clock::FakeRelativeClock;

    use super::*;

    #[test]
    fn a_key_gets_its_burst_then_its_rate_and_takes_nothing_from_others() {
        let clock = FakeRelativeClock::default();
        let limit = RateLimit::new(quota(10, 50), clock.clone());
        let allowed = |key| (0..100).filter(|_| limit.allows(&key)).count();
        assert_eq!(allowed("noisy"), 50);
        clock.advance(Duration::from_secs(1));
        assert_eq!(allowed("noisy"), 10);
        assert_eq!(allowed("quiet"), 50);
    }

    #[test]
    fn ever_new_keys_do_not_grow_the_table() {
        let limit = RateLimit::new(quota(1, 1), FakeRelativeClock::default());
        assert!((0..3 * MAX_KEYS).all(|key| limit.allows(&key)));
        assert!(limit.limiter.lock().unwrap().len() <= MAX_KEYS);
    }
}
