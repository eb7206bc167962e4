use super::disruption::Disruption;
use super::machine::Machine;
use super::name::Name;
use super::server::Server;

/// The deletion of one Machine's server. The planner runs these checks on what its watches show, and the
/// controller runs them again on what the API server says just before the call.
#[derive(Debug, Clone, PartialEq)]
pub struct Deletion {
    pub(crate) machine: Machine,
    pub(crate) server: Option<Server>,
    /// The volumes that its Node's labels tied to it when the Node was last seen.
    pub(crate) volumes_by_label: Vec<Name>,
    pub(crate) rules: Disruption,
    pub(crate) priority_cutoff: i32,
    /// A person deleted the Machine or its pool, which overrules annotations and Jobs.
    pub(crate) requested: bool,
    pub(crate) server_has_ended: bool,
}
