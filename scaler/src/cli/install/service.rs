//! The scaler as a systemd service on a control plane, for clusters with no registry to pull it from.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use slipway_api::Identity;
use slipway_join::Distribution;
use slipway_providers::SurveyedServer;

use super::account::{Account, Credentials};
use super::chart::{self, RELEASE};
use super::discovery::{Discovery, address_of};
use super::host::Host;
use super::installed::Installed;
use super::progress::Progress;

const PROGRAM: &str = "usr/local/bin/slipway";
const UNIT: &str = "etc/systemd/system/slipway.service";
const FOLDER: &str = "etc/slipway";
const KUBECONFIG: &str = "etc/slipway/kubeconfig";
const TOKEN: &str = "etc/slipway/hcloud-token";
const FLAGS: &str = "etc/slipway/scaler.env";
const JOIN_PORT: u16 = 9443;
const NO_HOST: &str = "with no --image, the scaler runs on a control plane";
const WAYS_OUT: &str =
    "run this command there, pass --ssh with a destination that reaches it, or pass --image";

pub(super) struct Service<'a> {
    pub host: Host,
    installed: &'a Installed,
    /// What the host said of itself, in the words of `ip`, `sha256sum`, `systemctl` and the flags' file.
    state: String,
    program: Vec<u8>,
    has_program: bool,
    api_server: String,
    token: SecretString,
    flags: String,
}

pub(super) struct ServiceSettings<'a> {
    pub ssh: Option<&'a str>,
    pub program: Option<&'a Path>,
    /// The URL that workers join.
    pub server: &'a str,
    pub extra_args: &'a [String],
}

impl<'a> Service<'a> {
    /// Looks at the host, and changes nothing.
    pub async fn prepare(
        installed: &'a Installed,
        cluster: &Discovery,
        settings: ServiceSettings<'_>,
    ) -> Result<Self> {
        let host = match settings.ssh {
            Some(destination) => Host::Ssh(destination.to_owned()),
            None => choose_host(installed, cluster)
                .with_context(|| format!("{NO_HOST}, and none was found; {WAYS_OUT}"))?,
        };
        let inspect = format!(
            "ip -o address
            sha256sum {PROGRAM} {UNIT} {KUBECONFIG} {TOKEN} 2>/dev/null || true
            systemctl is-enabled slipway 2>/dev/null || true
            systemctl is-active slipway || true
            grep ^SLIPWAY_FLAGS= {FLAGS} 2>/dev/null || true"
        );
        let state = host.run(&inspect, &[]).await.with_context(|| format!("{NO_HOST}; {WAYS_OUT}"))?;
        let (server, address) = join_address(cluster, &state)
            .with_context(|| format!("{host} is no server on this cluster's network; {WAYS_OUT}"))?;
        let program = match settings.program {
            Some(path) => path.to_owned(),
            None => program_for(server.size.architecture)?,
        };
        let program = tokio::fs::read(&program).await.with_context(|| {
            let (path, architecture) = (program.display(), server.size.architecture);
            format!(
                "cannot read {path}; `make install` builds the program for {architecture}, or pass --program"
            )
        })?;
        let service = Self {
            has_program: lists(&state, PROGRAM, &program),
            program,
            api_server: match cluster.distribution {
                Distribution::Rke2 => settings.server.replace(":9345", ":6443"),
                _ => settings.server.to_owned(),
            },
            token: cluster.project.token.clone(),
            flags: flags(&installed.identity, SocketAddr::new(address, JOIN_PORT), settings.extra_args),
            host,
            installed,
            state,
        };
        let is_own = service.stored_flags().is_none_or(|flags| is_for(flags, &installed.identity));
        ensure!(is_own, "{} runs a scaler with another Lease; choose another host with --ssh", service.host);
        Ok(service)
    }

