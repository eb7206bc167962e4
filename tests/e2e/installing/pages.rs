//! The commands of the pages on getting started, installing and migrating, taken from the pages themselves.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use serde_json::{Value, json};
use slipway_lab::host::Boot;
use slipway_lab::lab::merge;
use slipway_lab::node::NodePlan;
use slipway_lab::{Lab, wait};

use super::runtime::with_scalers;
use super::workstation::Workstation;
use super::{commands, read};

const KINDS: &str = "crds,clusterroles,clusterrolebindings,roles,rolebindings,validatingadmissionpolicies,\
    validatingadmissionpolicybindings,deployments,services,pdb,serviceaccounts,secrets,configmaps,leases";
const SCALER: &str = "kube-system/slipway";

/// A control plane and a worker as kube-hetzner makes them, and no trace of Slipway.
async fn cluster(lab: &Lab) -> Result<Workstation<'_>> {
    let at = Workstation::new(lab)?;
    at.run("slipway uninstall --yes").await?;
    lab.hosts.on_boot(|hardware, options| {
        if hardware.hostname.starts_with("static") {
            options.boot = Boot::Never;
        }
    });
    let (firewall, network) =
        (lab.hetzner.add_firewall("prod"), lab.hetzner.all("networks")[0]["id"].clone());
    lab.hetzner.add_ssh_key("prod")?;
    lab.hetzner.add_ssh_key("a-contractor")?;
    let flags = format!(
        "agent --flannel-iface eth1 --kubelet-arg cloud-provider=external --kubelet-arg kube-reserved=cpu=50m,memory=300Mi \
         --node-label k3s_upgrade=true --node-name static-worker --selinux true --server {} --token ********",
        lab.plane.join_url()
    );
    for (name, location, flags) in [("static-control", "fsn1", "server"), ("static-worker", "nbg1", &flags)] {
        let id = lab.hetzner.create_server(json!({
            "name": name, "server_type": "cx23", "location": location, "image": "debian-13",
            "labels": {"cluster": "prod"}, "networks": [network], "firewalls": [{"firewall": firewall}],
        }))?;
        let mut plan = NodePlan::new(name, "amd64").with_room("500m", "1Gi");
        plan.provider_id = Some(format!("hcloud://{id}"));
        let role = (flags == "server")
            .then(|| ("node-role.kubernetes.io/control-plane".to_owned(), "true".to_owned()));
        plan.labels.extend(role);
        lab.hosts.add_node(&plan).await?;
        let words = json!(flags.split_whitespace().collect::<Vec<_>>()).to_string();
        lab.api
            .patch("Node", name, json!({"metadata": {"annotations": {"k3s.io/node-args": words}}}))
            .await?;
    }
    lab.hosts.start_cloud_controller().await?;
    // The service listens on the control plane's private address, so that must be one of this machine's.
    let [a, b] = rand::random::<[u8; 2]>();
    let address = format!("127.{}.{b}.2", a.max(1));
    lab.hetzner
        .edit("servers", "static-control", |server| server["private_net"][0]["ip"] = json!(address))?;
    fs::write(at.state.join("address"), address)?;
    Ok(at)
}

/// Each object of the kinds that an installation has, with a mark that changes when it is written.
async fn objects(at: &Workstation<'_>) -> Result<Vec<String>> {
    let columns = "custom-columns=K:.kind,N:.metadata.name,V:.metadata.resourceVersion";
    let listed = at.run(&format!("kubectl get {KINDS} --all-namespaces --no-headers -o {columns}")).await?;
    Ok(listed.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect())
}

async fn changes_nothing(at: &Workstation<'_>, script: &str) -> Result<String> {
    let state = async || {
        let mut objects = objects(at).await?;
        objects.retain(|line| {
            !["Lease", "ConfigMap", "Deployment", "PodDisruptionBudget"]
                .iter()
                .any(|busy| line.starts_with(busy))
        });
        let specs = at
            .lab
            .api
            .list("NodePool")
            .await
            .unwrap_or_default()
            .into_iter()
            .chain(at.lab.api.list("Deployment").await?);
        objects.extend(
            specs.map(|it| it["spec"].to_string()).chain(fs::read_to_string(at.state.join("starts"))),
        );
        anyhow::Ok(objects)
    };
    let before = state().await?;
    let shown = at.answer("no", script).await?;
    assert_eq!(state().await?, before);
    Ok(shown)
}

