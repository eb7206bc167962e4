//! Hetzner's error codes, sorted by what the caller does next.

use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use slipway_planner::{CloudError, CloudErrorKind};

use crate::http::{Failure, kind_of_status, quoted};

pub fn failure(status: StatusCode, body: &[u8]) -> Failure {
    #[derive(Deserialize)]
    struct Reply {
        error: ErrorBody,
    }
    if let Ok(Reply { error }) = serde_json::from_slice(body) {
        return error.into_failure(kind_of_status(status));
    }
    // Without Hetzner's own word, a 404 proves nothing: a proxy or a wrong endpoint may have sent it.
    let hint = if status.is_server_error() { "" } else { "; check HCLOUD_ENDPOINT and any proxy" };
    CloudError::new(kind_of_status(status), format!("Hetzner answered {status}{hint}")).into()
}

/// The error of a reply or of an action.
#[derive(Debug, Default, Deserialize)]
pub struct ErrorBody {
    code: String,
    #[serde(default)]
    message: String,
    #[serde(default)]
    details: Value,
}

impl ErrorBody {
    pub fn into_failure(self, otherwise: CloudErrorKind) -> Failure {
        let said = quoted(&format!("{}{} ({})", self.message, self.particulars(), self.code));
        let kind = self.kind(&said.to_lowercase()).unwrap_or(otherwise);
        let fix = self.fix().map(|fix| format!("; {fix}")).unwrap_or_default();
        Failure { code: self.code, error: CloudError::new(kind, format!("Hetzner: {said}{fix}")) }
    }

    fn kind(&self, said: &str) -> Option<CloudErrorKind> {
        use CloudErrorKind::*;
        Some(match self.code.as_str() {
            "resource_unavailable" | "placement_error" => SoldOut,
            "invalid_input" if said.contains("unsupported location") => SoldOut,
            "resource_limit_exceeded" | "no_subnet_available" | "ip_not_available" => OverQuota,
            "service_error" if said.contains("placement group") => OverQuota,
            "rate_limit_exceeded" => Throttled,
            "primary_ip_assigned" => NoFreeAddress,
            "conflict" | "locked" | "maintenance" | "unavailable" | "service_error" => Transient,
            "not_found" => Gone,
            _ => return None,
        })
    }

    fn fix(&self) -> Option<&'static str> {
        Some(match self.code.as_str() {
            "unauthorized" => "check that the scaler's token is still listed in the project",
            "token_readonly" => "give the scaler a read-write token",
            "resource_limit_exceeded" => "ask Hetzner to raise the project's limit",
            "no_subnet_available" => "give the network a subnet with free addresses in this network zone",
            "protected" => "lift the server's delete protection",
            _ => return None,
        })
    }

    /// The fields or limits that it names.
    fn particulars(&self) -> String {
        let entries =
            ["fields", "limits"].into_iter().filter_map(|key| self.details[key].as_array()).flatten();
        let describe = |entry: &Value| {
            let messages = entry["messages"].as_array().into_iter().flatten();
            let words: Vec<_> =
                [&entry["name"]].into_iter().chain(messages).filter_map(Value::as_str).collect();
            format!(" [{}]", words.join(": "))
        };
        entries.map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use CloudErrorKind::*;
    use serde_json::json;

    use super::*;

    fn read(status: u16, body: Value) -> CloudError {
        failure(StatusCode::from_u16(status).unwrap(), body.to_string().as_bytes()).error
    }

    #[test]
    fn quota_throttling_and_outages_are_never_taken_for_sold_out() {
        for (status, code, message, kind) in [
            (412, "resource_unavailable", "server location disabled", SoldOut),
            (422, "placement_error", "", SoldOut),
            (422, "invalid_input", "unsupported location for server type", SoldOut),
            (422, "invalid_input", "invalid name", Misconfigured),
            (403, "resource_limit_exceeded", "", OverQuota),
            (422, "no_subnet_available", "", OverQuota),
            (422, "ip_not_available", "", OverQuota),
            (429, "rate_limit_exceeded", "", Throttled),
            (403, "maintenance", "", Transient),
            (503, "unavailable", "", Transient),
            (500, "server_error", "", OutcomeUnknown),
            (504, "timeout", "", OutcomeUnknown),
            (401, "unauthorized", "", Misconfigured),
            (404, "not_found", "", Gone),
            (599, "code_of_the_future", "", OutcomeUnknown),
        ] {
            assert_eq!(
                read(status, json!({"error": {"code": code, "message": message}})).kind,
                kind,
                "{code}"
            );
        }
    }

    #[test]
    fn a_bare_404_does_not_mean_that_a_server_is_gone() {
        assert_eq!(read(404, json!("no such page")).kind, Misconfigured);
    }

    #[test]
    fn a_refusal_names_the_limit_and_the_fix_on_one_line() {
        let details = json!({"limits": [{"name": "servers"}]});
        let error =
            json!({"code": "resource_limit_exceeded", "message": "limit\nreached", "details": details});
        assert_eq!(
            read(403, json!({"error": error})).message,
            "Hetzner: limit reached [servers] (resource_limit_exceeded); ask Hetzner to raise the project's limit"
        );
    }
}
