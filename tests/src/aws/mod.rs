//! A simulated AWS: moto, behind a proxy that checks signatures and adds what moto lacks.

mod instance;
mod moto;
mod prices;
mod proxy;
mod signature;
mod xml;

use std::sync::Arc;

use anyhow::Result;
use base64::prelude::*;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::Lab;
use crate::faults::{Rule, Traffic};
use crate::http::{Call, Listener, Response, reply};
use crate::lab::{Launch, merge};
pub use instance::Instance;
use moto::{AMIS, Moto};
pub use proxy::Form;
use proxy::{Account, refusal};
use xml::Xml;

pub const REGION: &str = "eu-central-1";
pub const ZONES: [&str; 2] = ["eu-central-1a", "eu-central-1b"];
/// The account's newest AMIs.
pub const AMD64_AMI: &str = AMIS[1].id;
pub const ARM64_AMI: &str = AMIS[4].id;
pub const GROUP_TAG: &str = "aws:autoscaling:groupName";
/// What STS takes in exchange for the account's credentials.
pub const WEB_IDENTITY_TOKEN: &str = "token-of-the-service-account";

/// What a test can change about how the account behaves.
#[derive(Default)]
pub struct Settings {
    /// By instance type and zone, either of which may be `*`.
    pub sold_out: Vec<(&'static str, &'static str)>,
    /// Groups accept a higher capacity, and then fail to launch with this message.
    pub group_launch_failure: Option<&'static str>,
    /// EC2 denies new instances until [`Aws::reveal_instances`].
    pub hide_new_instances: bool,
}

pub struct Credentials {
    pub key_id: String,
    pub secret_key: String,
    pub session_token: String,
}

struct Service {
    account: Mutex<Account>,
    credentials: Credentials,
    traffic: Traffic,
}

/// One account, with a subnet in each zone, the security group `nodes` and node images for the lab's
/// distribution. Its methods are the console: they meet no faults.
pub struct Aws {
    pub subnets: Vec<String>,
    service: Arc<Service>,
    listener: Listener,
}

impl Aws {
    pub async fn start(lab: &Lab) -> Result<Self> {
        let moto = Moto::new_account().await?;
        let subnets = make_network(&moto).await?;
        for ami in &AMIS {
            let labels = lab.snapshot_labels(if ami.architecture == "arm64" { "arm64" } else { "amd64" });
            for (key, value) in labels.as_object().into_iter().flatten() {
                let tag = [
                    ("ResourceId.1", ami.id),
                    ("Tag.1.Key", key),
                    ("Tag.1.Value", value.as_str().unwrap_or_default()),
                ];
                moto.call("ec2", "CreateTags", &tag).await?;
            }
        }
        let random = || hex::encode(rand::random::<[u8; 20]>());
        let credentials =
            Credentials { key_id: "ASIALAB".into(), secret_key: random(), session_token: random() };
        let account = Mutex::new(Account::new(moto, lab.hosts.power_line()));
        let service = Arc::new(Service { account, credentials, traffic: Traffic::default() });
        let served = service.clone();
        // A caller that hangs up must not stop the account halfway through a call.
        let listener = Listener::start(0, None, move |call| {
            let work = tokio::spawn(served.clone().handle(call));
            async { work.await? }
        })?;
        Ok(Self { subnets, service, listener })
    }

    /// The lab's scaler, pointed at this account but without credentials for it.
    pub fn anonymous_scaler(&self, lab: &Lab) -> Result<Launch> {
        Ok(lab.scaler()?.env("AWS_ENDPOINT_URL", self.listener.url()).env("AWS_REGION", REGION))
    }

    pub fn scaler(&self, lab: &Lab) -> Result<Launch> {
        let Credentials { key_id, secret_key, session_token } = self.credentials();
        Ok((self.anonymous_scaler(lab)?.env("AWS_ACCESS_KEY_ID", key_id))
            .env("AWS_SECRET_ACCESS_KEY", secret_key)
            .env("AWS_SESSION_TOKEN", session_token))
    }

    pub fn credentials(&self) -> &Credentials {
        &self.service.credentials
    }

