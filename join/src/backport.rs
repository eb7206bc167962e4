//! Gets an agent in an old image to do what today's does, through the files and settings that it knows.

use crate::distribution::{SELINUX, drop_ins};
use crate::worker::overlap;
use crate::{BootFile, Distribution, Invalid, Worker, capability};

impl Worker {
    /// This worker, said in the words of an agent with these capabilities. What cannot be said so stays,
    /// and shows in [`Worker::needs`].
    pub fn for_agent(&self, boot: &BootFile, capabilities: &[impl AsRef<str>]) -> Result<Self, Invalid> {
        let lacks = |wanted: &str| capabilities.iter().all(|offered| offered.as_ref() != wanted);
        let mut worker = self.clone();
        let is_k0s = self.distribution == Distribution::K0s;
        if lacks(capability::DROP_INS) && !lacks(capability::FILES) {
            // Only the agent knows the installed release. Its image has SELinux on, so k0s needs no file for that.
            let files = drop_ins(self, None)?.into_iter();
            worker
                .files
                .extend(files.filter(|new| self.files.iter().all(|own| !overlap(&own.path, &new.path))));
            if is_k0s {
                worker.settings.remove(SELINUX);
            }
            let name = boot.private_network.as_ref().and_then(|network| network.interface_name.as_deref());
            if let Some(name) = name.filter(|_| self.leaves_flannel_to_old_agents()) {
                worker.settings.insert("flannel-iface".into(), name.into());
            }
        }
        // Told no address, k3s and RKE2 find one of each family by themselves.
        let is_told = match boot.cloud {
            crate::Cloud::Hetzner => boot.private_network.is_some(),
            crate::Cloud::Ec2 => true,
        };
        if lacks(capability::IP_FAMILIES) && !is_k0s && !is_told {
            worker.ip_families.clear();
        }
        Ok(worker)
    }

    /// Whether an agent without [`capability::DROP_INS`] would leave flannel on the public interface.
    pub fn leaves_flannel_to_old_agents(&self) -> bool {
        self.distribution == Distribution::K3s
            && self.external_ip
            && self.tailscale.is_none()
            && !self.settings.contains_key("flannel-iface")
    }
}
