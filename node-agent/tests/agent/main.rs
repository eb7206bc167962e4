//! The real agent against scripted surroundings, for what the lab does not stand in for: NetworkManager,
//! a scaler that misbehaves, and restarts at chosen moments.

mod mock;
mod pre_pull;
mod server;

use std::sync::mpsc;

use serde_json::json;

use mock::{Mock, authority};
use server::{MAC, Server, TOKEN, granting, refusing};

const STATE: &str = "var/lib/slipway/state.json";
const IDENTITY: &str = "var/lib/rancher/k3s/agent/client-kubelet.crt";

fn welcoming() -> Server {
    Server::new(|_| granting(json!({}), true))
}

#[test]
fn on_ec2_the_agent_speaks_imdsv2_and_announces_both_addresses() {
    let server = Server::new(|_| granting(json!({ "externalIp": true }), true));
    server.set_boot("cloud", json!("ec2"));
    server.join();
    assert_eq!(server.scaler.calls("/v1/join")[0].body["caller"]["instanceId"], "i-0abc");
    let config = server.config();
    assert_eq!(
        [&config["node-ip"], &config["node-external-ip"], &config["token"]],
        ["172.31.0.7", "192.0.2.7", TOKEN]
    );
    assert_eq!([server.mode("etc/rancher/k3s/config.yaml"), server.mode(STATE)], [0o600; 2]);
}

#[test]
fn a_private_only_node_gets_name_route_and_dns_now_and_for_every_later_boot() {
    let server = welcoming();
    server.set_boot(
        "privateNetwork",
        json!({ "network": "cluster", "interfaceName": "eth1", "defaultRoute": {} }),
    );
    server.set_boot("nameservers", json!(["10.0.0.53", "fd00::53"]));
    server.write("run/NetworkManager/NetworkManager.pid", "1");
    server.plug("eth0", "96:00:00:00:00:01");
    server.plug("enp7s0", &MAC.to_uppercase());
    server.join();
    let commands = "\
nmcli general reload conf
nmcli connection load /etc/NetworkManager/system-connections/slipway-private.nmconnection
ip link set dev enp7s0 down
ip link set dev enp7s0 name eth1
ip link set dev eth1 up
nmcli --wait 0 connection up id slipway-private
ip -j addr show dev eth1
ip route replace default via 10.0.0.1 dev eth1 onlink
k3s --version
systemctl enable k3s-agent.service
systemctl start --no-block k3s-agent.service
systemctl show k3s-agent.service --property=ActiveState,SubState,NRestarts
";
    assert_eq!(server.read("commands"), commands);
    assert_eq!([&server.config()["node-ip"], &server.config()["flannel-iface"]], ["10.0.1.7", "eth1"]);
    assert_eq!(server.read("etc/resolv.conf"), "nameserver 10.0.0.53\nnameserver fd00::53\n");
    assert!(
        server
            .read("etc/systemd/network/10-slipway-private.link")
            .ends_with(&format!("{MAC}\n\n[Link]\nName=eth1\n"))
    );
    let profile = server.read("etc/NetworkManager/system-connections/slipway-private.nmconnection");
    assert!(
        profile.contains(&format!("mac-address={MAC}\n")) && profile.contains("route1=0.0.0.0/0,10.0.0.1\n")
    );
}

#[test]
fn what_network_manager_failed_to_load_is_loaded_again() {
    const PROFILE: &str = "etc/NetworkManager/system-connections/slipway-private.nmconnection";
    let server = welcoming();
    server.set_boot("privateNetwork", json!({ "network": "cluster", "defaultRoute": {} }));
    server.set_boot("nameservers", json!(["10.0.0.53"]));
    server.write("run/NetworkManager/NetworkManager.pid", "1");
    server.plug("enp7s0", MAC);
    let (reload, load) = ("nmcli general reload conf", &format!("nmcli connection load /{PROFILE}"));
    server.write("failures", &format!("{reload}\n{load}\n"));
    server.join();
    let commands = server.read("commands");
    assert_eq!(
        commands.lines().filter(|line| line.starts_with("nmcli")).collect::<Vec<_>>(),
        [reload, reload, load, load, "nmcli --wait 0 connection up id slipway-private"]
    );
    assert!(server.read(PROFILE).contains(MAC));
    assert_eq!(server.read("etc/NetworkManager/conf.d/90-slipway-dns.conf"), "[main]\ndns=none\n");
}

#[test]
fn systemd_networkd_is_told_the_default_route_too() {
    let server = welcoming();
    server.set_boot("privateNetwork", json!({ "network": "cluster", "defaultRoute": {} }));
    server.write("run/systemd/netif/state", "");
    server.plug("enp7s0", MAC);
    server.join();
    let network = server.read("etc/systemd/network/05-slipway-private.network");
    assert!(network.contains(MAC) && network.contains("[Route]\nGateway=10.0.0.1\n"), "{network}");
    assert!(server.read("commands").starts_with("networkctl reload\n"));
}

