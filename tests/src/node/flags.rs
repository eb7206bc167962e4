//! The kubelet's flags, and the Node that follows from them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{NodePlan, UNINITIALIZED_TAINT};
use crate::hardware::Hardware;

/// Flags that a kubelet knows and that change nothing in the lab.
const INERT_FLAGS: &str = "v config resolv-conf cgroup-driver volume-plugin-dir feature-gates container-log-max-size
    container-log-max-files image-gc-high-threshold image-gc-low-threshold serialize-image-pulls fail-swap-on
    eviction-soft eviction-soft-grace-period rotate-server-certificates node-status-update-frequency pod-max-pids
    protect-kernel-defaults allowed-unsafe-sysctls cpu-manager-policy kubelet-cgroups runtime-cgroups";

/// What the firmware, the kernel and the file system leave of the advertised sizes.
const USABLE_MEMORY: f64 = 0.94;
const USABLE_DISK: f64 = 0.95;

#[derive(Default)]
pub struct KubeletFlags {
    pub name: Option<String>,
    pub node_ip: Option<String>,
    pub provider_id: Option<String>,
    pub external_cloud_provider: bool,
    labels: BTreeMap<String, String>,
    taints: Vec<Value>,
    max_pods: Option<u32>,
    kube_reserved: BTreeMap<String, f64>,
    system_reserved: BTreeMap<String, f64>,
    eviction_hard: Option<String>,
}

impl KubeletFlags {
    /// Takes one `flag=value`. The last value of a flag wins.
    pub fn set(&mut self, pair: &str) -> Result<()> {
        let (flag, value) = pair.split_once('=').unwrap_or((pair, "true"));
        let mut list = value.split(',').filter(|item| !item.is_empty());
        match flag {
            "hostname-override" => self.name = Some(value.to_lowercase()),
            "node-ip" => self.node_ip = Some(value.to_owned()),
            "provider-id" => self.provider_id = Some(value.to_owned()),
            "cloud-provider" if value == "external" => self.external_cloud_provider = true,
            "node-labels" => list.try_for_each(|label| self.add_label(label))?,
            "register-with-taints" => self.taints = list.map(parse_taint).collect::<Result<_>>()?,
            "max-pods" => self.max_pods = Some(value.parse().context("--max-pods is not a number")?),
            "kube-reserved" => self.kube_reserved = list.map(reservation).collect::<Result<_>>()?,
            "system-reserved" => self.system_reserved = list.map(reservation).collect::<Result<_>>()?,
            "eviction-hard" => self.eviction_hard = Some(value.to_owned()),
            _ => ensure!(INERT_FLAGS.split_whitespace().any(|known| known == flag), "unknown flag: --{flag}"),
        }
        Ok(())
    }

    fn add_label(&mut self, pair: &str) -> Result<()> {
        let (key, value) = pair.split_once('=').with_context(|| format!("malformed label {pair:?}"))?;
        ensure!(
            kubelet_may_set(key),
            "unknown 'kubernetes.io' or 'k8s.io' labels specified with --node-labels: {key}"
        );
        self.labels.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    pub fn plan(&self, hardware: &Hardware) -> Result<NodePlan> {
        let mut plan = NodePlan::new(self.name.as_ref().unwrap_or(&hardware.hostname), hardware.architecture);
        plan.provider_id.clone_from(&self.provider_id);
        plan.labels.extend(self.labels.clone());
        plan.taints.clone_from(&self.taints);
        if self.external_cloud_provider {
            plan.taints.push(json!({"key": UNINITIALIZED_TAINT, "value": "true", "effect": "NoSchedule"}));
        }
        let first_address = hardware.interfaces.first().map(|interface| interface.address.to_string());
        plan.address = self.node_ip.clone().or(first_address);

        let sizes = [
            ("cpu", "", hardware.cores as f64),
            ("memory", "memory.available", hardware.memory_bytes as f64 * USABLE_MEMORY),
            ("ephemeral-storage", "nodefs.available", hardware.disk_bytes as f64 * USABLE_DISK),
            ("pods", "", f64::from(self.max_pods.unwrap_or(110))),
        ];
        for (resource, signal, size) in sizes {
            let reserved =
                [&self.kube_reserved, &self.system_reserved].into_iter().filter_map(|it| it.get(resource));
            let free = size - reserved.sum::<f64>() - self.eviction_threshold(signal, size)?;
            ensure!(
                free > 0.0,
                "invalid Node Allocatable configuration: {resource} is reserved beyond capacity"
            );
            let show = |amount: f64| match resource {
                "cpu" => format!("{:.0}m", amount * 1000.0),
                _ => format!("{amount:.0}"),
            };
            plan.capacity.insert(resource.to_owned(), show(size));
            plan.allocatable.insert(resource.to_owned(), show(free));
        }
        Ok(plan)
    }

    fn eviction_threshold(&self, signal: &str, size: f64) -> Result<f64> {
        let thresholds =
            self.eviction_hard.as_deref().unwrap_or("memory.available<100Mi,nodefs.available<10%");
        for threshold in thresholds.split(',').filter(|threshold| !threshold.is_empty()) {
            let (name, amount) = threshold.split_once('<').context("malformed --eviction-hard")?;
            match amount.strip_suffix('%') {
                _ if name != signal => {}
                Some(percent) => return Ok(size * percent.parse::<f64>()? / 100.0),
                None => return crate::quantity(amount),
            }
        }
        Ok(0.0)
    }
}

/// Reads `key=value:Effect` or `key:Effect`.
pub fn parse_taint(text: &str) -> Result<Value> {
    let Some((pair, effect @ ("NoSchedule" | "PreferNoSchedule" | "NoExecute"))) = text.split_once(':')
    else {
        bail!("invalid taint spec: {text}");
    };
    Ok(match pair.split_once('=') {
        Some((key, value)) => json!({"key": key, "value": value, "effect": effect}),
        None => json!({"key": pair, "effect": effect}),
    })
}

fn reservation(pair: &str) -> Result<(String, f64)> {
    match pair.split_once('=') {
        Some((name @ ("cpu" | "memory" | "ephemeral-storage" | "pid"), amount)) => {
            Ok((name.to_owned(), crate::quantity(amount)?))
        }
        _ => bail!("cannot reserve {pair:?}"),
    }
}

fn kubelet_may_set(key: &str) -> bool {
    let Some((prefix, name)) = key.split_once('/') else { return true };
    let under = |domain: &str| prefix == domain || prefix.ends_with(&format!(".{domain}"));
    let well_known = matches!(
        (prefix, name),
        ("kubernetes.io", "hostname" | "os" | "arch")
            | ("beta.kubernetes.io", "os" | "arch" | "instance-type")
            | ("topology.kubernetes.io" | "failure-domain.beta.kubernetes.io", "zone" | "region")
    );
    let reserved = under("kubernetes.io") || under("k8s.io");
    !reserved || well_known || under("node.kubernetes.io") || under("kubelet.kubernetes.io")
}
