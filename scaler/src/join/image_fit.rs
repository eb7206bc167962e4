//! Whether an image can join, as far as its labels tell. The agent checks again on the node.

use std::collections::BTreeMap;

use slipway_join::{Distribution, Version};

use super::recipe::Recipe;
use super::user_data::Format;
use crate::api::{NodePool, Problem};

const DISTRIBUTION_LABEL: &str = "slipway.dev/distribution";
const VERSION_LABEL: &str = "slipway.dev/distribution-version";
const FORMAT_LABEL: &str = "slipway.dev/first-boot";
/// Warn while the image still survives one more upgrade of the control plane.
const WARN_AT_HEADROOM: u16 = 1;

/// An agent pool that can join.
#[derive(Debug, Clone, PartialEq)]
pub struct Checked {
    pub distribution: Distribution,
    /// The control plane's, as it spells it.
    pub version: String,
    control_plane: Version,
    format: Format,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ImageFit {
    /// Also an image without labels.
    Fits,
    FallingBehind(String),
    Unfit(String),
}

impl Checked {
    pub(super) fn new(pool: &NodePool, recipe: &Recipe) -> Result<Self, Problem> {
        Ok(Self {
            distribution: recipe.worker.distribution,
            version: recipe.release.clone(),
            control_plane: recipe.version,
            format: Format::of(pool)?,
        })
    }

    pub fn fit(&self, image_labels: &BTreeMap<String, String>) -> ImageFit {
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

#[cfg(test)]
mod tests {
    use super::*;

    impl Checked {
        pub fn k3s_1_34() -> Self {
            Self {
                distribution: Distribution::K3s,
                version: String::new(),
                control_plane: Version { major: 1, minor: 34, patch: 3 },
                format: Format::CloudInit,
            }
        }
    }

    fn fit(label: &str, value: &str) -> ImageFit {
        Checked::k3s_1_34().fit(&[(label.to_owned(), value.to_owned())].into())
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
    fn an_image_for_another_distribution_or_format_is_unfit_and_an_unlabelled_one_is_tried() {
        assert!(matches!(fit(DISTRIBUTION_LABEL, "k0s"), ImageFit::Unfit(_)));
        assert!(matches!(fit(FORMAT_LABEL, "ignition"), ImageFit::Unfit(_)));
        assert_eq!(fit("team", "web"), ImageFit::Fits);
    }
}
