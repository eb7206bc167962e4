//! What kubectl, admission and the controllers make of the files.

use serde_json::{Value, json};
use slipway_api::input;
use slipway_planner::Settings;

use super::{NODE, POOL, catalogue, catalogue_document, plan, running, with_spec, workload};
use crate::cli::preview::{Manifests, Preview, SavedCatalogue};

fn manifests(documents: &[&str]) -> Manifests {
    Manifests::new(input::documents(&documents.join("\n---\n")).unwrap()).unwrap()
}

fn preview(documents: &[&str]) -> Preview {
    Preview::offline(Settings::default(), manifests(&[&[POOL], documents].concat()), &catalogue()).unwrap()
}

/// The pods that are on no node.
fn new_pods(documents: &[&str]) -> Vec<String> {
    let mut pods: Vec<_> = preview(documents).explain().into_iter().map(|pod| pod.pod).collect();
    pods.sort();
    pods
}

fn autoscaler(least: u32, most: u32) -> String {
    format!(
        "apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {{name: load}}
spec:
  scaleTargetRef: {{kind: Deployment, name: web}}
  targetCPUUtilizationPercentage: 80
  minReplicas: {least}
  maxReplicas: {most}"
    )
}

#[test]
fn an_autoscaler_bounds_its_workload_s_replicas() {
    for (replicas, planned) in
        [("", 3), ("replicas: 1", 3), ("replicas: 4", 4), ("replicas: 9", 5), ("replicas: 0", 0)]
    {
        let web = workload("Deployment", "web", "100m", replicas);
        assert_eq!(new_pods(&[&web, &autoscaler(3, 5)]).len(), planned, "{replicas}");
    }
    let notes = |name| preview(&[&workload("Deployment", name, "1", ""), &autoscaler(3, 5)]).notes();
    assert_eq!(
        notes("web"),
        ["Deployment web is planned with 3 replica(s); HorizontalPodAutoscaler load may raise that to 5"]
    );
    assert!(notes("other")[0].starts_with("HorizontalPodAutoscaler load is passed over"));
    assert_eq!(manifests(&[&autoscaler(3, 5)]).notes(), [""; 0]);
}

#[test]
fn pods_get_the_labels_that_tell_them_apart() {
    let values = |app: String, key: &str| -> Vec<String> {
        let pods = preview(&[&app]).view.snapshot.pods;
        pods.iter().filter_map(|pod| Some(pod.shape.labels.get(key)?.to_string())).collect()
    };
    let set = || workload("StatefulSet", "db", "1", "replicas: 2\n  ordinals: {start: 4}");
    assert_eq!(values(set(), "statefulset.kubernetes.io/pod-name"), ["db-4", "db-5"]);
    assert_eq!(values(set(), "apps.kubernetes.io/pod-index"), ["4", "5"]);
    let job = workload("Job", "run", "1", "parallelism: 2\n  completionMode: Indexed");
    assert_eq!(values(job, "batch.kubernetes.io/job-completion-index"), ["0", "1"]);
}

#[test]
fn a_pod_that_names_an_absent_node_is_named() {
    let pinned = with_spec(&workload("Deployment", "db", "1", ""), "nodeName: gone");
    assert_eq!(
        preview(&[NODE, &running("web-a", "1"), &pinned]).notes(),
        ["nothing is bought for pods whose nodeName names no node: default/db-0 on gone"]
    );
}

#[test]
fn a_claim_template_can_name_its_class_in_an_annotation() {
    let class = "kind: StorageClass\nmetadata: {name: fast}\nprovisioner: csi.hetzner.cloud";
    let template =
        "{metadata: {name: data, annotations: {volume.beta.kubernetes.io/storage-class: fast}}, spec: {}}";
    let set = workload("StatefulSet", "db", "1", &format!("volumeClaimTemplates: [{template}]"));
    let ephemeral = format!("volumes: [{{name: data, ephemeral: {{volumeClaimTemplate: {template}}}}}]");
    for app in [set, with_spec(&workload("Deployment", "db", "1", ""), &ephemeral)] {
        assert_eq!(plan(&[POOL, class, &app]).unwrap().buy[0].pods, ["default/db-0"]);
    }
}

