//! What AWS does and moto does not: idempotency, delayed visibility, capacity errors and scaling activities.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use base64::prelude::*;

use super::instance::Instance;
use super::moto::{AMIS, Moto};
use super::xml::Xml;
use super::{GROUP_TAG, Settings, prices};
use crate::hardware::{Power, PowerLine};
use crate::http::Call;

const MAX_USER_DATA: usize = 16 * 1024;

/// The parameters of a call.
#[derive(Clone, Debug, PartialEq)]
pub struct Form(BTreeMap<String, String>);

impl Form {
    pub fn of(call: &Call) -> Self {
        let pairs = form_urlencoded::parse(&call.body).chain(form_urlencoded::parse(call.query.as_bytes()));
        Self(pairs.map(|(name, value)| (name.into_owned(), value.into_owned())).collect())
    }

    /// Empty if it is not there.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }
}

type Answer = (u16, Xml);

pub fn refusal(service: &str, status: u16, code: &str, message: &str) -> Answer {
    let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
    let body = match service {
        "ec2" => format!("<Response><Errors>{error}</Errors><RequestID>0</RequestID></Response>"),
        "pricing" => serde_json::json!({"__type": code, "message": message}).to_string(),
        _ => format!("<ErrorResponse>{error}<RequestId>0</RequestId></ErrorResponse>"),
    };
    (status, Xml(body))
}

pub struct Account {
    pub moto: Moto,
    pub settings: Settings,
    /// Instances that a group chose to terminate, because its capacity was set below their number.
    pub victims: usize,
    /// Instances that EC2 denies for now.
    pub hidden: BTreeSet<String>,
    /// As of the last change, by ID.
    pub running: Vec<Instance>,
    /// Also those that have been terminated.
    pub launched: Vec<Instance>,
    power: PowerLine,
    by_client_token: HashMap<String, (Form, Xml)>,
    /// The desired capacity of groups that cannot reach it. moto is not told, as it would launch at once.
    unreached: HashMap<String, usize>,
    /// By group, newest first.
    activities: HashMap<String, String>,
}

impl Account {
    pub fn new(moto: Moto, power: PowerLine) -> Self {
        Self {
            moto,
            power,
            settings: Settings::default(),
            victims: 0,
            hidden: BTreeSet::new(),
            running: Vec::new(),
            launched: Vec::new(),
            by_client_token: HashMap::new(),
            unreached: HashMap::new(),
            activities: HashMap::new(),
        }
    }

    pub async fn answer(&mut self, service: &str, call: &Call) -> Result<Answer> {
        let form = Form::of(call);
        let action = form.get("Action");
        self.retry_groups().await?;
        let answer = match action {
            _ if service == "pricing" => {
                return Ok((200, Xml(prices::get_products(&call.json()).to_string())));
            }
            "DescribeSpotPriceHistory" => (200, prices::spot_price_history()),
            "DescribeScalingActivities" => (200, self.activities_of(form.get("AutoScalingGroupName"))),
            "RunInstances" => self.run_instances(&form, call).await?,
            "SetDesiredCapacity" => self.set_desired_capacity(&form, call).await?,
            "TerminateInstances" if self.hidden.contains(form.get("InstanceId.1")) => {
                refusal(service, 400, "InvalidInstanceID.NotFound", "The instance ID does not exist")
            }
            "TerminateInstanceInAutoScalingGroup" => self.terminate_in_group(&form, call).await?,
            _ => self.moto.forward(service, call.body.to_vec()).await?,
        };
        if !action.starts_with("Describe") {
            self.switch_power().await?;
        }
        Ok((answer.0, self.as_it_seems(action, answer.1)))
    }

    pub fn as_it_seems(&self, action: &str, mut reply: Xml) -> Xml {
        if action == "DescribeInstances" {
            reply.replace("instancesSet/item", |item| {
                self.hidden.contains(&item.text("instanceId")).then(String::new)
            });
        }
        reply.replace("AutoScalingGroups/member", |group| {
            let (desired, mut group) =
                (self.unreached.get(&group.text("AutoScalingGroupName"))?, group.clone());
            group.replace("DesiredCapacity", |_| {
                Some(format!("<DesiredCapacity>{desired}</DesiredCapacity>"))
            });
            Some(group.0)
        });
        reply
    }

    /// Boots the instances that have appeared, and stops those that have gone.
    pub async fn switch_power(&mut self) -> Result<()> {
        let mut running = Instance::all(&self.moto).await?;
        running.sort_by(|a, b| a.id.cmp(&b.id));
        let is_among = |all: &[Instance], one: &Instance| all.iter().any(|other| other.id == one.id);
        for instance in running.iter().filter(|instance| !is_among(&self.running, instance)) {
            self.hidden.extend(self.settings.hide_new_instances.then(|| instance.id.clone()));
            self.launched.push(instance.clone());
            // Nobody listens once the lab has ended.
            let _ = self.power.send(Power::On(instance.hardware(&self.moto).await?.into()));
        }
        for gone in self.running.iter().filter(|instance| !is_among(&running, instance)) {
            let _ = self.power.send(Power::Destroyed(gone.provider_id()));
        }
        self.running = running;
        Ok(())
    }

