//! The API metrics, under the names that cluster-autoscaler's dashboards know.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use reqwest::{Method, StatusCode};

const BUCKETS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

type Labels = Vec<(&'static str, String)>;

#[derive(Clone)]
pub struct HetznerMetrics {
    requests: Family<Labels, Counter>,
    durations: Family<Labels, Histogram, fn() -> Histogram>,
    in_flight: Gauge,
    /// A family, so that there is no sample of zero before the first reply.
    calls_left: Family<Labels, Gauge>,
}

impl HetznerMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            requests: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(BUCKETS)),
            in_flight: Gauge::default(),
            calls_left: Family::default(),
        };
        let Self { requests, durations, in_flight, calls_left } = metrics.clone();
        registry.register("hcloud_api_requests", "Calls to the Hetzner Cloud API", requests);
        registry.register("hcloud_api_request_duration_seconds", "How long those calls took", durations);
        registry.register("hcloud_api_in_flight_requests", "Calls that await a reply", in_flight);
        registry.register("slipway_cloud_api_calls_left", "What is left of the API's allowance", calls_left);
        metrics
    }

    pub(super) fn in_flight(&self) -> impl Drop {
        struct InFlight<'a>(&'a Gauge);
        impl Drop for InFlight<'_> {
            fn drop(&mut self) {
                self.0.dec();
            }
        }
        self.in_flight.inc();
        InFlight(&self.in_flight)
    }

    pub(super) fn count(&self, method: &Method, path: &str, status: Option<StatusCode>, took: Duration) {
        let method = ("method", method.as_str().to_lowercase());
        let code = status.map_or("error".to_owned(), |status| status.as_u16().to_string());
        let without_ids = path.split('/').map(|part| if part.parse::<u64>().is_ok() { "-" } else { part });
        let endpoint = without_ids.collect::<Vec<_>>().join("/");
        self.requests.get_or_create(&vec![("code", code), method.clone(), ("api_endpoint", endpoint)]).inc();
        self.durations.get_or_create(&vec![method]).observe(took.as_secs_f64());
    }

    pub(super) fn set_calls_left(&self, calls: u32) {
        self.calls_left.get_or_create(&vec![("cloud", super::spec::KEY.to_owned())]).set(calls.into());
    }
}