#[test]
fn admission_gives_new_pods_their_requests_overhead_and_priority() {
    let admitted = |kind, resources: &str, more, others: &[&str]| {
        let app = with_spec(&workload(kind, "web", "1", ""), more).replace("{requests: {cpu: 1}}", resources);
        let snapshot = preview(&[others, &[app.as_str()]].concat()).view.snapshot;
        let shapes = snapshot.pods.iter().map(|pod| &pod.shape);
        let shape = shapes.chain(snapshot.daemon_sets.iter().map(|set| &set.shape)).next().unwrap();
        (shape.requests.cpu_millis, shape.priority)
    };
    let range = |limits| {
        format!("kind: LimitRange\nmetadata: {{name: a}}\nspec: {{limits: [{{type: Container, {limits}}}]}}")
    };
    let (both, most) = (range("default: {cpu: 2}, defaultRequest: {cpu: 300m}"), range("max: {cpu: 2}"));
    let runtime = "kind: RuntimeClass\nmetadata: {name: vm}\nhandler: vm\noverhead: {podFixed: {cpu: 250m}}";
    let usual = "kind: PriorityClass\nmetadata: {name: usual}\nvalue: 7\nglobalDefault: true";
    for kind in ["Deployment", "DaemonSet"] {
        assert_eq!(admitted(kind, "{}", "os: null", &[&both, usual]), (300, 7));
        assert_eq!(admitted(kind, "{requests: {cpu: }}", "os: null", &[&most]), (2000, 0));
        assert_eq!(
            admitted(kind, "{limits: {cpu: 1}}", "runtimeClassName: vm", &[&both, runtime]),
            (1250, 0)
        );
        let elsewhere = both.replace("name: a", "name: a, namespace: other");
        assert_eq!(
            admitted(kind, "{}", "priorityClassName: system-node-critical", &[&elsewhere]),
            (0, 2_000_001_000)
        );
    }
    let typo = with_spec(&workload("Job", "one", "1", ""), "priorityClassName: hihg");
    assert!(preview(&[&typo]).notes()[0].starts_with("PriorityClass hihg was not found"));
}

#[test]
fn an_edit_of_labels_priority_or_tolerations_makes_pods_anew() {
    let (pod, web) = (running("web-a", "1"), workload("Deployment", "web", "1", ""));
    let high = "kind: PriorityClass\nmetadata: {name: high}\nvalue: 9";
    let is_made_anew = |node: &str, pod: &str, web: &str| !new_pods(&[node, high, pod, web]).is_empty();
    assert!(!is_made_anew(NODE, &pod, &web));
    assert!(is_made_anew(NODE, &pod, &web.replace("{labels: {", "{labels: {tier: front, ")));

    let (urgent_pod, urgent_web) =
        (with_spec(&pod, "priority: 9"), with_spec(&web, "priorityClassName: high"));
    assert!(is_made_anew(NODE, &pod, &urgent_web) && is_made_anew(NODE, &urgent_pod, &web));
    assert!(!is_made_anew(NODE, &urgent_pod, &urgent_web));

    let tainted = |key| format!("{NODE}spec: {{taints: [{{key: {key}, effect: NoSchedule}}]}}");
    let tolerant = |key| with_spec(&pod, &format!("tolerations: [{{key: {key}, operator: Exists}}]"));
    assert!(is_made_anew(&tainted("dedicated"), &tolerant("dedicated"), &web));
    assert!(!is_made_anew(&tainted("later"), &tolerant("dedicated"), &web));
    let built_in = "node.kubernetes.io/not-ready";
    assert!(!is_made_anew(&tainted(built_in), &tolerant(built_in), &web));
}

#[test]
fn where_the_running_template_is_known_it_alone_tells_whether_pods_are_made_anew() {
    let web = workload("Deployment", "web", "1", "");
    let saved = web.replace("{name: web}", "{name: web, uid: saved}");
    let with_sidecar = running("web-a", "1100m");
    assert_eq!(new_pods(&[NODE, &with_sidecar, &saved, &web]), [""; 0]);

    let labelled = saved.replace("{labels: {", "{labels: {tier: front, ");
    let tolerant = with_spec(&saved, "tolerations: [{operator: Exists}]");
    for before in [labelled, tolerant] {
        assert_eq!(new_pods(&[NODE, &running("web-a", "1"), &before, &web]), ["default/web-0"]);
    }
}

