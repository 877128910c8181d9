//! Parsers for the numbers in command-line arguments, and the formatting of rates in reports.

use crate::Root;
use crate::field::{CONVENTIONS, residue};

/// Returns a parser that accepts a whole number from 1 to `most`.
pub fn count(most: u32) -> impl Fn(&str) -> Result<u32, String> + Clone {
    move |text| match text.parse() {
        Ok(count) if (1..=most).contains(&count) => Ok(count),
        _ => Err(format!("expected a whole number from 1 to {most}")),
    }
}

/// Parses a size such as `101376`, `99K`, `99KB` or `99 KiB`. The units are powers of 1024, as NVIDIA uses them.
pub fn bytes(text: &str) -> Result<u64, String> {
    const EXPECTED: &str = "expected a positive number of bytes, such as 101376 or 99K";
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let number: u64 = text[..text.len() - unit.len()].parse().map_err(|_| EXPECTED)?;
    let unit_bytes = match unit.trim().to_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        _ => return Err(EXPECTED.into()),
    };
    number.checked_mul(unit_bytes).filter(|&size| size > 0).ok_or_else(|| EXPECTED.into())
}

/// Parses a size as [`bytes`] does, but also accepts 0.
pub fn bytes_or_zero(text: &str) -> Result<u64, String> {
    if text == "0" { Ok(0) } else { bytes(text) }
}

/// Parses an integer, which may be negative, in decimal or in hex after `0x`.
pub fn integer(text: &str) -> Result<i128, String> {
    let text = text.trim().to_lowercase();
    let parsed = match text.split_once("0x") {
        Some((sign @ ("" | "-"), digits)) => i128::from_str_radix(&format!("{sign}{digits}"), 16),
        _ => text.parse(),
    };
    parsed.map_err(|_| "expected an integer, in decimal or with 0x".to_owned())
}

/// Parses and reduces a field element. As in a file of elements, it may be negative, and its magnitude is below 2^64.
fn element(text: &str) -> Result<u64, String> {
    let number = integer(text)?;
    if number.unsigned_abs() >> 64 == 0 { Ok(residue(number)) } else { Err("an element must be below 2^64".into()) }
}

/// Parses the shift of a coset, which is any field element but zero.
pub fn shift(text: &str) -> Result<u64, String> {
    Some(element(text)?).filter(|&shift| shift != 0).ok_or_else(|| "a coset's shift must not be zero modulo p".into())
}

/// Parses the name of a convention for roots of unity, or the value of a root.
pub fn root(text: &str) -> Result<Root, String> {
    let named = CONVENTIONS.iter().position(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    let given = || element(text).map_err(|_| "expected winterfell, plonky3, tester or a root of unity".to_owned());
    named.map_or_else(|| given().map(Root::Own), |place| Ok(Root::NAMED[place]))
}

/// Formats a rate with three or four significant figures and a metric prefix, such as `212.4 M`.
pub fn rate(per_second: f64) -> String {
    let (scale, prefix) = [(1e12, " T"), (1e9, " G"), (1e6, " M"), (1e3, " k")]
        .into_iter()
        .find(|(scale, _)| per_second >= *scale)
        .unwrap_or((1.0, ""));
    let decimals = if per_second / scale < 10.0 { 2 } else { 1 };
    format!("{:.decimals$}{prefix}", per_second / scale)
}
