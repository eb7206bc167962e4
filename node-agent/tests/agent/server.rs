//! A new server in a temporary folder, with a metadata service and a scaler of its own.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::mock::{Call, Mock, authority};

pub const MAC: &str = "86:00:00:2a:7d:e0";
pub const TOKEN: &str = "K10abc::abcdef.0123456789abcdef";
const BOOT_FILE: &str = "etc/slipway/boot.json";

pub struct Server {
    root: TempDir,
    pub metadata: Mock,
    pub scaler: Mock,
}

pub struct Outcome {
    pub succeeded: bool,
    pub output: String,
}

impl Server {
    pub fn new(scaler: impl FnMut(&Call) -> (u16, String) + Send + 'static) -> Self {
        let (ca, tls) = authority();
        let server = Self {
            root: TempDir::new().unwrap(),
            metadata: Mock::start(None, metadata),
            scaler: Mock::start(Some(tls), scaler),
        };
        let boot = json!({
            "version": 1, "machine": "workers-1", "ticket": "the-ticket", "scalers": [server.scaler.url], "ca": ca,
            "cloud": "hetzner", "timeoutSeconds": 120,
        });
        server.write(BOOT_FILE, &boot.to_string());
        server.write("unit", "ActiveState=active\nSubState=running\nNRestarts=0\n");
        fs::create_dir_all(server.path("sys/class/net")).unwrap();
        fs::create_dir(server.path("bin")).unwrap();
        for program in ["ip", "nmcli", "networkctl", "systemctl", "journalctl", "k3s"] {
            symlink(
                concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agent/programs.sh"),
                server.path("bin").join(program),
            )
            .unwrap();
        }
        server
    }

    pub fn set_boot(&self, key: &str, value: Value) {
        let mut boot: Value = serde_json::from_str(&self.read(BOOT_FILE)).unwrap();
        boot[key] = value;
        self.write(BOOT_FILE, &boot.to_string());
    }

    pub fn plug(&self, interface: &str, mac: &str) {
        self.write(&format!("sys/class/net/{interface}/operstate"), "up\n");
        self.write(&format!("sys/class/net/{interface}/address"), &format!("{mac}\n"));
    }

    pub fn agent(&self, subcommand: &str) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_slipway-agent"));
        command.env_clear().env("PATH", self.path("bin")).env("ROOT", self.root.path());
        // Only the unit sets it; a person's shell does not.
        command.envs((subcommand == "run").then_some(("SLIPWAY_METADATA_URL", &self.metadata.url)));
        let output = command.arg(subcommand).arg("--root").arg(self.root.path()).output().unwrap();
        Outcome {
            succeeded: output.status.success(),
            output: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        }
    }

    pub fn join(&self) {
        let outcome = self.agent("run");
        assert!(outcome.succeeded, "{}", outcome.output);
    }

    /// The output of a run that must fail.
    pub fn failure(&self, subcommand: &str) -> String {
        let outcome = self.agent(subcommand);
        assert!(!outcome.succeeded, "{}", outcome.output);
        outcome.output
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    pub fn mode(&self, path: &str) -> u32 {
        fs::metadata(self.path(path)).unwrap().permissions().mode() & 0o777
    }

    pub fn write(&self, path: &str, content: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    pub fn config(&self) -> Value {
        serde_saphyr::from_str(&self.read("etc/rancher/k3s/config.yaml")).unwrap()
    }
}

/// Both clouds' in one. Like EC2 with `HttpTokens=required`, it answers nothing without a token.
fn metadata(call: &Call) -> (u16, String) {
    let has = |header: &str| call.headers.iter().any(|line| line.starts_with(header));
    let networks = format!(
        "- {{ip: 10.0.1.7, mac_address: '{MAC}', network_id: 7, network_name: cluster, gateway: 10.0.0.1}}"
    );
    let body = match call.route.as_str() {
        "GET /hetzner/v1/metadata/instance-id" => "4711\n",
        "GET /hetzner/v1/metadata/private-networks" => &networks,
        "PUT /latest/api/token" if has("x-aws-ec2-metadata-token-ttl-seconds: ") => "session",
        route if route.contains(" /latest/") && !has("x-aws-ec2-metadata-token: session") => {
            return (401, String::new());
        }
        "GET /latest/meta-data/instance-id" => "i-0abc",
        "GET /latest/meta-data/local-ipv4" => "172.31.0.7",
        "GET /latest/meta-data/public-ipv4" => "192.0.2.7",
        _ => return (404, String::new()),
    };
    (200, body.to_owned())
}

/// A scaler's answer to anything, if it grants a k3s worker with these further fields.
pub fn granting(mut worker: Value, registered: bool) -> (u16, String) {
    worker["distribution"] = json!("k3s");
    worker["server"] = json!("https://control.invalid:6443");
    worker["token"] = json!(TOKEN);
    (
        200,
        json!({ "controlPlaneVersion": "v1.34.3+k3s1", "worker": worker, "registered": registered })
            .to_string(),
    )
}

pub fn refusing(status: u16, reason: &str, retry: bool) -> (u16, String) {
    (status, json!({ "reason": reason, "message": "no", "retry": retry }).to_string())
}