    fn account(&self) -> Account<'_> {
        Account { namespace: &self.installed.identity.namespace, name: RELEASE }
    }

    fn stored_flags(&self) -> Option<&str> {
        self.state.lines().find_map(|line| line.strip_prefix("SLIPWAY_FLAGS="))
    }

    pub fn has_token(&self) -> bool {
        self.state.contains(&format!("  {TOKEN}\n")) && !lists(&self.state, TOKEN, b"")
    }

    pub fn file_with_another_token(&self) -> Option<String> {
        let holds =
            |end| lists(&self.state, TOKEN, format!("{}{end}", self.token.expose_secret()).as_bytes());
        (self.has_token() && !holds("") && !holds("\n")).then(|| format!("/{TOKEN} on {}", self.host))
    }

    /// Each with its mode and content. The token and the flags are the user's to edit, so they are written only once.
    fn outdated_files(&self, credentials: &Credentials) -> Result<Vec<(&'static str, &'static str, String)>> {
        let mut files = vec![
            (UNIT, "644", include_str!("slipway.service").to_owned()),
            (KUBECONFIG, "600", self.account().kubeconfig(&self.api_server, credentials)?),
        ];
        files.retain(|(path, _, content)| !lists(&self.state, path, content.as_bytes()));
        files.extend((!self.has_token()).then(|| (TOKEN, "600", self.token.expose_secret().to_owned())));
        files.extend(
            self.stored_flags().is_none().then(|| (FLAGS, "644", format!("SLIPWAY_FLAGS={}\n", self.flags))),
        );
        Ok(files)
    }

    pub async fn is_current(&self) -> Result<bool> {
        let Some(credentials) = self.account().credentials(&self.installed.client).await? else {
            return Ok(false);
        };
        let runs = ["enabled", "active"].iter().all(|word| self.state.lines().any(|line| line == *word));
        Ok(runs && self.has_program && self.outdated_files(&credentials)?.is_empty())
    }

    /// The program must run there before it takes the place of one that does.
    pub async fn copy_program(&self) -> Result<()> {
        if self.has_program {
            return Ok(());
        }
        Progress::say(&format!("Copying the program to {}", self.host));
        let script = format!(
            "trap 'rm -f {PROGRAM}.new' EXIT
            mkdir -p \"$(dirname {PROGRAM})\"
            cat >{PROGRAM}.new
            chmod 755 {PROGRAM}.new
            {PROGRAM}.new --version
            mv {PROGRAM}.new {PROGRAM}"
        );
        let copied = self.host.run(&script, &self.program).await;
        copied.map(drop).context("the program does not run there; `make install` builds a static one")
    }

    pub async fn start(&self) -> Result<()> {
        Progress::say(&format!("Starting the service on {}", self.host));
        let credentials = self.account().await_credentials(&self.installed.client).await?;
        let mut script = format!(
            "id slipway >/dev/null 2>&1 || useradd --system --no-create-home slipway
            install -d -m 755 {FOLDER} \"$(dirname {UNIT})\"
            umask 077\n"
        );
        for (path, mode, content) in self.outdated_files(&credentials)? {
            script += &format!("printf %s {} >{path}\nchmod {mode} {path}\n", shlex::try_quote(&content)?);
        }
        script += &format!(
            "chown slipway {TOKEN}\nsystemctl daemon-reload\nsystemctl enable slipway\nsystemctl restart slipway\n"
        );
        self.host.run("sh -e", script.as_bytes()).await.map(drop)
    }
}

/// Whether `sha256sum` has found this content there.
fn lists(state: &str, path: &str, content: &[u8]) -> bool {
    state.contains(&format!("{}  {path}\n", hex::encode(Sha256::digest(content))))
}

