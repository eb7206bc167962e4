//! The reasons and condition types that users see. Each prints as its own name, so none can be renamed.

use strum::{EnumString, IntoStaticStr};

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr)]
#[non_exhaustive]
pub enum ReasonCode {
    // Why a server is bought or adopted.
    PendingPods,
    Headroom,
    ProvisioningRequest,
    CapacityBuffer,
    MinNodes,
    Adopted,
    TriggeredScaleUp,
    ScaledUpGroup,
    /// New nodes get soft taints that set the order in which the scheduler fills them.
    FillingInWaves,
    /// Pending pods are nominated to the new nodes that they were planned for.
    SteeringPods,

    // Why a pod gets no new node.
    NotTriggerScaleUp,
    NotUnschedulable,
    DaemonSetPod,
    Terminating,
    UnderPriorityCutoff,
    ScaleUpDelayed,
    Preempting,
    Nominated,
    NodeBooting,
    NodesBooting,
    NodeRebooting,
    FitsExistingNode,
    ConsumesRequest,
    PurchasesOnTrial,
    PurchasesInVain,
    /// Nothing is bought ahead for the workload any more.
    ReplicasNotCreated,

    // How a ProvisioningRequest or a CapacityBuffer stands, in cluster-autoscaler's words where it has them.
    Accepted,
    CapacityIsFound,
    CapacityIsProvisioned,
    CapacityIsNotFound,
    CapacityBookingConsumed,
    CapacityReservationTimeExpired,
    Expired,
    TooManyPods,
    FailedToGetPodTemplate,
    InvalidBuffer,
    AttributesSetSuccessfully,
    ResourceQuotasAllocated,
    NotReadyForProvisioning,
    BufferIsEmpty,
    FakePodsInjected,

    // A pool's verdict on a pod.
    Fits,
    DoesNotFit,
    TooSmall,
    Ignored,
    NodeDiffers,
    NoImage,
    NoOfferings,
    PriceUnknown,
    PoolDeleting,
    MaxNodesReached,
    MaxNodesTotalReached,
    MaxResourcesReached,
    MaxResourcesTotalReached,
    GpuTypeUnknown,
    MaxMonthlyCostReached,
    MaxMonthlyBillReached,
    MonthlyBillUnknown,
    SharedCapReached,
    NoFreeAddress,
    CapInOtherCurrency,
    JoinsFailing,
    Resumed,
    TooManyUnusedServers,
    Uninstalling,

    // How a launch or a join failed.
    SoldOut,
    OverQuota,
    Throttled,
    CloudUnavailable,
    LaunchRefused,
    LaunchFailed,
    LaunchAbandoned,
    /// The server never became a working node.
    ScaleUpTimedOut,
    MachineRefused,

    // Why a Machine goes.
    ScaleDown,
    Empty,
    Underused,
    /// Consolidation onto cheaper nodes.
    Cheaper,
    PoolChanged,
    NewImage,
    MaxNodeAge,
    /// A schedule allows the pool fewer nodes than it has.
    ScheduledScaleDown,
    /// A rollout has no room for a new node until this one is gone.
    OldNodeFirst,
    Repair,
    /// The node is drained although Jobs run on it.
    JobTimeout,
    /// The same, in a drain that may leave pods pending.
    JobTimeoutWithoutRoom,
    MachineDeleted,
    PoolDeleted,
    NodeDeleted,
    ServerGone,
    ServerReclaimed,

    // What protects a node.
    ControlPlane,
    ScaleDownDisabled,
    DoNotDisrupt,
    DeleteProtected,
    PlannedReboot,
    ScalerRunsHere,
    LocalVolume,
    LocalStorage,
    JobRunning,
    NotEmpty,
    NotSafeToEvict,
    PodWithoutController,
    UnknownController,
    SystemPod,
    PodDisruptionBudget,

    // Why a node stays for now.
    ShrinkingOff,
    AtMinimum,
    WellUsed,
    NoRoomElsewhere,
    PodsArriving,
    Unneeded,
    PaidHour,
    HeldForPaidHour,
    NoSaving,
    NotWorthEvictions,
    PodJustMoved,
    NoBudget,
    BudgetInUse,
    OutsideWindow,
    GrewRecently,
    DrainFailedRecently,
    /// Consolidation backs off, as such pods were left pending when they were last moved.
    MovedInVain,
    /// Consolidation backs off, as the pool's last replacements were left half done.
    SwappedInVain,
    NotReady,
    /// On the `Ready` condition of a Machine.
    NodeNotReady,
    RepairOff,
    Rebooted,
    RebootFailed,
    TooManyNotReady,
    UnneededAfterJobs,
    ReplacedAfterJobs,
    RemovedAfterJobs,
    WaitingForPodBudget,

    // What an operator has asked of a pool.
    PoolPaused,
    ScalerPaused,
    ScheduleInForce,
    UpdatedInPlace,
    UpdateFailed,

