//! The pure parts of the join server: keys, tickets, admission and user data.

use base64::prelude::*;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret as KubeSecret;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use serde_json::{Value, from_value, json};
use slipway_api::{Machine, NodePool};
use slipway_join::{BootFile, Caller, File, JoinRequest, Report, SERVER_NAME, Secret};

use super::admission::{Refused, admit, nonce_hash};
use super::bootstrap_token::BootstrapToken;
use super::keys::{Keys, SecretData};
use super::{agent_request, boot_file, ticket, user_data};

const UID: &str = "6f1c2a9e-4b7d-4e0a-9c35-1d8e5f7a2b60";

/// A released scaler's Secret. The ticket in the released request was signed with it.
fn released_secret() -> SecretData {
    let secret = include_str!("../../tests/fixtures/0.1.0/join-secret.json");
    serde_json::from_str::<KubeSecret>(secret).unwrap().data.unwrap()
}

fn released_keys() -> Keys {
    Keys::parse(&released_secret()).unwrap()
}

fn caller() -> Caller {
    let request = include_str!("../../../join/tests/fixtures/0.1.0/join-request.json");
    serde_json::from_str::<JoinRequest>(request).unwrap().caller
}

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

fn days(count: i64) -> SignedDuration {
    SignedDuration::from_hours(24 * count)
}

#[test]
fn a_released_secret_still_verifies_and_issues_the_same_tickets() {
    let (keys, caller) = (released_keys(), caller());
    assert_eq!(ticket::verify(&keys, &caller), Some(UID));
    assert_eq!(ticket::issue(&keys, &caller.machine, UID), caller.ticket);
    assert_eq!(caller.ticket.expose().len(), ticket::LENGTH);
    assert!(keys.tls(Timestamp::now()).is_ok());
}

#[test]
fn a_ticket_fits_one_name_one_uid_and_one_scalers_key() {
    let (keys, genuine) = (released_keys(), caller());
    let text = genuine.ticket.expose();
    let forged =
        [text.replacen('6', "7", 1), text[..text.len() - 2].to_owned(), format!("{UID}."), String::new()];
    for ticket in forged {
        assert_eq!(ticket::verify(&keys, &Caller { ticket: Secret::new(ticket), ..caller() }), None);
    }
    assert_eq!(ticket::verify(&keys, &Caller { machine: "workers-other".into(), ..caller() }), None);
    let other_keys = Keys::parse(&Keys::generate(Timestamp::now()).unwrap()).unwrap();
    assert_eq!(ticket::verify(&other_keys, &genuine), None);
}

#[test]
fn a_damaged_secret_is_refused_with_the_entry_at_fault() {
    let other = Keys::generate(Timestamp::now()).unwrap();
    let complaint = |name: &str, value: &[u8]| {
        let mut data = released_secret();
        data.get_mut(name).unwrap().0 = value.to_vec();
        Keys::parse(&data).err().unwrap().to_string()
    };
    assert_eq!(complaint("ticket.key", b"short"), "ticket.key is shorter than 32 bytes");
    assert_eq!(complaint("ca.crt", b"junk"), "ca.crt is not a PEM certificate");
    assert_eq!(complaint("ca.key", &other["ca.key"].0), "ca.key is not the key of ca.crt");
}

/// Whether a client that trusts `ca`, with its clock at `client_time`, completes a handshake.
fn handshake_succeeds(ca: &str, keys: &Keys, server_time: Timestamp, client_time: Timestamp) -> bool {
    #[derive(Debug)]
    struct Clock(Timestamp);
    impl rustls::time_provider::TimeProvider for Clock {
        fn current_time(&self) -> Option<UnixTime> {
            Some(UnixTime::since_unix_epoch(self.0.as_duration().unsigned_abs()))
        }
    }
    let tls = keys.tls(server_time).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(ca.as_bytes()).unwrap()).unwrap();
    let config = rustls::ClientConfig::builder_with_details(
        tls.crypto_provider().clone(),
        std::sync::Arc::new(Clock(client_time)),
    );
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let mut client = rustls::ClientConnection::new(config.into(), SERVER_NAME.try_into().unwrap()).unwrap();
    let (mut server, mut hello, mut answer) =
        (rustls::ServerConnection::new(tls).unwrap(), Vec::new(), Vec::new());
    client.write_tls(&mut hello).unwrap();
    server.read_tls(&mut &hello[..]).unwrap();
    server.process_new_packets().unwrap();
    server.write_tls(&mut answer).unwrap();
    client.read_tls(&mut &answer[..]).unwrap();
    client.process_new_packets().is_ok() && client.peer_certificates().is_some()
}

#[test]
fn a_servers_clock_may_be_four_weeks_wrong() {
    let now = time("2030-06-01T12:00:00Z");
    let keys = Keys::parse(&Keys::generate(now).unwrap()).unwrap();
    let accepted =
        [-40, -28, 0, 28, 40].map(|skew| handshake_succeeds(keys.ca(), &keys, now, now + days(skew)));
    assert_eq!(accepted, [false, true, true, true, false]);
}

