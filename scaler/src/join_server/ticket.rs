//! A ticket is `UID.MAC`: a Machine's UID, and a keyed hash of its name and that UID. Any replica can
//! check one from memory, and a later Machine of the same name does not match it.

use hmac::Mac;
use slipway_join::{Caller, Secret};

use super::keys::Keys;

/// A UUID, a dot and 32 bytes in hexadecimal.
pub const LENGTH: usize = 36 + 1 + 64;
const PURPOSE: &str = "ticket";

pub fn issue(keys: &Keys, machine: &str, uid: &str) -> Secret {
    Secret::new(format!("{uid}.{}", hex::encode(keys.mac(&[PURPOSE, machine, uid]).finalize().into_bytes())))
}

/// The Machine's UID, if the ticket is genuine. The comparison takes constant time.
pub fn verify<'a>(keys: &Keys, caller: &'a Caller) -> Option<&'a str> {
    let (uid, mac) = caller.ticket.expose().split_once('.')?;
    keys.mac(&[PURPOSE, &caller.machine, uid]).verify_slice(&hex::decode(mac).ok()?).ok().map(|()| uid)
}