    /// A group keeps trying, so it reaches its capacity once launches work again.
    async fn retry_groups(&mut self) -> Result<()> {
        if self.settings.group_launch_failure.is_some() || self.unreached.is_empty() {
            return Ok(());
        }
        for (name, desired) in std::mem::take(&mut self.unreached) {
            self.record_launch(&name, None);
            let capacity =
                [("AutoScalingGroupName", name.as_str()), ("DesiredCapacity", &desired.to_string())];
            self.moto.call("autoscaling", "SetDesiredCapacity", &capacity).await?;
        }
        self.switch_power().await
    }

    async fn run_instances(&mut self, form: &Form, call: &Call) -> Result<Answer> {
        let refuse = |status, code, message| Ok(refusal("ec2", status, code, message));
        match self.by_client_token.get(form.get("ClientToken")) {
            Some((first, reply)) if first == form => return Ok((200, reply.clone())),
            Some(_) => {
                return refuse(
                    400,
                    "IdempotentParameterMismatch",
                    "Arguments differ from the first request's",
                );
            }
            None => {}
        }
        if BASE64_STANDARD.decode(form.get("UserData"))?.len() > MAX_USER_DATA
            || form.get("ClientToken").len() > 64
        {
            return refuse(400, "InvalidParameterValue", "The user data or the client token is too long");
        }
        // As in an account that shows tags in the metadata by default.
        let has_slash = form.0.iter().any(|(name, key)| name.ends_with(".Key") && key.contains('/'));
        if has_slash && form.get("MetadataOptions.InstanceMetadataTags") != "disabled" {
            return refuse(
                400,
                "InvalidParameterValue",
                "A tag key with a slash is not valid in instance metadata",
            );
        }
        let instance_type = form.get("InstanceType");
        let kind =
            self.moto.call("ec2", "DescribeInstanceTypes", &[("InstanceType.1", instance_type)]).await?;
        let ami = AMIS.iter().find(|ami| ami.id == form.get("ImageId"));
        if ami.is_some_and(|ami| ami.architecture != kind.text("supportedArchitectures/item")) {
            return refuse(
                400,
                "InvalidParameterValue",
                "The architecture of the type does not match the AMI's",
            );
        }
        let subnet = [form.get("SubnetId"), form.get("NetworkInterface.1.SubnetId")].concat();
        let zone = self
            .moto
            .call("ec2", "DescribeSubnets", &[("SubnetId.1", &subnet)])
            .await?
            .text("availabilityZone");
        let fits = |wanted: &str, actual: &str| wanted == "*" || wanted == actual;
        if self.settings.sold_out.iter().any(|(name, place)| fits(name, instance_type) && fits(place, &zone))
        {
            return refuse(
                500,
                "InsufficientInstanceCapacity",
                "We currently do not have sufficient capacity",
            );
        }
        let (status, reply) = self.moto.forward("ec2", call.body.to_vec()).await?;
        if status == 200 && !form.get("ClientToken").is_empty() {
            self.by_client_token.insert(form.get("ClientToken").to_owned(), (form.clone(), reply.clone()));
        }
        Ok((status, reply))
    }

    async fn set_desired_capacity(&mut self, form: &Form, call: &Call) -> Result<Answer> {
        let (name, desired) =
            (form.get("AutoScalingGroupName"), form.get("DesiredCapacity").parse::<usize>()?);
        let named = [("AutoScalingGroupNames.member.1", name)];
        let group = self.moto.call("autoscaling", "DescribeAutoScalingGroups", &named).await?;
        if !(group.text("MinSize").parse()?..=group.text("MaxSize").parse()?).contains(&desired) {
            return Ok(refusal(
                "autoscaling",
                400,
                "ValidationError",
                "The capacity is outside the group's limits",
            ));
        }
        let running = group.all("Instances/member").len();
        self.victims += running.saturating_sub(desired);
        self.unreached.remove(name);
        if desired > running {
            let failure = self.settings.group_launch_failure;
            self.record_launch(name, failure);
            if failure.is_some() {
                self.unreached.insert(name.to_owned(), desired);
                return Ok((200, Xml("<SetDesiredCapacityResponse/>".into())));
            }
        }
        self.moto.forward("autoscaling", call.body.to_vec()).await
    }

    async fn terminate_in_group(&mut self, form: &Form, call: &Call) -> Result<Answer> {
        let answer = self.moto.forward("autoscaling", call.body.to_vec()).await?;
        let instance = self.running.iter().find(|instance| instance.id == form.get("InstanceId"));
        let group = instance.and_then(|instance| instance.tags.get(GROUP_TAG));
        if let Some(desired) = group.and_then(|group| self.unreached.get_mut(group))
            && (answer.0, form.get("ShouldDecrementDesiredCapacity")) == (200, "true")
        {
            *desired -= 1;
        }
        Ok(answer)
    }

    fn record_launch(&mut self, group: &str, failure: Option<&str>) {
        let activity = format!(
            "<member><Description>Launching a new EC2 instance</Description><StartTime>{:.3}</StartTime>\
             <StatusCode>{}</StatusCode><StatusMessage>{}</StatusMessage></member>",
            jiff::Timestamp::now(),
            if failure.is_some() { "Failed" } else { "Successful" },
            failure.unwrap_or_default(),
        );
        self.activities.entry(group.to_owned()).or_default().insert_str(0, &activity);
    }

    fn activities_of(&self, group: &str) -> Xml {
        let members = self.activities.get(group).map_or("", String::as_str);
        Xml(format!(
            "<DescribeScalingActivitiesResponse><DescribeScalingActivitiesResult><Activities>{members}</Activities>\
             </DescribeScalingActivitiesResult></DescribeScalingActivitiesResponse>"
        ))
    }
}
