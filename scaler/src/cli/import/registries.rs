//! k3s's and RKE2's `registries.yaml`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Deserialize;
use slipway_api::{RegistrySpec, input};

use super::imported::Import;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Registries {
    mirrors: BTreeMap<String, RegistryMirror>,
    configs: BTreeMap<String, RegistryConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RegistryMirror {
    endpoint: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RegistryConfig {
    auth: Option<Login>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Login {
    username: String,
    password: String,
}

/// Each login moves into a Secret.
pub(super) fn convert(
    text: &str,
    pool: &str,
    namespace: &str,
    import: &mut Import,
) -> Result<Vec<RegistrySpec>> {
    let decoded = input::decode::<Registries>(input::documents(text)?.pop().unwrap_or_default())?;
    for key in decoded.unknown_keys {
        import.note(format!("{pool}: {key} of registries.yaml is not carried over"));
    }
    let Registries { mirrors, configs } = decoded.value;
    let login = |host: &str| configs.get(host)?.auth.as_ref().filter(|login| !login.username.is_empty());
    let hosts: BTreeSet<_> =
        mirrors.keys().chain(configs.keys().filter(|host| login(host).is_some())).collect();
    let registry = |(index, host): (usize, &String)| RegistrySpec {
        host: host.clone(),
        mirrors: mirrors.get(host).map(|mirror| mirror.endpoint.clone()).unwrap_or_default(),
        login_secret: login(host).map(|Login { username, password }| {
            let name = format!("{pool}-registry-{}", index + 1);
            import.add_secret(namespace, &name, [("username", username.as_str()), ("password", password)]);
            import.note("the Secrets hold registry passwords: keep this output out of version control");
            name
        }),
    };
    Ok(hosts.into_iter().enumerate().map(registry).collect())
}
