//! What a Machine is doing and why, in one word and one sentence.

use slipway_planner::{Machine, Phase, ReasonCode};

use crate::report::status::MachineReason;

/// `said` is what the last pass said of it. The Node is asked too, as a Machine is out of date while no scaler runs.
pub(super) fn describe(
    machine: &Machine,
    is_node_ready: bool,
    said: Option<&MachineReason>,
) -> MachineReason {
    let (status, boot) = (&machine.status, &machine.boot);
    let phase = format!("{:?}", status.phase);
    let state =
        |reason: &str, message: &str| MachineReason { reason: reason.into(), message: message.to_owned() };
    match (status.phase, said.cloned()) {
        (Phase::Draining | Phase::Deleting, obstacle) => {
            let why = status.reason.iter().map(|reason| reason.message.as_str());
            let obstacle =
                obstacle.filter(|it| status.reason.as_ref().is_none_or(|why| why.code != it.reason));
            state(
                &phase,
                &Vec::from_iter(why.chain(obstacle.as_ref().map(|it| it.message.as_str()))).join("; "),
            )
        }
        (_, Some(said)) => said,
        (Phase::Requested, None) => state(&phase, "its server is being ordered"),
        (Phase::Launched, None) => match &boot.stage {
            Some(stage) => {
                state(stage, boot.failure.as_deref().unwrap_or("its agent is joining the cluster"))
            }
            None => state(ReasonCode::Booting.as_str(), "its server is booting"),
        },
        (Phase::Joining, None) => state(&phase, "its Node has registered, and is not usable yet"),
        (Phase::Ready, None) if !is_node_ready => {
            state(ReasonCode::NotReady.as_str(), "its Node is NotReady or missing")
        }
        (Phase::Ready, None) => state(&phase, "whether it is needed has yet to be decided"),
    }
}

/// For a Node that none of this scaler's Machines stands for.
pub(super) fn unmanaged() -> MachineReason {
    MachineReason {
        reason: ReasonCode::Unmanaged.as_str().into(),
        message: "this scaler does not manage it, and never removes it".into(),
    }
}