async fn no_trace_is_left(at: &Workstation<'_>) -> Result<()> {
    wait::until("no object of Slipway's is left", async || {
        let mut left = objects(at).await?;
        left.retain(|line| {
            ["slipway", "-join ", "-user-data ", "autoscaler-status"].iter().any(|name| line.contains(name))
        });
        ensure!(left.is_empty(), "there are {left:?}");
        Ok(())
    })
    .await?;
    for node in at.lab.api.list("Node").await? {
        let marks =
            json!([node["metadata"]["labels"], node["metadata"]["annotations"], node["spec"]]).to_string();
        assert!(!marks.contains("slipway"), "{marks}");
    }
    assert_eq!(
        at.run(r#"find "$SLIPWAY_ROOT" -type f; find "$HOST_STATE" -name user -o -name enabled"#).await?,
        ""
    );
    Ok(())
}

/// Before a page's `make`: the compiler's work is done already, and HashiCorp's server has a Packer that only
/// writes down its arguments. Packer's own tests run those.
const PREPARED_MAKE: &str = r#"
    version=$(sed -n 's/^VERSION=//p' make/packer.sh) arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
    mkdir -p ~/programs ~/packer/$version
    ln -sf "$(command -v slipway)" ~/programs/slipway-linux-$arch
    (
        cd ~/packer/$version
        printf '#!/bin/sh\necho "packer $*"\n' >packer
        python3 -m zipfile --create packer_${version}_linux_$arch.zip packer
        sha256sum *.zip >packer_${version}_SHA256SUMS
    )
    export PACKER=make/packer.sh PACKER_MIRROR=file://$HOME PROGRAMS=~/programs
    make() { command make --old-file=static --old-file=programs "$@"; }
"#;

in_the_lab!(the_getting_started_page_leads_to_a_first_node_and_back);
async fn the_getting_started_page_leads_to_a_first_node_and_back(lab: &Lab) -> Result<()> {
    let at = &cluster(lab).await?;
    let step = |heading| anyhow::Ok(format!("{PREPARED_MAKE}{}", commands("getting-started", heading)?));
    let steps = async {
        lab.hetzner.edit("images", lab.snapshots.amd64, |image| image["labels"] = json!({}))?;
        let printed = changes_nothing(at, "slipway init --dry-run").await?;
        assert!(printed.contains(&format!("make images VERSION={} ARCHES='amd64'", lab.plane.release())));
        assert!(printed.contains("kind: NodePool") && printed.contains("kind: ClusterRole"));

        let built = at.run(&step("1. Build the snapshots")?).await?;
        let expected = format!(
            "packer build -var distribution_version={} -only hcloud.amd64 packer",
            lab.plane.release()
        );
        assert!(built.contains(&expected), "{built}");
        lab.add_snapshot("amd64", Duration::ZERO);

        let shown = at.answer("yes", &step("2. Install")?).await?;
        assert!(shown.contains("0 error(s)") && shown.matches("Type yes").count() == 1);
        let control_plane =
            format!("root@{}", lab.server("static-control")?.json.text("/public_net/ipv4/ip"));
        assert!(fs::read_to_string(at.state.join("destinations"))?.lines().all(|line| line == control_plane));
        assert_eq!(
            at.run(r#"stat -c %a "$SLIPWAY_ROOT"/etc/slipway/{hcloud-token,kubeconfig}"#).await?,
            "600\n600\n"
        );
        let expected = json!({
            "limits": {"maxNodes": 10, "maxMonthlyCost": "20"},
            "disruption": {"surge": true, "steerScaleIn": true},
            "node": {"kubeReserved": {"cpu": "50m", "memory": "300Mi"}},
            "boot": {"agent": {"server": lab.plane.join_url(), "privateInterface": "eth1", "selinux": true}},
            "hetzner": {
                "serverTypes": ["cpx22", "cx23"], "locations": ["nbg1"], "image": {"selector": "slipway.dev/image=node"},
                "network": "cluster", "firewalls": ["prod"], "sshKeys": ["prod"], "cloudController": "external",
            },
        });
        assert_eq!(lab.api.get("NodePool", "workers").await?["spec"], expected);

        lab.api
            .patch("NodePool", "workers", json!({"spec": {"disruption": {"loadBalancerDelay": "0s"}}}))
            .await?;
        assert!(changes_nothing(at, "slipway init").await?.contains("nothing to change"));

        let file = at.root.join("etc/slipway/hcloud-token");
        let other = lab.hetzner.another_token();
        let shown = changes_nothing(at, &format!("HCLOUD_TOKEN={other} slipway init --yes")).await?;
        assert!(shown.contains("to replace it, edit /etc/slipway/hcloud-token"));
        assert_eq!(fs::read_to_string(file)?, lab.hetzner.token());

        at.run(&commands("getting-started", "3. Give it a pod that needs a node")?).await?;
        assert_eq!(lab.await_machines(1).await?[0].text("/spec/pool"), "workers");

        assert!(at.refusal("slipway uninstall --yes").await?.contains("--servers=keep or --servers=delete"));
        assert!(at.refusal("slipway uninstall <<<yes").await?.contains("nothing was done"));
        for command in ["uninstall --dry-run", r#"init --yes --image "$IMAGE""#] {
            let mistyped = format!("slipway {command} --leader-elect-resource-name=typo || true");
            let shown = changes_nothing(at, &mistyped).await?;
            assert!(shown.contains("-name=cluster-autoscaler") && !shown.contains("It will"), "{shown}");
        }
        for what in ["--all", "workers"] {
            let paused = format!("slipway pause {what}; slipway uninstall --servers=delete --yes");
            assert!(at.refusal(&paused).await?.contains(&format!("run `slipway resume {what}` first")));
            at.run(&format!("slipway resume {what}")).await?;
        }

        let own = "secret workers-user-data -n kube-system";
        at.run(&format!(
            "kubectl create {}; kubectl label {own} slipway.dev/node-secret=true",
            own.replacen(' ', " generic ", 1)
        ))
        .await?;
        at.answer("delete", &commands("getting-started", "4. Clean up")?).await?;
        at.run(&format!("kubectl delete {own}")).await?;
        assert_eq!(lab.hetzner.servers().len(), 2);
        no_trace_is_left(at).await
    };
    with_scalers(at, steps).await
}

in_the_lab!(helm_takes_over_what_init_installed_and_uninstall_removes_the_release);
async fn helm_takes_over_what_init_installed_and_uninstall_removes_the_release(lab: &Lab) -> Result<()> {
    let at = &cluster(lab).await?;
    let steps = async {
        let elsewhere = format!("HCLOUD_TOKEN={} slipway init", lab.hetzner.another_project().token());
        assert!(at.refusal(&elsewhere).await?.contains("a token of the cluster's project"));
        let refusal = at.refusal("HCLOUD_TOKEN= slipway init").await?;
        assert!(refusal.contains("project: there is no token; set HCLOUD_TOKEN"), "{refusal}");
        assert!(at.refusal(r#"slipway init --image "$IMAGE" <<<no"#).await?.contains("nothing was done"));
        no_trace_is_left(at).await?;

        at.answer("yes", &commands("install", "In the cluster")?).await?;
        let cap = r#"[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--max-monthly-cost=90"}]"#;
        at.run(&format!("kubectl -n kube-system patch deployment slipway --type=json -p '{cap}'")).await?;
        assert!(changes_nothing(at, "slipway init").await?.contains("nothing to change"));
        at.run(
            "kubectl cordon $(kubectl get nodes -o name)
            kubectl -n kube-system delete pods -l app.kubernetes.io/name=slipway --force
            kubectl -n kube-system wait deployment/slipway --for=jsonpath={.status.unavailableReplicas}=2 --timeout=3m",
        )
        .await?;
        assert!(
            at.refusal("slipway init --timeout 1s").await?.contains("gave up waiting for the scaler's pods")
        );
        at.run("kubectl uncordon $(kubectl get nodes -o name); slipway init").await?;
        let with_another_token = format!("HCLOUD_TOKEN={} slipway init --yes", lab.hetzner.another_token());
        let shown = changes_nothing(at, &with_another_token).await?;
        assert!(shown.contains("to replace it, edit the Secret kube-system/slipway-hetzner"));
        let gitops = commands("install", "With GitOps")?.replace("slipway.yaml", "~/slipway.yaml");
        changes_nothing(
            at,
            &format!(
                "{gitops}kubectl apply --server-side --force-conflicts --dry-run=server -f ~/slipway.yaml"
            ),
        )
        .await?;
        assert!(
            !fs::read_to_string(at.home.join("slipway.yaml"))?
                .contains(&BASE64_STANDARD.encode(lab.hetzner.token()))
        );

        let before = lab.api.get("Deployment", SCALER).await?;
        at.run(&commands("install", "Hand over to Helm")?).await?;
        assert_eq!(lab.api.get("Deployment", SCALER).await?["spec"], before["spec"]);
        at.run(
            &commands("install", "Upgrade with Helm")?.replace("values\n", "values --set image.tag=next\n"),
        )
        .await?;
        assert!(lab.api.get("Deployment", SCALER).await?["spec"].to_string().contains("slipway:next"));
        changes_nothing(at, "slipway init").await?;

        at.run("kubectl auth can-i patch pods --as=system:serviceaccount:kube-system:slipway").await?;
        let mark = "kubectl -n kube-system annotate pods -l app.kubernetes.io/name=hcloud-cloud-controller-manager \
            slipway.dev/pod-deletion-cost=-1 controller.kubernetes.io/pod-deletion-cost=-1";
        at.run(mark).await?;
        at.answer("yes", &commands("install", "Uninstall")?).await?;
        assert!(lab.api.list("Pod").await?.iter().all(|pod| pod["metadata"]["annotations"].is_null()));
        no_trace_is_left(at).await
    };
    with_scalers(at, steps).await
}

in_the_lab!(a_server_that_is_booting_still_joins_when_uninstall_keeps_it);
async fn a_server_that_is_booting_still_joins_when_uninstall_keeps_it(lab: &Lab) -> Result<()> {
    let at = &cluster(lab).await?;
    let steps = async {
        at.run(r#"slipway init --image "$IMAGE" --yes"#).await?;
        lab.hosts.on_boot(|hardware, options| match hardware.hostname.starts_with("static") {
            true => options.boot = Boot::Never,
            false => options.delay = Duration::from_secs(10),
        });
        lab.api.patch("NodePool", "workers", json!({"spec": {"limits": {"minNodes": 1}}})).await?;
        wait::until("a server is bought", async || {
            let machines = lab.api.list("Machine").await?;
            ensure!(machines.iter().any(|machine| machine["status"]["providerID"].is_string()));
            Ok(())
        })
        .await?;
        let shown = at.answer("keep", "slipway uninstall").await?;
        assert!(!shown.contains("has not joined"), "{shown}");
        assert_eq!(lab.api.list("Node").await?.len(), 3);
        no_trace_is_left(at).await
    };
    with_scalers(at, steps).await
}

/// What kube-hetzner and hetzner-k3s both do with their autoscaler whenever they apply it.
async fn installer_applies(at: &Workstation<'_>, image: &str, user_data: &str) -> Result<()> {
    let config = json!({
        "imagesForArch": {"amd64": "debian-13"},
        "nodeConfigs": {"prod-small": {"cloudInit": user_data, "labels": {"team": "web"}}},
    });
    let variables = [
        ("CLUSTER_CONFIG", BASE64_STANDARD.encode(config.to_string())),
        ("NETWORK", "cluster".into()),
        ("FIREWALL", "prod".into()),
    ];
    let command = "./cluster-autoscaler --v=4 --cloud-provider=hetzner --nodes=0:3:cx23:fsn1:prod-small --max-nodes-total=30 \
        --scale-down-delay-after-add=0s --node-delete-delay-after-taint=0s";
    let container = json!({
        "name": "cluster-autoscaler", "image": image, "command": command.split_whitespace().collect::<Vec<_>>(),
        "env": variables.map(|(name, value)| json!({"name": format!("HCLOUD_{name}"), "value": value})),
    });
    let volumes = json!([{"name": "token", "secret": {"secretName": "hcloud"}}]);
    let pod = json!({"serviceAccountName": "cluster-autoscaler", "containers": [container], "volumes": volumes, "nodeName": "static-control"});
    let labels = json!({"app": "cluster-autoscaler"});
    let object = |version: &str, kind: &str, rest: Value| {
        let metadata = json!({"name": "cluster-autoscaler", "namespace": "kube-system"});
        merge(json!({"apiVersion": version, "kind": kind, "metadata": metadata}), rest)
    };
    let rbac = "rbac.authorization.k8s.io/v1";
    let items = [
        object(
            "v1",
            "Secret",
            json!({"metadata": {"name": "hcloud"}, "stringData": {"token": at.lab.hetzner.token()}}),
        ),
        object("v1", "ServiceAccount", json!({})),
        object(
            rbac,
            "Role",
            json!({"rules": [{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["*"]}]}),
        ),
        object(
            rbac,
            "RoleBinding",
            json!({
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "cluster-autoscaler"},
                "subjects": [{"kind": "ServiceAccount", "name": "cluster-autoscaler"}],
            }),
        ),
        object(
            "apps/v1",
            "Deployment",
            json!({
                "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
            }),
        ),
    ];
    fs::write(
        at.home.join("autoscaler.json"),
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
    )?;
    let apply = "kubectl apply --server-side --field-manager=installer --force-conflicts -f ~/autoscaler.json
        kubectl -n kube-system rollout status deployment/cluster-autoscaler --timeout=2m";
    at.run(apply).await.map(drop)
}

/// The image that the page tells kube-hetzner's users to set, which must pass the module's version check.
fn image_for_kube_hetzner() -> Result<String> {
    let page = read("docs/migrating.md")?;
    let line = page
        .lines()
        .find(|line| line.starts_with("cluster_autoscaler_version"))
        .context("no version is set")?;
    let tag = line.split('"').nth(1).context("the version has no quotes")?;
    let (release, suffix) =
        tag.trim_start_matches('v').split_once('-').context("the tag does not name Slipway")?;
    // By semantic versioning, a version with a suffix comes before the same one without.
    assert!(release.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>()? > vec![1, 33, 0]);
    assert_eq!(suffix, format!("slipway.{}", env!("CARGO_PKG_VERSION")));
    Ok(format!("app.invalid/slipway:{tag}"))
}

in_the_lab!(each_route_of_the_migration_page_survives_the_installer_and_leads_back);
async fn each_route_of_the_migration_page_survives_the_installer_and_leads_back(lab: &Lab) -> Result<()> {
    let at = &cluster(lab).await?;
    let upstream = "upstream.invalid/cluster-autoscaler:v1.34.3";
    let renew = r#"kubectl -n kube-system --as=system:serviceaccount:kube-system:cluster-autoscaler \
        patch lease cluster-autoscaler --dry-run=server --patch '{"spec": {"holderIdentity": "upstream"}}'"#;
    let replicas = async || {
        anyhow::Ok(
            lab.api.get("Deployment", "kube-system/cluster-autoscaler").await?["spec"]["replicas"].clone(),
        )
    };
    let steps = async {
        let user_data = lab
            .own_user_data("team=web")
            .await?
            .replace(r#"\"server\""#, r#"\"kubelet-arg\":[\"cloud-provider=external\"],\"server\""#);
        installer_applies(at, upstream, &user_data).await?;
        lab.deploy("web", 1, "1500m", json!({})).await?;

        at.run(&commands("migrating", "Change only the image")?).await?;
        let first = lab.await_running("web", 1).await?.remove(0);
        installer_applies(at, &image_for_kube_hetzner()?, &user_data).await?;
        assert!(at.refusal("slipway uninstall --dry-run").await?.contains("its old image"));

        lab.apply_pool("written-by-hand", json!({"limits": {"maxNodes": 0}})).await?;
        let shown = at.answer("yes", &commands("migrating", "Hand over")?).await?;
        assert!(shown.contains("Replace cluster-autoscaler") && shown.contains("0 error(s)"));
        assert_eq!(replicas().await?, 0);
        assert!(fs::read_to_string(at.root.join("etc/slipway/scaler.env"))?.contains("--max-nodes-total=30"));
        assert!(changes_nothing(at, "slipway init").await?.contains("nothing to change"));

        let upgraded = format!("{user_data}# upgraded\n");
        installer_applies(at, upstream, &upgraded).await?;
        assert!(at.refusal(renew).await?.contains("Slipway has replaced this autoscaler"));
        at.run(&commands("migrating", "Follow your installer's changes")?).await?;
        let stored = lab.api.get("Secret", "kube-system/prod-small-user-data").await?;
        assert_eq!(BASE64_STANDARD.decode(stored.text("/data/user-data"))?, upgraded.as_bytes());
        assert_eq!(lab.await_machines(1).await?[0].text("/status/nodeName"), first.name());
        assert_eq!(lab.purchases(), 1);

        lab.api.patch("NodePool", "prod-small", json!({"spec": {"limits": {"maxNodes": 7}}})).await?;
        at.answer("yes", &format!("{PREPARED_MAKE}{}", commands("migrating", "Move to the agent")?)).await?;
        assert_eq!(lab.api.get("NodePool", "prod-small").await?["spec"]["limits"]["maxNodes"], 7);
        wait::until("the old server is gone", async || lab.server(first.name()).err().context("it is there"))
            .await?;
        let second = lab.await_running("web", 1).await?.remove(0);
        assert_eq!(lab.server(second.name())?.image, lab.snapshots.amd64);

        // With no token it finds no control plane, so the service outlives its credentials.
        let back = format!("HCLOUD_TOKEN= SLIPWAY_ROOT=~/laptop {}", commands("migrating", "Go back")?);
        assert!(at.answer("yes", &back).await?.contains("no service was found"));
        assert!(lab.api.list("Node").await?.iter().all(|node| node.name() != first.name()));
        at.run("slipway uninstall --yes --ssh root@control-plane.invalid").await?;
        no_trace_is_left(at).await?;
        assert_eq!((replicas().await?, lab.hetzner.servers().len()), (json!(2), 3));
        wait::until("cluster-autoscaler may lead", async || at.run(renew).await).await.map(drop)
    };
    with_scalers(at, steps).await
}
