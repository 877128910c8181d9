//! The rates of other projects, from `peers.json`. Each row there names the figure that it is compared with.

use super::Figure;
use crate::error::{Error, Result};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Peer {
    /// The name of this project's figure for the same work.
    pub figure: String,
    /// The other project, with its version.
    pub name: String,
    /// In the figure's unit.
    pub rate: f64,
    pub source: Source,
}

/// Where a peer's rate comes from.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// `benches/peer` timed the peer on an H100, and timed this project at `our_rate` in the same run.
    SideBySide { our_rate: f64 },
    /// A separate run on an H100.
    Quoted,
    /// The peer's authors measured it on a V100.
    Published,
}

pub fn peers() -> Vec<Peer> {
    serde_json::from_str(include_str!("peers.json")).expect("a test reads the file")
}

/// Fails if a peer names a figure that is not among those of a full-size run, which would drop it from the report.
pub fn require_matches(figures: &[Figure]) -> Result<()> {
    let is_unmatched = |peer: &Peer| !figures.iter().any(|figure| figure.name == peer.figure);
    let Some(Peer { figure, name, .. }) = peers().into_iter().find(is_unmatched) else { return Ok(()) };
    let advice = "correct src/lab/bench/report/peers.json";
    Err(Error::Check(format!("the report has no figure {figure:?} to compare with {name}: {advice}")))
}

#[test]
fn every_peer_matches_a_figure_of_the_published_report() {
    let mut figures = super::Report::read(include_str!("../../../../docs/performance.json")).unwrap().rows;
    require_matches(&figures).unwrap();
    figures.retain(|figure| figure.name != "tester 3072 100");
    assert!(require_matches(&figures).unwrap_err().to_string().contains("no figure \"tester 3072 100\""));
}
