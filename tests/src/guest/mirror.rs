use anyhow::Result;

use super::Guest;
use crate::http::{Call, Listener, reply};

/// Serves a guest's `/mirror`, which `tests/images/publish.sh` fills, in place of openSUSE, GitHub and a
/// registry.
pub struct Mirror(Listener);

impl Mirror {
    /// Runs `publish.sh` with each of `publications` as its arguments, and serves the result.
    pub async fn publish(guest: &Guest, publications: &[&str]) -> Result<Self> {
        for arguments in publications {
            guest.run(&format!("/repository/tests/images/publish.sh {arguments}")).await?;
        }
        let root = guest.path("/mirror");
        let listener = Listener::start(0, None, move |call: Call| {
            // A bare plus sign is not the same as an encoded one to every server.
            let file = root.join(call.path[1..].replace('+', " ").replace("%2B", "+"));
            let is_manifest = call.path.contains("/manifests/");
            let kind = if is_manifest {
                "application/vnd.oci.image.manifest.v1+json"
            } else {
                "application/octet-stream"
            };
            async move {
                Ok(match tokio::fs::read(file).await {
                    Ok(content) => reply(200, kind, content),
                    Err(_) => reply(404, "text/plain", "not found"),
                })
            }
        })?;
        Ok(Self(listener))
    }

    pub fn url(&self) -> &str {
        self.0.url()
    }

    /// A shell line that points the provisioning scripts here.
    pub fn exports(&self) -> String {
        format!("export OS_MIRROR={0} RELEASE_MIRROR={0}", self.url())
    }
}
