//! Turns the planner's notices into Events on the objects that they are about.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Resource;
use slipway_api::time;
use slipway_controller::backend::Reporter;
use slipway_planner::{Action, Machine, Notice, Outcome, Reason, ReasonCode, Subject, Time};

use super::backend::Backend;

impl Reporter for Backend {
    fn now(&self) -> Time {
        time::now()
    }

    fn announce(&self, notice: &Notice) {
        if let Some(about) = self.reference(&notice.subject) {
            self.events.publish(about, notice.warning, &notice.reason.code, &notice.reason.message);
        }
    }

    fn report_dry_run(&self, action: &Action) {
        let (subject, message) = match action {
            Action::Buy(purchase) => (
                Subject::Pool(purchase.pool.clone()),
                format!("would buy {}: {}", purchase.offering, purchase.reason.message),
            ),
            Action::Adopt(adoption) => {
                (Subject::Pool(adoption.pool.clone()), format!("would adopt {}", adoption.server.name))
            }
            Action::Advance { machine, step } => {
                let Some(status) = &step.status else { return };
                (Subject::Machine(machine.clone()), format!("would be {:?}", status.phase))
            }
            Action::ReleasePool { .. } => return,
        };
        self.announce(&Notice { subject, reason: Reason::of(ReasonCode::DryRun, message), warning: false });
    }

    fn observe_step(&self, before: &Machine, after: &Machine) {
        self.metrics.observe_step(before, after);
    }

    fn observe_outcome(&self, outcome: &Outcome) {
        self.metrics.observe_outcome(outcome);
    }
}

impl Backend {
    pub(super) fn reference(&self, subject: &Subject) -> Option<ObjectReference> {
        let tables = self.cluster.lock();
        let named = |kind: &str, name: &str, uid: Option<&str>| ObjectReference {
            api_version: Some("v1".to_owned()),
            kind: Some(kind.to_owned()),
            name: Some(name.to_owned()),
            uid: uid.map(str::to_owned),
            ..ObjectReference::default()
        };
        Some(match subject {
            Subject::Pod(key) => {
                let pod = tables.pods.get(&key.to_string())?;
                ObjectReference {
                    namespace: Some(key.namespace.to_string()),
                    ..named("Pod", &key.name, Some(&pod.uid))
                }
            }
            // The kubelet gives a Node's name as its UID, so that is where kubectl looks.
            Subject::Node(name) => named("Node", name, Some(name)),
            Subject::Machine(name) => tables.machines.get(name)?.object.object_ref(&()),
            // In a dry run a pool may not be in the cluster at all.
            Subject::Pool(name) => tables
                .pools
                .get(name)
                .map_or_else(|| named("NodePool", name, None), |pool| pool.object_ref(&())),
        })
    }
}
