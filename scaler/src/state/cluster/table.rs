//! The records of one kind: what its watch has shown, overlaid with the leader's own later writes.

use std::collections::BTreeMap;
use std::sync::Arc;

/// A resource version. They grow with each write, and fall only when etcd is restored, which forces a list.
pub type ResourceVersion = u64;

pub struct Table<T> {
    rows: BTreeMap<Box<str>, Row<T>>,
    /// Counts the lists begun. Rows are replaced in place, so a relist never holds two copies.
    round: u32,
    /// How far the watch has come; `None` until a list has finished.
    watched_to: Option<ResourceVersion>,
    met_unreadable: bool,
}

struct Row<T> {
    /// `None` once the leader has deleted it, until the watch agrees.
    record: Option<Arc<T>>,
    version: ResourceVersion,
    /// The round in which `version` was learnt.
    round: u32,
    listed: bool,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), round: 0, watched_to: None, met_unreadable: false }
    }
}

impl<T: PartialEq> Table<T> {
    pub fn is_synced(&self) -> bool {
        self.watched_to.is_some()
    }

    pub(super) fn met_unreadable(&self) -> bool {
        self.met_unreadable
    }

    pub(super) fn rows(&self) -> usize {
        self.rows.len()
    }

    pub fn get(&self, key: &str) -> Option<&Arc<T>> {
        self.rows.get(key)?.record.as_ref()
    }

    pub(crate) fn with_version(&self, key: &str) -> Option<(Arc<T>, ResourceVersion)> {
        let row = self.rows.get(key)?;
        Some((row.record.clone()?, row.version))
    }

    /// In the order of their keys.
    pub fn records(&self) -> impl Iterator<Item = &Arc<T>> {
        self.rows.values().filter_map(|row| row.record.as_ref())
    }

    pub fn to_vec(&self) -> Vec<Arc<T>> {
        self.records().cloned().collect()
    }

    /// Takes in an object from a list or the watch, and tells whether the table now reads differently.
    pub(super) fn observe(&mut self, key: &str, version: ResourceVersion, record: Option<T>) -> bool {
        self.advance(version);
        let Some(record) = record else { return self.observe_deletion(key, version) };
        let changed = self.store(key, version, record);
        if let Some(row) = self.rows.get_mut(key) {
            row.listed = true;
        }
        changed
    }

    /// Takes in the API server's reply to a write, unless the watch is already past it.
    pub(super) fn wrote(&mut self, key: &str, version: ResourceVersion, record: T) {
        if self.watched_to.is_none_or(|watched_to| version > watched_to) {
            self.store(key, version, record);
        }
    }

    /// Hides an object that the leader has deleted for good.
    pub fn deleted(&mut self, key: &str) {
        if let Some(row) = self.rows.get_mut(key) {
            row.listed &= row.round == self.round;
            (row.record, row.round) = (None, self.round);
        }
    }

    fn advance(&mut self, version: ResourceVersion) {
        if let Some(watched_to) = &mut self.watched_to {
            *watched_to = version.max(*watched_to);
        }
    }

    fn store(&mut self, key: &str, version: ResourceVersion, record: T) -> bool {
        let round = self.round;
        let Some(row) = self.rows.get_mut(key) else {
            self.rows
                .insert(key.into(), Row { record: Some(Arc::new(record)), version, round, listed: false });
            return true;
        };
        if row.round == round && (row.version >= version || row.record.is_none()) {
            return false;
        }
        row.listed &= row.round == round;
        (row.version, row.round) = (version, round);
        let changed = row.record.as_deref() != Some(&record);
        if changed {
            row.record = Some(Arc::new(record));
        }
        changed
    }
}

/// What a watch does to a table, whatever its records are.
pub(super) trait AnyTable {
    fn begin_list(&mut self);
    fn end_list(&mut self, version: ResourceVersion);
    /// An object that could not be read keeps the record it had.
    fn observe_unreadable(&mut self, key: &str, version: ResourceVersion);
    /// Tells whether the table now reads differently.
    fn observe_deletion(&mut self, key: &str, version: ResourceVersion) -> bool;
}