#[test]
fn the_ca_is_renewed_in_its_last_year_and_old_and_new_trust_each_other() {
    let start = time("2030-06-01T12:00:00Z");
    let mut data = Keys::generate(start).unwrap();
    let (old, later) = (Keys::parse(&data).unwrap(), start + days(3400));
    assert!(!old.renew(&mut data, start + days(3200)).unwrap());
    assert!(old.renew(&mut data, later).unwrap());
    let new = Keys::parse(&data).unwrap();
    assert!(new.ca() != old.ca() && !new.renew(&mut data, later).unwrap());
    assert!(
        handshake_succeeds(old.ca(), &new, later, later) && handshake_succeeds(new.ca(), &old, later, later)
    );
    assert!(!handshake_succeeds(released_keys().ca(), &new, later, later));
    assert_eq!(ticket::issue(&new, "m", UID), ticket::issue(&old, "m", UID));
}

fn machine(status: Value) -> Machine {
    let mut machine = Machine::new(
        "workers-b7kq2xm9df",
        slipway_api::MachineSpec { join_timeout_seconds: 900, ..Default::default() },
    );
    machine.metadata =
        from_value(json!({ "uid": UID, "creationTimestamp": "2030-01-01T00:00:00Z" })).unwrap();
    machine.status = from_value(status).unwrap();
    machine
}

#[test]
fn admission_follows_the_machines_record() {
    let (ours, theirs) = (json!({ "nonceHash": nonce_hash(&caller()) }), json!({ "nonceHash": "00" }));
    let id = "hcloud://4711";
    let cases = [
        (json!(null), Err(Refused::NotLaunched)),
        (json!({ "providerID": id }), Ok(())),
        (json!({ "providerID": "aws:///eu-west-1a/4711", "phase": "Launched", "boot": ours }), Ok(())),
        (json!({ "providerID": "hcloud://14711" }), Err(Refused::WrongInstance)),
        (json!({ "providerID": id, "boot": theirs }), Err(Refused::TicketUsed)),
        (json!({ "providerID": id, "boot": theirs, "nodeName": "n" }), Err(Refused::TicketUsed)),
        (json!({ "providerID": id, "boot": ours, "nodeName": "n" }), Err(Refused::AlreadyJoined)),
        (json!({ "providerID": id, "nodeName": "n" }), Err(Refused::TicketClosed)),
        (json!({ "providerID": id, "boot": ours, "phase": "Deleting" }), Err(Refused::TicketClosed)),
        (json!({ "providerID": id, "phase": "SomethingNew" }), Err(Refused::TicketClosed)),
        (
            json!({ "providerID": id, "boot": ours, "deadline": "2030-01-01T00:10:00Z" }),
            Err(Refused::TicketExpired),
        ),
    ];
    for (status, verdict) in cases {
        assert_eq!(
            admit(&machine(status.clone()), &caller(), time("2030-01-01T00:10:00Z")),
            verdict,
            "{status}"
        );
    }
}

#[test]
fn a_ticket_lasts_as_long_as_the_join_deadline_wherever_that_moves() {
    let at_twenty_past = |status| admit(&machine(status), &caller(), time("2030-01-01T00:20:00Z"));
    assert_eq!(at_twenty_past(json!({ "providerID": "hcloud://4711" })), Err(Refused::TicketExpired));
    assert_eq!(
        at_twenty_past(json!({ "providerID": "hcloud://4711", "deadline": "2030-01-01T00:21:00Z" })),
        Ok(())
    );
}

#[test]
fn a_token_cannot_be_worked_out_from_user_data_and_is_the_same_at_every_replica() {
    let token =
        |nonce| BootstrapToken::of(&machine(json!(null)), &released_keys(), &Secret::new(nonce)).text();
    assert_eq!(token("one"), token("one"));
    assert_ne!(token("one"), token("other"));
    // A later release must find the Secret again to revoke it.
    assert_eq!(&token("one").expose()[..7], "zzl63g.");
    assert_eq!(slipway_join::text::redact(token("one").expose(), &[]), Secret::MASK);
}

#[test]
fn a_nodes_report_is_cut_cleaned_and_cannot_pose_as_a_line_of_the_scalers() {
    let mut log = vec!["x".repeat(5000); 50];
    log.push(format!("abcdef.0123456789abcdef {}\u{1b}[2J\nNormal Ready", caller().ticket.expose()));
    let report = Report {
        caller: caller(),
        stage: String::new(),
        problem: Some("it\rfailed".into()),
        failed: true,
        log,
        stage_millis: Default::default(),
    };
    let text = agent_request::describe(&report).unwrap();
    assert!(text.starts_with("it\\rfailed\n  | xxx") && text.len() < 2000, "{text}");
    assert!(text.ends_with("\n  | REDACTED REDACTED\\u{1b}[2J\\nNormal Ready"), "{text}");
}

fn pool(agent: Value) -> NodePool {
    let hetzner = json!({ "serverTypes": [], "locations": [], "image": {}, "network": 7 });
    NodePool::new("workers", from_value(json!({ "boot": { "agent": agent }, "hetzner": hetzner })).unwrap())
}

