//! How many syncs an answer is good for.

pub const IMAGES: u64 = 1;
pub const SPOT_PRICES: u64 = 3;
pub const NETWORK: u64 = 12;
pub const CATALOGUE: u64 = 96;
/// A purchase does not wait for a refresh.
pub const ANY: u64 = u64::MAX;