#[test]
fn replicas_left_out_stay_as_they_are_unless_the_last_apply_set_them() {
    let web = workload("Deployment", "web", "100m", "");
    let pods_after = |last_applied: Value| {
        let annotations =
            json!({"kubectl.kubernetes.io/last-applied-configuration": last_applied.to_string()});
        let saved =
            web.replace("{name: web}", &format!("{{name: web, uid: saved, annotations: {annotations}}}"));
        let (one, other) = (running("web-a", "100m"), running("web-b", "100m"));
        preview(&[NODE, &one, &other, &saved, &web]).view.snapshot.pods.len()
    };
    assert_eq!(pods_after(json!({"spec": {}})), 2);
    assert_eq!(pods_after(json!({"spec": {"replicas": 2}})), 1);
}

#[test]
fn each_controller_makes_the_pods_that_it_would() {
    let pod = running("web-a", "1");
    let old_style = workload("ReplicationController", "web", "1", "replicas: 2")
        .replace("{matchLabels: {app: web}}", "{app: web}");
    assert_eq!(new_pods(&[NODE, &pod, &old_style]), ["default/web-0"]);
    assert_eq!(new_pods(&[NODE, &pod, &workload("Deployment", "web", "2", "paused: true")]), [""; 0]);

    let from_five = workload("StatefulSet", "web", "1", "replicas: 2\n  ordinals: {start: 5}");
    assert_eq!(
        new_pods(&[NODE, &running("web-0", "1"), &running("web-6", "1"), &from_five]),
        ["default/web-5"]
    );
    let (set, deployment) = (workload("StatefulSet", "web", "1", ""), workload("Deployment", "web", "1", ""));
    assert_eq!(new_pods(&[&deployment, &set]), ["default/web-0", "default/web-1"]);
}

#[test]
fn replicas_with_a_host_port_get_a_node_each_and_share_it_with_other_workloads() {
    let with_port = |name, replicas, port| {
        workload("Deployment", name, "100m", replicas)
            .replace("resources:", &format!("ports: [{{containerPort: 80, hostPort: {port}}}], resources:"))
    };
    let bought =
        plan(&[POOL, &with_port("a", "replicas: 6", 80), &with_port("b", "replicas: 8", 81)]).unwrap().buy;
    let mut pods: Vec<_> = bought.iter().map(|purchase| purchase.pods.len()).collect();
    pods.sort_unstable();
    assert_eq!(pods, [1, 1, 2, 2, 2, 2, 2, 2]);
}

#[test]
fn objects_without_a_namespace_go_to_the_one_that_is_given() {
    let elsewhere = workload("Job", "two", "1", "").replace("{name: two}", "{name: two, namespace: own}");
    let mut files = manifests(&[POOL, &workload("Job", "one", "1", ""), &elsewhere]);
    files.default_to_namespace("shop");
    let pods = Preview::offline(Settings::default(), files, &catalogue()).unwrap().explain();
    assert_eq!(pods.iter().map(|pod| &pod.pod).collect::<Vec<_>>(), ["own/two-0", "shop/one-0"]);
}

#[test]
fn all_that_is_passed_over_is_named() {
    let object =
        |version, kind, name| format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: {name}}}}}");
    let files: [&str; 7] = [
        &POOL.replace("spec:", "limits: {maxNodes: 3}\nspec:"),
        &workload("Deployment", "web", "1", "replica: 30"),
        &format!("{}\nstatus: {{startTime: '2026-01-01T00:00:00Z'}}", workload("Job", "done", "1", "")),
        &object("v1", "Service", "a"),
        &object("v1", "Service", "b"),
        &object("longhorn.io/v1beta2", "Node", "disks"),
        &object("karpenter.sh/v1", "NodePool", "theirs"),
    ];
    assert_eq!(
        manifests(&files).notes(),
        [
            "passed over: Service a, b",
            "passed over, because they have started or have an owner, so only their existing pods count: Job done",
            "passed over, with any pods that their controllers would make or resize: Node disks; NodePool theirs",
            "NodePool workers: limits is not a known field and is ignored; check its spelling and indentation",
            "Deployment web: spec.replica is not a known field and is ignored; check its spelling and indentation",
        ]
    );
    assert_eq!(new_pods(&files), ["default/web-0"]);
    let blank = manifests(&[&workload("Deployment", "web", "null", "replicas:")]);
    assert_eq!(blank.notes(), ["Deployment web has no value for replicas, cpu, which counts as not set"]);
}

