//! Runs this project's transforms, in natural order, with sppark's roots of unity and coset.

use crate::{Result, Work};
use goldilocks_ptx::{Buffer, Device, Layout, Lde, Ntt, Root};

/// The coset shift of sppark's LDE.
const COSET: u64 = 7;

/// Runs the work on a buffer that then holds the result, and returns the seconds between CUDA events.
type Run = Box<dyn Fn(&mut Buffer) -> Result<f64>>;

/// A plan with its data on the card.
pub struct Ours {
    run: Run,
    result: Buffer,
}

impl Ours {
    pub fn new(device: &Device, work: Work, input: &[u64]) -> Result<Self> {
        let data = device.upload(input)?;
        if work.log_blowup == 0 {
            let plan = Ntt::new(work.log_n).batch(work.columns).root(Root::Plonky3).plan(device)?;
            return Ok(Self { run: Box::new(move |data| Ok(plan.run_on(data)?)), result: data });
        }
        let lde = Lde::new(work.log_n, work.columns, 1 << work.log_blowup);
        let plan = lde.layout(Layout::ColumnMajor).root(Root::Plonky3).coset(COSET).plan(device)?;
        Ok(Self { run: Box::new(move |out| Ok(plan.run_on(&data, out)?)), result: device.zeros(work.words_out())? })
    }

    /// Returns the seconds of each run. An NTT works in place, so only its first run sees the original input.
    pub fn run(&mut self, runs: usize) -> Result<Vec<f64>> {
        (0..runs).map(|_| (self.run)(&mut self.result)).collect()
    }

    pub fn read(&self, offset: usize, words: &mut [u64]) -> Result<()> {
        Ok(self.result.read(offset, words)?)
    }
}
