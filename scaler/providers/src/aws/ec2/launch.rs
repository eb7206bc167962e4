//! Making one instance, exactly once: EC2 launches nothing for a client token that it has seen.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::FutureExt;
use kube::ResourceExt;
use secrecy::ExposeSecret;
use slipway_api::{Ec2Spec, Machine};
use slipway_planner::{CloudError, CloudErrorKind, ServerState};

use super::images::Ami;
use super::provider::Ec2;
use super::setup::ResolvedVpc;
use super::spec::{needs_ipv6, spec_of};
use crate::aws::client::Api;
use crate::aws::error::failure_after_launch;
use crate::aws::instances::{Instance, Reservation};
use crate::aws::lifetime;
use crate::aws::params::Params;
use crate::aws::region::Region;
use crate::catalogue::CatalogueError;
use crate::cloud::{Launch, LaunchRequest};
use crate::http::{Failure, RETRIES, is_worth_retrying};
use crate::ownership::ownership_labels;

const LOOKS_WHILE_PENDING: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(2))
    .with_max_delay(Duration::from_secs(20))
    .with_max_times(12);

impl Ec2 {
    pub(super) async fn launch_instance(&self, request: LaunchRequest<'_>) -> Result<Launch, CloudError> {
        let params = self.run_params(&request).await?;
        let instance = self.run(request.machine, &params).await.inspect_err(|error| {
            if error.kind == CloudErrorKind::Misconfigured {
                self.region.syncs.invalidate_all();
            }
        })?;
        let finished = leave_pending(self.region.clone(), instance.instance_id.clone()).boxed();
        Ok(Launch { server: self.region.server(instance), finished })
    }

    async fn run_params(&self, request: &LaunchRequest<'_>) -> Result<Params, CatalogueError> {
        let (spec, machine) = (spec_of(request.pool)?, request.machine);
        let withdrawn = |what: &str| {
            CloudError::new(CloudErrorKind::Misconfigured, format!("the pool no longer has {what}"))
        };
        let setup = self.vpc.resolve(spec, lifetime::ANY).await?;
        let subnet = subnet_for(machine, &setup).ok_or_else(|| withdrawn(&machine.spec.offering.location))?;
        let is_ordered = |ami: &Ami| ami.image_id == machine.spec.image;
        let amis =
            self.images.matching(&spec.image, lifetime::ANY, |amis| amis.iter().any(is_ordered)).await?;
        let ami = amis.iter().find(|ami| is_ordered(ami)).ok_or_else(|| withdrawn(&machine.spec.image))?;

        let mut tags = BTreeMap::from([("Name".to_owned(), machine.name_any())]);
        tags.extend(spec.tags.clone());
        tags.extend(ownership_labels(&self.identity, machine));
        let profile = spec.instance_profile.as_deref();
        let params = Params::new("RunInstances")
            .set("ClientToken", machine.uid().unwrap_or_else(|| machine.name_any()))
            .set("MinCount", 1)
            .set("MaxCount", 1)
            .set("ImageId", &ami.image_id)
            .set("InstanceType", &machine.spec.offering.server_type)
            .set("UserData", STANDARD.encode(request.user_data.expose_secret()))
            // One hop keeps the user data and the role from pods off the host's network.
            .set("MetadataOptions.HttpTokens", "required")
            .set("MetadataOptions.HttpPutResponseHopLimit", 1)
            // An account can have this on by default, and EC2 then refuses tag keys with a slash.
            .set("MetadataOptions.InstanceMetadataTags", "disabled")
            .set_if("KeyName", spec.key_name.as_deref().map(str::trim))
            .set_if("IamInstanceProfile.Arn", profile.filter(|profile| profile.starts_with("arn:")))
            .set_if("IamInstanceProfile.Name", profile.filter(|profile| !profile.starts_with("arn:")))
            .set_if("InstanceMarketOptions.MarketType", machine.spec.offering.spot.then_some("spot"));
        let params = with_network(params, spec, subnet, &setup, needs_ipv6(request.pool));
        Ok(with_tags(with_root_volume(params, spec, ami), &tags))
    }

