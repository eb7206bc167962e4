use crate::{PodKey, Selector, Shape};

/// A PodDisruptionBudget.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PodBudget {
    pub key: PodKey,
    pub selector: Selector,
    pub disruptions_allowed: u32,
}

impl PodBudget {
    pub fn covers(&self, shape: &Shape) -> bool {
        self.key.namespace == shape.namespace && self.selector.matches(&shape.labels)
    }
}
