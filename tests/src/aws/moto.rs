//! moto, the AWS stand-in. One process serves every lab of this process, each as an account of its own.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::sync::OnceCell;

use super::REGION;
use super::xml::Xml;
use crate::process::Process;
use crate::{scratch, tools, wait};

/// An AMI that every account starts with. moto cannot be told the architecture of one made later.
pub struct Ami {
    pub id: &'static str,
    pub architecture: &'static str,
    pub created: &'static str,
    pub owner: Option<&'static str>,
}

/// For each architecture: an old one, the right one, and a stranger's that is newer still.
pub const AMIS: [Ami; 6] = [
    Ami { id: "ami-0a000001", architecture: "x86_64", created: "2026-01-01", owner: None },
    Ami { id: "ami-0a000002", architecture: "x86_64", created: "2026-06-01", owner: None },
    Ami { id: "ami-0a000003", architecture: "x86_64", created: "2026-09-01", owner: Some("999999999999") },
    Ami { id: "ami-0b000001", architecture: "arm64", created: "2026-01-01", owner: None },
    Ami { id: "ami-0b000002", architecture: "arm64", created: "2026-06-01", owner: None },
    Ami { id: "ami-0b000003", architecture: "arm64", created: "2026-09-01", owner: Some("999999999999") },
];

pub struct Moto {
    url: &'static str,
    account: String,
    client: reqwest::Client,
}

impl Moto {
    pub async fn new_account() -> Result<Self> {
        static SERVER: OnceCell<(String, Process)> = OnceCell::const_new();
        let (url, _) = SERVER.get_or_try_init(start).await?;
        let account = format!("1{:011}", rand::random::<u32>());
        Ok(Self { url, account, client: tools::http_client().pool_max_idle_per_host(0).build()? })
    }

    pub async fn forward(&self, service: &str, form: Vec<u8>) -> Result<(u16, Xml)> {
        // moto reads the service and the region from this header, and checks nothing.
        let scope =
            format!("AWS4-HMAC-SHA256 Credential=lab/20260101/{REGION}/{service}/aws4_request, Signature=0");
        let request = (self.client.post(self.url).body(form))
            .header("authorization", scope)
            .header("x-moto-account-id", &self.account)
            .header("content-type", "application/x-www-form-urlencoded");
        let reply = request.send().await?;
        Ok((reply.status().as_u16(), Xml(reply.text().await?)))
    }

    pub async fn call(&self, service: &str, action: &str, parameters: &[(&str, &str)]) -> Result<Xml> {
        let version = if service == "ec2" { "2016-11-15" } else { "2011-01-01" };
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", action), ("Version", version)])
            .extend_pairs(parameters)
            .finish();
        let (status, reply) = self.forward(service, form.into()).await?;
        ensure!(status == 200, "moto answers {action} with {status}: {}", reply.0);
        Ok(reply)
    }
}

async fn start() -> Result<(String, Process)> {
    let (directory, port) = (scratch::directory("moto")?, scratch::free_port()?);
    let amis = AMIS.map(|ami| {
        json!({
            "ami_id": ami.id, "name": ami.id, "architecture": ami.architecture, "owner_id": ami.owner,
            "creation_date": format!("{}T00:00:00.000Z", ami.created), "public": ami.owner.is_some(),
            "root_device_type": "ebs", "root_device_name": "/dev/xvda", "virtualization_type": "hvm",
        })
    });
    std::fs::write(directory.join("amis.json"), json!(amis).to_string())?;
    let mut command = Command::new(tools::python()?);
    command.args(["-m", "moto.server", "--host", "127.0.0.1", "--port", &port.to_string()]);
    command.env_clear().env("MOTO_AMIS_PATH", directory.join("amis.json")).envs([
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("MOTO_ENABLE_AMI_VALIDATION", "true"),
        ("MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION", "true"),
    ]);
    let process = Process::spawn(command, &directory.join("log"))?;
    wait::until("moto listens", async || {
        ensure!(
            tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok(),
            "it says {}",
            process.log()
        );
        Ok(())
    })
    .await?;
    Ok((format!("http://127.0.0.1:{port}/"), process))
}
