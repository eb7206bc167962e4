//! The price list and spot prices, of which moto has no real ones. The figures are made up.

use serde_json::{Value, json};

use super::xml::Xml;
use super::{REGION, ZONES};

/// USD an hour on demand. Spot costs a third.
const INSTANCES: [(&str, f64); 5] = [
    ("m6g.large", 0.09),
    ("m6i.large", 0.12),
    ("m5.large", 0.15),
    ("m6g.xlarge", 0.18),
    ("m6i.xlarge", 0.24),
];
/// USD a GiB-month.
const VOLUMES: [(&str, f64); 2] = [("gp3", 0.093), ("gp2", 0.12)];
/// Small, so that a client must follow the pages.
const PAGE_SIZE: usize = 3;

/// Like the real list, it holds several products of each type, and only the right filters leave one.
fn products() -> Vec<(Value, f64)> {
    let variants = [
        ("Linux", "Shared", "Used", 1.0),
        ("Windows", "Shared", "Used", 2.0),
        ("Linux", "Dedicated", "Used", 3.0),
        ("Linux", "Shared", "AllocatedCapacityReservation", 0.0),
    ];
    let instances = INSTANCES.iter().flat_map(|(name, price)| {
        variants.map(|(system, tenancy, status, factor)| {
            let attributes = json!({
                "productFamily": "Compute Instance", "instanceType": name, "regionCode": REGION, "tenancy": tenancy,
                "operatingSystem": system, "capacitystatus": status, "preInstalledSw": "NA", "marketoption": "OnDemand",
            });
            (attributes, price * factor)
        })
    });
    let volume = |(name, price)| {
        (json!({"productFamily": "Storage", "volumeApiName": name, "regionCode": REGION}), price)
    };
    instances.chain(VOLUMES.map(volume)).collect()
}

pub fn get_products(request: &Value) -> Value {
    let filters = request["Filters"].as_array().map_or(&[][..], Vec::as_slice);
    let mut products = products();
    products.retain(|(attributes, _)| {
        filters
            .iter()
            .all(|filter| attributes[filter["Field"].as_str().unwrap_or_default()] == filter["Value"])
    });
    let first = request["NextToken"].as_str().and_then(|token| token.parse().ok()).unwrap_or(0);
    let document = |(attributes, price): &(Value, f64)| {
        let dimension = json!({"pricePerUnit": {"USD": format!("{price:.10}")}});
        let terms = json!({"OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": dimension}}}});
        json!({"product": {"attributes": attributes}, "terms": terms}).to_string()
    };
    let page: Vec<_> = products.iter().skip(first).take(PAGE_SIZE).map(document).collect();
    let next = (first + PAGE_SIZE < products.len()).then(|| (first + PAGE_SIZE).to_string());
    json!({"FormatVersion": "aws_v1", "PriceList": page, "NextToken": next})
}

pub fn spot_price_history() -> Xml {
    let entries = INSTANCES.iter().flat_map(|(name, price)| {
        ZONES.map(|zone| {
            format!(
                "<item><instanceType>{name}</instanceType><availabilityZone>{zone}</availabilityZone>\
                 <spotPrice>{:.6}</spotPrice><timestamp>2026-09-01T00:00:00.000Z</timestamp></item>",
                price / 3.0
            )
        })
    });
    let set = format!("<spotPriceHistorySet>{}</spotPriceHistorySet>", entries.collect::<String>());
    Xml(format!("<DescribeSpotPriceHistoryResponse>{set}<nextToken/></DescribeSpotPriceHistoryResponse>"))
}
