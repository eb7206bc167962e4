//! One copy of each name and each shape, however many objects have it.

use std::collections::{BTreeMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use slipway_planner::{Labels, Name, Shape};

/// It lets go of what no record holds any longer, so it stays in proportion to the cluster.
#[derive(Default)]
pub struct Interner {
    names: InternedSet<str>,
    shapes: InternedSet<Shape>,
}

struct InternedSet<T: ?Sized> {
    values: HashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T: ?Sized> Default for InternedSet<T> {
    fn default() -> Self {
        Self { values: HashSet::new(), sweep_at: 0 }
    }
}

impl<T: ?Sized + Eq + Hash> InternedSet<T> {
    fn add(&mut self, value: Arc<T>) -> Arc<T> {
        if self.values.len() >= self.sweep_at {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.sweep_at = self.values.len() * 3 / 2 + 64;
            self.values.shrink_to(self.sweep_at);
        }
        self.values.insert(value.clone());
        value
    }
}

impl Interner {
    pub(super) fn name(&mut self, name: &str) -> Name {
        self.names.values.get(name).cloned().unwrap_or_else(|| self.names.add(name.into()))
    }

    pub(super) fn names(&mut self, names: &[String]) -> Vec<Name> {
        names.iter().map(|name| self.name(name)).collect()
    }

    /// Kubernetes makes no difference between a string that is absent and one that is empty.
    pub(super) fn optional(&mut self, name: Option<&String>) -> Option<Name> {
        name.filter(|name| !name.is_empty()).map(|name| self.name(name))
    }

    pub(super) fn labels(&mut self, labels: Option<&BTreeMap<String, String>>) -> Labels {
        labels.into_iter().flatten().map(|(key, value)| (self.name(key), self.name(value))).collect()
    }

    pub(super) fn shape(&mut self, shape: Shape) -> Arc<Shape> {
        self.shapes.values.get(&shape).cloned().unwrap_or_else(|| self.shapes.add(shape.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_nobody_holds_is_let_go_and_the_rest_is_kept() {
        let mut interner = Interner::default();
        let held = interner.name("held");
        for job in 0..10_000 {
            let namespace = interner.name(&format!("job-{job}"));
            interner.shape(Shape { namespace, ..Shape::default() });
        }
        assert!(interner.names.values.len() < 300 && interner.shapes.values.len() < 100);
        assert!(Arc::ptr_eq(&held, &interner.name("held")));
    }
}
