//! Which images a pool's server types can boot.

use std::cmp::Reverse;
use std::sync::Arc;

use slipway_api::{HetznerImage, Problem};
use slipway_planner::{CloudErrorKind, ReasonCode};

use super::project::{Project, lifetime};
use super::spec::field;
use super::wire::{self, Id, Image};
use crate::catalogue::CatalogueError;

enum ImageSource<'a> {
    Id(Id),
    Name(&'a str),
    Selector(&'a str),
}

/// Newest first, or why this architecture has none.
pub type Found = Result<Vec<Image>, Problem>;

pub async fn resolve(
    project: &Project,
    spec: &HetznerImage,
    architecture: &str,
) -> Result<Found, CatalogueError> {
    let (key, sources) = sources(spec, architecture)?;
    let search = ImageSearch { project, architecture, field: field(&format!("image.{key}")) };
    let mut lack = format!("no image is given for {architecture}; set one, or drop the {architecture} types");
    for source in &sources {
        let candidates = search.fetch(source).await?;
        let mut usable: Vec<_> = candidates.iter().filter(|image| search.suits(image)).cloned().collect();
        if !usable.is_empty() {
            usable.sort_by_key(|image| Reverse((image.created, image.id)));
            return Ok(Ok(usable));
        }
        lack = search.explain(source, &candidates);
    }
    Ok(Err(Problem::of(ReasonCode::UnknownImage, search.field, lack)))
}

/// The field that applies, and the ways to read it in turn.
fn sources<'a>(
    spec: &'a HetznerImage,
    architecture: &'a str,
) -> Result<(&'a str, Vec<ImageSource<'a>>), Problem> {
    let blank = |key| Problem::invalid(field(&format!("image.{key}")), "this is empty; name an image");
    let filled =
        |key, text: &'a str| Some(text.trim()).filter(|text| !text.is_empty()).ok_or_else(|| blank(key));
    if let Some(id) = &spec.id {
        let message = format!("{:?} is not a number; use image.name or image.selector", id.0);
        let id = id.0.parse().map_err(|_| Problem::invalid(field("image.id"), message))?;
        return Ok(("id", vec![ImageSource::Id(id)]));
    }
    if let Some(name) = &spec.name {
        return Ok(("name", vec![ImageSource::Name(filled("name", name)?)]));
    }
    if let Some(selector) = &spec.selector {
        return Ok(("selector", vec![ImageSource::Selector(filled("selector", selector)?)]));
    }
    let text = if architecture == "arm64" { &spec.arm64 } else { &spec.amd64 };
    let text = text.as_ref().map_or("", |text| text.0.trim());
    let sources = match text.parse() {
        Ok(id) => vec![ImageSource::Id(id)],
        Err(_) if text.is_empty() => vec![],
        Err(_) if text.contains(['=', '!', ',', '(', '/']) => vec![ImageSource::Selector(text)],
        Err(_) => vec![ImageSource::Name(text), ImageSource::Selector(text)],
    };
    Ok((architecture, sources))
}

struct ImageSearch<'a> {
    project: &'a Project,
    architecture: &'a str,
    field: String,
}

impl ImageSearch<'_> {
    fn suits(&self, image: &Image) -> bool {
        image.status == "available" && wire::architecture(&image.architecture) == Some(self.architecture)
    }

    /// Asks for both architectures at once, so that they share the answer.
    async fn fetch(&self, source: &ImageSource<'_>) -> Result<Arc<Vec<Image>>, CatalogueError> {
        let any_suits = |images: &Vec<Image>| images.iter().any(|image| self.suits(image));
        match *source {
            ImageSource::Id(id) => Ok(self.project.image(id).await?),
            ImageSource::Name(name) => {
                let name = name.to_lowercase();
                let query = [("name", name.as_str()), ("include_deprecated", "true")];
                Ok(self.project.images(&query, lifetime::SETTLED, any_suits).await?)
            }
            ImageSource::Selector(selector) => {
                let query = [("type", "snapshot"), ("status", "available"), ("label_selector", selector)];
                self.project.images(&query, lifetime::SNAPSHOTS, any_suits).await.map_err(|error| {
                    if error.kind == CloudErrorKind::Misconfigured
                        && error.message.contains("(invalid_input)")
                    {
                        let message = format!("{error}; write a selector like slipway.dev/image=node");
                        return Problem::invalid(&self.field, message).into();
                    }
                    error.into()
                })
            }
        }
    }

    fn explain(&self, source: &ImageSource<'_>, candidates: &[Image]) -> String {
        let architecture = self.architecture;
        match (source, candidates.first()) {
            (ImageSource::Id(id), None) => {
                format!("the Hetzner project has no image {id}; see `hcloud image list`")
            }
            (ImageSource::Id(id), Some(image)) if image.status != "available" => {
                format!("image {id} is {}; wait for it, or choose another", image.status)
            }
            (ImageSource::Id(id), Some(_)) => {
                format!("image {id} is not for {architecture}; a selector can find one for each architecture")
            }
            (ImageSource::Name(name), _) => {
                format!(
                    "there is no {architecture} image named {name:?}; snapshots have no name, so use a selector for one"
                )
            }
            (ImageSource::Selector(selector), _) => {
                format!("no {architecture} snapshot matches {selector:?}; build one, or correct the selector")
            }
        }
    }
}
