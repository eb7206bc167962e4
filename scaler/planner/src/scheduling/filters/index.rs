use crate::model::Name;

/// Looks things up by a name that they hold.
pub(crate) fn index_by<'a, T, K: std::hash::Hash + Eq>(
    items: &'a [std::sync::Arc<T>],
    key: impl Fn(&'a T) -> K,
) -> rustc_hash::FxHashMap<K, &'a T> {
    items.iter().map(|item| (key(item), &**item)).collect()
}

pub(crate) type ByName<'a, T> = rustc_hash::FxHashMap<&'a Name, &'a T>;
