//! Signed calls to one region. The official SDK for EC2 alone takes longer to compile than all of Slipway.

use backon::Retryable;
use reqsign::aws::{DefaultSigner, RequestSigner};
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};
use slipway_api::Problem;
use slipway_planner::{CloudError, CloudErrorKind, ReasonCode};
use tokio::sync::Semaphore;

use super::environment::variable;
use super::params::Params;
use super::wire::{Page, Wrapped};
use super::{credentials, error};
use crate::http::{self as shared, Failure, RETRIES};

/// AWS throttles per account and region, and others share the account.
const MAX_IN_FLIGHT: usize = 16;
const FORM: &str = "application/x-www-form-urlencoded; charset=utf-8";

/// How a partition's regions begin, its domain, and the region of its price list. The last fits any other.
const PARTITIONS: [(&str, &str, &str); 8] = [
    ("cn-", "amazonaws.com.cn", "cn-northwest-1"),
    ("eusc-", "amazonaws.eu", "eusc-de-east-1"),
    ("eu-isoe-", "cloud.adc-e.uk", "eu-isoe-west-1"),
    ("us-iso-", "c2s.ic.gov", "us-iso-east-1"),
    ("us-isob-", "sc2s.sgov.gov", "us-isob-east-1"),
    ("us-isof-", "csp.hci.ic.gov", "us-isof-south-1"),
    ("us-gov-", "amazonaws.com", "us-east-1"),
    ("", "amazonaws.com", "us-east-1"),
];

#[derive(Clone, Copy)]
pub enum Api {
    Ec2,
    AutoScaling,
}

pub struct Client {
    http: reqwest::Client,
    region: String,
    ec2: Service,
    auto_scaling: Service,
    pricing: Service,
    in_flight: Semaphore,
}

struct Service {
    name: &'static str,
    url: String,
    signer: DefaultSigner,
}

impl Client {
    /// Looks for no credentials until the first call.
    pub fn new(region: &str, field: &str) -> Result<Self, Problem> {
        check_region(region, field)?;
        let http = shared::client(field)?;
        let (prefix, domain, pricing_region) = partition(region);
        let sources = credentials::CredentialSources::new((!prefix.is_empty()).then_some(region));
        let service = |name, host: &str, id: &str, region: &str| {
            let url = endpoint(id, field)?.unwrap_or_else(|| format!("https://{host}.{region}.{domain}/"));
            let signer = DefaultSigner::new(
                credentials::context(http.clone()),
                sources.clone(),
                RequestSigner::new(name, region),
            );
            Ok::<_, Problem>(Service { name, url, signer })
        };
        Ok(Self {
            ec2: service("ec2", "ec2", "EC2", region)?,
            auto_scaling: service("autoscaling", "autoscaling", "AUTO_SCALING", region)?,
            pricing: service("pricing", "api.pricing", "PRICING", pricing_region)?,
            http,
            region: region.to_owned(),
            in_flight: Semaphore::new(MAX_IN_FLIGHT),
        })
    }

    pub fn region(&self) -> &str {
        &self.region
    }

    /// Sent once: only the caller knows whether it may be sent again.
    pub async fn call<T: DeserializeOwned>(&self, api: Api, params: &Params) -> Result<T, Failure> {
        let (service, version) = match api {
            Api::Ec2 => (&self.ec2, "2016-11-15"),
            Api::AutoScaling => (&self.auto_scaling, "2011-01-01"),
        };
        let body =
            self.send(service, params.action, &[("content-type", FORM)], params.encode(version)).await?;
        let decoded = serde_path_to_error::deserialize(&mut quick_xml::de::Deserializer::from_str(&body));
        decoded.map_err(|error| unreadable(params.action, &error).into())
    }

    /// For calls that are safe to send twice.
    pub async fn repeatable<T: DeserializeOwned>(&self, api: Api, params: &Params) -> Result<T, CloudError> {
        let attempt = || async { Ok(self.call(api, params).await?) };
        attempt.retry(RETRIES).when(shared::is_worth_retrying).await.map_err(shared::unknown_as_transient)
    }

    pub async fn page<T: DeserializeOwned>(&self, api: Api, params: &Params) -> Result<Page<T>, CloudError> {
        match api {
            Api::Ec2 => self.repeatable(api, params).await,
            Api::AutoScaling => Ok(self.repeatable::<Wrapped<T>>(api, params).await?.page),
        }
    }

    /// Every page, or an error.
    pub async fn all<T: DeserializeOwned>(&self, api: Api, params: &Params) -> Result<Vec<T>, CloudError> {
        let mut items = Vec::new();
        let mut token = None;
        loop {
            let page: Page<T> = self.page(api, &params.clone().set_if("NextToken", token.as_ref())).await?;
            items.extend(page.set.items);
            token = next_token(params.action, token, page.next_token)?;
            if token.is_none() {
                return Ok(items);
            }
        }
    }

    pub async fn get_products<T: DeserializeOwned>(&self, request: &Value) -> Result<T, CloudError> {
        const ACTION: &str = "GetProducts";
        let headers = [
            ("content-type", "application/x-amz-json-1.1"),
            ("x-amz-target", "AWSPriceListService.GetProducts"),
        ];
        let attempt = || async { Ok(self.send(&self.pricing, ACTION, &headers, request.to_string()).await?) };
        let body: String =
            attempt.retry(RETRIES).when(|error: &CloudError| error.kind == CloudErrorKind::Throttled).await?;
        serde_json::from_str(&body).map_err(|error| unreadable(ACTION, &error))
    }

