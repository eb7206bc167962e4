//! The `slipway` program in the lab.

use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;

use super::Lab;
use crate::process::{Process, last_lines, read_log};
use crate::{scratch, tools, wait};

pub const NAMESPACE: &str = "kube-system";
pub const LEASE: &str = "cluster-autoscaler";

/// How to run `slipway`: by default against the lab's cluster and Hetzner project, and nothing else.
#[derive(Clone)]
pub struct Launch {
    program: PathBuf,
    /// What a replica is started with, before the flags.
    opening: Vec<String>,
    flags: Vec<(String, String)>,
    environment: Vec<(String, String)>,
    scalers: Arc<Mutex<Vec<Scaler>>>,
}

impl Lab {
    pub fn scaler(&self) -> Result<Launch> {
        let launch = Launch {
            program: tools::built("slipway")?,
            opening: vec!["run".to_owned()],
            flags: Vec::new(),
            environment: Vec::new(),
            scalers: self.scalers.clone(),
        };
        Ok(launch
            .flag("kubeconfig", self.scaler_kubeconfig.display())
            .flag("namespace", NAMESPACE)
            .flag("leader-elect-resource-name", LEASE)
            .env("HCLOUD_TOKEN", self.hetzner.token())
            .env("HCLOUD_ENDPOINT", self.hetzner.endpoint())
            .env("AWS_EC2_METADATA_DISABLED", "true"))
    }

    /// With the same rights, but not slowed by the proxy, which then sees none of its calls.
    pub fn scaler_without_proxy(&self) -> Result<Launch> {
        let kubeconfig = self.scaler_kubeconfig.with_file_name("direct");
        std::fs::write(&kubeconfig, self.scaler_kubeconfig_without_proxy()?)?;
        Ok(self.scaler()?.flag("kubeconfig", kubeconfig.display()))
    }

    pub fn scaler_kubeconfig_without_proxy(&self) -> Result<String> {
        Ok(std::fs::read_to_string(&self.scaler_kubeconfig)?.replace(self.proxy.url(), &self.plane.url()))
    }

    /// The program as an administrator runs it.
    pub fn administrator(&self) -> Result<Launch> {
        Ok(self.scaler()?.flag("kubeconfig", self.plane.kubeconfig().display()))
    }

    /// Starts a lone scaler again if it has ended, and spares it the wait for its old Lease to run out.
    /// A short Lease would do that too, but a busy machine could not keep it.
    pub async fn revive(&self, scaler: &Scaler) -> Result<()> {
        if scaler.is_running() {
            return Ok(());
        }
        ensure!(!scaler.has_crashed(), "the scaler has crashed");
        self.api.erase("Lease", |lease| lease.name() == LEASE).await?;
        scaler.spawn()
    }

    pub async fn start_scaler(&self) -> Result<Scaler> {
        self.scaler()?.start().await
    }
}

impl Launch {
    /// Sets `--name=value`, in place of any earlier value.
    pub fn flag(self, name: &str, value: impl ToString) -> Self {
        self.without_flag(name).repeat_flag(name, value)
    }