impl<T: PartialEq> AnyTable for Table<T> {
    fn begin_list(&mut self) {
        self.round += 1;
        self.watched_to = None;
    }

    fn end_list(&mut self, version: ResourceVersion) {
        let round = self.round;
        self.rows.retain(|_, row| row.round == round && (row.listed || row.version > version));
        self.watched_to = Some(version);
    }

    fn observe_unreadable(&mut self, key: &str, version: ResourceVersion) {
        self.advance(version);
        self.met_unreadable = true;
        if let Some(row) = self.rows.get_mut(key) {
            (row.version, row.round, row.listed) = (version, self.round, true);
        }
    }

    fn observe_deletion(&mut self, key: &str, version: ResourceVersion) -> bool {
        self.advance(version);
        let recreated =
            self.rows.get(key).is_some_and(|row| row.round == self.round && row.version > version);
        !recreated && self.rows.remove(key).is_some_and(|row| row.record.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(
        version: ResourceVersion,
        items: &[(&str, ResourceVersion, &'static str)],
    ) -> Table<&'static str> {
        let mut table = Table::default();
        relist(&mut table, version, items);
        table
    }

    fn relist(
        table: &mut Table<&'static str>,
        version: ResourceVersion,
        items: &[(&str, ResourceVersion, &'static str)],
    ) {
        table.begin_list();
        for (key, version, record) in items {
            table.observe(key, *version, Some(*record));
        }
        table.end_list(version);
    }

    fn contents(table: &Table<&'static str>) -> Vec<&'static str> {
        table.records().map(|record| **record).collect()
    }

    #[test]
    fn a_lagging_watch_does_not_undo_the_leaders_writes() {
        let mut table = listed(10, &[]);
        table.wrote("a", 11, "requested");
        table.wrote("a", 12, "launched");
        assert!(!table.observe("a", 11, Some("requested")));
        assert_eq!(contents(&table), ["launched"]);
        assert!(table.observe("a", 13, Some("joining")));
    }

    #[test]
    fn a_late_reply_does_not_bring_back_what_the_watch_saw_deleted() {
        let mut table = listed(10, &[("a", 9, "ready")]);
        assert!(table.observe_deletion("a", 12));
        table.wrote("a", 11, "draining");
        assert!(contents(&table).is_empty());
    }

    #[test]
    fn what_the_leader_deleted_stays_hidden_while_the_watch_catches_up() {
        let mut table = listed(10, &[("a", 9, "ready")]);
        table.deleted("a");
        assert!(!table.observe("a", 11, Some("deleting")));
        assert!(contents(&table).is_empty());
        table.observe_deletion("a", 12);
        assert!(table.rows.is_empty());
    }

    #[test]
    fn a_relist_drops_missed_deletions_and_keeps_writes_made_meanwhile() {
        let mut table = listed(10, &[("a", 8, "missed"), ("b", 9, "kept")]);
        table.begin_list();
        assert!(!table.is_synced());
        table.wrote("c", 21, "bought");
        table.observe("b", 9, Some("kept"));
        table.end_list(20);
        assert_eq!(contents(&table), ["kept", "bought"]);
    }

    #[test]
    fn a_list_after_an_etcd_restore_wins_despite_its_lower_versions() {
        let mut table = listed(100, &[("a", 90, "ready"), ("b", 95, "lost")]);
        relist(&mut table, 50, &[("a", 40, "requested")]);
        assert_eq!(contents(&table), ["requested"]);
    }

    #[test]
    fn a_name_deleted_during_a_relist_can_be_used_again() {
        let mut table = listed(10, &[("a", 9, "old")]);
        table.begin_list();
        table.deleted("a");
        table.end_list(20);
        assert!(table.observe("a", 21, Some("new")));
    }

    #[test]
    fn a_heartbeat_is_no_change() {
        assert!(!listed(10, &[("a", 9, "ready")]).observe("a", 11, Some("ready")));
    }
}
