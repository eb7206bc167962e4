//! `slipway cost`, `prices` and `top`, and a scaler whose Role is older than its ledger.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use slipway_lab::{Lab, wait};

use super::report;

const LEDGER: &str = "kube-system/cluster-autoscaler-cost";
const ROLE: &str = "role/slipway:kube-system:cluster-autoscaler";

fn amount(text: &Value) -> f64 {
    text.as_str().and_then(|text| text.parse().ok()).unwrap_or_default()
}

/// Moves every time in the stored ledger back by whole days.
async fn age_ledger(lab: &Lab, days: i64) -> Result<()> {
    fn age(value: &mut Value, millis: i64) {
        match value {
            Value::Object(fields) => fields.values_mut().for_each(|field| age(field, millis)),
            Value::Array(items) => items.iter_mut().for_each(|item| age(item, millis)),
            _ => value
                .as_i64()
                .filter(|time| *time > 1 << 40)
                .into_iter()
                .for_each(|time| *value = json!(time - millis)),
        }
    }
    let packed =
        BASE64_STANDARD.decode(lab.api.get("ConfigMap", LEDGER).await?.text("/binaryData/ledger.json.gz"))?;
    let mut ledger: Value = serde_json::from_reader(GzDecoder::new(&packed[..]))?;
    age(&mut ledger, days * 86_400_000);
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    serde_json::to_writer(&mut encoder, &ledger)?;
    let files = json!({"ledger.json.gz": BASE64_STANDARD.encode(encoder.finish()?)});
    lab.api.patch("ConfigMap", LEDGER, json!({"binaryData": files})).await
}

in_the_lab!(the_ledger_needs_its_right_and_then_outlives_restarts);
async fn the_ledger_needs_its_right_and_then_outlives_restarts(lab: &Lab) -> Result<()> {
    let user = lab.administrator()?.env("HCLOUD_TOKEN", "");
    let rules = lab.plane.kubectl(&["-n", "kube-system", "get", ROLE, "-o=jsonpath={.rules}"]).await?;
    let rules: Vec<Value> = serde_json::from_str(&rules)?;
    let grant = async |rules: Value| {
        let patch = json!({"rules": rules}).to_string();
        lab.plane.kubectl(&["-n", "kube-system", "patch", ROLE, "--type=merge", "-p", &patch]).await
    };
    let released: Vec<_> = rules.iter().filter(|rule| !rule.to_string().contains("-cost")).collect();
    grant(json!(released)).await?;
    lab.apply_pool("workers", json!({})).await?;
    let scaler = lab.start_scaler().await?;
    lab.deploy("web", 1, "1", json!({})).await?;
    let machine = lab.await_machines(1).await?.remove(0);
    assert_eq!(scaler.log().matches("no cost ledger is kept").count(), 1);
    let refusal = String::from_utf8(user.output(&["cost"]).await?.stderr)?;
    assert!(refusal.contains("upgrade the chart"), "{refusal}");

    scaler.stop().await?;
    grant(json!(rules)).await?;
    scaler.restart().await?;
    let await_cost = async |what: &str, holds: fn(&Value) -> bool| {
        wait::until(what, async || {
            let (_, cost) = report(&user, &["cost", "--by=workload"]).await?;
            ensure!(holds(&cost), "it is {cost}");
            Ok(cost)
        })
        .await
    };
    let first =
        await_cost("the started hour is accrued", |cost| amount(&cost["totals"]["EUR"]) > 0.0).await?;
    let hourly = machine.text("/spec/price/hourly");
    assert!((0.95..=1.0).contains(&(amount(&first["totals"]["EUR"]) / hourly.parse::<f64>()?)), "{first}");

    // The ledger is then from days ago, and must be archived as it catches up.
    scaler.stop().await?;
    age_ledger(lab, 3).await?;
    scaler.restart().await?;
    let later = await_cost("the gap is marked", |cost| cost["current"] == true).await?;
    let days = later["days"].as_array().map(Vec::as_slice).unwrap_or_default();
    assert!(days.len() >= 4 && days[1]["gapSeconds"] == 86400, "{later}");
    assert!((amount(&days[1]["totals"]["EUR"]) - 24.0 * hourly.parse::<f64>()?).abs() < 1e-5, "{later}");

    lab.api.patch("NodePool", "workers", json!({"spec": {"limits": {"maxMonthlyBill": "0.001"}}})).await?;
    lab.deploy("more", 1, "1500m", json!({})).await?;
    lab.await_event("Pod", "maxMonthlyBill").await?;
    assert_eq!(report(&lab.administrator()?, &["plan"]).await?.1["buy"], json!([]));
    let top = user.succeeds(&["top"]).await?;
    assert!([machine.name(), "cx23", "5.99", "default/more-"].iter().all(|it| top.contains(it)), "{top}");
    let prices = lab.administrator()?.succeeds(&["prices"]).await?;
    assert!(prices.contains(",cx23,fsn1,node,") && prices.contains(&format!(",cx23,{hourly},")), "{prices}");
    Ok(())
}