    pub fn repeat_flag(mut self, name: &str, value: impl ToString) -> Self {
        self.flags.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn without_flag(mut self, name: &str) -> Self {
        self.flags.retain(|(known, _)| known != name);
        self
    }

    /// Runs this program in place of the workspace's own build.
    pub fn program(self, program: PathBuf) -> Self {
        Self { program, ..self }
    }

    /// Starts replicas with these arguments in place of `run`.
    pub fn started_with(self, arguments: &[String]) -> Self {
        Self { opening: arguments.to_vec(), ..self }
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.environment.push((name.to_owned(), value.to_string()));
        self
    }

    /// Runs a command such as `["status", "-o", "json"]` to its end.
    pub async fn output(&self, arguments: &[&str]) -> Result<Output> {
        Ok(tokio::process::Command::from(self.command(arguments)).kill_on_drop(true).output().await?)
    }

    /// Starts a command that keeps running, such as `["status", "--watch"]`.
    pub fn spawn(&self, arguments: &[&str]) -> Result<Process> {
        Process::spawn(self.command(arguments), &scratch::directory("command")?.join("log"))
    }

    /// What a command prints, if it exits with 0.
    pub async fn succeeds(&self, arguments: &[&str]) -> Result<String> {
        let Output { status, stdout, stderr } = self.output(arguments).await?;
        let stdout = String::from_utf8(stdout)?;
        ensure!(status.success(), "{arguments:?}: {status}\n{stdout}{}", String::from_utf8_lossy(&stderr));
        Ok(stdout)
    }

    /// Starts `slipway run` and waits until it listens. It runs until it is stopped or the lab ends.
    pub async fn start(self) -> Result<Scaler> {
        let [scaler] = self.start_replicas().await?;
        Ok(scaler)
    }

    /// Starts replicas one after another. Agents are given the addresses of all.
    pub async fn start_replicas<const N: usize>(self) -> Result<[Scaler; N]> {
        let ports = (0..N).map(|_| scratch::free_port()).collect::<Result<Vec<_>>>()?;
        let urls = ports.iter().map(|port| format!("https://127.0.0.1:{port}"));
        let launch = urls.fold(self, |launch, url| launch.repeat_flag("join-url", url));
        let mut replicas = Vec::new();
        for port in ports {
            replicas.push(launch.clone().start_on(port).await?);
        }
        Ok(std::array::from_fn(|index| replicas[index].clone()))
    }

    async fn start_on(self, join_port: u16) -> Result<Scaler> {
        let address = format!("127.0.0.1:{}", scratch::free_port()?);
        let scalers = self.scalers.clone();
        let launch = self.flag("address", &address).flag("join-listen", format!("127.0.0.1:{join_port}"));
        let scaler = Scaler(Arc::new(Replica {
            // A list that held itself would never be dropped.
            launch: Launch { scalers: Arc::default(), ..launch },
            log: scratch::directory("scaler")?.join("log"),
            address,
            join_port,
            process: Mutex::default(),
        }));
        scalers.lock().unwrap().push(scaler.clone());
        scaler.restart().await?;
        Ok(scaler)
    }

    fn command(&self, arguments: &[impl AsRef<std::ffi::OsStr>]) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(std::env::var("RUST_LOG").map(|level| ("RUST_LOG", level)));
        command.envs(self.environment.iter().cloned()).args(arguments);
        command.args(self.flags.iter().map(|(name, value)| format!("--{name}={value}")));
        command
    }
}

/// One replica of the scaler, across its restarts.
#[derive(Clone)]
pub struct Scaler(Arc<Replica>);

struct Replica {
    launch: Launch,
    log: PathBuf,
    address: String,
    join_port: u16,
    process: Mutex<Option<Process>>,
}

impl Scaler {
    /// Kills the process if it runs, starts another on the same ports, and waits until that listens.
    pub async fn restart(&self) -> Result<()> {
        self.spawn()?;
        let listening = wait::until("the scaler listens", async || {
            if self.is_running() {
                tokio::net::TcpStream::connect(&self.0.address).await?;
            }
            Ok(())
        });
        listening.await?;
        ensure!(self.is_running(), "the scaler ended:\n{}", last_lines(&self.log(), 20));
        Ok(())
    }

    pub async fn await_death(&self) -> Result<()> {
        wait::until("the scaler has ended", async || {
            ensure!(!self.is_running());
            Ok(())
        })
        .await
    }

    fn spawn(&self) -> Result<()> {
        self.kill();
        *self.0.process.lock().unwrap() =
            Some(Process::spawn(self.0.launch.command(&self.0.launch.opening), &self.0.log)?);
        Ok(())
    }

    /// Ends the process with SIGKILL. It can be called from a fault's hook.
    pub fn kill(&self) {
        self.0.process.lock().unwrap().take();
    }

    /// Sends SIGTERM and waits for a clean exit.
    pub async fn stop(&self) -> Result<()> {
        let Some(process) = self.0.process.lock().unwrap().take() else { return Ok(()) };
        process.signal(Signal::SIGTERM);
        let status = process.exited().await;
        ensure!(status.success(), "on SIGTERM the scaler ended with {status}");
        Ok(())
    }

    /// Such as SIGSTOP. It can be called from a fault's hook.
    pub fn signal(&self, signal: Signal) {
        self.0.process.lock().unwrap().iter().for_each(|process| process.signal(signal));
    }

    pub fn is_running(&self) -> bool {
        self.0.process.lock().unwrap().as_ref().is_some_and(|process| process.status().is_none())
    }

    /// Whether it has ended by a panic or an abort, which no test asks for.
    pub(super) fn has_crashed(&self) -> bool {
        let status = self.0.process.lock().unwrap().as_ref().and_then(Process::status);
        status.is_some_and(|status| matches!(status.code(), None | Some(101)))
    }

    pub fn process_id(&self) -> Option<u32> {
        self.0.process.lock().unwrap().as_ref().map(Process::id)
    }

    pub fn join_port(&self) -> u16 {
        self.0.join_port
    }

    /// The body of a page such as `/metrics`.
    pub async fn get(&self, path: &str) -> Result<String> {
        let response =
            tools::http_client().build()?.get(format!("http://{}{path}", self.0.address)).send().await?;
        Ok(response.error_for_status()?.text().await?)
    }

    /// All that it has logged, in every run.
    pub fn log(&self) -> String {
        read_log(&self.0.log)
    }
}