#[test]
fn what_the_api_server_would_refuse_is_refused_by_name() {
    let refusal = |document: &str| format!("{:#}", plan(&[document]).unwrap_err());
    let web = workload("Deployment", "web", "1", "");
    assert_eq!(
        refusal(&web.replace("cpu: 1", "memory: 512MB")),
        "cannot read Deployment web: spec.template.spec.containers[0].resources.requests.memory: \
         expected a quantity such as 2, 500m or 512Mi, found \"512MB\""
    );
    for metadata in ["{}", "{name: ''}"] {
        assert_eq!(refusal(&web.replace("{name: web}", metadata)), "a Deployment has no metadata.name");
    }
}

#[test]
fn a_minimum_above_the_default_maximum_gets_a_note() {
    let notes = |limits| preview(&[&POOL.replace("boot:", &format!("limits: {limits}\n  boot:"))]).notes();
    assert!(notes("{minNodes: 11}")[0].starts_with("NodePool workers: minNodes is 11, above the default"));
    assert_eq!([notes("{minNodes: 10}"), notes("{minNodes: 11, maxNodes: 11}")].concat(), [""; 0]);
}

#[test]
fn an_offer_that_has_lost_a_value_is_refused_by_name() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |document: &Value| {
        std::fs::write(&file, document.to_string()).unwrap();
        SavedCatalogue::read(file.path())
    };
    assert!(read(&catalogue_document()).is_ok());
    for (field, value, named) in [
        ("size", json!(null), "size.cpuMillis"),
        ("size", json!({"cpuMillis": 2000, "memoryBytes": null}), "size.memoryBytes"),
        ("size", json!({"cpuMillis": 2000, "memoryBytes": 1, "storageBytes": null}), "size.storageBytes"),
        ("inStock", json!(null), "inStock"),
        ("images", json!([]), "images"),
    ] {
        let mut document = catalogue_document();
        document["pools"][0]["catalogue"]["offers"][1][field] = value;
        let refusal = format!("{:#}", read(&document).unwrap_err());
        assert!(refusal.contains(&format!("offers[1].{named} has no usable value")), "{refusal}");
    }
}

#[test]
fn objects_with_one_generate_name_are_all_planned() {
    let job = workload("Job", "run", "1", "").replace("{name: run}", "{generateName: run-}");
    let pod = "{kind: Pod, metadata: {generateName: one-}, spec: {containers: [{name: app}]}}";
    assert_eq!(
        new_pods(&[&job, &job, pod, pod]),
        ["default/one-new3", "default/one-new4", "default/run-new1-0", "default/run-new2-0"]
    );
}

#[test]
fn an_object_of_a_read_kind_that_asks_for_no_room_is_named() {
    let files: [&str; 5] = [
        &workload("Deployment", "web", "1", "paused: true"),
        &workload("Job", "queued", "1", "suspend: true"),
        "{kind: Pod, metadata: {name: bare}}",
        "{kind: DaemonSet, metadata: {name: logs}, spec: {template: {}}}",
        "{kind: ProvisioningRequest, metadata: {name: train}, spec: {provisioningClassName: other, podSets: []}}",
    ];
    assert_eq!(
        manifests(&files).notes(),
        [
            "passed over, because Slipway does not serve their class: ProvisioningRequest train",
            "passed over, because they describe no pod; check their indentation: DaemonSet logs; Pod bare",
            "paused or suspended, so they get no pods of a new template: Deployment web; Job queued",
        ]
    );
    assert_eq!(new_pods(&files), [""; 0]);
}
