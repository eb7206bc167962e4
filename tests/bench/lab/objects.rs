//! The nodes and pods that the scenarios use.

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};

pub const GROUP: &str = "workers";
pub const PODS_PER_NODE: usize = 30;
const REPLICAS: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// One container with requests, and little else.
    Plain,
    /// Environment, volumes, probes, statuses and managed fields; nodes list their images.
    Realistic,
}

pub fn timestamp(age: SignedDuration) -> String {
    (Timestamp::now() - age).strftime("%FT%TZ").to_string()
}

fn metadata(name: &str, uid: usize) -> Value {
    // Fixed, as a heartbeat must not look like a Node that was made anew.
    static CREATED: LazyLock<String> = LazyLock::new(|| timestamp(SignedDuration::from_hours(2)));
    let uid = format!("00000000-0000-4000-8000-{uid:012x}");
    json!({"name": name, "uid": uid, "creationTimestamp": *CREATED})
}

/// A Ready cx43 in fsn1.
pub fn node(name: &str, server: u64, detail: Detail) -> Value {
    let mut metadata = metadata(name, server as usize);
    metadata["labels"] = json!({
        "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "cx43", "topology.kubernetes.io/region": "fsn1",
        "topology.kubernetes.io/zone": "fsn1-dc14", "csi.hetzner.cloud/location": "fsn1",
        // Slipway's own, which a heartbeat must not take off again.
        "slipway.dev/pool": GROUP,
    });
    let condition = |kind, status| {
        json!({
            "type": kind, "status": status, "reason": "KubeletReport", "message": "reported by the kubelet",
            "lastHeartbeatTime": timestamp(SignedDuration::ZERO), "lastTransitionTime": "2026-01-01T00:00:00Z",
        })
    };
    let pressures = ["MemoryPressure", "DiskPressure", "PIDPressure"].map(|kind| condition(kind, "False"));
    let conditions: Vec<_> = pressures.into_iter().chain([condition("Ready", "True")]).collect();
    let room = json!({"cpu": "7800m", "memory": "15000Mi", "ephemeral-storage": "140Gi", "pods": "110"});
    let image = |index| {
        let names = [format!("@sha256:{index:064x}"), ":1.0.0".to_owned()];
        json!({"names": names.map(|tail| format!("lab.test/team/service-{index}{tail}")), "sizeBytes": 123_456_789})
    };
    let images: Vec<_> = (0..if detail == Detail::Realistic { 30 } else { 0 }).map(image).collect();
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": metadata,
        "spec": {"providerID": format!("hcloud://{server}")},
        "status": {"capacity": room, "allocatable": room, "conditions": conditions, "images": images},
    })
}

/// What a kubelet renews every ten seconds.
pub fn node_lease(name: &str, server: u64) -> Value {
    let mut metadata = metadata(name, server as usize);
    metadata["namespace"] = json!("kube-node-lease");
    let renewed = Timestamp::now().strftime("%FT%T%.6fZ").to_string();
    json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata,
        "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": renewed},
    })
}

/// The ReplicaSets that own this many running pods.
pub fn replica_sets(pods: usize) -> impl Iterator<Item = Value> {
    (0..pods.div_ceil(REPLICAS)).map(|set| {
        let labels = json!({"app": format!("service-{set}")});
        let mut metadata = metadata(&format!("service-{set}"), set);
        metadata["namespace"] = json!("default");
        json!({
            "apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata,
            "spec": {
                "replicas": REPLICAS, "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod_spec("255m")},
            },
        })
    })
}

/// Thirty of these leave a node no room for another, so that the cluster is settled.
pub fn running_pod(index: usize, node: &str, detail: Detail) -> Value {
    let app = format!("service-{}", index / REPLICAS);
    let owner = metadata(&app, index / REPLICAS);
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": metadata(&format!("{app}-7d9c5b6f48-{index:05x}"), index),
        "spec": pod_spec("255m"),
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    });
    pod["spec"]["nodeName"] = json!(node);
    pod["metadata"]["namespace"] = json!("default");
    pod["metadata"]["labels"] = json!({"app": app});
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": owner["uid"], "controller": true}]);
    if detail == Detail::Realistic {
        flesh_out(&mut pod, &app, index);
    }
    pod
}