    async fn run(&self, machine: &Machine, params: &Params) -> Result<Instance, CloudError> {
        let outcome_unknown = AtomicBool::new(false);
        let attempt = || async {
            let launched = match self.region.client.call::<Reservation>(Api::Ec2, params).await {
                Ok(mut reservation) => reservation.instances.items.pop(),
                // The token has launched an instance before, from a pool that has changed since.
                Err(Failure { code, .. }) if code.starts_with("Idempotent") => {
                    outcome_unknown.store(true, Relaxed);
                    self.instance_of(machine).await?
                }
                Err(Failure { error, .. }) => return Err(error),
            };
            launched.ok_or_else(|| {
                CloudError::new(CloudErrorKind::OutcomeUnknown, "AWS does not show the instance yet")
            })
        };
        let note = |error: &CloudError, _| {
            _ = outcome_unknown.fetch_or(error.kind == CloudErrorKind::OutcomeUnknown, Relaxed)
        };
        attempt.retry(RETRIES).when(is_worth_retrying).notify(note).await.map_err(|error| {
            match outcome_unknown.load(Relaxed) {
                true => CloudError { kind: CloudErrorKind::OutcomeUnknown, ..error },
                false => error,
            }
        })
    }
}

/// Always the same one for a Machine, as a client token does not hold across subnets.
fn subnet_for<'a>(machine: &Machine, setup: &'a ResolvedVpc) -> Option<&'a str> {
    let in_zone: Vec<_> =
        setup.subnets.iter().filter(|subnet| subnet.zone == machine.spec.offering.location).collect();
    let spread: usize = machine.name_any().bytes().map(usize::from).sum();
    Some(&in_zone[spread.checked_rem(in_zone.len())?].id)
}

fn with_network(
    params: Params,
    spec: &Ec2Spec,
    subnet: &str,
    setup: &ResolvedVpc,
    needs_ipv6: bool,
) -> Params {
    let ipv6_addresses = needs_ipv6.then_some(1);
    match spec.public_ipv4 {
        None => params
            .set("SubnetId", subnet)
            .set_if("Ipv6AddressCount", ipv6_addresses)
            .list("SecurityGroupId", &setup.security_groups),
        Some(public) => params
            .set_if("NetworkInterface.1.Ipv6AddressCount", ipv6_addresses)
            .set("NetworkInterface.1.DeviceIndex", 0)
            .set("NetworkInterface.1.SubnetId", subnet)
            .set("NetworkInterface.1.AssociatePublicIpAddress", public)
            .set("NetworkInterface.1.DeleteOnTermination", true)
            .list("NetworkInterface.1.SecurityGroupId", &setup.security_groups),
    }
}

fn with_root_volume(params: Params, spec: &Ec2Spec, ami: &Ami) -> Params {
    params
        .set("BlockDeviceMapping.1.DeviceName", &ami.root_device_name)
        .set("BlockDeviceMapping.1.Ebs.VolumeSize", ami.root_gib(spec))
        .set("BlockDeviceMapping.1.Ebs.VolumeType", spec.volume_type())
        .set("BlockDeviceMapping.1.Ebs.DeleteOnTermination", true)
        .set_if(
            "BlockDeviceMapping.1.Ebs.Encrypted",
            (spec.root_volume.encrypted != Some(false)).then_some(true),
        )
}

fn with_tags(mut params: Params, tags: &BTreeMap<String, String>) -> Params {
    for (resource, prefix) in [("instance", "TagSpecification.1"), ("volume", "TagSpecification.2")] {
        params = params.set(format!("{prefix}.ResourceType"), resource);
        for ((key, value), n) in tags.iter().zip(1..) {
            params = params
                .set(format!("{prefix}.Tag.{n}.Key"), key)
                .set(format!("{prefix}.Tag.{n}.Value"), value);
        }
    }
    params
}

/// EC2 can take an order and then terminate the instance, for want of capacity or of a volume's key.
async fn leave_pending(region: Arc<Region>, id: String) -> Result<(), CloudError> {
    for pause in LOOKS_WHILE_PENDING.build() {
        tokio::time::sleep(pause).await;
        let Ok(Some(instance)) = region.instances.get(&id).await else { continue };
        let reason = instance.state_reason.as_ref().map_or("", |reason| &reason.message);
        match instance.state() {
            ServerState::Starting => {}
            ServerState::Ending if !reason.contains("UserInitiated") => {
                return Err(failure_after_launch(reason));
            }
            _ => break,
        }
    }
    Ok(())
}
