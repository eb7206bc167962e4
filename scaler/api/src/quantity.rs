//! Kubernetes quantities, such as `500m`, `1.5Gi` and `1e3`.

/// In billionths, the finest that Kubernetes keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

impl Quantity {
    /// Rounded up, as the scheduler does.
    pub fn units(self) -> i64 {
        self.in_steps_of(1_000_000_000)
    }

    pub fn millis(self) -> i64 {
        self.in_steps_of(1_000_000)
    }

    fn in_steps_of(self, step: u128) -> i64 {
        let steps = i64::try_from(self.0.unsigned_abs().div_ceil(step)).unwrap_or(i64::MAX);
        if self.0 < 0 { -steps } else { steps }
    }
}

/// `None` if the text is not a quantity. One that is too large becomes the largest there is.
pub fn quantity(text: &str) -> Option<Quantity> {
    let text = text.trim();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let end = unsigned.find(|char: char| !char.is_ascii_digit() && char != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return None;
    }
    let (twos, tens) = scale(suffix)?;
    let (digits, dropped) = significant(whole.bytes().chain(fraction.bytes()));
    let tens = i64::from(tens) + 9 + dropped - i64::try_from(fraction.len()).ok()?;
    let power = 10_u128.saturating_pow(tens.unsigned_abs().try_into().unwrap_or(u32::MAX));
    let nanos =
        if tens < 0 { (digits << twos).div_ceil(power) } else { (digits << twos).saturating_mul(power) };
    let nanos = i128::try_from(nanos).unwrap_or(i128::MAX);
    Some(Quantity(if text.starts_with('-') { -nanos } else { nanos }))
}

/// The suffix as a power of two and a power of ten.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let binary = (1..).zip(BINARY).find(|&(_, it)| it == suffix).map(|(step, _)| (10 * step, 0));
    let decimal = (-3..).zip(DECIMAL).find(|&(_, it)| it == suffix).map(|(step, _)| (0, 3 * step));
    binary.or(decimal).or_else(|| Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)))
}

/// The first twenty digits that count, rounded up, and how many more there were.
fn significant(digits: impl Iterator<Item = u8>) -> (u128, i64) {
    let (mut kept, mut dropped, mut inexact) = (0, 0, false);
    for digit in digits.map(|digit| u128::from(digit - b'0')) {
        if kept < 10_u128.pow(19) {
            kept = kept * 10 + digit;
        } else {
            dropped += 1;
            inexact |= digit > 0;
        }
    }
    (kept + u128::from(inexact), dropped)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn every_notation_is_read_exactly() {
        let cases = [
            ("2", 2_000),
            ("500m", 500),
            ("0.1", 100),
            (".5", 500),
            ("5.", 5_000),
            ("+1k", 1_000_000),
            ("-1", -1_000),
            ("1.5Ki", 1_536_000),
            ("1e3", 1_000_000),
            ("12E-1", 1_200),
            ("100u", 1),
            ("1n", 1),
            ("0.000000000000000000000000000000000000000000001", 1),
            ("0e999999", 0),
        ];
        for (text, millis) in cases {
            assert_eq!(quantity(text).map(Quantity::millis), Some(millis), "{text}");
        }
    }

    #[test]
    fn units_round_up_and_stop_at_the_largest() {
        let cases = [
            ("0.1Gi", 107_374_183),
            ("1E", 1_000_000_000_000_000_000),
            ("9Ei", i64::MAX),
            ("1e99", i64::MAX),
        ];
        for (text, units) in cases {
            assert_eq!(quantity(text).map(Quantity::units), Some(units), "{text}");
        }
    }

    #[test]
    fn what_kubernetes_refuses_is_refused() {
        for text in ["", ".", "Mi", "1K", "1GB", "1 Gi", "1,5", "1.2.3", "--1", "1e", "1e1.5", "1mi", "１"] {
            assert_eq!(quantity(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn no_text_panics(text in "[-+]?[0-9.]{0,50}([eE][-+]?[0-9]{0,12}|[KMGTPE]i|\\PC{0,2})") {
            if let Some(quantity) = quantity(&text) {
                prop_assert!(quantity.units().abs() <= quantity.millis().abs());
            }
        }

        #[test]
        fn whole_numbers_read_back(number in 0..1_i64 << 42) {
            prop_assert_eq!(quantity(&format!("{number}Mi")).map(Quantity::units), Some(number << 20));
            prop_assert_eq!(quantity(&format!("{number}m")).map(Quantity::millis), Some(number));
        }
    }
}
