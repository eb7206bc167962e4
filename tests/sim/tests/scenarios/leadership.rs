//! A leader that is frozen past its Lease, and wakes up in the middle of something.

use slipway_planner::CloudErrorKind;
use slipway_sim::*;

use crate::{pending, running};

#[test]
fn no_step_goes_on_after_the_lease_has_passed_to_another_replica() {
    for cloud in [HOURLY, PER_SECOND, GROUP] {
        for call in
            [Call::CreateMachine, Call::StoreStatus, Call::StoreOrder, Call::DescribeGroup, Call::ReadOrders]
        {
            let mut sim = pending(cloud, 6);
            sim.strict = true;
            sim.inject(call, Fault::Freeze(minutes(2)));
            sim.run_for(seconds(30));
            sim.edit_pool("workers", |pool| pool.deleting = true);
            sim.run_for(minutes(15));
            assert!(sim.servers().is_empty() && sim.cluster.pools.is_empty(), "{cloud} {call:?}");
        }
    }
}

#[test]
fn a_write_that_is_being_retried_is_not_retried_after_the_term() {
    let mut sim = pending(HOURLY, 1);
    (0..30).for_each(|_| sim.inject(Call::CreateMachine, Fault::Refuse(CloudErrorKind::Transient)));
    sim.wait_for("some retries", minutes(1), |sim| sim.calls(Call::CreateMachine) == 5);
    sim.freeze_scaler(0, minutes(1));
    sim.wait_for("the pod", minutes(10), Sim::all_running);
    assert_eq!(sim.bought().count(), 1);
}

#[test]
fn a_short_pause_of_the_process_costs_only_time() {
    let mut sim = running(GROUP, 1);
    sim.inject(Call::ResizeGroup, Fault::Freeze(seconds(8)));
    sim.scale("web", 3);
    sim.wait_for("the pods", minutes(2), Sim::all_running);
    assert_eq!((sim.bought().count(), sim.machines().len()), (3, 3));
}
