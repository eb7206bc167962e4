//! Go's way with arguments, rewritten into clap's.

use std::ffi::OsString;
use std::iter::Peekable;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use clap::{Arg, Command};
use slipway_api::go_bool;
use slipway_api::spelling::closest;

use super::ignored_flags::{ALIASES, IgnoredFlag};

const RUN: &str = "run";

/// Makes a bare `slipway` mean `slipway run`, and gives each of that command's flags the form
/// `--name=value`. The arguments of other commands pass unchanged.
pub fn normalise(program: &Command, arguments: impl IntoIterator<Item = OsString>) -> Result<Vec<OsString>> {
    let mut arguments = arguments.into_iter().peekable();
    let mut normal: Vec<_> = arguments.next().into_iter().collect();
    // cluster-autoscaler's image has no entry point, so a pod's `args` may start with the program.
    arguments.next_if(|first| Path::new(first).file_name().is_some_and(|name| name == "cluster-autoscaler"));
    let is_for_run = arguments.next_if(|first| first == RUN).is_some()
        || arguments.peek().and_then(|first| first.to_str()).is_none_or(|first| {
            (first.is_empty() || first.starts_with('-'))
                && !["-h", "--help", "-V", "--version"].contains(&first)
        });
    let Some(run) = program.find_subcommand(RUN).filter(|_| is_for_run) else {
        return Ok(normal.into_iter().chain(arguments).collect());
    };

    let words = arguments.map(|word| word.into_string().map_err(|word| anyhow!("{word:?} is not UTF-8")));
    let words = words.collect::<Result<Vec<_>>>()?;
    let mut words = words.iter().map(|word| word.trim()).peekable();
    normal.push(RUN.into());
    while let Some(word) = words.next() {
        normal.extend(rewrite(run, word, &mut words)?.map(OsString::from));
    }
    Ok(normal)
}

/// One flag, with its value if that is the next word. `None` if it says nothing.
fn rewrite<'a>(
    run: &Command,
    word: &'a str,
    rest: &mut Peekable<impl Iterator<Item = &'a str>>,
) -> Result<Option<String>> {
    match word {
        "" | "--" => return Ok(None),
        "-h" | "--help" => return Ok(Some(word.to_owned())),
        _ if !word.starts_with('-') => {
            bail!("unexpected argument {word:?}; write each flag and its value as --name=value, switches too")
        }
        _ => {}
    }
    let (name, value) = split(word);
    let mut next_value = || rest.next_if(|next| !next.starts_with('-') || next.parse::<f64>().is_ok());

    if let Some(flag) = run.get_arguments().find(|flag| flag.get_long() == Some(&name)) {
        return match value {
            _ if is_switch(flag) => switch(flag, &name, value.unwrap_or("true")),
            // Templates leave a value empty to mean that it is unset.
            Some("") => Ok(None),
            Some(value) => Ok(Some(format!("--{name}={value}"))),
            None => match next_value() {
                Some(value) => Ok(Some(format!("--{name}={value}"))),
                None => bail!("--{name} needs a value"),
            },
        };
    }
    if IgnoredFlag::named(&name).is_some() {
        return Ok(Some(format!("--unused={name}={}", value.or_else(next_value).unwrap_or("true"))));
    }
    let honoured = run.get_arguments().filter(|flag| !flag.is_hide_set()).filter_map(Arg::get_long);
    match closest(&name, honoured.chain(IgnoredFlag::all().map(|flag| flag.name))) {
        Some(known) => bail!("there is no flag --{name}; did you mean --{known}?"),
        None => bail!("there is no flag --{name}; `slipway run --help` lists them"),
    }
}

/// Go takes one dash or two, `_` for `-`, and `-v4`.
fn split(word: &str) -> (String, Option<&str>) {
    let word = word.trim_start_matches('-');
    let level = word.strip_prefix('v').filter(|level| level.parse::<u8>().is_ok());
    let (name, value) = word.split_once(['=', ' ']).or(level.map(|level| ("v", level))).unzip();
    let name = name.unwrap_or(word).replace('_', "-");
    let alias = ALIASES.iter().find(|(alias, _)| *alias == name);
    (alias.map_or(name, |(_, name)| (*name).to_owned()), value.map(str::trim))
}

fn is_switch(flag: &Arg) -> bool {
    !flag.get_action().takes_values() || flag.is_require_equals_set()
}

fn switch(flag: &Arg, name: &str, value: &str) -> Result<Option<String>> {
    if value.is_empty() {
        return Ok(None);
    }
    let on = go_bool(value).map_err(|error| anyhow!("--{name}: {error}"))?;
    Ok(match flag.get_action().takes_values() {
        true => Some(format!("--{name}={on}")),
        false => on.then(|| format!("--{name}")),
    })
}
