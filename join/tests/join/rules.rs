use proptest::prelude::*;
use slipway_join::text::{printable, redact, require_https_origin};
use slipway_join::{Distribution, Secret, Version, labels};

use crate::seeded;

#[test]
fn a_kubelet_may_set_only_a_few_labels_of_kubernetes() {
    let allowed = "team example.com/tier notkubernetes.io/a node.kubernetes.io/role x.kubelet.kubernetes.io/a
        kubernetes.io/arch topology.kubernetes.io/zone beta.kubernetes.io/instance-type kubernetes.io";
    let refused =
        "node-role.kubernetes.io/worker node-restriction.kubernetes.io/a kubernetes.io/role k8s.io/a
        a.k8s.io/b topology.kubernetes.io/rack mynode.kubernetes.io/a";
    allowed.split_whitespace().for_each(|key| assert!(labels::kubelet_may_set(key), "{key}"));
    refused.split_whitespace().for_each(|key| assert!(!labels::kubelet_may_set(key), "{key}"));
}

#[test]
fn labels_follow_kubernetes_syntax() {
    assert!(
        labels::is_key("example.com/A_b.c-d") && labels::is_value("") && labels::is_value(&"v".repeat(63))
    );
    for key in ["", "/a", "a/", "a/b/c", "Example.com/a", "a..b/c", "-a", "a,b", "a=b", "é", &"k".repeat(64)]
    {
        assert!(!labels::is_key(key), "{key:?}");
    }
}

#[test]
fn the_version_is_found_in_tags_labels_and_program_output() {
    let texts = [
        "v1.34.3+k3s1",
        "v1.34.3_k0s.0",
        "1.34.3-rc1+rke2r1",
        "k3s version v1.34.3+k3s1 (0f1e)\ngo version go1.24.9",
    ];
    for text in texts {
        assert_eq!(Version::find(text), Some(Version { major: 1, minor: 34, patch: 3 }), "{text}");
    }
    assert_eq!(Version::find("k3s version dev (1)"), None);
}

#[test]
fn the_distribution_is_read_from_the_api_servers_version() {
    let detected = ["v1.34.3+k3s1", "v1.34.3+rke2r1", "v1.34.3+k0s", "v1.34.3"].map(Distribution::detect);
    assert_eq!(detected, [Some(Distribution::K3s), Some(Distribution::Rke2), Some(Distribution::K0s), None]);
}

#[test]
fn a_worker_may_trail_by_three_minor_releases_and_never_lead() {
    let skew = |worker| {
        Distribution::K3s.check_skew(Version::find(worker).unwrap(), Version::find("v1.34.3").unwrap())
    };
    assert_eq!(["v1.34.9", "v1.33.0", "v1.31.0"].map(skew), [Ok(3), Ok(2), Ok(0)]);
    assert!(skew("v1.30.9").unwrap_err().contains("4 minor releases"));
    assert!(skew("v2.34.0").unwrap_err().contains("major"));
    let advice =
        "the image's k3s v1.35.0 is newer than the control plane's v1.34.3; build an image with k3s v1.34";
    assert_eq!(skew("v1.35.0").unwrap_err(), advice);
}

#[test]
fn an_origin_is_https_a_host_and_perhaps_a_port() {
    for url in
        ["https://10.0.0.2:6443", "https://api.example/", "https://[fd00::2]", "https://[fd00::2]:9345"]
    {
        assert_eq!(require_https_origin("server", url), Ok(()));
    }
    let bad = [
        "10.0.0.2:6443",
        "http://a",
        "https://",
        "https://a:0",
        "https://a:65536",
        "https://fd00::2",
        "https://u@a",
    ];
    for url in bad.into_iter().chain(["https://a/path", "https://a\n", "https://a,b=c"]) {
        assert!(require_https_origin("server", url).is_err(), "{url:?}");
    }
}

#[test]
fn escapes_and_line_breaks_are_written_out() {
    assert_eq!(printable("a\u{1b}[2J\r\nb\u{202e}\"é\"", 99), r#"a\u{1b}[2J\r\nb\u{202e}"é""#);
    assert_eq!(printable("€€€€", 10), "€€...");
}

#[test]
fn tokens_and_known_secrets_are_masked() {
    let line = "K10ab::abcdef.0123456789abcdef with hunter2 on node.example";
    assert_eq!(
        redact(line, &[&Secret::new("hunter2\n"), &Secret::new("")]),
        "K10ab::REDACTED with REDACTED on node.example"
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn printable_text_is_one_short_line(text in "(?s).{0,80}", limit in 0..100usize) {
        let line = printable(&redact(&text, &[]), limit);
        prop_assert!(line.len() <= limit && !line.contains(char::is_control));
    }

    #[test]
    fn a_version_reads_back_whatever_follows_it(major: u16, minor: u16, patch: u16, rest in "(?s)[-+_ ].{0,20}") {
        let version = Version { major, minor, patch };
        prop_assert_eq!(Version::find(&format!("{version}{rest}")), Some(version));
    }
}
