//! What a simulated cloud tells the lab about a server, so that booting knows no cloud.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use crate::http::{Call, Response};

/// Answers a server's calls to its metadata service.
pub type Metadata = Arc<dyn Fn(&Call) -> Response + Send + Sync>;

/// Where a cloud sends its servers' power events.
pub type PowerLine = tokio::sync::mpsc::UnboundedSender<Power>;

pub enum Power {
    /// Boots a server. If it has run before, it keeps its disk.
    On(Box<Hardware>),
    /// Stops the server with this provider ID.
    Off(String),
    /// Stops the server with this provider ID for good.
    Destroyed(String),
}

#[derive(Clone)]
pub struct Hardware {
    /// The ID that the cloud's own controller would give the Node.
    pub provider_id: String,
    pub hostname: String,
    /// `amd64` or `arm64`.
    pub architecture: &'static str,
    pub cores: u64,
    /// As advertised. The kubelet finds less.
    pub memory_bytes: u64,
    pub disk_bytes: u64,
    pub image: String,
    pub user_data: Vec<u8>,
    pub interfaces: Vec<Interface>,
    /// The labels that the cloud's own controller would give the Node.
    pub topology: BTreeMap<String, String>,
    pub metadata: Metadata,
}

#[derive(Clone, Debug)]
pub struct Interface {
    pub name: String,
    pub mac: String,
    pub address: Ipv4Addr,
    pub private: bool,
}
