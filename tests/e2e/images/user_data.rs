//! The scaler's user data before cloud-init's and Ignition's own validators, with warnings as errors.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use slipway_lab::guest::{Guest, isolated};
use slipway_lab::lab::merge;
use slipway_lab::{Distribution, Lab};

use super::boot::next_server;

async fn passes_the_validators(lab: &Lab) -> Result<()> {
    let guest = Guest::new().await?;
    let cloud_init = async |user_data: &[u8]| {
        guest.write("/user-data", user_data)?;
        guest.run("cloud-init schema --config-file /user-data").await
    };
    let ignition = async |user_data: &[u8]| {
        guest.write("/user-data", user_data)?;
        guest.run("ignition-validate /user-data").await
    };
    let labels = merge(lab.snapshot_labels("amd64"), json!({"slipway.dev/first-boot": "ignition"}));
    lab.hetzner.add_snapshot("x86", labels, Duration::ZERO);
    lab.start_scaler().await?;
    let user_data = async |pool, agent| {
        let server =
            next_server(lab, pool, json!({"limits": {"minNodes": 1}, "boot": {"agent": agent}})).await?;
        anyhow::Ok(server.user_data)
    };

    let own = json!({"timezone": "UTC", "write_files": [{"path": "/etc/motd", "content": "hello"}]});
    for (pool, agent) in [("plain", json!({})), ("extended", json!({"extraUserData": own}))] {
        assert_eq!(cloud_init(&user_data(pool, agent).await?).await?, "Valid cloud-config: /user-data\n");
    }
    let standalone = lab.scaler()?.output(&["render", "extended", "--standalone"]).await?;
    assert!(standalone.status.success(), "{}", String::from_utf8_lossy(&standalone.stderr));
    assert_eq!(cloud_init(&standalone.stdout).await?, "Valid cloud-config: /user-data\n");
    assert!(cloud_init(b"#cloud-config\nwrite_files: [{path: /a, contnet: b}]\n").await.is_err());

    let own = json!({"storage": {"files": [{"path": "/etc/motd", "contents": {"source": "data:,hello"}}]}});
    for (pool, own) in [("ignition", json!(null)), ("ignition-extended", own)] {
        let agent = json!({"format": "ignition", "extraUserData": own});
        assert_eq!(ignition(&user_data(pool, agent).await?).await?, "");
    }
    assert_ne!(ignition(br#"{"ignition": {"version": "3.3.0"}, "storge": {}}"#).await?, "");
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn cloud_init_and_ignition_find_no_fault_in_the_user_data() -> Result<()> {
    isolated(async || Lab::run(Distribution::K3s, passes_the_validators).await).await
}
