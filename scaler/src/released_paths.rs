//! The paths of release 0.1.0, so that programs written against it still compile. Our own code uses none of them.

#[doc(hidden)]
pub use slipway_providers::install_tls_provider;

#[doc(hidden)]
pub mod api {
    pub use slipway_api::{
        AgentSpec, AutoScalingGroupSpec, BootSpec, BootStatus, CLUSTER_LABEL, CapacityType, CloudController,
        DisruptionSpec, Ec2Image, Ec2Spec, FINALIZER, FileSpec, Headroom, HetznerImage, HetznerSpec,
        INSTALL_HINT, ImageStatus, KubeletSettings, Limits, MACHINE_LABEL, MIRROR_LABEL, Machine,
        MachineOffering, MachinePrice, MachineSpec, MachineStatus, NodePool, NodePoolSpec, NodePoolStatus,
        NodeSpec, POOL_LABEL, PodMatchSpec, PredictedNode, Problem, RegistrySpec, ResourceList, RootVolume,
        SCALER_LABEL, Scalar, SecretKeyRef, TailscaleSpec, Taint, UserDataSpec, WindowSpec, any_object,
        crds_yaml, duration_field, parse_duration,
    };
}

#[doc(hidden)]
pub mod check {
    pub use crate::cli::check::{
        Access, CheckReport as Findings, CheckResult as Finding, Probe, Severity, check_installation,
        check_pools, read_pools, require_manifest,
    };
}

#[doc(hidden)]
pub mod cloud {
    pub use slipway_providers::{
        Catalogue, CatalogueError, Cloud, CloudArgs, Clouds, Image, Launch, LaunchRequest as Order,
        NODE_GROUP_LABEL, Offer, discover_groups, is_consistent, key_of,
    };
}

#[doc(hidden)]
pub mod cluster {
    pub use crate::state::cluster::{
        ClusterCache as Shared, Tables, WatchFailure, WatchedKind as Kind, Watches as Cluster,
    };
}

#[doc(hidden)]
pub mod compact {
    pub use slipway_api::{Quantity, quantity};

    pub use crate::state::compact::{
        Interner, claim, csi_node, daemon_set, namespace, node, pod, pod_budget, selector, storage_class,
        volume,
    };
}

#[doc(hidden)]
pub mod controller {
    pub use crate::leader::Controller;
    pub use crate::report::outputs::Outputs;
    pub use crate::state::overview::{Overview, PoolOverview};
}

#[doc(hidden)]
pub mod events {
    pub use crate::support::events::Events;
}

#[doc(hidden)]
pub mod identity {
    pub use slipway_api::Identity;
}

#[doc(hidden)]
pub mod import {
    pub use crate::cli::import::{Import, Sources, from_deployment, from_k0sctl, is_k0sctl};
}

#[doc(hidden)]
pub mod input {
    pub use slipway_api::input::{
        Decoded, base64, bounded, decode, document, documents, gunzip, read_objects, read_text, text,
    };
}

#[doc(hidden)]
pub mod join {
    pub use crate::join_server::{
        AgentRequirements as Checked, ImageFit, JoinAddress, JoinArgs, JoinServer as Join, NODE_SECRET_LABEL,
        Rendered, Renderer, Standalone, node_secret,
    };
}

#[doc(hidden)]
pub mod lease {
    pub use slipway_controller::LeaderGuard as Mandate;

    pub use crate::support::lease::{Election, LeaseArgs};
}

#[doc(hidden)]
pub mod machines {
    pub use slipway_api::MAX_POOL_NAME_LENGTH;

    pub use crate::state::machines::{KnownMachine, adopted, bought, status_patch};
}

#[doc(hidden)]
pub mod metrics {
    pub use crate::report::metrics::{Health, Metrics, serve};
}

#[doc(hidden)]
pub mod pools {
    pub use slipway_api::{ValidSpec, validate};

    pub use crate::state::pools::{
        PROVIDED_BY_LABEL, PoolFacts as Findings, ResolvedPool, examine, hetzner_controller_runs,
        node_on_any_server, reason_of, user_data,
    };
}

#[doc(hidden)]
pub mod preview {
    pub use crate::cli::preview::{
        Manifests, PlanReport, PodReport, Preview, PurchaseReport as Purchase, RemovalReport as Removal,
        SavedCatalogue, Total,
    };
}

#[doc(hidden)]
pub mod resource_list {
    pub use slipway_api::resource_list::{read, write};
}

#[doc(hidden)]
pub mod status {
    pub use crate::report::status::{
        HEARTBEAT, KEY, PoolCondition as Remark, PoolStatus, Spend, Status,
        UnavailableOfferingStatus as Resting,
    };
}

#[doc(hidden)]
pub mod time {
    pub use slipway_api::time::{from_kube, now, to_kube};
}

#[doc(hidden)]
pub mod upstream {
    pub use slipway_api::{GroupOptions, go_bool};

    pub use crate::compat::{
        AutoscalerArgs as UpstreamArgs, Environment, FlagMirror as Mirror, NodeGroups as Groups, VARIABLES,
        apply_priorities as weigh, normalise, publish_status as keep_status,
        with_canonical_effect as spelled,
    };
    pub use crate::report::status_events::{StatusEvent, status_events};

    pub fn group_of(pool: &slipway_api::NodePoolSpec) -> Option<&str> {
        pool.node_group()
    }
}

#[doc(hidden)]
pub mod world {
    pub use crate::state::context::Context;
    pub use crate::state::pools::ResolvedPools;
    pub use crate::state::snapshot::{ClusterState as World, ClusterView as View, stored_record};
}
