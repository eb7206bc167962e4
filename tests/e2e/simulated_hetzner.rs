//! The lab's own Hetzner API.

use anyhow::Result;
use slipway_lab::hetzner::{Hetzner, SoldOut};
use slipway_lab::tools;

#[tokio::test]
async fn the_official_python_client_accepts_the_simulated_api() -> Result<()> {
    let hetzner = Hetzner::start()?;
    hetzner.add_network("cluster", &["10.0.1.0/24", "10.0.2.0/24"]);
    hetzner.add_firewall("nodes");
    hetzner.add_placement_group("spread");
    hetzner.sell_out("cx53", "*", SoldOut::AtCall);

    let mut python = tokio::process::Command::new(tools::python()?);
    python.env_clear().arg(tools::repository().join("tests/e2e/official_client.py"));
    let output = python.args([&hetzner.endpoint(), hetzner.token()]).output().await?;

    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(hetzner.servers().len(), 62);
    Ok(())
}
