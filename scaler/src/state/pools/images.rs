//! Which of an offer's images can join this cluster.

use slipway_api::{CloudSpec, NodePool, Problem};
use slipway_planner::ReasonCode;
use slipway_providers::{Image, Offer};

use crate::join_server::{AgentRequirements, ImageFit};

/// Enough to fall back past several bad ones.
const MOST_IMAGES: usize = 10;

/// Newest first. Adds a warning if there is none, or if the best will soon be too old.
pub(super) fn usable<'a>(
    offer: &'a Offer,
    pool: &NodePool,
    agent: Option<&AgentRequirements>,
    warnings: &mut Vec<Problem>,
) -> Vec<&'a Image> {
    let Some(agent) = agent else { return offer.images.iter().take(MOST_IMAGES).collect() };
    let judged = offer.images.iter().map(|image| (image, agent.fit(&image.labels)));
    let (unfit, usable): (Vec<_>, Vec<_>) = judged.partition(|(_, fit)| matches!(fit, ImageFit::Unfit(_)));
    let field = format!("{}.image", pool.spec.cloud().map_or("spec", CloudSpec::field));
    let architecture = &offer.architecture;
    let warning = match usable.first().or(unfit.first()) {
        Some((image, ImageFit::FallingBehind(why))) => Some(Problem::of(
            ReasonCode::ImageBehind,
            field,
            format!("the best {architecture} image is {}: {why}", image.id),
        )),
        Some((image, ImageFit::Unfit(why))) => {
            let message = format!("no {architecture} image can join; the newest is {}: {why}", image.id);
            Some(Problem::of(ReasonCode::NoUsableImage, field, message))
        }
        _ => None,
    };
    if let Some(warning) = warning.filter(|warning| !warnings.contains(warning)) {
        warnings.push(warning);
    }
    usable.into_iter().take(MOST_IMAGES).map(|(image, _)| image).collect()
}
