//! Does the planner agree with the real kube-scheduler on whether, and where, a pod fits?
//!
//! Each case is one pod in a seeded cluster. If the scheduler binds it, `slipway explain` must find that it fits
//! that very node. If the scheduler refuses it, `slipway explain` must find no node.

mod cluster;
mod pods;

use std::collections::BTreeMap;
use std::process::Stdio;

use anyhow::{Result, ensure};
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::{Value, json};
use slipway_lab::{ControlPlane, Distribution, Object, scratch, tools};

use cluster::{Cluster, Verdict};
use pods::{RULES, Rule};

/// A pool that can buy nothing, since working offline takes one.
const POOL: &str =
    r#"{"apiVersion": "slipway.dev/v1", "kind": "NodePool", "metadata": {"name": "none"}, "spec": {}}"#;

fn setting(variable: &str, default: u64) -> Result<u64> {
    Ok(std::env::var(variable).map_or(Ok(default), |value| value.parse())?)
}

#[tokio::test]
async fn the_planner_agrees_with_kube_scheduler_on_every_rule() -> Result<()> {
    let (cases, first_seed) = (setting("CASES", 500)?, setting("SEED", 0)?);
    let plane = ControlPlane::lease(Distribution::K3s).await?;
    let mut cluster = Cluster::new(plane.api().await?).await?;
    let planner = Planner::new()?;
    let mut tally: BTreeMap<&str, [u64; 2]> = BTreeMap::new();
    let rounds = cases.div_ceil(RULES.len() as u64);
    for seed in first_seed..first_seed + rounds {
        let rng = &mut StdRng::seed_from_u64(seed);
        cluster.renew(rng, seed).await?;
        for Rule { name, make, refusal } in &RULES {
            let before = cluster.objects();
            let (pod, verdict) = cluster.try_pod(make(rng)).await?;
            let fits = planner.fits(before, cluster.claims_of(&pod), &pod, &verdict).await?;
            ensure!(
                fits.is_some() == matches!(verdict, Verdict::Fits(_)),
                "SEED={seed}, {name}: the scheduler says {verdict:?} and the planner {fits:?} of {pod:?}; \
                 the cluster is in {}",
                planner.directory.display(),
            );
            let [bound, refused] = tally.entry(name).or_default();
            match verdict {
                Verdict::Fits(_) => *bound += 1,
                Verdict::Refused(why) => *refused += u64::from(why.contains(refusal)),
            }
        }
    }
    println!("{} cases, no disagreement. Bound, and refused under the rule:", rounds * RULES.len() as u64);
    tally.iter().for_each(|(rule, [bound, refused])| println!("  {rule:<24} {bound:>5} {refused:>5}"));
    tally.retain(|_, counts| counts.iter().any(|&count| count < rounds / 10));
    ensure!(tally.is_empty(), "one verdict is too rare to prove much: {tally:?}");
    Ok(())
}

struct Planner {
    directory: std::path::PathBuf,
}

impl Planner {
    fn new() -> Result<Self> {
        let directory = scratch::directory("differential")?;
        std::fs::write(directory.join("catalogue.json"), r#"{"version": 1, "pools": []}"#)?;
        Ok(Self { directory })
    }

    /// The node that the planner finds for the pod. If the scheduler chose one, it may find no other.
    async fn fits(
        &self,
        mut objects: Vec<Value>,
        claims: Vec<Value>,
        pod: &Object,
        verdict: &Verdict,
    ) -> Result<Option<String>> {
        if let Verdict::Fits(chosen) = verdict {
            // A node that is not Ready takes no pod, but still counts for affinity and spread.
            let others =
                objects.iter_mut().filter(|it| it["kind"] == "Node" && it["metadata"]["name"] != **chosen);
            others.for_each(|node| node["status"]["conditions"] = json!([]));
        }
        objects.extend(claims.into_iter().chain([pod.0.clone(), serde_json::from_str(POOL)?]));
        std::fs::write(
            self.directory.join("cluster.json"),
            json!({"kind": "List", "items": objects}).to_string(),
        )?;
        let mut explain = tokio::process::Command::new(tools::built("slipway")?);
        explain.env_clear().current_dir(&self.directory).stdin(Stdio::null());
        explain.args([
            "explain",
            &pod.path(),
            "--catalogue=catalogue.json",
            "--file=cluster.json",
            "--output=json",
        ]);
        let output = explain.output().await?;
        ensure!(output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
        let report: Value = serde_json::from_slice(&output.stdout)?;
        ensure!(
            matches!(report["reason"].as_str(), Some("FitsExistingNode" | "NotTriggerScaleUp")),
            "{report}"
        );
        Ok(report["node"].as_str().map(str::to_owned))
    }
}
