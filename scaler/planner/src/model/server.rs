use std::sync::Arc;

use super::cloud_error::CloudError;
use super::money::Price;
use super::name::Name;
use super::pool::OfferingId;
use super::time::Time;

/// A server as its cloud describes it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Server {
    pub provider_id: Name,
    pub name: Name,
    pub offering: OfferingId,
    pub image: Option<Name>,
    /// Today's list price; an old server may cost less.
    pub price: Option<Price>,
    pub state: ServerState,
    pub created: Time,
    pub private_ips: Vec<Name>,
    pub delete_protected: bool,
    /// What its labels claim.
    pub owner: ServerOwner,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ServerState {
    Starting,
    #[default]
    Running,
    Stopped,
    /// Being deleted, or reclaimed by the cloud.
    Ending,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ServerOwner {
    pub cluster: Option<Name>,
    pub scaler: Option<Name>,
    pub pool: Option<Name>,
    pub machine: Option<Name>,
    /// Its `hcloud/node-group` label or Auto Scaling group.
    pub group: Option<Name>,
}

/// What is known of one cloud's servers.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CloudView {
    /// The last listing that succeeded.
    pub listing: Option<Listing>,
    /// Set while the latest attempt is one that failed.
    pub failure: Option<CloudError>,
    /// It knows of a server from the moment that it has made it. Otherwise, a new one's absence proves nothing.
    pub consistent: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Listing {
    /// Before its first page was asked for. Pages shift, so a server missing here may still exist.
    pub started: Time,
    pub servers: Arc<[Server]>,
}
