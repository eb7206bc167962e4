//! The settings that k3s or RKE2 ends up with, from its variables, its `config.yaml` and its installer's flags.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use slipway_api::input;

use super::shell::{self, Command, Shell, file_name};

/// Each stands for the flag of its name, after `K3S_` or `RKE2_`.
const VARIABLES: [(&str, &str); 9] = [
    ("URL", "server"),
    ("TOKEN", "token"),
    ("TOKEN_FILE", "token-file"),
    ("NODE_NAME", "node-name"),
    ("SELINUX", "selinux"),
    ("RESOLV_CONF", "resolv-conf"),
    ("LB_SERVER_PORT", "lb-server-port"),
    ("DATA_DIR", "data-dir"),
    ("CONFIG_FILE", "config"),
];
const MORE_FLAGS: &str = "INSTALL_K3S_EXEC";
const SHORT_FLAGS: [(&str, &str); 5] =
    [("-s", "--server"), ("-t", "--token"), ("-c", "--config"), ("-d", "--data-dir"), ("-i", "--node-ip")];
/// No other program that user data runs has these.
const OWN_FLAGS: [&str; 4] = ["--node-label", "--node-taint", "--kubelet-arg", "--flannel-iface"];
const DOWNLOADERS: [&str; 2] = ["curl", "wget"];
/// They may mention those flags, but install nothing.
const TEXT_TOOLS: [&str; 6] = ["echo", "printf", "sed", "grep", "logger", "eval"];

#[derive(Default)]
pub(super) struct InstalledSettings {
    /// In the order in which they count, so a later one wins.
    pub settings: Vec<(String, Value)>,
    pub notes: Vec<String>,
}

impl InstalledSettings {
    /// Takes out of the shell the variables and files that it has used.
    pub fn take_from(shell: &mut Shell) -> Self {
        let mut found = Self::default();
        let mut flags = found.take_more_flags(shell);
        flags.extend(found.flags_of_commands(&shell.commands));

        let mut variables = Vec::new();
        for (suffix, key) in VARIABLES {
            let values =
                ["K3S", "RKE2"].map(|prefix| found.take_variable(shell, &format!("{prefix}_{suffix}")));
            variables.extend(values.into_iter().flatten().map(|value| (key.to_owned(), value)));
        }
        let own_path =
            variables.iter().chain(&flags).rfind(|(key, _)| key == "config").map(|(_, path)| path.clone());
        let as_settings = |pairs: Vec<(String, String)>| {
            pairs.into_iter().filter(|(key, _)| key != "config").map(|(key, value)| (key, Value::from(value)))
        };
        let configuration = found.take_configuration(shell, own_path);
        found.settings = as_settings(variables).chain(configuration).chain(as_settings(flags)).collect();
        found
    }

    fn take_variable(&mut self, shell: &mut Shell, name: &str) -> Option<String> {
        let value = shell.environment.remove(name)?;
        if shell.conditional_variables.contains(name) {
            self.notes.push(format!("{name} is set under a condition, and is read as if that held"));
        }
        Some(value)
    }

    fn take_more_flags(&mut self, shell: &mut Shell) -> Vec<(String, String)> {
        let words = shlex::split(&self.take_variable(shell, MORE_FLAGS).unwrap_or_default());
        if words.is_none() {
            self.notes.push(format!("{MORE_FLAGS} is not carried over: a quote in it is not closed"));
        }
        self.flags_of(&words.unwrap_or_default())
    }

    fn flags_of_commands(&mut self, commands: &[Command]) -> Vec<(String, String)> {
        let (installers, others) = installers_and_others(commands);
        let (mut flags, mut distinct) = (Vec::new(), BTreeSet::new());
        for command in installers {
            let is_the_shell_s =
                |word: &&String| command.is_shell() && word.starts_with('-') && word.len() <= 3;
            let arguments: Vec<_> = command.arguments.iter().skip_while(is_the_shell_s).cloned().collect();
            let own = self.flags_of(&arguments);
            if command.is_conditional && !own.is_empty() {
                self.notes.push(format!(
                    "the installer runs under a condition, and these are read as if that held: {}",
                    names(&own)
                ));
            }
            distinct.extend((!own.is_empty()).then(|| own.clone()));
            flags.extend(own);
        }
        if distinct.len() > 1 {
            self.notes.push("several commands give the worker different flags, and all are carried over; check the result".to_owned());
        }
        let of_scripts = others.iter().filter(|command| command.is_shell());
        let of_scripts: Vec<_> = of_scripts.flat_map(|command| shell::flags(&command.arguments)).collect();
        if !of_scripts.is_empty() {
            self.notes.push(format!(
                "these flags are not carried over, as their script is not known to be the installer: {}",
                names(&of_scripts)
            ));
        }
        flags
    }

    fn flags_of(&mut self, words: &[String]) -> Vec<(String, String)> {
        let long = |word: &String| {
            SHORT_FLAGS.iter().find(|(short, _)| short == word).map_or(word.as_str(), |it| it.1).to_owned()
        };
        // After a flag that takes no value, as in `--selinux agent`, the subcommand would be taken for one.
        let words: Vec<_> = words.iter().filter(|word| *word != "agent").map(long).collect();
        let (flags, others) = shell::flags_and_others(&words);
        for word in
            others.into_iter().filter(|word| word.starts_with(['$', '-']) && word.len() > 1 && *word != "--")
        {
            let name = word.split('=').next().unwrap_or_default();
            self.notes.push(format!(
                "the installer's argument {name} is not carried over: what it stands for is not known"
            ));
        }
        flags
    }

