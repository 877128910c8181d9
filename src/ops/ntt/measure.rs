//! Chooses among the plans that fit a device. [`Caching::Measure`] times each on the card, and keeps the fastest.

use super::memory::lanes;
use super::{Caching, Engine, KernelChoice, Schedule, TransformSpec, Tuning};
use crate::Device;
use crate::device::{Queue, Slice};
use crate::error::{ErrorKind, Result};
use crate::ops::Mode;

/// Column-major data is timed on at most this many words of output (512 MiB), or one column. That is several times any
/// card's L2 cache, so a longer batch only repeats the same work.
const TIMED_WORDS: u64 = 1 << 26;
/// The candidates take turns this many times, so that a change in the card's clock affects them alike.
const ROUNDS: usize = 4;

/// The tunings that a plan for `spec` chooses among. There are several only if they are to be timed, and differ.
pub fn candidates(spec: &TransformSpec, device: &Device, tuning: Tuning) -> Result<Vec<Tuning>> {
    let Some(backend) = device.kernels() else { return Ok(vec![tuning]) };
    let schedule = |tuning| Schedule::new(spec, backend.limits(), tuning);
    // The fused kernel may need more memory than the general one.
    let first_choice = schedule(tuning)?;
    let bytes = first_choice.table_bytes() + first_choice.scratch_bytes() + lanes(spec).bytes(device);
    let lacks_room = first_choice.route.is_fused() && bytes > device.free_memory()?;
    let tuning = if lacks_room { Tuning { kernel: KernelChoice::General, ..tuning } } else { tuning };
    if tuning.caching != Caching::Measure || !device.is_gpu() {
        return Ok(vec![tuning]);
    }
    let both = [Caching::Dram, Caching::L2].map(|caching| Tuning { caching, ..tuning });
    let launches = |tuning| schedule(tuning).map(|schedule| schedule.launches(spec.columns, Mode::Full).count());
    Ok(both[..if launches(both[0])? == launches(both[1])? { 1 } else { 2 }].into())
}

/// The place in `engines` of the fastest.
fn fastest(engines: &[Engine], device: &Device) -> Result<usize> {
    let spec = &engines[0].spec;
    let most = if spec.is_row_major() { spec.columns } else { (TIMED_WORDS / spec.words(1)[1]).max(1) };
    let [input, output] = spec.words(spec.columns.min(most)).map(|words| words as usize);
    // Any words are a valid input. An NTT works in place.
    let (input, mut output) = (device.allocate(if input == output { 0 } else { input })?, device.allocate(output)?);
    let mut best = vec![f64::MAX; engines.len()];
    for (place, engine) in engines.iter().enumerate().cycle().take(ROUNDS * engines.len()) {
        let run = |queue: &Queue| engine.enqueue(queue, (Slice::from(&input), (&mut output).into()), Mode::Full);
        best[place] = device.run_timed(run)?.min(best[place]);
    }
    Ok((0..best.len()).min_by(|&one, &other| best[one].total_cmp(&best[other])).expect("there is a candidate"))
}

impl Engine {
    /// Makes the engine of each candidate, and returns the fastest. If there is no room to time them, the choice is
    /// that of [`Caching::Auto`].
    pub fn new(spec: TransformSpec, device: &Device, tuning: Tuning) -> Result<Self> {
        let tunings = candidates(&spec, device, tuning)?;
        if let [only] = tunings[..] {
            return Self::with_tuning(spec, device, only);
        }
        let engines = tunings.into_iter().map(|tuning| Self::with_tuning(spec, device, tuning));
        let chosen = engines
            .collect::<Result<Vec<_>>>()
            .and_then(|mut all| fastest(&all, device).map(|place| all.swap_remove(place)));
        match chosen {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => Self::with_tuning(spec, device, tuning),
            outcome => outcome,
        }
    }
}
