//! `slipway init`'s work: what should be there, what of it is missing, and the order in which it is made.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::ResourceExt;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use slipway_api::{NodePool, crds_yaml, input};
use slipway_join::Version;

use super::account::Account;
use super::autoscaler::Autoscaler;
use super::chart::{self, FIELD_MANAGER, Image, OWN_TOKEN_SECRET, RELEASE, Values};
use super::discovery::Discovery;
use super::first_pools::{FirstPools, NO_SERVER};
use super::installed::{Installed, is_from_flags};
use super::objects::{self, reference, text, title};
use super::progress::Progress;
use super::service::{Service, ServiceSettings};
use super::summary;
use crate::report::status::Status;

/// The Secret that Hetzner's cloud controller reads, and that installers keep up to date.
const SHARED_TOKEN_SECRET: &str = "hcloud";
const FIRST_MINOR_WITH_POLICIES: u16 = 30;

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Choices {
    /// Run the scaler in the cluster, from this image [default: as a systemd service on a control plane]
    #[arg(long, value_name = "REPOSITORY[:TAG]")]
    image: Option<Image>,
    /// The control plane for the service, as ssh takes it [default: this machine if it is one, else root at the first]
    #[arg(long, value_name = "DESTINATION", conflicts_with = "image")]
    ssh: Option<String>,
    /// The program that the service runs [default: this one]
    #[arg(long, value_name = "FILE", conflicts_with = "image")]
    program: Option<PathBuf>,
    /// The URL that workers join [default: the one that they use today]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// Move cluster-autoscaler's groups to the agent, which replaces their servers
    #[arg(long)]
    agent: bool,
}

/// All that should be there.
pub struct Setup<'a> {
    choices: &'a Choices,
    installed: &'a Installed,
    cluster: &'a Discovery,
    server: Option<String>,
    values: Values<'a>,
    /// The CRDs and the chart's objects.
    scaler: Vec<Value>,
    /// They hold tokens, and are never printed.
    secrets: Vec<Value>,
    lease_policy: Vec<Value>,
    pools: FirstPools,
    notes: Vec<String>,
}

/// What of it is missing.
pub struct Changes<'a> {
    setup: &'a Setup<'a>,
    /// Each with `create` or `update`.
    objects: Vec<(&'static str, &'a Value)>,
    service: Option<Service<'a>>,
    to_stop: Option<&'a Autoscaler>,
    notes: Vec<String>,
}

impl<'a> Setup<'a> {
    pub async fn new(
        program: &clap::Command,
        choices: &'a Choices,
        installed: &'a Installed,
        cluster: &'a Discovery,
    ) -> Result<Self> {
        require_no_rival(installed)?;
        let server = choices.server.clone().or_else(|| cluster.server());
        let mut pools =
            FirstPools::choose(program, installed, cluster, server.as_deref(), choices.agent).await?;
        let token_secret = TokenSecret::choose(installed, cluster.project.token.expose_secret()).await?;
        let values = values(choices, installed, token_secret.name().to_owned())?;
        let (mut secrets, mut notes) = (std::mem::take(&mut pools.secrets), std::mem::take(&mut pools.notes));

        let mut rendered = values.render()?;
        if Version::find(&cluster.release).is_some_and(|version| version.minor < FIRST_MINOR_WITH_POLICIES) {
            rendered.retain(|object| !objects::is_policy(object));
            notes.push("before Kubernetes 1.30, no policy limits the Secrets that the scaler writes, or keeps a replaced autoscaler from the Lease".to_owned());
        }
        let (lease_policy, mut chart): (Vec<_>, Vec<_>) =
            rendered.into_iter().partition(chart::is_lease_policy);
        let account = Account { namespace: &installed.identity.namespace, name: RELEASE };
        if installed.is_left_to_helm() {
            chart.clear();
            notes.push(format!(
                "the scaler is the Helm release {}, so change it with `helm upgrade`",
                installed.release
            ));
        } else if values.image.is_some() {
            match token_secret {
                TokenSecret::New(secret) => secrets.push(secret),
                TokenSecret::Stored { name, has_another_token: true } => {
                    notes.push(token_stays(&format!("the Secret {}/{name}", account.namespace)));
                }
                TokenSecret::Stored { .. } => {}
            }
            if account.credentials(&installed.client).await?.is_some() {
                notes.push("if the scaler also runs as a service, run `systemctl disable --now slipway` there afterwards; flags that you added to its scaler.env are not carried over".to_owned());
            }
        } else {
            chart.push(account.token_secret());
        }
        notes.extend(pools.snapshot_command.iter().map(|command| {
            format!("there is no snapshot yet, so no server can be bought; build one with: {command}")
        }));
        let scaler = [input::documents(&crds_yaml()?)?, chart].concat();
        Ok(Self { choices, installed, cluster, server, values, scaler, secrets, lease_policy, pools, notes })
    }

