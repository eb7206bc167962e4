//! Finds, in user data that installs k3s or RKE2, the settings that the agent would need.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::Value;
use slipway_api::{NodePool, input};
use slipway_join::encoding;

use super::imported::{Import, text_of};
use super::registries;
use super::shell::{self, Script};
use super::worker::WorkerImport;

const MAX_UNZIPPED_BYTES: usize = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct CloudConfig {
    write_files: Vec<WrittenFile>,
    runcmd: Vec<Value>,
    resolv_conf: Resolver,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenFile {
    path: String,
    content: String,
    encoding: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resolver {
    nameservers: Vec<String>,
}

/// All that the user data would do.
#[derive(Default)]
struct UserDataEffects {
    files: BTreeMap<String, String>,
    commands: Vec<Vec<String>>,
    nameservers: Vec<String>,
    other_modules: Vec<String>,
}

/// Makes the pool join through the agent as its user data would have joined it, without the token.
pub(super) fn convert(
    user_data: &str,
    pool: &mut NodePool,
    namespace: &str,
    import: &mut Import,
) -> Result<()> {
    let mut boot = UserDataEffects::default();
    for part in parts(user_data)? {
        boot.add(&part)?;
    }
    let mut settings = boot.take_configuration();
    settings.extend(boot.commands.iter().flat_map(|command| install_settings(command)));
    let (name, loads_policy) = (pool.name_any(), boot.loads_selinux_policy());
    pool.spec.boot.user_data = None;

    let mut worker = WorkerImport::new(&mut pool.spec, &mut boot.files);
    settings.iter().for_each(|(key, value)| worker.set(key, value));
    worker.agent.nameservers = boot.nameservers;
    ensure!(
        worker.agent.server.is_some(),
        "its user data names no k3s or RKE2 server to join; import it without --agent"
    );
    if let Some(note) = selinux_note(worker.agent.selinux, loads_policy) {
        import.note(format!("{name}: {note}; docs/migrating.md names the workloads that this affects"));
    }
    worker.finish().iter().for_each(|note| import.note(format!("{name}: {note}")));

    let registries = boot.files.extract_if(.., |path, _| path.ends_with("/registries.yaml")).last();
    if let (Some((path, text)), Some(agent)) = (registries, &mut pool.spec.boot.agent) {
        agent.registries = registries::convert(&text, &name, namespace, import).context(path)?;
    }
    let left = [("files", boot.files.into_keys().collect()), ("cloud-init modules", boot.other_modules)];
    for (what, names) in left.into_iter().filter(|(_, names): &(_, Vec<String>)| !names.is_empty()) {
        import.note(format!("{name}: these {what} are not carried over: {}", names.join(", ")));
    }
    import.note("no command of the user data is carried over; add what you still need to spec.boot.agent.extraUserData");
    Ok(())
}

fn selinux_note(confined: Option<bool>, loads_policy: bool) -> Option<&'static str> {
    match confined {
        Some(false) => None,
        _ if loads_policy => Some(
            "its user data loads SELinux rules, which are not carried over: \
             build them into the image, or set spec.boot.agent.selinux to false",
        ),
        Some(true) => None,
        None => Some(
            "its user data does not turn SELinux on, but MicroOS and Leap Micro images do: \
             to keep containers unconfined, set spec.boot.agent.selinux to false",
        ),
    }
}

/// cloud-init undoes base64, then gzip, then MIME.
fn parts(user_data: &str) -> Result<Vec<String>> {
    let bytes = input::base64(user_data).unwrap_or_else(|_| user_data.into());
    let text = input::text(&input::gunzip(bytes, MAX_UNZIPPED_BYTES)?).context("its user data")?;
    let first_header = text.trim_start().split(':').next().unwrap_or_default();
    if !["content-type", "mime-version"].iter().any(|header| first_header.eq_ignore_ascii_case(header)) {
        return Ok(vec![text]);
    }
    let mail =
        mailparse::parse_mail(text.trim_start().as_bytes()).context("its user data is malformed MIME")?;
    let leaves = mail.parts().filter(|part| part.subparts.is_empty());
    leaves.map(|part| input::text(&input::gunzip(part.get_body_raw()?, MAX_UNZIPPED_BYTES)?)).collect()
}

impl UserDataEffects {
    fn add(&mut self, part: &str) -> Result<()> {
        if part.trim_start().starts_with("#!") {
            self.run(part);
            return Ok(());
        }
        let config = input::decode::<CloudConfig>(input::document(part)?).context("its cloud-config")?;
        self.other_modules.extend(config.unknown_keys.into_iter().filter(|key| !key.contains('.')));
        self.nameservers.extend(config.value.resolv_conf.nameservers);
        for file in config.value.write_files {
            let text = file.text().with_context(|| file.path.clone())?;
            if text.starts_with("#!") || file.path.ends_with(".sh") {
                self.run(&text);
            }
            self.files.insert(file.path, text);
        }
        for command in config.value.runcmd {
            match command {
                Value::Array(words) => words.iter().for_each(|word| self.run(&text_of(word))),
                line => self.run(&text_of(&line)),
            }
        }
        Ok(())
    }

    fn run(&mut self, script: &str) {
        let Script { commands, files } = Script::read(script);
        self.commands.extend(commands);
        self.files.extend(files);
    }

    fn loads_selinux_policy(&self) -> bool {
        let mut programs = self.commands.iter().flatten().filter_map(|word| word.rsplit('/').next());
        programs.any(|program| ["semodule", "semanage", "setsebool"].contains(&program))
            || self.files.keys().any(|path| path.ends_with(".te") || path.ends_with(".cil"))
    }

    /// The entries of `config.yaml` and its drop-ins, in the order in which they count.
    fn take_configuration(&mut self) -> Vec<(String, Value)> {
        let is_configuration = |path: &str| {
            path == "/tmp/config.yaml" || (path.starts_with("/etc/rancher/") && path.contains("/config.yaml"))
        };
        let mut entries = Vec::new();
        self.files.retain(|path, text| match is_configuration(path).then(|| input::document(text)) {
            Some(Ok(Value::Object(config))) => {
                entries.extend(
                    config.into_iter().map(|(key, value)| (key.trim_end_matches('+').to_owned(), value)),
                );
                false
            }
            _ => true,
        });
        entries
    }
}

impl WrittenFile {
    fn text(&self) -> Result<String> {
        let is_encoded = ["b64", "base64"].iter().any(|name| self.encoding.to_lowercase().contains(name));
        let bytes = if is_encoded { input::base64(&self.content)? } else { self.content.clone().into() };
        Ok(encoding::decode(&input::gunzip(bytes, MAX_UNZIPPED_BYTES)?).lossy())
    }
}

/// The flags and variables of a command that installs or starts a worker.
fn install_settings(command: &[String]) -> Vec<(String, Value)> {
    let variable = |name: &str| command.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    let server = variable("K3S_URL").or(variable("RKE2_URL"));
    let more_flags = variable("INSTALL_K3S_EXEC");
    let starts_agent =
        command.windows(2).any(|pair| pair[1] == "agent" && (pair[0] == "-" || pair[0].ends_with("k3s")));
    if server.is_none() && more_flags.is_none() && !starts_agent {
        return Vec::new();
    }
    let stated = [("server", server), ("selinux", variable("K3S_SELINUX").or(variable("RKE2_SELINUX")))];
    let mut settings: Vec<_> =
        stated.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned()))).collect();
    settings.extend(shell::flags(&more_flags.and_then(shlex::split).unwrap_or_default()));
    settings.extend(shell::flags(command));
    settings.into_iter().map(|(key, value)| (key, value.into())).collect()
}
