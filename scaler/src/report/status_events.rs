//! The Events that cluster-autoscaler puts on its status ConfigMap, under its names.

use slipway_planner::{Condition, ConditionType, Machine, Notice, Plan, Reason, ReasonCode, Subject};

/// Bound for the status ConfigMap.
#[derive(Debug, Clone, PartialEq)]
pub struct StatusEvent {
    pub reason: Reason,
    pub warning: bool,
}

/// What cluster-autoscaler would have said of this plan.
pub fn status_events<'a>(plan: &'a Plan, machines: &'a [Machine]) -> impl Iterator<Item = StatusEvent> + 'a {
    let told = plan.notices.iter().filter_map(|notice| of_notice(notice, machines));
    told.chain(plan.conditions.iter().filter_map(of_condition))
}

/// Whether it stops removals because of something that no single node is to blame for.
pub(crate) fn makes_cluster_unhealthy(condition: &Condition) -> bool {
    condition.is(ConditionType::DeletionsStopped) || condition.reason.is(ReasonCode::TooManyNotReady)
}

fn of_notice(Notice { subject, reason, .. }: &Notice, machines: &[Machine]) -> Option<StatusEvent> {
    let (pool, code) = match (subject, reason.known_code()?) {
        (Subject::Pool(pool), code) => (pool, code),
        (Subject::Machine(name), code @ (ReasonCode::ScaleUpTimedOut | ReasonCode::NodeDeleted)) => {
            let machine = machines.iter().find(|machine| machine.name == *name)?;
            let has_no_node = code == ReasonCode::NodeDeleted || machine.status.node.is_none();
            let message = format!("deleting the server of {name}, which has no Node");
            return has_no_node
                .then(|| event(&machine.spec.pool, ReasonCode::DeleteUnregistered, &message, false));
        }
        _ => return None,
    };
    let (code, warning) = match code {
        ReasonCode::ScaledUpGroup => (code, false),
        ReasonCode::ScaleUpTimedOut => (code, true),
        ReasonCode::SoldOut
        | ReasonCode::OverQuota
        | ReasonCode::LaunchRefused
        | ReasonCode::LaunchFailed
        | ReasonCode::LaunchAbandoned
        | ReasonCode::CloudUnavailable
        | ReasonCode::NoFreeAddress
        | ReasonCode::Throttled => (ReasonCode::FailedToScaleUpGroup, true),
        ReasonCode::Empty => (ReasonCode::ScaleDownEmpty, false),
        ReasonCode::Underused => (ReasonCode::ScaleDown, false),
        _ => return None,
    };
    Some(event(pool, code, &reason.message, warning))
}

fn of_condition(condition: &Condition) -> Option<StatusEvent> {
    let code = match condition.reason.known_code()? {
        code @ ReasonCode::MaxNodesTotalReached => code,
        _ if makes_cluster_unhealthy(condition) => ReasonCode::ClusterUnhealthy,
        _ => return None,
    };
    Some(event(&condition.pool, code, &condition.reason.message, true))
}

fn event(pool: &str, code: ReasonCode, message: &str, warning: bool) -> StatusEvent {
    StatusEvent { reason: Reason::of(code, format!("pool {pool}: {message}")), warning }
}
