//! What any Kubernetes controller needs: Events and leader election.

pub(crate) mod events;
pub(crate) mod lease;