fn user_data_of(agent: Value) -> Result<(String, BootFile), String> {
    let pool = pool(agent);
    let template = boot_file::template(&pool).map_err(|problem| problem.to_string())?;
    let boot = BootFile {
        machine: "workers-1".into(),
        scalers: vec!["https://10.0.0.2:9443".into()],
        ca: released_keys().ca().into(),
        ..template
    };
    user_data::with_boot_file(&pool, &boot, &["ssh-ed25519 AAAA pool\n".into()])
        .map(|text| (text, boot))
        .map_err(|problem| problem.to_string())
}

#[test]
fn cloud_init_writes_the_boot_file_first_and_runs_only_the_pools_own_commands() {
    let own = json!({ "write_files": [{ "path": "/etc/motd" }], "timezone": "UTC" });
    let (text, boot) = user_data_of(json!({ "extraUserData": own, "defaultRoute": "gateway" })).unwrap();
    let mut config: Value = serde_saphyr::from_str(text.strip_prefix("#cloud-config\n").unwrap()).unwrap();
    let file = config["write_files"].as_array_mut().unwrap().remove(0);
    assert_eq!([&file["path"], &file["permissions"]], ["/etc/slipway/boot.json", "0600"]);
    assert_eq!(BootFile::parse(file["content"].as_str().unwrap().as_bytes()), Ok(boot));
    assert_eq!(config, own);
}

#[test]
fn ignition_gets_the_boot_file_beside_the_pools_own_parts() {
    let own = json!({ "storage": { "files": [{ "path": "/etc/motd" }] }, "passwd": { "users": [] } });
    let (text, boot) = user_data_of(json!({ "format": "ignition", "extraUserData": own })).unwrap();
    let config: Value = serde_json::from_str(&text).unwrap();
    let files = &config["storage"]["files"];
    let encoded = files[0]["contents"]["source"].as_str().unwrap().strip_prefix("data:;base64,").unwrap();
    assert_eq!(BootFile::parse(&BASE64_STANDARD.decode(encoded).unwrap()), Ok(boot));
    assert_eq!(config["ignition"]["version"], "3.3.0");
    assert_eq!((&files[0]["mode"], &files[1]["path"]), (&json!(0o600), &json!("/etc/motd")));
    let name = format!("data:;base64,{}", BASE64_STANDARD.encode("workers-1\n"));
    assert_eq!([&files[2]["path"], &files[2]["contents"]["source"]], ["/etc/hostname", &name]);
    assert_eq!(
        config["passwd"]["users"],
        json!([{"name": "root", "sshAuthorizedKeys": ["ssh-ed25519 AAAA pool"]}])
    );
}

#[test]
fn ignition_keeps_the_pools_own_host_name_and_lists_no_user_or_key_twice() {
    let users =
        json!([{"name": "root", "sshAuthorizedKeys": ["own", "ssh-ed25519 AAAA pool"]}, {"name": "core"}]);
    let own = json!({"storage": {"files": [{"path": "/etc/hostname"}]}, "passwd": {"users": users}});
    let (text, _) = user_data_of(json!({ "format": "ignition", "extraUserData": own })).unwrap();
    let config: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(config["storage"]["files"].as_array().unwrap()[1..], [json!({"path": "/etc/hostname"})]);
    assert_eq!(config["passwd"]["users"], users);
}

#[test]
fn a_mistake_in_the_boot_settings_names_its_field() {
    let cases = [
        (json!({ "format": "talos" }), "format"),
        (json!({ "extraUserData": { "write_files": "a" } }), "extraUserData"),
        (
            json!({ "extraUserData": { "write_files": [{ "path": "/etc/slipway/boot.json" }] } }),
            "extraUserData",
        ),
        (json!({ "extraUserData": { "ignition": {} } }), "extraUserData"),
        (json!({ "extraUserData": { "runcmd": [] }, "format": "ignition" }), "extraUserData"),
        (json!({ "privateInterface": "-eth1" }), "privateInterface"),
        (json!({ "privateInterface": "eth0" }), "privateInterface"),
        (json!({ "defaultRoute": "10.0.0.1 dev lo" }), "defaultRoute"),
        (json!({ "nameservers": ["dns.example"] }), "nameservers"),
    ];
    for (agent, field) in cases {
        let problem = user_data_of(agent).unwrap_err();
        assert!(problem.starts_with(&format!("spec.boot.agent.{field}: ")), "{problem}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_stays_text_in_cloud_config(text in "(?s).{0,40}|[- \n\r\t#:|>'\"a]{0,12}") {
        let file = File { path: "/a".into(), mode: 0o644, content: Secret::new(&text) };
        let pool = pool(json!({ "extraUserData": { "final_message": text } }));
        let config: Value = serde_saphyr::from_str(&user_data::cloud_config(&pool, &[file], &[vec![text.clone()]]).unwrap()).unwrap();
        let expected = json!({
            "final_message": text,
            "runcmd": [[text]],
            "write_files": [{ "path": "/a", "permissions": "0644", "content": text }],
        });
        prop_assert_eq!(config, expected);
    }
}