    pub fn findings(&self) -> String {
        summary::findings(self.cluster, self.server.as_deref(), self.installed.autoscaler())
    }

    pub fn helm_values(&self) -> Result<String> {
        Ok(serde_saphyr::to_string(&self.values.for_helm()?)?)
    }

    /// For a tool that applies them, and with notes on what that leaves to do.
    pub fn manifests(&self) -> Result<(String, Vec<String>)> {
        let pools = [&self.pools.kept, &self.pools.created, &self.pools.moved_to_agent].into_iter().flatten();
        let pools: Vec<_> =
            pools.map(|pool| json!(NodePool::new(&pool.name_any(), pool.spec.clone()))).collect();
        let mut notes = self.notes.clone();
        notes.extend(self.secrets.iter().map(|secret| match objects::name(secret) {
            OWN_TOKEN_SECRET => format!(
                "the token is left out; store it with: kubectl -n {} create secret generic {OWN_TOKEN_SECRET} --from-literal=token=\"$HCLOUD_TOKEN\"",
                self.installed.identity.namespace
            ),
            _ => format!("the {} is left out; `slipway import` prints it", title(secret)),
        }));
        if self.values.image.is_none() {
            notes.push("the scaler itself would be a systemd service, which is no manifest; pass --image to get a Deployment".to_owned());
        }
        Ok((summary::yaml(self.scaler.iter().chain(&self.lease_policy).chain(&pools))?, notes))
    }

    /// Reads the cluster and the control plane, and changes nothing.
    pub async fn changes(&'a self) -> Result<Changes<'a>> {
        // Imported pools can buy servers today, and must not be turned into pools that cannot.
        if let Some(command) = self.pools.snapshot_command.as_ref().filter(|_| self.choices.agent) {
            bail!("there is no snapshot for the agent's servers yet; build one with: {command}");
        }
        let mut objects = Vec::new();
        for object in self.secrets.iter().chain(&self.scaler).chain(&self.lease_policy) {
            let effect = objects::effect(&self.installed.client, FIELD_MANAGER, object).await?;
            objects.extend(effect.map(|effect| (effect, object)));
        }
        let (mut service, mut notes) = (None, self.notes.clone());
        if self.values.image.is_none() {
            let settings = ServiceSettings {
                ssh: self.choices.ssh.as_deref(),
                program: self.choices.program.as_deref(),
                server: self.server.as_deref().context(NO_SERVER)?,
                extra_args: &self.values.extra_args,
            };
            let wanted = Service::prepare(self.installed, self.cluster, settings).await?;
            notes.extend(wanted.file_with_another_token().as_deref().map(token_stays));
            service = (!wanted.is_current().await?).then_some(wanted);
        }
        let to_stop = self.installed.autoscaler().filter(|autoscaler| !autoscaler.is_stopped());
        Ok(Changes { setup: self, objects, service, to_stop, notes })
    }
}

/// Two autoscalers with different Leases would both buy a server for each pod.
fn require_no_rival(installed: &Installed) -> Result<()> {
    if let Some(other) = installed.other_scalers.first().filter(|_| !installed.has_roles) {
        bail!(
            "Slipway is installed with another Lease; pass {other}, or install a second one with the chart"
        );
    }
    ensure!(
        !installed.release_is_taken(),
        "the release {RELEASE} is a scaler with another Lease; pass its --leader-elect-resource-name, or install a second one with the chart"
    );
    match (
        installed.autoscaler(),
        installed.autoscalers.iter().find(|other| other.is_for_hetzner() && !other.is_stopped()),
    ) {
        (Some(autoscaler), _) if !autoscaler.is_for_hetzner() => bail!(
            "the {} scales another cloud than Hetzner; change its image instead, as docs/migrating.md shows",
            title(&autoscaler.deployment)
        ),
        (None, Some(other)) => {
            let (namespace, lease) = other.lease();
            bail!(
                "the {} is an autoscaler with another Lease; to replace it, pass --namespace={namespace} --leader-elect-resource-name={lease}",
                title(&other.deployment)
            )
        }
        _ => Ok(()),
    }
}

/// What a Deployment that is there already has been given stays.
fn values<'a>(choices: &Choices, installed: &'a Installed, token_secret: String) -> Result<Values<'a>> {
    let deployment = installed.deployment.as_ref();
    let image_in_use = deployment
        .and_then(|it| text(&it["spec"]["template"]["spec"]["containers"][0]["image"]).parse().ok());
    let autoscaler = installed.autoscaler();
    let is_replaced =
        |old: &&Autoscaler| old.namespace() == installed.identity.namespace && old.account() != RELEASE;
    Ok(Values {
        identity: &installed.identity,
        image: choices.image.clone().or(image_in_use),
        token_secret,
        extra_args: match deployment {
            Some(deployment) => chart::extra_args(deployment)?,
            None => autoscaler.map(Autoscaler::scaler_flags).unwrap_or_default(),
        },
        replaced_account: autoscaler.filter(is_replaced).map(|old| old.account().to_owned()),
    })
}