/// The control plane that runs it already, or else this machine if it is one, or else the first.
fn choose_host(installed: &Installed, cluster: &Discovery) -> Option<Host> {
    let urls = installed.status.iter().flat_map(|status| &status.join_urls);
    let in_use: Vec<_> = urls.filter_map(|url| address_of(url)).collect();
    let hosts = cluster.control_planes.iter().filter_map(|each| {
        Some((each.server.addresses().any(|address| in_use.contains(&address)), Host::of(&each.server)?))
    });
    hosts.min_by_key(|(runs_it, host)| (!runs_it, *host != Host::Local)).map(|(_, host)| host)
}

/// The server that has these interfaces, and the address at which new servers reach it.
fn join_address<'a>(cluster: &'a Discovery, interfaces: &str) -> Option<(&'a SurveyedServer, IpAddr)> {
    cluster.project.servers.iter().find_map(|server| {
        let address = match cluster.network() {
            Some(network) => server.networks.iter().find(|(name, _)| name == network)?.1,
            None => server.addresses().next()?,
        };
        interfaces.contains(&format!(" {address}/")).then_some((server, address))
    })
}

/// This program or, for another architecture, the one beside it that is named as in a release.
fn program_for(architecture: &str) -> Result<PathBuf> {
    let own = std::env::current_exe()?;
    Ok(match (std::env::consts::ARCH, architecture) {
        ("x86_64", "amd64") | ("aarch64", "arm64") => own,
        _ => own.with_file_name(format!("slipway-linux-{architecture}")),
    })
}

fn flags(identity: &Identity, join: SocketAddr, extra_args: &[String]) -> String {
    let own = [
        format!("--join-listen={join} --join-url=https://{join}"),
        format!("--namespace={} --leader-elect-resource-name={}", identity.namespace, identity.lease),
        format!("--status-config-map-name={}", chart::status_config_map(identity)),
    ];
    [&own[..], extra_args].concat().join(" ")
}

fn is_for(flags: &str, identity: &Identity) -> bool {
    let value = |flag, default| {
        let words = flags.split([' ', '"', '\'', '=', '\n']).filter(|word| !word.is_empty());
        words.skip_while(|word| *word != flag).nth(1).unwrap_or(default)
    };
    value("--namespace", "kube-system") == identity.namespace
        && value("--leader-elect-resource-name", "cluster-autoscaler") == identity.lease
}

/// Whether this machine has a service at all, which it can tell without being root.
pub(super) fn is_on_this_machine() -> bool {
    Path::new(&std::env::var_os("SLIPWAY_ROOT").unwrap_or("/".into())).join(FOLDER).exists()
}

/// A service is this scaler's if it has its Lease, and a kubeconfig with this `proof` of the cluster in it.
pub(super) async fn runs_on(host: &Host, identity: &Identity, proof: &str) -> Result<bool> {
    let script = format!(
        "if grep -qsFf - {KUBECONFIG}; then echo own-cluster; grep -s ^SLIPWAY_FLAGS= {FLAGS} || true; fi"
    );
    let said = host.run(&script, proof.as_bytes()).await?;
    Ok(said.split_once("own-cluster").is_some_and(|(_, flags)| is_for(flags, identity)))
}

pub(super) async fn remove(host: &Host) -> Result<()> {
    let script = format!(
        "[ ! -e {UNIT} ] || systemctl disable --now slipway
        rm -rf {UNIT} {PROGRAM} {FOLDER}
        systemctl daemon-reload
        if id slipway >/dev/null 2>&1; then userdel slipway; fi"
    );
    host.run(&script, &[]).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_s_lease_is_read_however_its_flags_are_written() {
        let (usual, blue) = (("kube-system", "cluster-autoscaler"), ("infra", "blue"));
        for (flags, owner) in [
            ("--join-url=https://10.0.0.2:9443", usual),
            ("--namespace=infra --leader-elect-resource-name=blue\n", blue),
            ("'--namespace infra  --leader-elect-resource-name blue'", blue),
        ] {
            for scaler in [usual, blue] {
                assert_eq!(is_for(flags, &Identity::new(String::new(), scaler.0, scaler.1)), scaler == owner);
            }
        }
    }
}
