//! Decides which connections get a slot at the join port.
//!
//! When all slots are taken, a new connection is not refused: it evicts the oldest connection
//! that has shown no ticket, from the address that has the most such. An agent shows its ticket within
//! two round trips, so slow clients cannot keep it out, even from behind the same address.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use governor::Quota;
use governor::clock::Clock;
use tokio::sync::Notify;

use super::rate_limit::{RateLimit, quota};

/// An agent holds one connection at a time. This leaves room under a limit of 1,024 open files.
const MAX_CONNECTIONS: usize = 768;
/// For each address. Five hundred agents behind it make about 4,000 connections in their first
/// ten seconds, and 100 a second after that.
const CONNECTION_RATE: Quota = quota(500, 4000);

pub struct ConnectionLimiter<C: Clock> {
    rate: RateLimit<IpAddr, C>,
    slots: Arc<Mutex<Slots>>,
}

#[derive(Default)]
struct Slots {
    next_number: u64,
    /// Those that have shown no ticket, by address, oldest first.
    unauthenticated: HashMap<IpAddr, BTreeMap<u64, Arc<Notify>>>,
    taken: usize,
}

/// Given up when dropped.
pub struct Slot {
    slots: Arc<Mutex<Slots>>,
    source: IpAddr,
    number: u64,
    eviction: Arc<Notify>,
    has_ticket: AtomicBool,
}

impl<C: Clock + Clone> ConnectionLimiter<C> {
    pub fn new(clock: C) -> Self {
        Self { rate: RateLimit::new(CONNECTION_RATE, clock), slots: Arc::default() }
    }

    pub fn admit(&self, peer: IpAddr) -> Option<Slot> {
        let source = source(peer);
        if !self.rate.allows(&source) {
            return None;
        }
        let mut slots = lock(&self.slots);
        if slots.taken >= MAX_CONNECTIONS {
            slots.evict()?;
        }
        let (number, eviction) = (slots.next_number, Arc::new(Notify::new()));
        slots.next_number += 1;
        slots.taken += 1;
        slots.unauthenticated.entry(source).or_default().insert(number, eviction.clone());
        Some(Slot { slots: self.slots.clone(), source, number, eviction, has_ticket: false.into() })
    }
}

impl Slots {
    fn evict(&mut self) -> Option<()> {
        let oldest = |(source, of_source): (&IpAddr, &BTreeMap<u64, _>)| {
            Some((of_source.len(), *of_source.keys().next()?, *source))
        };
        let candidates = self.unauthenticated.iter().filter_map(oldest);
        let (_, number, source) = candidates.max_by_key(|&(count, number, _)| (count, Reverse(number)))?;
        self.remove_unauthenticated(source, number)?.notify_one();
        self.taken -= 1;
        Some(())
    }

    fn remove_unauthenticated(&mut self, source: IpAddr, number: u64) -> Option<Arc<Notify>> {
        let of_source = self.unauthenticated.get_mut(&source)?;
        let eviction = of_source.remove(&number);
        if of_source.is_empty() {
            self.unauthenticated.remove(&source);
        }
        eviction
    }
}

impl Slot {
    /// The connection has shown a genuine ticket, and keeps its slot from now on.
    pub fn mark_authenticated(&self) {
        if lock(&self.slots).remove_unauthenticated(self.source, self.number).is_some() {
            self.has_ticket.store(true, Ordering::Relaxed);
        }
    }

    pub async fn evicted(&self) {
        self.eviction.notified().await;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut slots = lock(&self.slots);
        // An evicted connection's slot has been handed on already.
        if slots.remove_unauthenticated(self.source, self.number).is_some() || *self.has_ticket.get_mut() {
            slots.taken -= 1;
        }
    }
}

fn lock(slots: &Mutex<Slots>) -> MutexGuard<'_, Slots> {
    slots.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One IPv6 host commonly has a whole /64.
fn source(peer: IpAddr) -> IpAddr {
    match peer.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & !u128::from(u64::MAX)).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use governor::clock::FakeRelativeClock;

    use super::*;

    fn fill(limiter: &ConnectionLimiter<FakeRelativeClock>, address: &str, count: usize) -> Vec<Slot> {
        (0..count).map(|_| limiter.admit(address.parse().unwrap()).unwrap()).collect()
    }

    fn is_evicted(slot: &Slot) -> bool {
        slot.evicted().now_or_never().is_some()
    }

    #[test]
    fn a_new_connection_evicts_the_oldest_of_the_busiest_address() {
        let limiter = ConnectionLimiter::new(FakeRelativeClock::default());
        let (quiet, noisy) = (fill(&limiter, "10.0.0.1", 1), fill(&limiter, "10.0.0.2", MAX_CONNECTIONS - 1));
        noisy[0].mark_authenticated();
        let _new = fill(&limiter, "10.0.0.2", 1);
        let evicted: Vec<_> = quiet.iter().chain(&noisy).map(is_evicted).collect();
        assert_eq!(evicted[..4], [false, false, true, false]);
        assert_eq!(evicted.iter().filter(|evicted| **evicted).count(), 1);
    }

    #[test]
    fn ticket_holders_keep_their_slots_and_every_slot_comes_back() {
        let limiter = ConnectionLimiter::new(FakeRelativeClock::default());
        let (evicted, holders) = (fill(&limiter, "10.0.0.1", 5), fill(&limiter, "10.0.0.1", MAX_CONNECTIONS));
        evicted.iter().chain(&holders).for_each(Slot::mark_authenticated);
        assert!(limiter.admit("10.0.0.2".parse().unwrap()).is_none());
        drop((evicted, holders));
        let slots = lock(&limiter.slots);
        assert_eq!((slots.taken, slots.unauthenticated.len()), (0, 0));
    }

    #[test]
    fn the_addresses_of_one_ipv6_host_share_a_rate() {
        let limiter = ConnectionLimiter::new(FakeRelativeClock::default());
        let enters = |network, host| {
            limiter.admit(Ipv6Addr::new(0x2001, 0xdb8, 0, network, 0, 0, 0, host).into()).is_some()
        };
        assert_eq!((0..5000).filter(|host| enters(1, *host)).count(), 4000);
        assert!(enters(2, 1));
    }
}