pub fn pod_spec(cpu: &str) -> Value {
    let resources = json!({"requests": {"cpu": cpu, "memory": "256Mi"}});
    json!({"containers": [{"name": "main", "image": "lab.test/pause:1", "resources": resources}]})
}

fn flesh_out(pod: &mut Value, app: &str, index: usize) {
    let started = pod["metadata"]["creationTimestamp"].clone();
    let variable = |index| json!({"name": format!("SERVICE_SETTING_{index}"), "value": format!("{app}-setting-{index}")});
    let probe =
        json!({"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10, "failureThreshold": 3});
    let token = format!("kube-api-access-{index:05x}");
    let mount = |name: &str| json!({"name": name, "mountPath": format!("/var/run/{name}"), "readOnly": true});
    let container = &mut pod["spec"]["containers"][0];
    container["env"] = (0..20).map(variable).collect();
    container["ports"] = json!([{"name": "http", "containerPort": 8080, "protocol": "TCP"}]);
    container["volumeMounts"] = ["config", "credentials", "scratch", &token].map(mount).into();
    (container["livenessProbe"], container["readinessProbe"]) = (probe.clone(), probe);
    pod["spec"]["volumes"] = json!([
        {"name": "config", "configMap": {"name": app}},
        {"name": "credentials", "secret": {"secretName": app}},
        {"name": "scratch", "emptyDir": {"medium": "Memory"}},
        {"name": token, "projected": {"sources": [
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        ]}},
    ]);
    let tolerate = |taint| {
        let key = format!("node.kubernetes.io/{taint}");
        json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})
    };
    pod["spec"]["tolerations"] = ["not-ready", "unreachable"].map(tolerate).into();
    let condition = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": started});
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
    pod["status"] = json!({
        "phase": "Running", "conditions": conditions.map(condition), "qosClass": "Burstable", "startTime": started,
        "hostIP": "10.0.0.9", "podIP": format!("10.42.{}.{}", index / 250, index % 250 + 1),
        "containerStatuses": [{
            "name": "main", "ready": true, "started": true, "restartCount": 0, "image": "lab.test/pause:1",
            "imageID": format!("lab.test/pause@sha256:{:064x}", 1), "containerID": format!("containerd://{index:064x}"),
            "state": {"running": {"startedAt": started}},
        }],
    });
    pod["metadata"]["labels"] = json!({
        "app": app, "app.kubernetes.io/name": app, "app.kubernetes.io/part-of": "shop",
        "app.kubernetes.io/version": "1.0.0", "pod-template-hash": "7d9c5b6f48",
    });
    pod["metadata"]["annotations"] = json!({"checksum/config": format!("{:064x}", index / REPLICAS)});
    let managed = |manager, part: &str| {
        json!({
            "manager": manager, "operation": "Update", "apiVersion": "v1", "time": started,
            "fieldsType": "FieldsV1", "fieldsV1": {format!("f:{part}"): field_set(&pod[part])},
        })
    };
    let managers = json!([managed("kube-controller-manager", "spec"), managed("kubelet", "status")]);
    pod["metadata"]["managedFields"] = managers;
}

/// The outline of a value, as managed fields record it.
fn field_set(value: &Value) -> Value {
    let keyed = |item: &Value| {
        let key = ["name", "type"].into_iter().find(|key| item.get(key).is_some())?;
        Some((format!("k:{}", json!({key: item[key]})), field_set(item)))
    };
    Value::Object(match value {
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| (format!("f:{name}"), field_set(value))).collect()
        }
        Value::Array(items) => items.iter().filter_map(keyed).collect(),
        _ => Map::new(),
    })
}
