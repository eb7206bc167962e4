//! The gauges, read from the leader's last overview at each scrape, so that none outlives its pool.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use slipway_api::time;
use slipway_planner::{ConditionType, Phase};
use tokio::sync::watch;

use crate::state::overview::{Overview, PoolOverview};

const PHASES: [Phase; 6] =
    [Phase::Requested, Phase::Launched, Phase::Joining, Phase::Ready, Phase::Draining, Phase::Deleting];

#[derive(Debug)]
pub(super) struct GaugeCollector(pub watch::Receiver<Option<Arc<Overview>>>);

/// Labels and a value.
pub(super) type GaugeSample = (Vec<(&'static str, String)>, f64);

impl Collector for GaugeCollector {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let overview = self.0.borrow().clone();
        let leader = ("slipway_leader", "Whether this replica plans", single(overview.is_some()));
        let gauges = overview.iter().flat_map(|overview| upstream(overview).into_iter().chain(own(overview)));
        encode_gauges(encoder, gauges.chain([leader]))
    }
}

/// Each with its name and its help.
pub(super) fn encode_gauges(
    mut encoder: DescriptorEncoder<'_>,
    gauges: impl IntoIterator<Item = (&'static str, &'static str, Vec<GaugeSample>)>,
) -> fmt::Result {
    for (name, help, samples) in gauges {
        let mut gauge = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (labels, value) in samples {
            if labels.is_empty() {
                gauge.encode_gauge(&value)?;
            } else {
                gauge.encode_family(&labels)?.encode_gauge(&value)?;
            }
        }
    }
    Ok(())
}

type Gauges = Vec<(&'static str, &'static str, Vec<GaugeSample>)>;

fn single(value: impl Into<f64>) -> Vec<GaugeSample> {
    vec![(Vec::new(), value.into())]
}

fn sample(label: &'static str, text: impl ToString, value: impl Into<f64>) -> GaugeSample {
    (vec![(label, text.to_string())], value.into())
}

fn upstream(overview: &Overview) -> Gauges {
    let pools = &overview.pools;
    let sum = |count: fn(&PoolOverview) -> u32| pools.iter().map(count).sum::<u32>();
    let by_group = |value: fn(&PoolOverview) -> u32| {
        let group =
            |pool: &PoolOverview| pool.pool.planned.group.as_ref().unwrap_or(&pool.pool.planned.name).clone();
        pools.iter().map(|pool| sample("node_group", group(pool), value(pool))).collect()
    };
    let stopped = pools
        .iter()
        .flat_map(|pool| &pool.conditions)
        .any(|condition| condition.is(ConditionType::DeletionsStopped));
    let nodes = [
        ("ready", overview.ready_nodes),
        ("unready", overview.unready_nodes),
        ("notStarted", sum(PoolOverview::booting)),
    ];
    vec![
        (
            "cluster_autoscaler_cluster_safe_to_autoscale",
            "0 while the deletion guard stops a cloud's deletions",
            single(!stopped),
        ),
        (
            "cluster_autoscaler_nodes_count",
            "Nodes by state",
            nodes.map(|(state, count)| sample("state", state, count)).into(),
        ),
        (
            "cluster_autoscaler_node_groups_count",
            "Pools",
            vec![sample("node_group_type", "autoscaled", sum(|_| 1))],
        ),
        (
            "cluster_autoscaler_unschedulable_pods_count",
            "Pods that the scheduler could not place",
            vec![sample("type", "unschedulable", overview.unschedulable_pods)],
        ),
        (
            "cluster_autoscaler_unneeded_nodes_count",
            "Nodes whose pods would fit elsewhere",
            single(sum(|pool| pool.unneeded)),
        ),
        (
            "cluster_autoscaler_scale_down_in_cooldown",
            "1 while a node waits out the delay after growth or a failed drain",
            single(overview.in_cooldown),
        ),
        (
            "cluster_autoscaler_node_group_min_count",
            "Each pool's minimum",
            by_group(|pool| pool.limits.min_nodes),
        ),
        (
            "cluster_autoscaler_node_group_max_count",
            "Each pool's maximum",
            by_group(|pool| pool.limits.max_nodes),
        ),
        (
            "cluster_autoscaler_node_group_target_count",
            "Each pool's size",
            by_group(|pool| pool.booting() + pool.joined()),
        ),
    ]
}

fn own(overview: &Overview) -> Gauges {
    let by_pool = |samples: fn(&PoolOverview) -> Vec<GaugeSample>| {
        let name = |pool: &PoolOverview, (labels, value): GaugeSample| {
            ([vec![("pool", pool.pool.planned.name.to_string())], labels].concat(), value)
        };
        overview
            .pools
            .iter()
            .flat_map(|pool| samples(pool).into_iter().map(move |sample| name(pool, sample)))
            .collect()
    };
    vec![
        (
            "slipway_pool_ready",
            "Whether the pool can buy",
            by_pool(|pool| single(pool.pool.why_not_ready().is_none())),
        ),
        ("slipway_pool_condition", "1 for each condition that holds, such as Paused", by_pool(conditions)),
        (
            "slipway_backed_off_workloads",
            "Workloads that are not bought for, as their last servers did not help",
            by_pool(|pool| {
                single(pool.conditions.iter().filter(|it| it.is(ConditionType::BackedOff)).count() as f64)
            }),
        ),
        (
            "slipway_machines",
            "Machines by phase",
            by_pool(|pool| {
                PHASES.map(|phase| sample("phase", format!("{phase:?}"), pool.count(&[phase]))).into()
            }),
        ),
        (
            "slipway_unready_nodes",
            "Machines in the phase Ready whose Node is NotReady or missing",
            by_pool(|pool| single(pool.out_of_service)),
        ),
        (
            "slipway_monthly_cost",
            "What the pool's servers cost a month",
            by_pool(|pool| {
                pool.monthly_cost
                    .iter()
                    .map(|(currency, cost)| sample("currency", currency, cost.units()))
                    .collect()
            }),
        ),
        (
            "slipway_monthly_cost_limit",
            "The pool's maxMonthlyCost",
            by_pool(|pool| {
                pool.pool.planned.max_monthly_cost.map(|cap| single(cap.units())).unwrap_or_default()
            }),
        ),
        (
            "slipway_monthly_bill_limit",
            "The pool's maxMonthlyBill",
            by_pool(|pool| {
                pool.pool.planned.max_monthly_bill.map(|cap| single(cap.units())).unwrap_or_default()
            }),
        ),
        ("slipway_image_age_seconds", "The age of the image that new servers boot", by_pool(image_ages)),
        (
            "slipway_stray_servers",
            "Servers of this cluster with neither Machine nor Node",
            single(overview.strays as f64),
        ),
    ]
}

fn conditions(pool: &PoolOverview) -> Vec<GaugeSample> {
    let degraded = (!pool.pool.warnings.is_empty()).then_some(ConditionType::Degraded.as_str());
    let kinds: std::collections::BTreeSet<_> =
        pool.conditions.iter().map(|condition| condition.kind).chain(degraded).collect();
    kinds.into_iter().map(|kind| sample("type", kind, 1)).collect()
}

fn image_ages(pool: &PoolOverview) -> Vec<GaugeSample> {
    let age = |image: &slipway_api::ImageStatus| {
        let age = time::now().since(time::from_kube(&image.created)).as_secs_f64();
        (vec![("architecture", image.architecture.clone()), ("image", image.id.clone())], age)
    };
    pool.pool.images.iter().map(age).collect()
}
