//! The priority expander's ConfigMap, as pool weights.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use regex::Regex;
use slipway_api::{NodePool, input};

use super::flags::AutoscalerArgs;

const NAME: &str = "cluster-autoscaler-priority-expander";

impl AutoscalerArgs {
    /// The ConfigMap that [`apply_priorities`] needs, if pools are to be weighed.
    pub fn priorities_name(&self) -> Option<&'static str> {
        self.expanders().any(|name| name == "priority").then_some(NAME)
    }
}

/// Gives each pool the highest priority with a pattern that matches its group. The others come last.
pub fn apply_priorities(pools: &mut [NodePool], data: &BTreeMap<String, String>) -> Result<()> {
    let priorities = read(data).with_context(|| format!("cannot use the ConfigMap {NAME}"))?;
    let last = priorities.iter().map(|(priority, _)| priority.saturating_sub(1)).min();
    for spec in pools.iter_mut().map(|pool| &mut pool.spec) {
        let group = spec.node_group().unwrap_or_default();
        let matching = priorities.iter().filter(|(_, pattern)| pattern.is_match(group));
        spec.weight = matching.map(|(priority, _)| *priority).max().or(last);
    }
    Ok(())
}

fn read(data: &BTreeMap<String, String>) -> Result<Vec<(i32, Regex)>> {
    let text = data.get("priorities").context("it has no key `priorities`")?;
    let lists = input::decode::<BTreeMap<String, Vec<String>>>(input::document(text)?)?.value;
    let entries =
        lists.iter().flat_map(|(priority, patterns)| patterns.iter().map(move |pattern| (priority, pattern)));
    entries
        .map(|(priority, pattern)| {
            let priority = priority
                .parse()
                .with_context(|| format!("the priority {priority:?} is not a whole number"))?;
            Ok((priority, Regex::new(pattern)?))
        })
        .collect()
}
