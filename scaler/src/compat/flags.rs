//! cluster-autoscaler's flags that shape its node groups.

use clap::{Arg, Args, ValueEnum};
use slipway_api::{DisruptionSpec, Scalar, parse_duration, parse_percent, parse_share};
use slipway_planner::Disruption;

use super::ignored_flags::IgnoredFlag;

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "As cluster-autoscaler (its other flags are accepted with a warning)")]
pub struct AutoscalerArgs {
    /// Whose groups --nodes names [default: told from its form]
    #[arg(long, value_enum, ignore_case = true)]
    pub(super) cloud_provider: Option<CloudProviderFlag>,
    /// A pool: MIN:MAX:TYPE:LOCATION:NAME for Hetzner, MIN:MAX:NAME for an Auto Scaling group. Repeatable
    #[arg(long, value_name = "GROUP")]
    pub(super) nodes: Vec<String>,
    /// A pool for each Auto Scaling group with all these tags: asg:tag=KEY,KEY=VALUE. Repeatable
    #[arg(long, value_name = "TAGS")]
    pub(super) node_group_auto_discovery: Vec<String>,
    /// With `priority` in the list, weigh pools by that expander's ConfigMap. Else the cheapest wins
    #[arg(long, value_name = "LIST")]
    expander: Option<String>,
    /// Buy up to MIN with no pod pending
    #[arg(long, switch(false))]
    pub(super) enforce_node_group_min_size: Switch,
    /// Also buy for the replicas that a workload with an unschedulable pod has yet to create
    #[arg(long, switch(false))]
    pub(super) enable_proactive_scaleup: Switch,
    /// Delete a new server that has not joined by then
    #[arg(long, duration("15m"))]
    pub(super) max_node_provision_time: String,
    /// The key of a taint that is removed once a node is usable. Repeatable
    #[arg(long, value_name = "KEY")]
    pub(super) startup_taint: Vec<String>,
    /// The key of a taint that new nodes will not have. Repeatable
    #[arg(long, value_name = "KEY")]
    pub(super) status_taint: Vec<String>,
    #[command(flatten)]
    pub(super) scale_down: ScaleDown,
    /// Keep cluster-autoscaler's status ConfigMap up to date
    #[arg(long, switch(true))]
    pub(super) write_status_configmap: Switch,
    /// That ConfigMap's name
    #[arg(long, value_name = "NAME", default_value = "cluster-autoscaler-status")]
    pub(super) status_config_map_name: String,
    /// Where `normalise` puts the flags that set nothing, as NAME=VALUE.
    #[arg(long, hide = true)]
    unused: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum CloudProviderFlag {
    Hetzner,
    Aws,
}

#[derive(Debug, Clone, Args)]
pub(super) struct ScaleDown {
    /// Remove nodes at all
    #[arg(long, switch(true))]
    scale_down_enabled: Switch,
    /// How long a node must have been unneeded
    #[arg(long, duration("10m"))]
    scale_down_unneeded_time: String,
    /// A node whose requests pass this share of its CPU or memory stays
    #[arg(long, value_name = "SHARE", default_value = "0.5", value_parser = parse_share)]
    scale_down_utilization_threshold: u32,
    /// Leave DaemonSet pods out of that share
    #[arg(long, switch(false))]
    ignore_daemonsets_utilization: Switch,
    /// No node goes for this long after a purchase
    #[arg(long, duration("10m"))]
    scale_down_delay_after_add: String,
    /// No node goes for this long after a failed drain
    #[arg(long, duration("3m"))]
    scale_down_delay_after_failure: String,
    /// Count those delays for each pool alone
    #[arg(long, switch(false))]
    scale_down_delay_type_local: Switch,
    /// Remove nodes that stay NotReady
    #[arg(long, switch(true))]
    scale_down_unready_enabled: Switch,
    /// How long a node must have been NotReady
    #[arg(long, duration("20m"))]
    scale_down_unready_time: String,
    /// With a larger share of the nodes NotReady, none is removed for it
    #[arg(long, value_name = "PERCENT", default_value = "45", value_parser = parse_percent)]
    max_total_unready_percentage: u32,
    /// That share does not count while no more than this many are
    #[arg(long, value_name = "N", default_value_t = 3)]
    ok_total_unready_count: u32,
    /// How many of a pool's nodes may be leaving at once
    #[arg(long, value_name = "N", default_value_t = 10)]
    max_scale_down_parallelism: u32,
    /// How many of those may have pods to evict
    #[arg(long, value_name = "N", default_value_t = 1)]
    max_drain_parallelism: u32,
    /// Undo a drain that takes longer, grace periods aside
    #[arg(long, duration("2m"))]
    max_pod_eviction_time: String,
    /// A kube-system pod without a PodDisruptionBudget keeps its node
    #[arg(long, switch(true))]
    skip_nodes_with_system_pods: Switch,
    /// A pod with a hostPath or a disk-backed emptyDir keeps its node
    #[arg(long, switch(true))]
    skip_nodes_with_local_storage: Switch,
    /// A pod whose controller is of an unknown kind keeps its node
    #[arg(long, switch(true))]
    skip_nodes_with_custom_controller_pods: Switch,
    /// How long a node is out of load balancers before its pods are evicted
    #[arg(long, duration("5s"))]
    node_delete_delay_after_taint: String,
    /// How long a delay-deletion annotation may hold up a drained node
    #[arg(long, duration("2m"))]
    node_deletion_delay_timeout: String,
    /// Evict DaemonSet pods before a node that was empty is deleted
    #[arg(long, switch(false))]
    daemonset_eviction_for_empty_nodes: Switch,
    /// Evict DaemonSet pods before any other node is deleted
    #[arg(long, switch(true))]
    daemonset_eviction_for_occupied_nodes: Switch,
    /// Slipway's own: a node of these pools stays while a bound volume lives on its disk
    #[arg(long, switch(true))]
    skip_nodes_with_local_volumes: Switch,
    /// Slipway's own: keep an idle server of these pools until shortly before its paid hour ends
    #[arg(long, switch(false))]
    hold_paid_hour: Switch,
    /// Slipway's own: replace nodes of these pools by a cheaper one
    #[arg(long, switch(false))]
    replace_with_cheaper: Switch,
    /// Slipway's own: replace nodes of these pools when their flags or their image change
    #[arg(long, switch(false))]
    roll_nodes: Switch,
}

/// `--name`, `--name=true` or `--name=false`. Under its own name, clap would let a `bool` take no value.
type Switch = bool;

trait GoStyle {
    fn switch(self, default: bool) -> Self;
    fn duration(self, default: &'static str) -> Self;
}

impl GoStyle for Arg {
    fn switch(self, default: bool) -> Self {
        let default = if default { "true" } else { "false" };
        let optional_value = self.num_args(0..=1).require_equals(true).default_missing_value("true");
        optional_value.value_name("BOOL").hide_possible_values(true).default_value(default).required(false)
    }