    // What holds a replacement up.
    NodesOutdated,
    AwaitingReplacement,
    AwaitingTrial,
    AwaitingEarlierPool,
    AwaitingFullPool,
    AtCap,
    NoReplacement,
    ReplacementNotWorking,
    ReplacementDidNotFit,
    TrialNodeFailed,
    BadImage,

    // What holds a drain or a deletion up, or undoes it.
    EvictionRefused,
    PodPatchRefused,
    DrainBlocked,
    /// Pending pods needed the node, so the Machine is Ready again.
    DrainCancelled,
    /// The drain was undone, and the Machine is Ready again.
    ScaleDownFailed,
    DeleteFailed,
    DeletionRefused,
    NodeInService,
    NodeRecovered,
    PodRunning,
    /// The one objection to a deletion that passes by itself.
    PodStopping,
    NotLeader,
    NoChecks,
    ApiServerSlow,
    ApiServerUnreadable,

    // Why it is not certain which servers are ours.
    NotListedYet,
    ListingFailed,
    ServersVanished,
    NodesVanished,
    AmbiguousNode,
    ServerUnlabelled,
    ServerLeftRunning,
    /// Orphaned servers: they have neither Machine nor Node.
    StrayServers,

    // Whether a pool is valid, and what is wrong with it.
    Valid,
    Checking,
    /// In a preview: the running scaler has found the offering unavailable.
    Resting,
    InvalidSpec,
    InvalidName,
    InvalidLabel,
    InvalidTaint,
    InvalidTag,
    InvalidEndpoint,
    UnknownCloud,
    UnknownGroup,
    UnusableGroup,
    ZoneRebalancing,
    UnknownServerType,
    ServerTypeNotInLocation,
    ServerTypeDeprecated,
    ServerTypeRetired,
    UnknownLocation,
    UnknownNetwork,
    UnknownSubnet,
    LocationOutsideNetwork,
    UnknownFirewall,
    UnknownSecurityGroup,
    UnknownSSHKey,
    UnknownPlacementGroup,
    NoPrimaryIPs,
    WithoutNetwork,
    WithoutFirewall,
    WithoutSSHKey,
    UnknownImage,
    ImageTooLarge,
    ImageBehind,
    NoUsableImage,
    NoIPv4,
    NoIPv6,
    AddressNotReported,
    NoCredentials,
    NoTrustedCertificates,
    ApiUnavailable,
    NotClaimed,
    NotInCatalogue,
    CannotPatchPods,
    ClusterCAMissing,
    ClusterCAInvalid,
    DistributionUnknown,
    JoinURLUnknown,
    ScalerURLUnknown,
    JoinKeysDamaged,
    JoinKeysMissing,
    SecretMissing,
    SecretNotLabelled,
    SecretNotText,
    UserDataTooLarge,
    CertificatesExpiring,

    // What `slipway check` finds.
    NoRoute,
    Routable,
    NoInternet,
    NoFirewall,
    PassedOver,
    UnknownField,
    OverlayUnknown,
    Overlay,
    Ports,
    OverlayMismatch,
    HetznerRoutes,
    NotChecked,
    CRDMissing,
    CRDOutdated,
    Installed,
    SteeringNotAllowed,
    Granted,
    PermissionMissing,
    Enforced,
    PolicyMissing,
    OnPoolNode,
    Leading,
    OtherLeader,
    NoLeader,
    CredentialsRefused,
    Reachable,
    NoPools,
    MixedCurrencies,
    MaxNodesUnset,
    NotJoined,
    Removed,
    NotRemoved,
    Joined,
    #[strum(serialize = "DNS")]
    Dns,
    PodTraffic,
    WorkerProfile,
    WorkerProfileMissing,

    // What `slipway explain` and `top` say of a node that the planner has no word on.
    Booting,
    Unmanaged,

    // What only the scaler says. The last four are cluster-autoscaler's Events on its status ConfigMap.
    DryRun,
    ClusterUnhealthy,
    DeleteUnregistered,
    FailedToScaleUpGroup,
    ScaleDownEmpty,
}

impl ReasonCode {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// The type of a NodePool's condition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr)]
#[non_exhaustive]
pub enum ConditionType {
    /// A plan has it once for each workload that the pool has stopped buying for.
    BackedOff,
    Degraded,
    DeletionsStopped,
    LaunchesFailing,
    Limited,
    /// Its servers fail to join, so it buys one at a time. See [`crate::JoinBackoff`].
    Paused,
    /// A person has paused it, so it buys and removes nothing.
    PausedByUser,
    PriceUnknown,
    PurchasesLimited,
    RemovalBlocked,
    RepairPaused,
    Rolling,
    RolloutBlocked,
    Scheduled,
    StrayServers,
    Uncapped,
}

impl ConditionType {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