    /// A drop-in replaces a key of the files before it, or adds to it if the key ends in `+`.
    fn take_configuration(&mut self, shell: &mut Shell, own_path: Option<String>) -> Map<String, Value> {
        let is_drop_in = |path: &str, folder: &str| {
            path.contains(folder) && [".yaml", ".yml"].iter().any(|extension| path.ends_with(extension))
        };
        let is_configuration = |path: &&String| match &own_path {
            Some(own) => *path == own || is_drop_in(path, &format!("{own}.d/")),
            // kube-hetzner writes it to /tmp, and moves it into place later.
            None => {
                *path == "/tmp/config.yaml"
                    || path.starts_with("/etc/rancher/")
                        && (path.ends_with("/config.yaml") || is_drop_in(path, "/config.yaml.d/"))
            }
        };
        let mut paths: Vec<_> = shell.files.keys().filter(is_configuration).cloned().collect();
        paths.sort_by_key(|path| path.contains(".d/"));
        if let Some(own) = own_path.as_ref().filter(|_| paths.is_empty()) {
            self.notes
                .push(format!("the settings in {own} are not carried over: nothing here has that file"));
        }
        for path in shell.edited.iter().filter(is_configuration) {
            self.notes.push(format!(
                "a command may change {path} in a way that is not carried over; check the result"
            ));
        }
        let mut merged = Map::new();
        for path in paths {
            let documents = read_yaml(&path, &shell.files[&path], &mut self.notes);
            let Some(Value::Object(config)) = documents.into_iter().next() else { continue };
            shell.files.remove(&path);
            for (key, value) in config {
                let name = key.trim_end_matches('+');
                // k3s reads YAML 1.1, in which `yes` and `off` are booleans.
                let value = input::decode::<bool>(value.clone()).map_or(value, |flag| flag.value.into());
                let earlier = merged.remove(name).filter(|_| name != key);
                let value = match earlier {
                    Some(earlier) => [as_list(earlier), as_list(value)].concat().into(),
                    None => value,
                };
                merged.insert(name.to_owned(), value);
            }
        }
        merged
    }
}

/// A file that cannot be read has no documents, and gets a note, as does each key that loses a value.
pub(super) fn read_yaml(path: &str, text: &str, notes: &mut Vec<String>) -> Vec<Value> {
    let documents = input::documents_where_last_wins(text).unwrap_or_else(|error| {
        notes.push(format!("the settings in {path} cannot be read: {error}"));
        Vec::new()
    });
    let overridden = documents.iter().flat_map(|(_, keys)| keys);
    notes
        .extend(overridden.map(|key| format!("{path} has {key} twice; only the last value is carried over")));
    documents.into_iter().map(|(document, _)| document).collect()
}

/// Without their values, which may be secret.
fn names(flags: &[(String, String)]) -> String {
    let names: BTreeSet<_> = flags.iter().map(|(name, _)| format!("--{name}")).collect();
    Vec::from_iter(names).join(", ")
}

pub(super) fn as_list(value: Value) -> Vec<Value> {
    if let Value::Array(list) = value { list } else { vec![value] }
}

/// The commands that install or start a worker, and all others.
fn installers_and_others(commands: &[Command]) -> (Vec<&Command>, Vec<&Command>) {
    let names_distribution =
        |word: &String| ["k3s", "rke2"].iter().any(|name| word.to_lowercase().contains(name));
    let downloads_it = |command: &Command| {
        DOWNLOADERS.contains(&command.program.as_str()) && command.arguments.iter().any(names_distribution)
    };
    let downloads = commands.iter().filter(|command| downloads_it(command));
    let saved: BTreeSet<_> = downloads
        .flat_map(|command| command.operands().chain(&command.output))
        .map(|path| file_name(path))
        .collect();
    let is_installer = |index: usize, command: &Command| {
        let program = command.program.as_str();
        let first_operand = command.operands().next().map(|word| file_name(word));
        if ["k3s", "rke2"].contains(&program) {
            return command.operands().any(|word| word == "agent");
        }
        let script = if command.is_shell() { first_operand.unwrap_or_default() } else { program };
        let is_piped_in = command.is_shell()
            && command.is_piped
            && (script == "agent"
                || index.checked_sub(1).is_some_and(|before| downloads_it(&commands[before])));
        let has_own_flag =
            command.arguments.iter().any(|word| OWN_FLAGS.iter().any(|flag| word.starts_with(flag)));
        let installs_nothing = TEXT_TOOLS.contains(&program) || DOWNLOADERS.contains(&program);
        !installs_nothing
            && (is_piped_in
                || has_own_flag
                || !script.is_empty() && saved.contains(script)
                || command.variables.iter().any(names_distribution))
    };
    let (mut installers, mut others) = (Vec::new(), Vec::new());
    for (index, command) in commands.iter().enumerate() {
        let list = if is_installer(index, command) { &mut installers } else { &mut others };
        list.push(command);
    }
    (installers, others)
}
