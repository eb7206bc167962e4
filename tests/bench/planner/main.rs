//! Measures buying on its own: what it pays, and how quick it is. Build it with `--release`.

mod cost;
mod speed;

use std::process::ExitCode;

fn main() -> ExitCode {
    let parts = [("speed", speed::run as fn() -> bool), ("cost", cost::run)];
    let chosen: Vec<String> = std::env::args().skip(1).collect();
    if chosen.iter().any(|name| parts.iter().all(|(part, _)| part != name)) {
        eprintln!("usage: bench-planner [cost] [speed]");
        return ExitCode::from(2);
    }
    let parts = parts.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name));
    let missed = parts.filter(|(_, run)| !run()).count();
    if missed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Prints a row, and returns whether its target is met.
fn report(what: &str, measured: &str, target: Option<(&str, bool)>) -> bool {
    let verdict = match target {
        Some((target, true)) => format!("target {target}"),
        Some((target, false)) => format!("target {target}: MISSED"),
        None => String::new(),
    };
    println!("  {what:<66} {measured:<26} {verdict}");
    target.is_none_or(|(_, met)| met)
}