#[test]
fn in_a_dual_stack_cluster_the_agent_waits_for_a_lasting_ipv6_address() {
    let server = Server::new(|_| granting(json!({ "ipFamilies": ["IPv4", "IPv6"] }), true));
    server.set_boot("privateNetwork", json!({ "network": "cluster" }));
    server.set_boot("timeoutSeconds", json!(0));
    server.plug("enp7s0", MAC);
    server.write("routes", "[]");
    assert!(server.failure("run").contains("has no IPv6 default route"));

    let mut addresses = vec![
        json!({ "local": "192.0.2.7", "scope": "global" }),
        json!({ "local": "fe80::7", "scope": "link" }),
        json!({ "local": "2001:db8::a", "scope": "global", "temporary": true }),
        json!({ "local": "2001:db8::b", "scope": "global", "tentative": true }),
    ];
    server.write("routes", r#"[{"dst": "default", "gateway": "fe80::1", "dev": "eth0"}]"#);
    server.write("addresses", &json!([{ "addr_info": addresses }]).to_string());
    assert!(server.failure("run").contains("eth0 has no global IPv6 address"));

    addresses.push(json!({ "local": "2001:db8::1", "scope": "global" }));
    server.write("addresses", &json!([{ "addr_info": addresses }]).to_string());
    server.join();
    assert_eq!(server.config()["node-ip"], "10.0.1.7,2001:db8::1");
    let profile = server.read("etc/NetworkManager/system-connections/slipway-private.nmconnection");
    assert!(profile.ends_with("[ipv6]\nmethod=link-local\n"), "{profile}");
}

#[test]
fn a_file_or_an_answer_over_its_limit_is_refused() {
    for file in ["etc/slipway/boot.json", STATE] {
        let server = welcoming();
        server.write(file, &" ".repeat(64 * 1024 + 1));
        assert!(server.failure("run").contains(&format!("/{file} is over 65536 bytes")));
    }

    let mut server = Server::new(|_| granting(json!({ "padding": " ".repeat(1 << 20) }), true));
    server.set_boot("timeoutSeconds", json!(0));
    let refusal = server.failure("run");
    assert!(refusal.contains("RequestingToken") && refusal.contains("length limit exceeded"), "{refusal}");

    server.metadata = Mock::start(None, |_| (200, "1".repeat(64 * 1024 + 1)));
    let refusal = server.failure("run");
    assert!(refusal.contains("ReadingMetadata") && refusal.contains("length limit exceeded"), "{refusal}");
}

#[test]
fn a_missing_interface_is_reported_while_the_agent_waits_for_it() {
    let (reports, reported) = mpsc::channel();
    let server = Server::new(move |call| {
        let _ = reports.send(call.body.clone());
        granting(json!({}), call.body["stage"] == "Registering")
    });
    server.set_boot("privateNetwork", json!({ "network": "7" }));
    std::thread::scope(|scope| {
        scope.spawn(|| server.join());
        let report = reported.recv().unwrap();
        server.plug("ens10", MAC);
        assert_eq!(report["stage"], "WaitingForNetwork");
        assert!(report["problem"].as_str().unwrap().contains(MAC));
    });
    assert_eq!(server.config()["flannel-iface"], "ens10");
}

#[test]
fn passing_trouble_is_retried_with_one_nonce_and_the_route_is_set_again_each_time() {
    let mut trouble = vec![
        (502, "<html>".into()),
        (403, "a proxy".into()),
        (200, "{".into()),
        refusing(503, "NotLaunched", true),
    ];
    let server = Server::new(move |_| trouble.pop().unwrap_or_else(|| granting(json!({}), true)));
    server.set_boot("privateNetwork", json!({ "network": "cluster", "defaultRoute": { "via": "10.0.0.9" } }));
    server.plug("enp7s0", MAC);
    server.join();
    let asks = server.scaler.calls("/v1/join");
    assert_eq!(asks.len(), 5);
    assert!(asks.iter().all(|ask| ask.body == asks[0].body));
    assert_eq!(server.read("commands").matches("route replace default via 10.0.0.9").count(), 5);
}

#[test]
fn a_scaler_of_another_authority_hears_nothing_and_the_next_address_is_tried() {
    let (server, impostor) = (welcoming(), Mock::start(Some(authority().1), |_| granting(json!({}), true)));
    server.set_boot("scalers", json!([impostor.url, server.scaler.url]));
    server.join();
    assert_eq!((impostor.calls("").len(), server.scaler.calls("/v1/join").len()), (0, 1));
    let findings = server.failure("check");
    assert!(
        findings.contains(&format!("FAIL  scaler: cannot reach {}: invalid peer certificate", impostor.url)),
        "{findings}"
    );
}

#[test]
fn a_refusal_for_good_ends_the_join_at_once() {
    let server = Server::new(|_| refusing(403, "TicketUsed\u{1b}[2J", false));
    assert!(server.failure("run").contains(r"the join failed at RequestingToken: TicketUsed\u{1b}[2J: no"));
    assert_eq!((server.scaler.calls("").len(), server.read("commands")), (1, String::new()));
}

#[test]
fn the_token_is_asked_for_again_while_the_node_has_not_registered() {
    let server = Server::new(|_| granting(json!({}), false));
    server.set_boot("timeoutSeconds", json!(0));
    server.failure("run");
    assert_eq!(server.scaler.calls("/v1/join").len(), 2);
}

#[test]
fn a_failing_unit_is_reported_with_its_last_lines_and_without_secrets() {
    let login = json!({ "host": "docker.io", "login": { "username": "u", "password": "hunter2" } });
    let server = Server::new(move |_| granting(json!({ "registries": [login] }), false));
    server.set_boot("timeoutSeconds", json!(0));
    server.write("unit", "ActiveState=activating\nSubState=auto-restart\nNRestarts=3\n");
    let noise = format!("{}\n", "\"".repeat(5000)).repeat(30);
    server.write("journal", &format!("{noise}bad token {TOKEN}, login hunter2 \u{1b}[2J\n"));
    server.failure("run");
    let report = server.scaler.calls("/v1/report").pop().unwrap().body;
    let last_line = r"bad token REDACTED, login REDACTED \u{1b}[2J";
    assert_eq!(
        (&report["failed"], &report["stage"], &report["log"][19]),
        (&json!(true), &json!("Registering"), &json!(last_line))
    );
    assert!(report.to_string().len() < slipway_join::MAX_REQUEST_BYTES);
    let status = server.failure("status");
    assert!(
        status.contains("Problem: gave up after 0 s: k3s-agent.service has failed")
            && status.contains(last_line),
        "{status}"
    );
}

#[test]
fn an_interrupted_join_resumes_with_its_nonce_and_restarts_the_unit() {
    let server = welcoming();
    server.set_boot("machine", json!("workers-b7kq2xm9df"));
    server.write(STATE, include_str!("../fixtures/0.1.0/failed.json"));
    let status = "\
Machine: workers-b7kq2xm9df
Join:    failed
Stage:   Registering
Problem: gave up after 900 s: k3s-agent.service has failed
Log:     level=fatal msg=\"no route to host\"
";
    assert_eq!(server.failure("status"), status);
    server.join();
    assert_eq!(server.scaler.calls("/v1/join")[0].body["caller"]["nonce"], "5e".repeat(32));
    assert!(server.read("commands").contains("systemctl restart --no-block k3s-agent.service"));
    assert!(server.agent("status").succeeded);
}

#[test]
fn after_joining_a_boot_runs_nothing_and_calls_nobody() {
    let states =
        [include_str!("../fixtures/0.1.0/joined.json"), include_str!("../fixtures/0.1.0/failed.json")];
    for (state, file) in states.into_iter().zip(["unrelated", IDENTITY]) {
        let server = welcoming();
        server.write(STATE, state);
        server.write(file, "");
        server.join();
        assert_eq!((server.scaler.calls("").len(), server.metadata.calls("").len()), (0, 0));
        assert_eq!(server.read("commands"), "");
    }
}

#[test]
fn a_node_with_its_certificate_does_not_wait_for_a_scaler_that_has_gone() {
    let server = Server::new(|call| {
        if call.route.ends_with("join") { granting(json!({}), false) } else { (502, String::new()) }
    });
    server.write(IDENTITY, "");
    server.join();
    assert_eq!(server.scaler.calls("/v1/report").len(), 1);
}

#[test]
fn check_tries_everything_without_a_ticket_or_a_change() {
    let server = welcoming();
    server.set_boot("privateNetwork", json!({ "network": "cluster" }));
    server.plug("enp7s0", MAC);
    assert!(server.failure("check").contains("FAIL  metadata: no metadata service is named"));
    assert!(server.scaler.calls("POST").is_empty() && !server.path(STATE).exists());
    server.join();
    let findings = format!(
        "\
ok    boot file: for Machine workers-1
ok    metadata: this is instance 4711
ok    network: enp7s0 is up with 10.0.1.7
ok    scaler: {} answers with a trusted certificate
ok    distribution: k3s v1.34.3
ok    unit: k3s-agent.service is active
",
        server.scaler.url
    );
    let outcome = server.agent("check");
    assert_eq!((outcome.succeeded, outcome.output), (true, findings));
}

#[test]
fn an_image_without_the_distribution_says_so_on_the_machine() {
    let server = welcoming();
    std::fs::remove_file(server.path("bin/k3s")).unwrap();
    server.failure("run");
    let report = &server.scaler.calls("/v1/report")[0].body;
    assert_eq!(report["stage"], "CheckingVersion");
    assert!(report["problem"].as_str().unwrap().starts_with("cannot run k3s; is it in the image"));
}
