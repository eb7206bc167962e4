//! Decides which connections get a place at the join port.
//!
//! When all places are taken, a newcomer is not turned away: it takes the place of the oldest connection
//! that has shown no ticket, from the address that has the most such. An agent shows its ticket within
//! two round trips, so slow clients cannot keep it out, even from behind the same address.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::Notify;

use super::rate::RateLimit;

/// An agent holds one connection at a time. This leaves room under a limit of 1,024 open files.
const PLACES: usize = 768;
/// For each address. Five hundred agents behind it make about 4,000 connections in their first
/// ten seconds, and 100 a second after that.
const CONNECTIONS_PER_SECOND: u32 = 500;
const CONNECTION_BURST: u32 = 4000;

pub struct Door {
    rate: RateLimit<IpAddr>,
    room: Arc<Mutex<Room>>,
}

#[derive(Default)]
struct Room {
    next_number: u64,
    /// Those that have shown no ticket, by address, oldest first.
    strangers: HashMap<IpAddr, BTreeMap<u64, Arc<Notify>>>,
    taken: usize,
}

/// Given up when dropped.
pub struct Place {
    room: Arc<Mutex<Room>>,
    source: IpAddr,
    number: u64,
    eviction: Arc<Notify>,
    has_ticket: AtomicBool,
}

impl Door {
    pub fn new() -> Self {
        Self { rate: RateLimit::new(CONNECTIONS_PER_SECOND, CONNECTION_BURST), room: Arc::default() }
    }

    pub fn enter(&self, peer: IpAddr, now: Instant) -> Option<Place> {
        let source = source(peer);
        if !self.rate.allows(source, now) {
            return None;
        }
        let mut room = lock(&self.room);
        if room.taken >= PLACES {
            room.evict()?;
        }
        let (number, eviction) = (room.next_number, Arc::new(Notify::new()));
        room.next_number += 1;
        room.taken += 1;
        room.strangers.entry(source).or_default().insert(number, eviction.clone());
        Some(Place { room: self.room.clone(), source, number, eviction, has_ticket: false.into() })
    }
}

impl Room {
    fn evict(&mut self) -> Option<()> {
        let oldest = |(source, places): (&IpAddr, &BTreeMap<u64, _>)| {
            Some((places.len(), *places.keys().next()?, *source))
        };
        let candidates = self.strangers.iter().filter_map(oldest);
        let (_, number, source) = candidates.max_by_key(|&(count, number, _)| (count, Reverse(number)))?;
        self.remove_stranger(source, number)?.notify_one();
        self.taken -= 1;
        Some(())
    }

    fn remove_stranger(&mut self, source: IpAddr, number: u64) -> Option<Arc<Notify>> {
        let places = self.strangers.get_mut(&source)?;
        let eviction = places.remove(&number);
        if places.is_empty() {
            self.strangers.remove(&source);
        }
        eviction
    }
}

impl Place {
    /// The connection has shown a genuine ticket, and keeps its place from now on.
    pub fn keep(&self) {
        if lock(&self.room).remove_stranger(self.source, self.number).is_some() {
            self.has_ticket.store(true, Ordering::Relaxed);
        }
    }

    pub async fn evicted(&self) {
        self.eviction.notified().await;
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut room = lock(&self.room);
        // An evicted connection's place has been handed on already.
        if room.remove_stranger(self.source, self.number).is_some() || *self.has_ticket.get_mut() {
            room.taken -= 1;
        }
    }
}

fn lock(room: &Mutex<Room>) -> MutexGuard<'_, Room> {
    room.lock().unwrap_or_else(PoisonError::into_inner)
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

    use super::*;

    fn fill(door: &Door, address: &str, count: usize) -> Vec<Place> {
        (0..count).map(|_| door.enter(address.parse().unwrap(), Instant::now()).unwrap()).collect()
    }

    fn is_evicted(place: &Place) -> bool {
        place.evicted().now_or_never().is_some()
    }

    #[test]
    fn a_newcomer_takes_the_oldest_place_of_the_busiest_address() {
        let door = Door::new();
        let (quiet, noisy) = (fill(&door, "10.0.0.1", 1), fill(&door, "10.0.0.2", PLACES - 1));
        noisy[0].keep();
        let _newcomer = fill(&door, "10.0.0.2", 1);
        let evicted: Vec<_> = quiet.iter().chain(&noisy).map(is_evicted).collect();
        assert_eq!(evicted[..4], [false, false, true, false]);
        assert_eq!(evicted.iter().filter(|evicted| **evicted).count(), 1);
    }

    #[test]
    fn ticket_holders_keep_their_places_and_every_place_comes_back() {
        let door = Door::new();
        let (evicted, holders) = (fill(&door, "10.0.0.1", 5), fill(&door, "10.0.0.1", PLACES));
        evicted.iter().chain(&holders).for_each(Place::keep);
        assert!(door.enter("10.0.0.2".parse().unwrap(), Instant::now()).is_none());
        drop((evicted, holders));
        let room = lock(&door.room);
        assert_eq!((room.taken, room.strangers.len()), (0, 0));
    }

    #[test]
    fn the_addresses_of_one_ipv6_host_share_a_rate() {
        let (door, now) = (Door::new(), Instant::now());
        let enters = |network, host| {
            door.enter(Ipv6Addr::new(0x2001, 0xdb8, 0, network, 0, 0, 0, host).into(), now).is_some()
        };
        assert_eq!((0..5000).filter(|host| enters(1, *host)).count(), CONNECTION_BURST as usize);
        assert!(enters(2, 1));
    }
}
