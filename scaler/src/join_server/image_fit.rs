//! Whether an image can join, as far as its labels tell. The agent checks again on the node.

use std::collections::BTreeMap;

use slipway_api::{NodePool, Problem};
use slipway_join::{Distribution, IpFamily, Version, capability};

use super::agent_spec::invalid;
use super::ip_families;
use super::user_data::UserDataFormat;
use super::worker_config::WorkerConfig;

const DISTRIBUTION_LABEL: &str = "slipway.dev/distribution";
const VERSION_LABEL: &str = "slipway.dev/distribution-version";
const FORMAT_LABEL: &str = "slipway.dev/first-boot";
const SELINUX_LABEL: &str = "slipway.dev/selinux";
const AGENT_VERSION_LABEL: &str = "slipway.dev/agent-version";
/// The first images have only the agent's version.
const AGENT_REVISION_LABEL: &str = "slipway.dev/agent-revision";
/// Warn while the image still survives one more upgrade of the control plane.
const WARN_AT_HEADROOM: u16 = 1;

/// An agent pool that can join.
#[derive(Debug, Clone, PartialEq)]
pub struct AgentRequirements {
    pub distribution: Distribution,
    /// The control plane's, as it spells it.
    pub version: String,
    control_plane: Version,
    format: UserDataFormat,
    needs_selinux: bool,
    ip_families: Vec<IpFamily>,
    /// For each earlier revision of the agent, from 1 on.
    older_agents: Vec<ImageFit>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ImageFit {
    /// Also an image without labels.
    Fits,
    FallingBehind(String),
    Unfit(String),
}

impl AgentRequirements {
    pub(super) fn new(pool: &NodePool, config: &WorkerConfig) -> Result<Self, Problem> {
        Ok(Self {
            distribution: config.worker.distribution,
            version: config.release.clone(),
            control_plane: config.version,
            format: UserDataFormat::of(pool)?,
            needs_selinux: config.worker.selinux().map_err(invalid)? == Some(true),
            ip_families: config.worker.ip_families.clone(),
            older_agents: (1..capability::REVISION)
                .map(|old| older_agent(config, old))
                .collect::<Result<_, _>>()?,
        })
    }

    /// As `JoinServer::with_ip_families` did when the pool was checked.
    pub(crate) fn fill_in(&self, pool: &mut NodePool) {
        ip_families::fill_in(pool, &self.ip_families);
    }

    pub fn fit(&self, image_labels: &BTreeMap<String, String>) -> ImageFit {
        if self.needs_selinux && image_labels.get(SELINUX_LABEL).is_some_and(|state| state == "disabled") {
            return ImageFit::Unfit("the pool turns SELinux on, and the image has none".to_owned());
        }
        match (self.fit_of_release(image_labels), self.fit_of_agent(image_labels)) {
            (ImageFit::Fits, Some(fit)) | (ImageFit::FallingBehind(_), Some(fit @ ImageFit::Unfit(_))) => {
                fit.clone()
            }
            (fit, _) => fit,
        }
    }

    /// Nothing, if the agent is today's or the labels do not tell.
    fn fit_of_agent(&self, image_labels: &BTreeMap<String, String>) -> Option<&ImageFit> {
        let revision = match image_labels.get(AGENT_REVISION_LABEL) {
            Some(revision) => revision.parse::<usize>().ok()?,
            None => image_labels.get(AGENT_VERSION_LABEL).map(|_| 1)?,
        };
        self.older_agents.get(revision.checked_sub(1)?)
    }

