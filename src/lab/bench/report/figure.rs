//! A report's data, and the JSON format in which users store it.

use crate::lab::bench::Times;
use serde::{Deserialize, Serialize};

/// The version of the JSON format. Every later release must still read every earlier format.
const FORMAT: u32 = 1;

/// One timed piece of work. Its section and name identify it between reports, so neither may be reworded.
#[derive(Clone, Serialize, Deserialize)]
pub struct Figure {
    pub section: String,
    pub name: String,
    /// What the rate counts, such as "hashes".
    pub unit: String,
    #[serde(flatten)]
    pub times: Times,
    /// Units per second, at the median time.
    pub rate: f64,
    /// The name of the card's limit that bounds this work, such as "DRAM".
    pub limit: Option<String>,
    /// The rate as a fraction of the highest rate that the limit allows.
    pub share: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    format: u32,
    /// The version of this crate that measured the figures.
    pub version: String,
    pub device: String,
    /// A description of the device and its host.
    pub hardware: String,
    pub rows: Vec<Figure>,
}

impl Report {
    pub fn new(device: String, hardware: String, rows: Vec<Figure>) -> Self {
        Self { format: FORMAT, version: env!("CARGO_PKG_VERSION").to_owned(), device, hardware, rows }
    }

    /// Reads a stored report, or says what is wrong with it.
    pub fn read(json: &str) -> Result<Self, String> {
        let report: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        if report.format != FORMAT {
            return Err(format!("its format is {}, and this release reads {FORMAT}", report.format));
        }
        for Figure { name, rate, times, .. } in &report.rows {
            if !(*rate > 0.0 && times.fastest > 0.0 && [times.fastest, times.median, times.slowest].is_sorted()) {
                return Err(format!("the rate and the times of {name:?} are not positive and in order"));
            }
        }
        Ok(report)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A report as users have stored it. Leave this text as it is when the format changes.
    const FORMAT_1: &str = r#"{"format": 1, "version": "0.1.0", "device": "card", "hardware": "card, host", "rows": [
        {"section": "NTT-1024", "name": "tester 3072 100", "unit": "NTTs", "seconds": 0.5, "fastest_seconds": 0.25,
         "slowest_seconds": 2.0, "rate": 614400.0, "limit": "L2", "share": 0.75}], "changes": null}"#;

    #[test]
    fn a_stored_report_is_read_whole() {
        let mut read = serde_json::json!(Report::read(FORMAT_1).unwrap());
        read["changes"] = serde_json::Value::Null;
        assert_eq!(read, FORMAT_1.parse::<serde_json::Value>().unwrap());
    }
}
