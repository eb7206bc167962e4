//! A rate limit for each of many keys, in bounded memory.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const MOST_KEYS: usize = 16 * 1024;

pub struct RateLimit<K> {
    interval: Duration,
    burst: u32,
    /// When each key will have its whole burst back. A key that has it needs no entry.
    rested_at: Mutex<HashMap<K, Instant>>,
}

impl<K: Eq + Hash> RateLimit<K> {
    pub fn new(per_second: u32, burst: u32) -> Self {
        Self { interval: Duration::from_secs(1) / per_second, burst, rested_at: Mutex::default() }
    }

    pub fn allows(&self, key: K, now: Instant) -> bool {
        let mut table = self.rested_at.lock().unwrap_or_else(PoisonError::into_inner);
        if table.len() >= MOST_KEYS {
            table.retain(|_, rested_at| *rested_at > now);
            // Forgetting is better than shutting out every newcomer, or than sweeping at each call.
            if table.len() >= MOST_KEYS / 2 {
                table.clear();
            }
        }
        let rested_at = table.entry(key).or_insert(now);
        let next = now.max(*rested_at) + self.interval;
        let allowed = next <= now + self.interval * self.burst;
        if allowed {
            *rested_at = next;
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_gets_its_burst_then_its_rate_and_takes_nothing_from_others() {
        let (limit, start) = (RateLimit::new(10, 50), Instant::now());
        let allowed = |key, now| (0..100).filter(|_| limit.allows(key, now)).count();
        assert_eq!(allowed("noisy", start), 50);
        assert_eq!(allowed("noisy", start + Duration::from_secs(1)), 10);
        assert_eq!(allowed("quiet", start + Duration::from_secs(1)), 50);
    }

    #[test]
    fn ever_new_keys_do_not_grow_the_table() {
        let (limit, now) = (RateLimit::new(1, 1), Instant::now());
        assert!((0..3 * MOST_KEYS).all(|key| limit.allows(key, now)));
        assert!(limit.rested_at.lock().unwrap().len() <= MOST_KEYS);
    }
}
