//! User data for cloud-init and Ignition. Joining needs only that one file is written: no script runs.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};
use slipway_api::{NodePool, Problem};
use slipway_join::{BOOT_FILE_PATH, BootFile, File, Invalid, Secret};
use slipway_planner::ReasonCode;

use super::agent_spec::{agent_of, field, invalid};

/// The oldest that has all we use; every Ignition that knows Hetzner reads it.
const IGNITION_VERSION: &str = "3.3.0";
const HOST_NAME_FILE: &str = "/etc/hostname";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum UserDataFormat {
    CloudInit,
    Ignition,
}

impl UserDataFormat {
    pub fn of(pool: &NodePool) -> Result<Self, Problem> {
        let Some(name) = agent_of(pool).format else { return Ok(Self::CloudInit) };
        let known = [Self::CloudInit, Self::Ignition]
            .into_iter()
            .find(|format| format.name().eq_ignore_ascii_case(&name));
        known.ok_or_else(|| {
            Problem::invalid(field("format"), format!("{name:?} is neither cloud-init nor ignition"))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::CloudInit => "cloud-init",
            Self::Ignition => "ignition",
        }
    }
}

pub fn with_boot_file(pool: &NodePool, boot: &BootFile, ssh_keys: &[String]) -> Result<String, Problem> {
    boot.validate().map_err(|error| {
        let name = if error.field == "scalers" { "scalerURLs" } else { "privateInterface" };
        invalid(Invalid::new(name, error.problem))
    })?;
    let content = serde_json::to_string_pretty(boot).map_err(|error| unusable(&error.to_string()))? + "\n";
    let file = File { path: BOOT_FILE_PATH.to_owned(), mode: 0o600, content: Secret::new(content) };
    match UserDataFormat::of(pool)? {
        UserDataFormat::CloudInit => cloud_config(pool, &[file], &[]),
        UserDataFormat::Ignition => ignition(pool, file, &boot.machine, ssh_keys),
    }
}

pub fn require_size(user_data: &str, limit: usize) -> Result<(), Problem> {
    if user_data.len() <= limit {
        return Ok(());
    }
    let message = format!(
        "user data would be {} bytes, and the cloud takes {limit}; move files to {}, which has no such limit",
        user_data.len(),
        field("files")
    );
    Err(Problem::of(ReasonCode::UserDataTooLarge, field("extraUserData"), message))
}

/// Our files come first, because cloud-init stops at the first that it cannot write. Our commands come
/// last, on a machine that the pool's own have prepared.
pub fn cloud_config(pool: &NodePool, files: &[File], commands: &[Vec<String>]) -> Result<String, Problem> {
    let mut config = own_part(pool)?;
    if config.contains_key("ignition") {
        return Err(unusable("this is an Ignition config; set format: ignition"));
    }
    let entry = |file: &File| json!({ "path": file.path, "permissions": format!("{:04o}", file.mode), "content": file.content });
    put_files_first(list(&mut config, "write_files")?, files.iter().map(entry).collect())?;
    if !commands.is_empty() {
        list(&mut config, "runcmd")?.extend(commands.iter().map(|command| json!(command)));
    }
    let yaml = serde_saphyr::to_string(&config).map_err(|error| unusable(&error.to_string()))?;
    Ok(format!("#cloud-config\n{yaml}"))
}

/// Unlike cloud-init, Ignition takes neither the host name nor SSH keys from the cloud.
fn ignition(
    pool: &NodePool,
    boot_file: File,
    host_name: &str,
    ssh_keys: &[String],
) -> Result<String, Problem> {
    const SECTIONS: [&str; 5] = ["ignition", "kernelArguments", "passwd", "storage", "systemd"];
    let mut config = own_part(pool)?;
    if let Some(key) = config.keys().find(|key| !SECTIONS.contains(&key.as_str())) {
        return Err(unusable(&format!("an Ignition config has no {key:?}, only {}", SECTIONS.join(", "))));
    }
    section(&mut config, "ignition")?.entry("version").or_insert(IGNITION_VERSION.into());
    let entry = |file: File| {
        let source = format!("data:;base64,{}", STANDARD.encode(file.content.expose()));
        json!({ "path": file.path, "mode": file.mode, "overwrite": true, "contents": { "source": source } })
    };
    let files = list(section(&mut config, "storage")?, "files")?;
    put_files_first(files, vec![entry(boot_file)])?;
    if files.iter().all(|file| file["path"] != HOST_NAME_FILE) {
        let content = Secret::new(format!("{host_name}\n"));
        files.push(entry(File { path: HOST_NAME_FILE.to_owned(), mode: 0o644, content }));
    }
    if !ssh_keys.is_empty() {
        authorise_for_root(list(section(&mut config, "passwd")?, "users")?, ssh_keys)?;
    }
    Ok(Value::Object(config).to_string())
}

/// Ignition refuses a user or a key that is listed twice.
fn authorise_for_root(users: &mut Vec<Value>, ssh_keys: &[String]) -> Result<(), Problem> {
    if users.iter().all(|user| user["name"] != "root") {
        users.push(json!({ "name": "root" }));
    }
    for root in users.iter_mut().filter(|user| user["name"] == "root").filter_map(Value::as_object_mut) {
        let authorised = list(root, "sshAuthorizedKeys")?;
        for key in ssh_keys.iter().map(|key| Value::from(key.trim())) {
            if !authorised.contains(&key) {
                authorised.push(key);
            }
        }
    }
    Ok(())
}

fn put_files_first(theirs: &mut Vec<Value>, ours: Vec<Value>) -> Result<(), Problem> {
    if let Some(clash) = ours.iter().find(|file| theirs.iter().any(|other| other["path"] == file["path"])) {
        return Err(unusable(&format!("Slipway writes {} itself; remove it", clash["path"])));
    }
    theirs.splice(..0, ours);
    Ok(())
}

fn own_part(pool: &NodePool) -> Result<Map<String, Value>, Problem> {
    match agent_of(pool).extra_user_data {
        None => Ok(Map::new()),
        Some(Value::Object(config)) => Ok(config),
        Some(_) => Err(unusable("write it as an object, not as text")),
    }
}

fn section<'a>(parent: &'a mut Map<String, Value>, key: &str) -> Result<&'a mut Map<String, Value>, Problem> {
    parent
        .entry(key)
        .or_insert(json!({}))
        .as_object_mut()
        .ok_or_else(|| unusable(&format!("{key} must be an object")))
}

fn list<'a>(parent: &'a mut Map<String, Value>, key: &str) -> Result<&'a mut Vec<Value>, Problem> {
    parent
        .entry(key)
        .or_insert(json!([]))
        .as_array_mut()
        .ok_or_else(|| unusable(&format!("{key} must be a list")))
}

fn unusable(message: &str) -> Problem {
    Problem::invalid(field("extraUserData"), message)
}
