//! Locations, server types and system images. Sizes follow Hetzner's range of September 2026. The prices of
//! cx23, cax11, cpx22 and ccx13 are its net prices of that month; the others are made up in proportion.

use serde_json::{Value, json};

/// Name, city, country, network zone, and the zone label that Hetzner's cloud controller sets.
const LOCATIONS: [(&str, &str, &str, &str, &str); 6] = [
    ("fsn1", "Falkenstein", "DE", "eu-central", "fsn1-dc14"),
    ("nbg1", "Nuremberg", "DE", "eu-central", "nbg1-dc3"),
    ("hel1", "Helsinki", "FI", "eu-central", "hel1-dc2"),
    ("ash", "Ashburn, VA", "US", "us-east", "ash-dc1"),
    ("hil", "Hillsboro, OR", "US", "us-west", "hil-dc1"),
    ("sin", "Singapore", "SG", "ap-southeast", "sin-dc1"),
];

const EUROPE: &str = "fsn1 nbg1 hel1";
const EURASIA: &str = "fsn1 nbg1 hel1 sin";
const AMERICA: &str = "ash hil";
const EVERYWHERE: &str = "fsn1 nbg1 hel1 ash hil sin";

/// Name, cores, memory and disk in GB, monthly price, and where it is sold.
const SERVER_TYPES: [(&str, u32, u32, u32, f64, &str); 23] = [
    ("cx23", 2, 4, 40, 5.49, EUROPE),
    ("cx33", 4, 8, 80, 8.49, EUROPE),
    ("cx43", 8, 16, 160, 15.99, EUROPE),
    ("cx53", 16, 32, 320, 29.49, EUROPE),
    ("cax11", 2, 4, 40, 5.99, EUROPE),
    ("cax21", 4, 8, 80, 10.49, EUROPE),
    ("cax31", 8, 16, 160, 20.99, EUROPE),
    ("cax41", 16, 32, 320, 40.99, EUROPE),
    ("cpx12", 1, 2, 40, 11.49, EURASIA),
    ("cpx22", 2, 4, 80, 19.49, EURASIA),
    ("cpx32", 4, 8, 160, 35.49, EURASIA),
    ("cpx42", 8, 16, 320, 69.49, EURASIA),
    ("cpx52", 12, 24, 480, 100.49, EURASIA),
    ("cpx62", 16, 32, 640, 129.99, EURASIA),
    ("cpx11", 2, 2, 40, 17.49, AMERICA),
    ("cpx21", 3, 4, 80, 31.99, AMERICA),
    ("cpx31", 4, 8, 160, 62.49, AMERICA),
    ("ccx13", 2, 8, 80, 42.99, EVERYWHERE),
    ("ccx23", 4, 16, 160, 85.99, EVERYWHERE),
    ("ccx33", 8, 32, 240, 138.49, EVERYWHERE),
    ("ccx43", 16, 64, 360, 275.99, EVERYWHERE),
    ("ccx53", 32, 128, 600, 533.49, EVERYWHERE),
    ("ccx63", 48, 192, 960, 853.49, EVERYWHERE),
];

pub const SYSTEM_IMAGES: [&str; 4] = ["ubuntu-22.04", "ubuntu-24.04", "debian-12", "debian-13"];

pub fn locations() -> impl Iterator<Item = Value> {
    LOCATIONS.into_iter().zip(1..).map(|((name, city, country, zone, _), id)| {
        json!({
            "id": id, "name": name, "description": city, "city": city, "country": country,
            "latitude": 50.0, "longitude": 12.0, "network_zone": zone,
        })
    })
}

pub fn availability_zone(location: &str) -> &'static str {
    LOCATIONS.iter().find(|known| known.0 == location).map_or("", |known| known.4)
}

pub fn server_types() -> impl Iterator<Item = Value> {
    SERVER_TYPES.into_iter().zip(101..).map(|((name, cores, memory, disk, monthly, places), id)| {
        let sold_in =
            || locations().filter(|location| places.split(' ').any(|place| location["name"] == place));
        let prices = sold_in().map(|location| {
            let mut price = price(&location, monthly);
            price["included_traffic"] = json!(20_u64 << 40);
            price["price_per_tb_traffic"] = money(1.0);
            price
        });
        let stock = sold_in().map(|location| {
            json!({
                "id": location["id"], "name": location["name"],
                "available": true, "recommended": true, "deprecation": null,
            })
        });
        json!({
            "id": id, "name": name, "description": name.to_uppercase(),
            "cores": cores, "memory": f64::from(memory), "disk": disk, "storage_type": "local",
            "cpu_type": if name.starts_with("ccx") { "dedicated" } else { "shared" },
            "architecture": if name.starts_with("cax") { "arm" } else { "x86" },
            "category": "general_purpose", "deprecation": null,
            "prices": prices.collect::<Vec<_>>(), "locations": stock.collect::<Vec<_>>(),
        })
    })
}

pub fn pricing<'a>(server_types: impl Iterator<Item = &'a Value>) -> Value {
    let everywhere = |monthly| locations().map(|location| price(&location, monthly)).collect::<Vec<_>>();
    let server_types =
        server_types.map(|kind| json!({"id": kind["id"], "name": kind["name"], "prices": kind["prices"]}));
    json!({
        "currency": "EUR", "vat_rate": "19.000000",
        "primary_ips": [{"type": "ipv4", "prices": everywhere(0.5)}, {"type": "ipv6", "prices": everywhere(0.0)}],
        "server_types": server_types.collect::<Vec<_>>(),
        "image": {"price_per_gb_month": money(0.0143)}, "volume": {"price_per_gb_month": money(0.0572)},
        "server_backup": {"percentage": "20.0000000000"}, "floating_ip": {"price_monthly": money(3.0)},
        "floating_ips": [], "load_balancer_types": [],
    })
}

/// The monthly price is a cap that a server reaches after about 26 days.
fn price(location: &Value, monthly: f64) -> Value {
    let hourly = (monthly / 624.0 * 1e4).round() / 1e4;
    json!({"location": location["name"], "price_hourly": money(hourly), "price_monthly": money(monthly)})
}

fn money(net: f64) -> Value {
    json!({"net": format!("{net:.10}"), "gross": format!("{:.16}", net * 1.19)})
}