    fn fit_of_release(&self, image_labels: &BTreeMap<String, String>) -> ImageFit {
        let Self { distribution, control_plane, format, .. } = self;
        for (label, needed) in [(DISTRIBUTION_LABEL, distribution.name()), (FORMAT_LABEL, format.name())] {
            if let Some(found) = image_labels.get(label).filter(|found| *found != needed) {
                return ImageFit::Unfit(format!(
                    "the image is built for {found}, and the pool needs {needed}"
                ));
            }
        }
        let Some(version) = image_labels.get(VERSION_LABEL).and_then(|label| Version::find(label)) else {
            return ImageFit::Fits;
        };
        match distribution.check_skew(version, *control_plane) {
            Err(problem) => ImageFit::Unfit(problem),
            Ok(headroom) if headroom > WARN_AT_HEADROOM => ImageFit::Fits,
            Ok(headroom) => ImageFit::FallingBehind(format!(
                "the image's {distribution} {version} cannot join once the control plane ({control_plane}) \
                 reaches v{}.{}; build a newer image",
                control_plane.major,
                u32::from(control_plane.minor) + u32::from(headroom) + 1
            )),
        }
    }
}

fn older_agent(config: &WorkerConfig, revision: u32) -> Result<ImageFit, Problem> {
    let capabilities = capability::of_revision(revision);
    let lacks = |wanted| !capabilities.contains(&wanted);
    let too_old = |what: &str| format!("the image's agent is too old {what}; build a new image");
    let missing = config.missing(capabilities)?;
    let worker = config.worker.for_agent(&config.boot, capabilities).map_err(invalid)?;
    let misplaces_flannel = config.boot.private_network.is_some() && worker.leaves_flannel_to_old_agents();
    Ok(if missing.contains(&capability::IP_FAMILIES) {
        ImageFit::Unfit(too_old("for a cluster whose pods use IPv6"))
    } else if !missing.is_empty() {
        ImageFit::Unfit(too_old(&format!("for {}", missing.join(", "))))
    } else if lacks(capability::DROP_INS) && misplaces_flannel {
        let what = "to keep flannel on the private network beside externalIP, unless privateInterface is set";
        ImageFit::FallingBehind(too_old(what))
    } else if lacks(capability::PRE_PULL) && !worker.pre_pull_images.is_empty() {
        ImageFit::FallingBehind(too_old("to pull prePullImages"))
    } else {
        ImageFit::Fits
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    impl AgentRequirements {
        pub fn k3s_1_34() -> Self {
            Self {
                distribution: Distribution::K3s,
                version: String::new(),
                control_plane: Version { major: 1, minor: 34, patch: 3 },
                format: UserDataFormat::CloudInit,
                needs_selinux: false,
                ip_families: Vec::new(),
                older_agents: Vec::new(),
            }
        }
    }

    fn fit(label: &str, value: &str) -> ImageFit {
        AgentRequirements::k3s_1_34().fit(&[(label.to_owned(), value.to_owned())].into())
    }

    #[test]
    fn an_image_draws_a_warning_before_skew_blocks_it() {
        assert!(matches!(fit(VERSION_LABEL, "v1.35.0_k3s1"), ImageFit::Unfit(_)));
        assert_eq!(fit(VERSION_LABEL, "v1.34.9_k3s1"), ImageFit::Fits);
        assert_eq!(fit(VERSION_LABEL, "v1.33.0-k3s1"), ImageFit::Fits);
        assert!(
            matches!(fit(VERSION_LABEL, "v1.32.0_k3s1"), ImageFit::FallingBehind(why) if why.contains("reaches v1.36"))
        );
        assert!(
            matches!(fit(VERSION_LABEL, "v1.31.0_k3s1"), ImageFit::FallingBehind(why) if why.contains("reaches v1.35"))
        );
        assert!(matches!(fit(VERSION_LABEL, "v1.30.0_k3s1"), ImageFit::Unfit(_)));
    }

    #[test]
    fn a_pool_that_turns_selinux_on_passes_over_an_image_without_it() {
        let confining = AgentRequirements { needs_selinux: true, ..AgentRequirements::k3s_1_34() };
        let fits =
            |state: &str| confining.fit(&[(SELINUX_LABEL.into(), state.into())].into()) == ImageFit::Fits;
        assert!(fits("enabled") && !fits("disabled"));
        assert_eq!(fit(SELINUX_LABEL, "disabled"), ImageFit::Fits);
    }

    #[test]
    fn an_image_for_another_distribution_or_format_is_unfit_and_an_unlabelled_one_is_tried() {
        assert!(matches!(fit(DISTRIBUTION_LABEL, "k0s"), ImageFit::Unfit(_)));
        assert!(matches!(fit(FORMAT_LABEL, "ignition"), ImageFit::Unfit(_)));
        assert_eq!(fit("team", "web"), ImageFit::Fits);
    }
}