    fn duration(self, default: &'static str) -> Self {
        let checked = |text: &str| parse_duration(text).map(|_| text.to_owned());
        self.value_name("DURATION").default_value(default).required(false).value_parser(checked)
    }
}

impl AutoscalerArgs {
    /// One for each flag whose last value asks for something that Slipway does not do.
    pub(super) fn warnings(&self) -> Vec<String> {
        let given: std::collections::BTreeMap<_, _> =
            self.unused.iter().filter_map(|flag| flag.split_once('=')).collect();
        let unused = given.into_iter().filter_map(|(name, value)| IgnoredFlag::named(name)?.warning(value));
        let others: Vec<_> = self.expanders().filter(|name| !["priority", "price"].contains(name)).collect();
        let expander = (!others.is_empty()).then(|| {
            format!(
                "--expander={} is ignored: Slipway buys the cheapest set of nodes that fits",
                others.join(",")
            )
        });
        unused.chain(expander).collect()
    }

    pub(super) fn expanders(&self) -> impl Iterator<Item = &str> {
        self.expander.iter().flat_map(|list| list.split(',')).map(str::trim)
    }
}

impl ScaleDown {
    /// Spells the fields out, as a NodePool's defaults are not cluster-autoscaler's. Those that the first release's
    /// CRD lacks are left out unless a flag changes them, so that an upgrade needs no new CRD.
    pub(super) fn disruption(&self) -> DisruptionSpec {
        let usual = Disruption::upstream();
        let unless_usual = |text: &String, usual| (parse_duration(text) != Ok(usual)).then(|| text.clone());
        let repairs = self.scale_down_enabled && self.scale_down_unready_enabled;
        DisruptionSpec {
            shrink: Some(self.scale_down_enabled),
            budget: Some(Scalar(self.max_scale_down_parallelism.to_string())),
            max_drains: Some(self.max_drain_parallelism),
            idle_after: Some(self.scale_down_unneeded_time.clone()),
            max_utilization_percent: Some(self.scale_down_utilization_threshold),
            count_daemon_utilization: Some(!self.ignore_daemonsets_utilization),
            delay_after_add: Some(self.scale_down_delay_after_add.clone()),
            delay_after_failure: Some(self.scale_down_delay_after_failure.clone()),
            delays_span_pools: Some(!self.scale_down_delay_type_local),
            hold_paid_hour: Some(self.hold_paid_hour),
            replace: Some(self.replace_with_cheaper),
            roll: Some(self.roll_nodes),
            repair_after: Some(if repairs { self.scale_down_unready_time.clone() } else { "0s".to_owned() }),
            max_unready_percent: Some(self.max_total_unready_percentage),
            tolerated_unready: Some(self.ok_total_unready_count),
            drain_timeout: Some(self.max_pod_eviction_time.clone()),
            kept_by_system_pods: Some(self.skip_nodes_with_system_pods),
            kept_by_local_storage: Some(self.skip_nodes_with_local_storage),
            kept_by_custom_controllers: Some(self.skip_nodes_with_custom_controller_pods),
            kept_by_local_volumes: (!self.skip_nodes_with_local_volumes).then_some(false),
            load_balancer_delay: unless_usual(&self.node_delete_delay_after_taint, usual.load_balancer_delay),
            deletion_delay_timeout: unless_usual(
                &self.node_deletion_delay_timeout,
                usual.deletion_delay_timeout,
            ),
            evict_daemons_from_empty_nodes: self.daemonset_eviction_for_empty_nodes.then_some(true),
            evict_daemons_from_occupied_nodes: (!self.daemonset_eviction_for_occupied_nodes).then_some(false),
            ..DisruptionSpec::default()
        }
    }
}
