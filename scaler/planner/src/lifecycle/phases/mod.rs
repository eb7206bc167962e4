//! What a Machine does in each of its phases.

mod delete;
mod drain;
mod evict;
mod join;
mod launch;
mod ready;

pub(crate) use delete::release_effects;