    /// Serves the account's credentials on loopback, as IMDSv2 does to an instance with a role.
    pub fn instance_role(&self) -> Result<Listener> {
        let Credentials { key_id, secret_key, session_token } = self.credentials();
        let document = json!({
            "Code": "Success", "AccessKeyId": key_id, "SecretAccessKey": secret_key, "Token": session_token,
            "Expiration": format!("{:.0}", jiff::Timestamp::now() + std::time::Duration::from_secs(3600)),
        });
        let metadata = instance::metadata_service([
            ("iam/security-credentials/", "slipway".to_owned()),
            ("iam/security-credentials/slipway", document.to_string()),
        ]);
        Listener::start(0, None, move |call| std::future::ready(Ok(metadata(&call))))
    }

    /// For [`Lab::apply_pool`]: makes it a pool of m6i.large in both zones, with `changes` merged into `ec2`.
    pub fn ec2_pool(&self, changes: Value) -> Value {
        let ec2 = json!({
            "region": REGION, "instanceTypes": ["m6i.large"], "subnets": self.subnets, "securityGroups": ["nodes"],
            "image": {"tags": {"slipway.dev/image": "node"}},
        });
        json!({"hetzner": null, "ec2": merge(ec2, changes)})
    }

    pub fn traffic(&self) -> &Traffic {
        &self.service.traffic
    }

    /// The parameters of each call of an action so far, whatever came of it.
    pub fn calls(&self, action: &str) -> Vec<Form> {
        let forms = self.traffic().log().into_iter().map(|exchange| Form::of(&exchange.call));
        forms.filter(|form| form.get("Action") == action).collect()
    }

    pub async fn configure(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.service.account.lock().await.settings);
    }

    pub async fn reveal_instances(&self) {
        let mut account = self.service.account.lock().await;
        account.settings.hide_new_instances = false;
        account.hidden.clear();
    }

    /// Those that have not been terminated.
    pub async fn instances(&self) -> Vec<Instance> {
        self.service.account.lock().await.running.clone()
    }

    /// Every instance so far.
    pub async fn launched(&self) -> Vec<Instance> {
        self.service.account.lock().await.launched.clone()
    }

    /// Launches an m6i.large that joins nothing.
    pub async fn add_instance(&self, tags: &[(&str, &str)]) -> Result<()> {
        let names = tag_parameters("TagSpecification.1.Tag", tags);
        let mut order = vec![
            ("ImageId", AMD64_AMI),
            ("InstanceType", "m6i.large"),
            ("SubnetId", &self.subnets[0]),
            ("MinCount", "1"),
            ("MaxCount", "1"),
            ("TagSpecification.1.ResourceType", "instance"),
        ];
        order.extend(names.iter().map(|(name, value)| (name.as_str(), *value)));
        self.change("ec2", "RunInstances", &order).await
    }

    pub async fn add_ipv6_range(&self, subnet: usize) -> Result<()> {
        let range = format!("2001:db8:0:{subnet}::/64");
        let association = [("SubnetId", self.subnets[subnet].as_str()), ("Ipv6CidrBlock", &range)];
        self.change("ec2", "AssociateSubnetCidrBlock", &association).await
    }

    /// As when AWS reclaims a spot instance.
    pub async fn terminate(&self, id: &str) -> Result<()> {
        self.change("ec2", "TerminateInstances", &[("InstanceId.1", id)]).await
    }

    /// Adds a group of up to twenty m6i.large in the first zone.
    pub async fn add_group(
        &self,
        name: &str,
        size: usize,
        user_data: &str,
        tags: &[(&str, &str)],
    ) -> Result<()> {
        let template = [
            ("LaunchTemplateName", name),
            ("LaunchTemplateData.ImageId", AMD64_AMI),
            ("LaunchTemplateData.InstanceType", "m6i.large"),
            ("LaunchTemplateData.UserData", &BASE64_STANDARD.encode(user_data)),
        ];
        self.change("ec2", "CreateLaunchTemplate", &template).await?;
        let (size, tags) = (size.to_string(), tag_parameters("Tags.member", tags));
        let mut group = vec![
            ("AutoScalingGroupName", name),
            ("LaunchTemplate.LaunchTemplateName", name),
            ("LaunchTemplate.Version", "$Latest"),
            ("VPCZoneIdentifier", &self.subnets[0]),
            ("MinSize", "0"),
            ("MaxSize", "20"),
            ("DesiredCapacity", &size),
        ];
        group.extend(tags.iter().map(|(name, value)| (name.as_str(), *value)));
        self.change("autoscaling", "CreateAutoScalingGroup", &group).await
    }

    pub async fn desired_capacity(&self, group: &str) -> Result<usize> {
        let (account, action) = (self.service.account.lock().await, "DescribeAutoScalingGroups");
        let reply =
            account.moto.call("autoscaling", action, &[("AutoScalingGroupNames.member.1", group)]).await?;
        Ok(account.as_it_seems(action, reply).text("DesiredCapacity").parse()?)
    }

    /// How many instances groups have chosen to terminate themselves.
    pub async fn victims(&self) -> usize {
        self.service.account.lock().await.victims
    }

    async fn change(&self, service: &str, action: &str, parameters: &[(&str, &str)]) -> Result<()> {
        let mut account = self.service.account.lock().await;
        account.moto.call(service, action, parameters).await?;
        account.switch_power().await
    }
}