/// The Secret from which a scaler in the cluster reads the Hetzner token.
enum TokenSecret {
    Stored { name: String, has_another_token: bool },
    New(Value),
}

impl TokenSecret {
    /// Someone who runs this again may do so with a token of their own, which the scaler should not get to keep.
    async fn choose(installed: &Installed, token: &str) -> Result<Self> {
        let namespace = Some(installed.identity.namespace.as_str());
        let mounted = installed
            .deployment
            .as_ref()
            .and_then(|it| it["spec"]["template"]["spec"]["volumes"][0]["secret"]["secretName"].as_str());
        for name in mounted.into_iter().chain([SHARED_TOKEN_SECRET, OWN_TOKEN_SECRET]) {
            let secret = objects::get(&installed.client, &reference("Secret", namespace, name)).await?;
            let stored =
                input::base64(text(&secret.unwrap_or_default()["data"]["token"])).unwrap_or_default();
            let has_another_token = stored.trim_ascii() != token.as_bytes();
            let is_the_scaler_s = Some(name) == mounted || name == OWN_TOKEN_SECRET;
            if !has_another_token || (is_the_scaler_s && !stored.is_empty()) {
                return Ok(Self::Stored { name: name.to_owned(), has_another_token });
            }
        }
        let mut new = reference("Secret", namespace, OWN_TOKEN_SECRET);
        new["data"]["token"] = json!(BASE64_STANDARD.encode(token));
        Ok(Self::New(new))
    }

    fn name(&self) -> &str {
        match self {
            Self::Stored { name, .. } => name,
            Self::New(secret) => objects::name(secret),
        }
    }
}

fn token_stays(place: &str) -> String {
    format!("the scaler keeps its Hetzner token, which is not this shell's; to replace it, edit {place}")
}