    async fn send(
        &self,
        service: &Service,
        action: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<String, Failure> {
        let _permit = self.in_flight.acquire().await;
        let signed = service.sign(headers, &body).await?;
        let reply = self.http.post(&service.url).headers(signed).body(body).send().await;
        let reply = reply.map_err(|error| shared::no_reply("AWS", error))?;
        let status = reply.status();
        let body = reply.text().await.map_err(|error| shared::no_reply("AWS", error))?;
        if status.is_success() {
            return Ok(body);
        }
        let failure = error::failure(&format!("{}:{action}", service.name), status, &body);
        tracing::info!(action, region = self.region, "{}", failure.error);
        Err(failure)
    }
}

impl Service {
    async fn sign(&self, headers: &[(&str, &str)], body: &str) -> Result<http::HeaderMap, CloudError> {
        let unusable = |message| CloudError::new(CloudErrorKind::Misconfigured, message);
        // Without this header, reqsign signs as for S3 and leaves the body out.
        let request =
            http::Request::post(&self.url).header("x-amz-content-sha256", hex::encode(Sha256::digest(body)));
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).body(());
        let (mut parts, ()) =
            request.map_err(|error| unusable(format!("cannot call AWS: {error}")))?.into_parts();
        self.signer.sign(&mut parts, None).await.map_err(|error| {
            if credentials::is_transient(&error) {
                let message =
                    format!("cannot get AWS credentials for now: {}", shared::quoted(&error.to_string()));
                return CloudError::new(CloudErrorKind::Transient, message);
            }
            let fix =
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the scaler a profile or a role";
            unusable(format!(
                "there are no usable AWS credentials ({}); {fix}",
                shared::quoted(&error.to_string())
            ))
        })?;
        Ok(parts.headers)
    }
}

fn partition(region: &str) -> (&'static str, &'static str, &'static str) {
    let [others @ .., standard] = PARTITIONS;
    others.into_iter().find(|(prefix, ..)| region.starts_with(prefix)).unwrap_or(standard)
}

/// `None` after the last page.
pub fn next_token(
    action: &str,
    last: Option<String>,
    next: Option<String>,
) -> Result<Option<String>, CloudError> {
    let next = next.filter(|token| !token.is_empty());
    if next.is_some() && next == last {
        return Err(CloudError::new(
            CloudErrorKind::Transient,
            format!("AWS's pages of {action} go round in a circle"),
        ));
    }
    Ok(next)
}

fn unreadable(action: &str, error: &dyn std::fmt::Display) -> CloudError {
    let message = format!("cannot read AWS's reply to {action}: {}", shared::quoted(&error.to_string()));
    CloudError::new(CloudErrorKind::OutcomeUnknown, message)
}

/// The region becomes part of a host name, so nothing else may pass for one.
fn check_region(region: &str, field: &str) -> Result<(), Problem> {
    let plain = region.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    if plain && region.contains('-') && region.ends_with(|c: char| c.is_ascii_digit()) {
        return Ok(());
    }
    let message = match region {
        "" => "name a region here or in AWS_REGION, such as eu-central-1".to_owned(),
        _ => format!("{region:?} is not a region; write one like eu-central-1"),
    };
    Err(Problem::invalid(format!("{field}.region"), message))
}

fn endpoint(service_id: &str, field: &str) -> Result<Option<String>, Problem> {
    let names = [format!("AWS_ENDPOINT_URL_{service_id}"), "AWS_ENDPOINT_URL".to_owned()];
    let Some((name, url)) = names.iter().find_map(|name| Some((name, variable(name)?))) else {
        return Ok(None);
    };
    let url = reqwest::Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let message = || format!("{name} is not a URL; unset it, or begin it with https://");
    url.map(|url| Some(url.into())).ok_or_else(|| Problem::of(ReasonCode::InvalidEndpoint, field, message()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_partition_is_called_in_its_own_domain() {
        crate::tls::install_tls_provider();
        for (region, domain, pricing_region) in [
            ("eu-central-1", "amazonaws.com", "us-east-1"),
            ("cn-north-1", "amazonaws.com.cn", "cn-northwest-1"),
            ("eusc-de-east-1", "amazonaws.eu", "eusc-de-east-1"),
            ("us-isob-east-1", "sc2s.sgov.gov", "us-isob-east-1"),
        ] {
            let client = Client::new(region, "spec.ec2").unwrap();
            assert_eq!(client.ec2.url, format!("https://ec2.{region}.{domain}/"));
            assert_eq!(client.pricing.url, format!("https://api.pricing.{pricing_region}.{domain}/"));
        }
    }

    #[test]
    fn only_a_region_s_name_goes_into_the_host_name() {
        assert_eq!(check_region("us-gov-west-1", "spec.ec2"), Ok(()));
        for region in ["", "eu-central-1a", "example.com/eu-1", "frankfurt"] {
            assert_eq!(check_region(region, "spec.ec2").unwrap_err().field, "spec.ec2.region", "{region}");
        }
    }
}
