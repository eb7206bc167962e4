//! Clusters whose pods have IPv6.

use slipway_join::IpFamily::{IPv4, IPv6};
use slipway_join::{Addresses, BootFile, Cloud, Distribution, Worker, capability};

use crate::drop_ins::{boot_file, released_capabilities};
use crate::workers::{VERSION, addresses, worker};

fn dual_stack(distribution: Distribution) -> Worker {
    Worker { ip_families: vec![IPv4, IPv6], ..worker(distribution) }
}

/// The words of its first file and its commands.
fn words(worker: &Worker, addresses: &Addresses) -> Vec<String> {
    let installation = worker.installation_with_ipv6(VERSION, addresses, "2001:db8::7".parse().ok()).unwrap();
    let text =
        format!("{} {}", installation.files[0].content.expose(), installation.commands.concat().join(" "));
    text.replace(": ", "=")
        .replace(['"', '\''], "")
        .split_whitespace()
        .map(|word| word.trim_start_matches('-').into())
        .collect()
}

#[test]
fn a_node_gets_one_address_of_each_family_in_the_clusters_order() {
    let public_only = Addresses { private: None, ..addresses() };
    for distribution in Distribution::ALL {
        for (ip_families, addresses, expected) in [
            (vec![IPv4, IPv6], &addresses(), "node-ip=10.0.1.7,2001:db8::7"),
            (vec![IPv6, IPv4], &public_only, "node-ip=2001:db8::7,192.0.2.7"),
            (vec![IPv6], &addresses(), "node-ip=2001:db8::7"),
            (vec![], &addresses(), "node-ip=10.0.1.7"),
        ] {
            let words = words(&Worker { ip_families, ..worker(distribution) }, addresses);
            assert!(words.iter().any(|word| word == expected), "{words:?}");
        }
        let lack = dual_stack(distribution).installation(VERSION, &addresses()).unwrap_err();
        assert_eq!(lack.problem, "the cluster's pods use IPv6, and the server has no such address");
    }
}

#[test]
fn k3s_announces_both_external_addresses_and_tells_a_kubelet_that_no_cloud_controller_will() {
    let worker =
        Worker { external_ip: true, external_cloud_provider: false, ..dual_stack(Distribution::K3s) };
    let count = |wanted| words(&worker, &addresses()).iter().filter(|word| *word == wanted).count();
    assert_eq!(
        [count("node-external-ip=192.0.2.7,2001:db8::7"), count("node-ip=10.0.1.7,2001:db8::7")],
        [1, 2]
    );
}

#[test]
fn a_released_agent_is_too_old_unless_the_distribution_finds_the_addresses() {
    let public = BootFile { private_network: None, ..boot_file() };
    let ec2 = BootFile { cloud: Cloud::Ec2, ..public.clone() };
    for distribution in Distribution::ALL {
        let is_too_old = |boot: &BootFile| {
            let worker = dual_stack(distribution).for_agent(boot, &released_capabilities()).unwrap();
            worker.needs().contains(&capability::IP_FAMILIES)
        };
        assert_eq!(
            [&boot_file(), &ec2, &public].map(is_too_old),
            [true, true, distribution == Distribution::K0s]
        );
    }
}
