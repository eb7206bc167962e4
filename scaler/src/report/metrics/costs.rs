//! The cost ledger's figures for today and for this month.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::registry::Registry;
use slipway_planner::Money;
use slipway_planner::ledger::{Ledger, MonthlyBill, PoolDay};
use tokio::sync::watch;

use super::gauges::{GaugeSample, encode_gauges};
use crate::report::ledger::{GAPS, IDLE, REST_OF_HOUR};

#[derive(Debug, Clone, Default)]
pub(crate) struct Costs(watch::Sender<Figures>);

#[derive(Debug, Default)]
struct Figures {
    today: Vec<PoolDay>,
    month: Vec<MonthlyBill>,
}

impl Costs {
    pub(super) fn register(registry: &mut Registry) -> Self {
        let costs = Self::default();
        registry.register_collector(Box::new(costs.clone()));
        costs
    }

    pub fn show(&self, ledger: &Ledger) {
        let today = ledger.open_days().pop().unwrap_or_default().pools;
        self.0.send_replace(Figures { today, month: ledger.monthly_bills(ledger.until) });
    }

    pub fn clear(&self) {
        self.0.send_replace(Figures::default());
    }
}

impl Collector for Costs {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let figures = self.0.borrow();
        let by_pool = |amount: fn(&MonthlyBill) -> Money| {
            let labels = |bill: &MonthlyBill| {
                vec![("pool", bill.pool.to_string()), ("currency", bill.currency.to_string())]
            };
            figures.month.iter().map(|bill| (labels(bill), amount(bill).units())).collect()
        };
        let gauges = [
            (
                "slipway_cost_today",
                "What has been spent since midnight UTC",
                figures.today.iter().flat_map(by_workload).collect(),
            ),
            (
                "slipway_cost_this_month",
                "What has been spent in the calendar month",
                by_pool(|bill| bill.so_far),
            ),
            (
                "slipway_cost_forecast",
                "What the calendar month will have cost",
                by_pool(|bill| bill.forecast),
            ),
        ];
        encode_gauges(encoder, gauges)
    }
}

/// Prometheus would rename a label called `namespace`, which it sets to the scaler's own.
fn by_workload(pool: &PoolDay) -> Vec<GaugeSample> {
    let rest = [(IDLE, pool.idle()), (REST_OF_HOUR, pool.rest_of_hour), (GAPS, pool.in_gaps)];
    let mut costs = BTreeMap::from(rest.map(|(name, cost)| ((name, name), cost)));
    for (consumer, share) in pool.shares() {
        *costs.entry((&consumer.namespace, &consumer.workload)).or_default() += share;
    }
    let sample = |((namespace, workload), cost): ((&str, &str), Money)| {
        let labels = [
            ("pool", &*pool.pool),
            ("currency", &pool.currency),
            ("workload_namespace", namespace),
            ("workload", workload),
        ];
        // An owner's name may be any text, and the encoder escapes none.
        (labels.map(|(key, value)| (key, value.replace(['"', '\\', '\n'], "_"))).into(), cost.units())
    };
    costs.into_iter().map(sample).collect()
}