fn tag_parameters<'a>(prefix: &str, tags: &[(&'a str, &'a str)]) -> Vec<(String, &'a str)> {
    let pair =
        |(n, &(key, value))| [(format!("{prefix}.{n}.Key"), key), (format!("{prefix}.{n}.Value"), value)];
    (1..).zip(tags).flat_map(pair).collect()
}

/// A fault rule for the calls of one action.
pub fn on(action: &'static str) -> Rule {
    Rule::when(move |call| Form::of(call).get("Action") == action)
}

impl Service {
    async fn handle(self: Arc<Self>, call: Call) -> Result<Response> {
        let respond = |(status, body): (u16, Xml)| reply(status, "text/xml", body.0);
        let service = signature::verify(&call, &self.credentials);
        let answer = async {
            Ok(respond(match service {
                Some(service) => {
                    self.account.lock().await.answer(service, &call).await.unwrap_or_else(|error| {
                        refusal(service, 400, "LabFailure", &format!("{error:#}").replace(['<', '&'], " "))
                    })
                }
                None if Form::of(&call).get("WebIdentityToken") == WEB_IDENTITY_TOKEN => {
                    (200, self.assumed_role())
                }
                // Like AWS, it repeats what was signed.
                None => refusal(
                    "",
                    403,
                    "SignatureDoesNotMatch",
                    call.header("x-amz-security-token").unwrap_or(""),
                ),
            }))
        };
        let refuse = |status, code| respond(refusal(service.unwrap_or_default(), status, code, code));
        self.traffic.pass(&call, refuse, answer).await
    }

    fn assumed_role(&self) -> Xml {
        let Credentials { key_id, secret_key, session_token } = &self.credentials;
        Xml(format!(
            "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
             <AccessKeyId>{key_id}</AccessKeyId><SecretAccessKey>{secret_key}</SecretAccessKey>\
             <SessionToken>{session_token}</SessionToken><Expiration>{:.0}</Expiration>\
             </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>",
            jiff::Timestamp::now() + std::time::Duration::from_secs(3600),
        ))
    }
}

async fn make_network(moto: &Moto) -> Result<Vec<String>> {
    let vpc = moto.call("ec2", "CreateVpc", &[("CidrBlock", "10.1.0.0/16")]).await?.text("vpcId");
    let group = [("GroupName", "nodes"), ("GroupDescription", "nodes"), ("VpcId", &vpc)];
    moto.call("ec2", "CreateSecurityGroup", &group).await?;
    let mut subnets = Vec::new();
    for (zone, range) in ZONES.into_iter().zip(["10.1.0.0/20", "10.1.16.0/20"]) {
        let subnet = [("VpcId", vpc.as_str()), ("CidrBlock", range), ("AvailabilityZone", zone)];
        subnets.push(moto.call("ec2", "CreateSubnet", &subnet).await?.text("subnetId"));
    }
    Ok(subnets)
}
