//! Variables that name what the project does not have, as hetzner-k3s sets them.

use anyhow::Result;
use serde_json::json;
use slipway_lab::Lab;
use slipway_lab::host::Boot;

use super::Setup;
use crate::node_settings::await_fault;

in_the_lab!(only_what_upstream_passes_over_is_passed_over_and_all_of_it_is_logged);
async fn only_what_upstream_passes_over_is_passed_over_and_all_of_it_is_logged(lab: &Lab) -> Result<()> {
    lab.hosts.on_boot(|_, options| options.boot = Boot::AsNode(Vec::new()));
    let own = lab.hetzner.add_firewall("own");
    let group = |firewall| json!({"cloudInit": "#cloud-config", "firewalls": [firewall], "subnetIPRange": "10.0.2.0/24"});
    let config = json!({
        "imagesForArch": {"amd64": "ubuntu-24.04"},
        "nodeConfigs": {"works": group("own"), "typo": group("onw"), "insists": group("prod")},
    });
    let nodes = ["works", "typo", "insists"].map(|name| format!("--nodes=1:1:cx23:fsn1:{name}")).join(" ");
    let setup = Setup::new(&format!("--enforce-node-group-min-size {nodes}")).with_file(config);
    let setup = setup.with("NETWORK", "prod").with("FIREWALL", "prod").with("SSH_KEY", "prod");
    lab.apply_pool("by-hand", json!({"limits": {"minNodes": 1}, "hetzner": {"network": "prod"}})).await?;
    let scaler = setup.launch(lab)?.start().await?;

    for (pool, lack) in [("typo", "no firewall"), ("insists", "no firewall"), ("by-hand", "no network")] {
        await_fault(lab, pool, lack).await?;
    }
    lab.await_machines(1).await?;
    let [order] = &lab.hetzner.traffic().calls("POST /servers")[..] else { panic!("not one order") };
    let asked = ["firewalls", "ssh_keys", "networks"].map(|key| order.json()[key].take());
    assert_eq!(asked, [json!([{"firewall": own}]), json!([]), json!(null)]);
    let log = scaler.log();
    assert_eq!(log.matches("servers are made without it").count(), 3, "{log}");
    assert_eq!(log.matches("cannot buy: spec.hetzner.").count(), 3, "{log}");
    Ok(())
}
