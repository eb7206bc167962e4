//! The results, printed as Markdown while they come in.

use std::fmt;

pub struct Figure {
    measure: String,
    value: Amount,
    /// The most that meets the target.
    target: Option<f64>,
}

#[derive(Clone, Copy)]
struct Amount(f64, &'static str);

impl Figure {
    pub fn new(measure: impl Into<String>, value: f64, unit: &'static str) -> Self {
        Self { measure: measure.into(), value: Amount(value, unit), target: None }
    }

    pub fn target(self, most: impl Into<Option<f64>>) -> Self {
        Self { target: most.into(), ..self }
    }

    fn verdict(&self) -> String {
        let Amount(value, unit) = self.value;
        match self.target {
            Some(most) if value <= most => format!("{}, met", Amount(most, unit)),
            Some(most) => format!("{}, missed by {}", Amount(most, unit), Amount(value - most, unit)),
            None => String::new(),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Amount(value, unit) = *self;
        let decimals =
            [100.0, 10.0].into_iter().filter(|&bound| value.abs() < bound && value.fract() != 0.0).count();
        f.write_str(format!("{value:.decimals$} {unit}").trim_end())
    }
}

pub struct Table {
    with_peer: bool,
}

impl Table {
    pub fn start(with_peer: bool) -> Self {
        let table = Self { with_peer };
        table.print("Measure", "Slipway", "cluster-autoscaler", "Target");
        table.print("---", "---", "---", "---");
        table
    }

    pub fn add(&self, ours: &[Figure], peers: &[Figure]) {
        for figure in ours {
            let peer = peers.iter().find(|peer| peer.measure == figure.measure);
            let peer = peer.map(|peer| peer.value.to_string()).unwrap_or_default();
            self.print(&figure.measure, &figure.value.to_string(), &peer, &figure.verdict());
        }
    }

    fn print(&self, measure: &str, ours: &str, peer: &str, target: &str) {
        let peer = if self.with_peer { format!(" {peer} |") } else { String::new() };
        println!("| {measure} | {ours} |{peer} {target} |");
    }
}
