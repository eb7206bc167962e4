//! Values as cluster-autoscaler's flags, variables and tags spell them.

/// From 0 to 1, in percent.
pub fn parse_share(text: &str) -> Result<u32, String> {
    scaled_to_percent(text, 1.0)
}

/// From 0 to 100.
pub fn parse_percent(text: &str) -> Result<u32, String> {
    scaled_to_percent(text, 100.0)
}

fn scaled_to_percent(text: &str, whole: f64) -> Result<u32, String> {
    let number = text.parse::<f64>().ok().filter(|number| (0.0..=whole).contains(number));
    let number = number.ok_or_else(|| format!("{text:?} is not a number from 0 to {whole}"))?;
    Ok((number / whole * 100.0).round() as u32)
}

pub fn go_bool(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false")),
    }
}
