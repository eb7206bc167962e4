//! What overrides the image, for today's agent and for a released one.

use serde_json::json;
use slipway_join::{BootFile, Distribution, File, JoinRequest, Version, Worker, capability};

use crate::full_worker;
use crate::workers::{VERSION, addresses, install, worker};

const K0S_SELINUX: &str = "/etc/k0s/containerd.d/selinux.toml";

pub fn released_capabilities() -> Vec<String> {
    serde_json::from_str::<JoinRequest>(include_str!("../fixtures/0.1.0/join-request.json"))
        .unwrap()
        .capabilities
}

pub fn boot_file() -> BootFile {
    BootFile::parse(include_bytes!("../fixtures/0.1.0/boot.json")).unwrap()
}

fn for_released_agent(worker: &Worker) -> Worker {
    worker.for_agent(&boot_file(), &released_capabilities()).unwrap()
}

fn with_selinux(distribution: Distribution, confined: bool) -> Worker {
    Worker { settings: [("selinux".into(), json!(confined))].into(), ..worker(distribution) }
}

fn find<'a>(files: &'a [File], part: &str) -> Option<&'a File> {
    files.iter().find(|file| file.path.contains(part))
}

#[test]
fn the_first_revision_is_the_released_agent_and_todays_is_sent_the_worker_as_it_is() {
    assert_eq!(capability::of_revision(1), released_capabilities());
    let todays = capability::of_revision(capability::REVISION);
    assert_eq!(full_worker().for_agent(&boot_file(), todays), Ok(full_worker()));
}

#[test]
fn a_pools_selinux_setting_is_read_after_the_images() {
    for distribution in [Distribution::K3s, Distribution::Rke2] {
        assert_eq!(find(&install(&worker(distribution)).files, "selinux"), None);
        for confined in [true, false] {
            let worker = with_selinux(distribution, confined);
            for files in [install(&worker).files, for_released_agent(&worker).files] {
                let file = find(&files, &format!("/etc/rancher/{distribution}/config.yaml.d/")).unwrap();
                assert!(file.path.rsplit('/').next() > Some("10-image.yaml") && file.path.ends_with(".yaml"));
                assert_eq!(file.content.expose(), format!("selinux: {confined}\n"));
            }
        }
    }
}

#[test]
fn on_k0s_it_replaces_the_images_drop_in_and_is_no_flag() {
    let (on, off) = (with_selinux(Distribution::K0s, true), with_selinux(Distribution::K0s, false));
    for (minor, format, plugin) in [(35, 2, "grpc.v1.cri"), (36, 3, "cri.v1.runtime")] {
        let installation = on.installation(Version { minor, ..VERSION }, &addresses()).unwrap();
        let expected =
            format!("version = {format}\n\n[plugins.\"io.containerd.{plugin}\"]\nenable_selinux = true\n");
        assert_eq!(find(&installation.files, K0S_SELINUX).unwrap().content.expose(), expected);
        assert!(!installation.commands.concat().concat().contains("selinux"));
    }
    for files in [install(&off).files, for_released_agent(&off).files] {
        assert!(
            find(&files, K0S_SELINUX).unwrap().content.expose().lines().all(|line| line.starts_with('#'))
        );
    }
    assert!([&on, &off].into_iter().all(|worker| for_released_agent(worker).settings.is_empty()));
    assert_eq!(find(&for_released_agent(&on).files, K0S_SELINUX), None, "its image has it on");
}

#[test]
fn k3s_and_rke2_restart_long_before_their_certificates_expire() {
    for distribution in [Distribution::K3s, Distribution::Rke2] {
        let worker = worker(distribution);
        for files in [install(&worker).files, for_released_agent(&worker).files] {
            let unit = find(&files, &format!("/etc/systemd/system/{}.d/", distribution.unit())).unwrap();
            assert!(unit.content.expose().starts_with("[Service]\nRestart=always\nRuntimeMaxSec=30d\n"));
        }
    }
}

#[test]
fn k3s_starts_tailscales_daemon_and_waits_for_it() {
    for files in [install(&full_worker()).files, for_released_agent(&full_worker()).files] {
        let unit = find(&files, "k3s-agent.service.d").unwrap().content.expose();
        assert!(unit.starts_with("[Unit]\nWants=tailscaled.service\nAfter=tailscaled.service\n"));
    }
}

#[test]
fn a_released_agent_is_told_flannels_interface_if_the_pool_names_it() {
    let worker = Worker { external_ip: true, ..worker(Distribution::K3s) };
    assert_eq!(for_released_agent(&worker).settings["flannel-iface"], "eth1");
}

#[test]
fn only_a_setting_moves_the_runtimes_socket() {
    for (distribution, key, endpoint, socket) in [
        (Distribution::Rke2, "debug", "x", "/run/k3s/containerd/containerd.sock"),
        (Distribution::K0s, "debug", "x", "/run/k0s/containerd.sock"),
        (Distribution::K3s, "container-runtime-endpoint", "unix:///run/a.sock", "/run/a.sock"),
        (Distribution::K0s, "cri-socket", "remote:unix:///run/a.sock", "/run/a.sock"),
    ] {
        let worker = Worker { settings: [(key.into(), json!(endpoint))].into(), ..worker(distribution) };
        assert_eq!(worker.cri_socket(), socket);
    }
}
