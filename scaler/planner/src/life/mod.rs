//! A Machine's life, from the intent to buy a server until it is certainly gone.

mod fleet;

pub(crate) use fleet::*;
