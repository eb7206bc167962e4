//! The project's allowance of API calls, which the cloud controller and the CSI driver live on too.

use std::time::Duration;

use reqwest::header::HeaderMap;
use tokio::time::Instant;

/// Hetzner gives one call back each second.
const REFILL: Duration = Duration::from_secs(1);
/// The last twentieth of the allowance is left to others.
const RESERVE_DIVISOR: u32 = 20;
const LONGEST_QUEUE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct CallBudget {
    reading: Option<Reading>,
    next_call: Option<Instant>,
}

struct Reading {
    limit: u32,
    remaining: u32,
    at: Instant,
}

impl CallBudget {
    pub fn observe(&mut self, headers: &HeaderMap) {
        let number = |name| headers.get(name)?.to_str().ok()?.parse().ok();
        if let (Some(limit), Some(remaining)) = (number("ratelimit-limit"), number("ratelimit-remaining")) {
            self.reading = Some(Reading { limit, remaining, at: Instant::now() });
        }
    }

    pub fn calls_left(&self) -> Option<u32> {
        let Reading { limit, remaining, at } = self.reading.as_ref()?;
        let refilled = at.elapsed().div_duration_f32(REFILL) as u32;
        Some(remaining.saturating_add(refilled).min(*limit))
    }

    pub fn is_low(&self) -> bool {
        self.reading
            .as_ref()
            .is_some_and(|reading| self.calls_left() <= Some(reading.limit / RESERVE_DIVISOR))
    }

    /// When the caller may go: at once, or in turn at the rate of refill. `None` if the queue is full.
    pub fn reserve_call(&mut self) -> Option<Instant> {
        let now = Instant::now();
        if !self.is_low() {
            return Some(now);
        }
        let start = self.next_call.map_or(now, |start| start.max(now));
        (start - now < LONGEST_QUEUE).then(|| {
            self.next_call = Some(start + REFILL);
            start
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn budget(remaining: u32) -> CallBudget {
        let mut headers = HeaderMap::new();
        headers.insert("ratelimit-limit", 3600.into());
        headers.insert("ratelimit-remaining", remaining.into());
        let mut budget = CallBudget::default();
        budget.observe(&headers);
        budget
    }

    fn waits(budget: &mut CallBudget, callers: usize) -> Vec<u64> {
        (0..callers)
            .filter_map(|_| budget.reserve_call())
            .map(|start| (start - Instant::now()).as_secs())
            .collect()
    }

    #[tokio::test(start_paused = true)]
    async fn calls_burst_until_the_reserve_and_then_queue_at_the_rate_of_refill() {
        assert_eq!(waits(&mut budget(181), 3), [0, 0, 0]);
        let mut low = budget(180);
        assert_eq!(waits(&mut low, 50), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
        tokio::time::advance(Duration::from_secs(60)).await;
        assert_eq!(low.calls_left(), Some(240));
        assert_eq!(waits(&mut low, 3), [0, 0, 0]);
    }
}
