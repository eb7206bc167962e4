//! The planner's side: `slipway explain`, offline.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use slipway_lab::{Object, scratch, tools};

pub struct Question {
    pub objects: Vec<Value>,
    pub pod: Value,
    /// The saved catalogue of the pool among the objects. Without one, nothing can be bought.
    pub offers: Option<Value>,
}

impl Question {
    /// A node that is not Ready takes no pod, but still counts for affinity and spread.
    pub fn close_all_but(&mut self, node: &str) {
        for other in &mut self.objects {
            if other["kind"] == "Node" && other["metadata"]["name"] != node {
                other["status"]["conditions"] = json!([]);
            }
        }
    }
}

pub struct Planner {
    pub directory: PathBuf,
}

impl Planner {
    pub fn new() -> Result<Self> {
        Ok(Self { directory: scratch::directory("differential")? })
    }

    pub async fn finds_a_node(&self, Question { objects, pod, offers }: &Question) -> Result<bool> {
        // Working offline takes a pool.
        let idle = json!({"apiVersion": "slipway.dev/v1", "kind": "NodePool", "metadata": {"name": "idle"}, "spec": {}});
        let items: Vec<_> = objects.iter().chain([pod, &idle]).collect();
        fs::write(self.directory.join("cluster.json"), serde_json::to_vec(&items)?)?;
        let catalogue = json!({"version": 1, "pools": offers.as_slice()});
        fs::write(self.directory.join("catalogue.json"), catalogue.to_string())?;

        let mut explain = tokio::process::Command::new(tools::built("slipway")?);
        explain.env_clear().current_dir(&self.directory).stdin(Stdio::null());
        explain.args(["explain", &Object(pod.clone()).path()]);
        explain.args(["--catalogue=catalogue.json", "--file=cluster.json", "--output=json"]);
        let output = explain.output().await?;
        ensure!(output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
        let report: Value = serde_json::from_slice(&output.stdout)?;
        match (report["reason"].as_str(), offers) {
            (Some("FitsExistingNode"), None) | (Some("TriggeredScaleUp"), Some(_)) => Ok(true),
            (Some("NotTriggerScaleUp"), _) => Ok(false),
            _ => bail!("{report}"),
        }
    }
}
