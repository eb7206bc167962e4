//! What the agent and the scaler say to each other: JSON over TLS.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Secret, Worker};

/// The name in the scaler's certificate. It is fixed, so any address that forwards to the scaler
/// works, and it is never looked up.
pub const SERVER_NAME: &str = "join.slipway.internal";
/// Takes a [`JoinRequest`]; answers with a [`JoinReply`] or a [`Refusal`].
pub const JOIN_PATH: &str = "/v1/join";
/// Takes a [`Report`]; answers with a [`ReportReply`] or a [`Refusal`].
pub const REPORT_PATH: &str = "/v1/report";
/// Answers a `GET` with `{}`, to show that the scaler can be reached.
pub const PING_PATH: &str = "/v1/ping";
pub const MAX_REQUEST_BYTES: usize = 16 * 1024;
pub const MAX_REPLY_BYTES: usize = 1024 * 1024;

/// Who is asking. The first caller with a good ticket binds the Machine to its nonce.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    pub machine: String,
    pub ticket: Secret,
    pub nonce: Secret,
    pub instance_id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JoinRequest {
    pub caller: Caller,
    pub agent_version: String,
    #[serde(default)]
    pub capabilities: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JoinReply {
    /// The API server's version, which the image's distribution must be fit to join.
    pub control_plane_version: String,
    pub worker: Worker,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub caller: Caller,
    /// The name of a [`Stage`](crate::Stage).
    pub stage: String,
    /// What holds the stage up, if anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// Whether the agent has given up.
    #[serde(default)]
    pub failed: bool,
    /// The last lines that the distribution's unit logged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
    /// The milliseconds spent in each stage so far, by its name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stage_millis: BTreeMap<String, u64>,
}

impl Report {
    /// How the problem ends when nothing is known to be wrong but that time passes.
    pub const NOT_REGISTERED: &str = "was started, but no Node has registered";
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReportReply {
    /// The Node exists, so the agent's work is done.
    #[serde(default)]
    pub registered: bool,
}

/// The body of every answer but 200.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}: {message}")]
pub struct Refusal {
    /// One word for programs; an open set.
    pub reason: String,
    pub message: String,
    /// Whether asking again may succeed.
    #[serde(default)]
    pub retry: bool,
}

impl Refusal {
    /// The reason given to the very agent whose Node has registered.
    pub const ALREADY_JOINED: &str = "AlreadyJoined";
}
