//! Writes objects straight into etcd, status and all. Through the API, 30,000 pods would take many minutes.

use anyhow::{Result, ensure};
use base64::prelude::*;
use serde_json::{Value, json};
use slipway_lab::{ControlPlane, Object, tools};

/// Within etcd's limits of 128 operations and 1.5 MiB for one transaction.
const BATCH: usize = 100;

#[derive(Clone)]
pub struct Etcd {
    http: reqwest::Client,
    url: String,
}

impl Etcd {
    pub fn of(plane: &ControlPlane) -> Result<Self> {
        Ok(Self { http: tools::http_client().build()?, url: format!("{}/v3/kv/txn", plane.etcd_url()) })
    }

    pub async fn put(&self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        let mut puts = objects.into_iter().map(Object).map(|object| {
            let [key, value] = [key(&object), object.to_string()].map(|text| BASE64_STANDARD.encode(text));
            format!(r#"{{"requestPut":{{"key":"{key}","value":"{value}"}}}}"#)
        });
        loop {
            let batch: Vec<_> = puts.by_ref().take(BATCH).collect();
            if batch.is_empty() {
                return Ok(());
            }
            let body = format!(r#"{{"success":[{}]}}"#, batch.join(","));
            let reply: Value = self.http.post(&self.url).body(body).send().await?.json().await?;
            ensure!(reply["succeeded"] == json!(true), "etcd refuses: {reply}");
        }
    }
}

fn key(object: &Object) -> String {
    let directory = match object.text("/kind") {
        "Node" => "minions".to_owned(),
        kind => format!("{}s", kind.to_lowercase()),
    };
    format!("/registry/{directory}/{}", object.path())
}
