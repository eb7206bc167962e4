//! User data as people write it.

use serde_json::{Value, json};
use slipway_api::{NodePool, NodePoolSpec};

use super::{TOKEN, says, zipped};
use crate::cli::import::{Import, cloud_init};

const INSTALL: &str = "curl -sfL https://k3s.invalid | K3S_URL=https://10.0.0.2:6443 sh -s -";

fn converted(user_data: &str) -> (Value, Import) {
    let (mut pool, mut import) = (NodePool::new("ci", NodePoolSpec::default()), Import::default());
    let done = cloud_init::convert(&user_data.replace("TOKEN_HERE", TOKEN), &mut pool, "infra", &mut import);
    done.unwrap_or_else(|error| panic!("{error:#}: {user_data}"));
    let spec = json!(pool.spec);
    assert!(!format!("{spec}{import}").contains("never-print-me"), "{user_data}");
    (spec, import)
}

fn script(lines: &str) -> (Value, Import) {
    converted(&format!("#!/bin/sh\n{lines}"))
}

#[test]
fn every_way_to_give_the_same_settings_makes_the_same_pool() {
    let expected = json!({
        "boot": {"agent": {"server": "https://10.0.0.2:6443"}},
        "node": {"labels": {"pool": "ci"}, "taints": [{"key": "only", "value": "ci", "effect": "NoSchedule"}]},
    });
    let scripts = [
        "export K3S_URL=URL_HERE\nexport K3S_TOKEN=TOKEN_HERE\nGET | sh -s - FLAGS_HERE",
        "export K3S_URL=URL_HERE; GET|sudo -E sh -s -- FLAGS_HERE>/var/log/k3s 2>&1",
        "export K3S_URL=URL_HERE INSTALL_K3S_EXEC='agent FLAGS_HERE' &&\n GET |\n sh -",
        "AT=${AT:-URL_HERE}\nA=\"FLAGS_HERE\"\nGET | env K3S_URL=\"${AT}\" sh -s - $A",
        "GET -o /tmp/i.sh\nuntil sh /tmp/i.sh agent -s URL_HERE -t TOKEN_HERE FLAGS_HERE; do sleep 1; done",
        "if true; then\n bash -c 'GET | sh -s agent --server URL_HERE \\\n FLAGS_HERE'\nfi",
        "cat >/etc/join.env <<E\nexport K3S_URL=URL_HERE\nE\n. /etc/join.env\njoin() {\n k3s agent FLAGS_HERE &\n}\njoin",
        "T=TOKEN_HERE; C=/etc/rancher/rke2/config.yaml\ntee $C <<-E\n\tserver: URL_HERE\n\ttoken: $T\n\tE\n\
         echo 'node-label: [pool=ci]' >>$C\necho node-taint: only=ci:NoSchedule | tee -a $C",
        "printf 'server: URL_HERE\\ntoken: TOKEN_HERE\\n' >/root/k.yaml\nmv /root/k.yaml /opt\n\
         k3s agent --config /opt/k.yaml FLAGS_HERE",
        "export K3S_URL=URL_HERE\nGET | sudo -u root timeout 300 sh -s - FLAGS_HERE",
        "K3S_URL=URL_HERE bash <(GET) agent FLAGS_HERE",
        "set -a\nK3S_URL=URL_HERE\nINSTALL_K3S_EXEC='FLAGS_HERE'\nset +a\nK3S_SELINUX=true\nGET | sh -",
        "export INSTALL_K3S_EXEC=--debug\nunset INSTALL_K3S_EXEC\nk3s agent -s URL_HERE FLAGS_HERE",
        "echo 'server: URL_HERE' >config.yaml\ncd /etc/rancher/k3s\ninstall -m600 /config.yaml .\ncd config.yaml.d\n\
         echo 'node-label: [pool=ci]' >./a.yaml\necho 'node-label: [old=yes]' >b.yaml.bak\n\
         echo 'node-external-ip:' >c.yaml\nk3s agent --node-taint only=ci:NoSchedule",
    ];
    let cloud_configs = [
        "runcmd:\n- export K3S_URL=URL_HERE\n- GET | sh -s - FLAGS_HERE",
        "runcmd: [[k3s, agent, --server, 'URL_HERE', --node-label, pool=ci, --node-taint, 'only=ci:NoSchedule']]",
        "runcmd: [date]\nruncmd: [[sh, -c, 'GET | K3S_URL=URL_HERE sh -s - FLAGS_HERE']]",
        "write_files:
- {path: /etc/rancher/k3s/config.yaml.d/a.yaml, content: 'node-label: [pool=ci]'}
- {path: /etc/rancher/k3s/config.yaml.d/b.yaml, content: 'node-taint+: [only=ci:NoSchedule]'}
- {path: /tmp/config.yaml, content: \"node-label: [replaced=yes]\\n\"}
- {path: /tmp/config.yaml, append: true, content: 'server: URL_HERE'}",
    ];
    let scripts = scripts.map(|lines| format!("#!/bin/bash\n{lines}"));
    for text in scripts.into_iter().chain(cloud_configs.map(|keys| format!("#cloud-config\n{keys}"))) {
        let text = text
            .replace("GET", "curl -sfL https://k3s.invalid")
            .replace("URL_HERE", "https://10.0.0.2:6443")
            .replace("FLAGS_HERE", "--node-label pool=ci --node-taint only=ci:NoSchedule");
        assert_eq!(converted(&text).0, expected, "{text}");
        assert_eq!(converted(&text.replace('\n', "\r\n")).0, expected, "{text}");
    }
}

#[test]
fn what_only_a_running_shell_would_know_is_named_and_not_guessed() {
    for (before, flags, named) in [
        ("if gpu; then A='--node-label gpu=yes'; fi", "$A", "argument $A"),
        ("[ -e /dev/gpu ] && A=--node-label=gpu=yes", "$A", "argument $A"),
        ("A=(--node-label gpu=yes)", "\"${A[@]}\"", "argument $A"),
        ("", "--node-label zone=$(curl -s 'x)')", "the label zone"),
        ("", "--node-taint zone=`hostname`:NoSchedule", "the taint zone"),
        ("sed -i s/a/b/ /etc/rancher/k3s/config.yaml", "", "may change /etc/rancher/k3s/config.yaml"),
        (
            "cd /etc/rancher/k3s; curl -o config.yaml http://a.invalid",
            "",
            "may change /etc/rancher/k3s/config.yaml",
        ),
        ("cp /mnt/k3s.yaml /etc/rancher/k3s/config.yaml", "", "may change /etc/rancher/k3s/config.yaml"),
        (
            "wget -O /etc/rancher/k3s/registries.yaml http://a.invalid",
            "",
            "registries.yaml may depend on a command",
        ),
        ("echo 'node-label: [a' >/etc/rancher/k3s/config.yaml", "", "config.yaml cannot be read"),
        ("echo 'maxPods: [' >/etc/kubelet.conf.d/a.conf", "", "a.conf cannot be read"),
        ("export INSTALL_K3S_EXEC=\"--token TOKEN_HERE'\"", "", "a quote in it is not closed"),
        (
            "sh -c \"$(get)\" - --snapshotter native --token=TOKEN_HERE",
            "",
            "the installer: --snapshotter, --token",
        ),
        ("export INSTALL_K3S_CHANNEL=stable HTTPS_PROXY=TOKEN_HERE", "", "HTTPS_PROXY, INSTALL_K3S_CHANNEL"),
        (
            "sudo sysctl -w a=b && apt-get install -y nfs-common",
            "",
            "commands are not carried over: apt-get, curl, sysctl",
        ),
        (
            "curl https://other.invalid | sh -s - --version 2",
            "--node-name a --token TOKEN_HERE",
            "each node: node-name, token",
        ),
    ] {
        let (spec, import) = script(&format!("{before}\n{INSTALL} {flags}"));
        assert_eq!(spec, json!({"boot": {"agent": {"server": "https://10.0.0.2:6443"}}}), "{before} {flags}");
        assert!(says(&import, named), "{named}: {:?}", import.notes);
    }
}

#[test]
fn a_flag_that_may_be_repeated_keeps_every_value() {
    let (spec, _) = script(&format!("{INSTALL} --kube-proxy-arg a=1 --kube-proxy-arg b=2"));
    assert_eq!(spec["boot"]["agent"]["settings"], json!({"kube-proxy-arg": ["a=1", "b=2"]}));

    let flags = [
        "feature-gates=A=true",
        "feature-gates=B=true",
        "kube-reserved=cpu=1",
        "kube-reserved=memory=1Gi",
        "v=1",
        "v=2",
    ];
    let (spec, _) = script(&format!("{INSTALL} --kubelet-arg {}", flags.join(" --kubelet-arg ")));
    assert_eq!(spec["boot"]["agent"]["kubeletArgs"], json!({"feature-gates": "A=true,B=true", "v": "2"}));
    assert_eq!(spec["node"]["kubeReserved"], json!({"cpu": "1", "memory": "1Gi"}));
}

#[test]
fn only_the_private_network_s_interface_is_renamed_for_flannel() {
    let (private, public) = (json!({"network": "a"}), json!({}));
    let private_only = json!({"network": "a", "publicIPv4": false, "publicIPv6": false});
    for (name, hetzner, renamed, setting) in [
        ("eth1", &private, Some("eth1"), None),
        ("enp7s0", &private, Some("enp7s0"), None),
        ("eth0", &private_only, Some("eth0"), None),
        ("eth0", &private, None, Some("eth0")),
        ("enp1s0", &private, None, Some("eth0")),
        ("eth0", &public, None, Some("eth0")),
        ("enp7s0", &public, None, None),
        ("wg0", &private, None, None),
        ("tailscale0", &private, None, None),
    ] {
        let mut spec = json!({"hetzner": {"serverTypes": [], "locations": [], "image": {}}});
        spec["hetzner"].as_object_mut().unwrap().extend(hetzner.as_object().unwrap().clone());
        let (mut pool, mut import) =
            (NodePool::new("ci", serde_json::from_value(spec).unwrap()), Import::default());
        let user_data = format!("#!/bin/sh\n{INSTALL} --flannel-iface {name}");
        cloud_init::convert(&user_data, &mut pool, "infra", &mut import).unwrap();
        let agent = pool.spec.boot.agent.unwrap();
        let carried = agent.settings.get("flannel-iface").and_then(Value::as_str);
        assert_eq!((agent.private_interface.as_deref(), carried), (renamed, setting), "{name} {hetzner}");
        assert_eq!(says(&import, "flannel-iface is not carried over"), renamed.or(setting).is_none());
    }
}

#[test]
fn flannel_s_files_come_with_their_settings_and_a_vpn_is_pointed_to_its_field() {
    let flags = "--flannel-conf /etc/net.json --flannel-cni-conf /etc/cni.json --vpn-auth name=tailscale,joinKey=TOKEN_HERE";
    let (spec, import) = script(&format!("echo net >/etc/net.json\n{INSTALL} {flags}"));
    assert_eq!(spec["boot"]["agent"]["settings"], json!({"flannel-conf": "/etc/net.json"}));
    assert_eq!(spec["boot"]["agent"]["files"], json!([{"path": "/etc/net.json", "content": "net\n"}]));
    assert!(says(&import, "flannel-cni-conf is not carried over") && says(&import, "agent.tailscale"));
}

#[test]
fn yes_and_no_in_a_config_yaml_are_booleans() {
    let config = "selinux: no\nprotect-kernel-defaults: yes\ndebug: Off\nv: 1\nsnapshotter: native";
    let (spec, _) = script(&format!("cat >/etc/rancher/k3s/config.yaml <<E\n{config}\nE\n{INSTALL}"));
    let settings = json!({"protect-kernel-defaults": true, "debug": false, "v": 1, "snapshotter": "native"});
    assert_eq!(spec["boot"]["agent"]["settings"], settings);
    assert_eq!(spec["boot"]["agent"]["selinux"], false);
}

#[test]
fn the_subcommand_is_no_flag_s_value() {
    let (spec, _) = script(&format!("{INSTALL} --selinux agent"));
    assert_eq!(spec["boot"]["agent"]["selinux"], true);
}

#[test]
fn a_setting_that_depends_on_a_condition_is_carried_over_and_named() {
    let taint = "--node-taint gpu:NoSchedule";
    for (lines, named) in [
        (format!("if gpu; then {INSTALL} {taint}; fi"), "as if that held: --node-taint"),
        (
            format!("if gpu; then export INSTALL_K3S_EXEC='{taint}'; fi\n{INSTALL}"),
            "INSTALL_K3S_EXEC is set under",
        ),
    ] {
        let (spec, import) = script(&lines);
        assert_eq!(spec["node"]["taints"][0]["key"], "gpu");
        assert!(says(&import, named), "{:?}", import.notes);
    }
    assert!(!says(&script(&format!("{INSTALL} {taint}")).1, "condition"));
}

#[test]
fn a_repeated_key_or_half_a_login_among_the_registries_is_named() {
    let registries =
        "{mirrors: {a.invalid: }, mirrors: {b.invalid: }, configs: {c.invalid: {auth: {password: x}}}}";
    let (spec, import) = script(&format!("echo '{registries}' >/etc/rancher/k3s/registries.yaml\n{INSTALL}"));
    assert_eq!(spec["boot"]["agent"]["registries"], json!([{"host": "b.invalid"}]));
    assert!(says(&import, "all but the last mirrors") && says(&import, "the login for c.invalid lacks"));
}

#[test]
fn a_zipped_file_may_be_a_binary_value() {
    let content = zipped("server: https://10.0.0.2:6443");
    let (spec, _) = converted(&format!(
        "#cloud-config\nwrite_files: [{{path: /etc/rancher/k3s/config.yaml, encoding: gzip, content: !!binary {content}}}]"
    ));
    assert_eq!(spec["boot"]["agent"]["server"], "https://10.0.0.2:6443");
}

#[test]
fn what_a_kubelet_s_own_file_reserves_goes_where_the_planner_sees_it() {
    let with = |flags| {
        converted(&format!(
            "#cloud-config
resolv_conf: {{searchdomains: [internal]}}
write_files:
- path: /etc/kubelet.yaml
  permissions: 0600
  content: '{{maxPods: 250, systemReserved: {{cpu: 1}}, evictionHard: {{memory.available: 1Gi}}}}'
runcmd: ['{INSTALL} --kubelet-arg config=/etc/kubelet.yaml {flags}']"
        ))
    };
    let (spec, import) = with("");
    assert_eq!(spec["node"], json!({"maxPods": 250, "systemReserved": {"cpu": "1"}}));
    assert_eq!(spec["boot"]["agent"]["files"][0]["mode"], "0600");
    assert!(says(&import, "eviction-hard is not carried over") && says(&import, "resolv_conf.searchdomains"));
    assert_eq!(with("--kubelet-arg max-pods=90").0["node"]["maxPods"], 90);
}

#[test]
fn a_script_that_doubles_its_text_or_calls_itself_comes_to_an_end() {
    let doubling = ["A=$A$A\n", "cat /a >>/a\n", "eval \"$B\"\n"].map(|line| line.repeat(100)).concat();
    let (spec, _) = script(&format!("A=a; echo a >/a; B='eval \"$B\"; eval \"$B\"'\n{doubling}{INSTALL}"));
    assert_eq!(spec["boot"]["agent"]["server"], "https://10.0.0.2:6443");
}