impl Changes<'_> {
    pub fn is_empty(&self) -> bool {
        let pools = &self.setup.pools;
        self.objects.is_empty()
            && self.service.is_none()
            && self.to_stop.is_none()
            && pools.created.is_empty()
            && pools.moved_to_agent.is_empty()
    }

    pub fn question(&self) -> &'static str {
        if self.to_stop.is_some() {
            "Replace cluster-autoscaler with Slipway?"
        } else {
            "Make these changes?"
        }
    }

    pub fn describe(&self) -> Result<String> {
        let (pools, notes) = (&self.setup.pools, &self.notes);
        let mut steps = summary::by_kind(&self.objects);
        steps.extend(self.service.iter().map(|service| {
            let token = if service.has_token() { "" } else { ", with the Hetzner token" };
            format!("install the systemd service slipway on {}{token}", service.host)
        }));
        steps.extend(
            self.to_stop.map(|old| format!("stop the {}, and adopt its servers", title(&old.deployment))),
        );
        steps.extend(
            pools.created.iter().map(|pool| format!("create the NodePool {}, shown above", pool.name_any())),
        );
        steps.extend(pools.moved_to_agent.iter().map(|pool| {
            format!(
                "move the NodePool {} to the agent, as shown above, which replaces its servers",
                pool.name_any()
            )
        }));
        let shown: Vec<_> =
            pools.created.iter().chain(&pools.moved_to_agent).map(|pool| json!(pool)).collect();
        Ok(summary::yaml(&shown)? + &summary::section("It will:", &steps) + &summary::section("Note:", notes))
    }

    pub async fn make(&self, progress: Progress) -> Result<()> {
        let Setup { installed, pools, .. } = self.setup;
        if let Some(service) = &self.service {
            service.copy_program().await?;
        }
        let restarts = self.service.is_some()
            || self.to_stop.is_some_and(Autoscaler::runs_slipway)
            || self.objects.iter().any(|(_, object)| object["kind"] == "Deployment");
        let earlier = Status::read(&installed.client, &installed.identity).await?.filter(|_| restarts);
        Progress::say("Applying the manifests");
        self.apply(|object| !chart::is_lease_policy(object)).await?;
        if let Some(service) = &self.service {
            service.start().await?;
        }
        self.await_pods(progress).await?;
        self.take_over(progress, earlier.as_ref()).await?;
        for pool in &pools.created {
            objects::apply(&installed.client, "slipway", &json!(pool)).await?;
        }
        for pool in &pools.moved_to_agent {
            objects::replace_spec(&installed.client, &json!(pool)).await?;
        }
        Ok(())
    }

    pub async fn await_pods(&self, progress: Progress) -> Result<()> {
        if let Some(deployment) = self.setup.scaler.iter().find(|object| object["kind"] == "Deployment") {
            progress.wait("the scaler's pods", async || self.unavailable(deployment).await).await?;
        }
        Ok(())
    }

    async fn apply(&self, is_due: impl Fn(&Value) -> bool) -> Result<()> {
        for (_, object) in self.objects.iter().filter(|(_, object)| is_due(object)) {
            objects::apply(&self.setup.installed.client, FIELD_MANAGER, object).await?;
        }
        Ok(())
    }

    async fn unavailable(&self, deployment: &Value) -> Result<Option<String>> {
        let Installed { client, identity, .. } = self.setup.installed;
        let stored = objects::get(client, deployment).await?.unwrap_or_default();
        let count = |field: &str| stored["status"][field].as_u64().unwrap_or_default();
        let is_rolled_out = stored["metadata"]["generation"] == count("observedGeneration")
            && count("updatedReplicas") == count("replicas")
            && count("availableReplicas") > 0;
        Ok((!is_rolled_out).then(|| {
            format!(
                "they are not ready; see `kubectl -n {} describe pods -l {}=slipway`",
                identity.namespace,
                chart::NAME_LABEL
            )
        }))
    }

    /// If the scaler then does not lead, cluster-autoscaler is started again, so that the cluster keeps one.
    async fn take_over(&self, progress: Progress, earlier: Option<&Status>) -> Result<()> {
        let client = &self.setup.installed.client;
        self.apply(chart::is_lease_policy).await?;
        if let Some(old) = self.to_stop {
            Progress::say(&format!("Stopping the {}", title(&old.deployment)));
            old.stop(client).await?;
        }
        let led = progress.wait("the scaler to lead", async || self.not_leading(earlier).await).await;
        if let Some(old) = self.to_stop.filter(|_| led.is_err()) {
            Progress::say(&format!("Starting the {} again", title(&old.deployment)));
            for object in &self.setup.lease_policy {
                objects::delete(client, object).await?;
            }
            old.give_back(client, true).await?;
        }
        led
    }

    /// The status of the `earlier` leader proves nothing. A new one also removes the read-only pools of that one's
    /// flags, which frees their names.
    async fn not_leading(&self, earlier: Option<&Status>) -> Result<Option<String>> {
        let installed = self.setup.installed;
        let reports = Status::read(&installed.client, &installed.identity)
            .await?
            .is_some_and(|status| status.is_current() && Some(&status) != earlier);
        let leads = reports && !installed.pools().await?.iter().any(is_from_flags);
        Ok((!leads).then(|| match &self.service {
            Some(service) => {
                format!("it has not taken the Lease; see `journalctl -u slipway` on {}", service.host)
            }
            None => "it has not taken the Lease; see its log".to_owned(),
        }))
    }
}
