//! What the agent remembers across restarts and reboots.

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use slipway_join::text::json_problem;
use slipway_join::{Distribution, Secret, Stage, encoding};

use crate::client;
use crate::host::Host;

const PATH: &str = "/var/lib/slipway/state.json";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    version: u32,
    pub machine: String,
    /// Tells this agent from anyone else who has read the user data. It is saved before it is sent.
    pub nonce: Secret,
    pub stage: Stage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// Whether the agent gave up.
    #[serde(default)]
    pub failed: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
    /// Set once the unit may have been started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distribution: Option<Distribution>,
    /// Kept for `check`, which a person runs without the unit's environment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata_url: Option<String>,
}

impl State {
    pub fn new(machine: &str) -> Result<Self> {
        let mut nonce = [0; 32];
        client::crypto().secure_random.fill(&mut nonce).ok().context("the kernel gave no random bytes")?;
        Ok(Self {
            version: 1,
            machine: machine.to_owned(),
            nonce: Secret::new(hex::encode(nonce)),
            stage: Stage::ReadingMetadata,
            problem: None,
            failed: false,
            log: Vec::new(),
            distribution: None,
            metadata_url: None,
        })
    }

    pub fn load(host: &Host) -> Result<Option<Self>> {
        let Some(bytes) = host.read(PATH)? else { return Ok(None) };
        let damaged = |problem: String| anyhow!("{PATH} is damaged ({problem}); replace this server");
        let json = encoding::decode(&bytes).strict().map_err(|error| damaged(error.to_string()))?;
        serde_json::from_str(&json).map(Some).map_err(|error| damaged(json_problem(&error)))
    }

    pub fn save(&self, host: &Host) -> Result<()> {
        host.write(PATH, 0o600, &(serde_json::to_string_pretty(self)? + "\n"))
    }

    pub fn enter(&mut self, stage: Stage) {
        (self.stage, self.problem, self.failed, self.log) = (stage, None, false, Vec::new());
    }

    /// Whether the distribution has a certificate of its own, and so no more use for a token.
    pub fn has_identity(&self, host: &Host) -> bool {
        self.distribution.is_some_and(|distribution| host.has(distribution.identity_file()))
    }
}
