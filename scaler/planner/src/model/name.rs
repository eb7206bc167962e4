/// A string that is cheap to copy and can be shared.
pub type Name = std::sync::Arc<str>;

pub type Labels = std::collections::BTreeMap<Name, Name>;
