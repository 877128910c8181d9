//! Computes the LDE of a trace, keeps it on the device, and reads back one row.

use goldilocks_ptx::{Device, Error, Lde};

const LOG_ROWS: u32 = 16;
const COLUMNS: usize = 12;
const BLOWUP: usize = 8;

fn main() -> Result<(), Error> {
    let device = Device::auto();
    // With the coset shift 1, every eighth row of the result is a row of the trace.
    let lde = Lde::new(LOG_ROWS, COLUMNS, BLOWUP).coset(1);
    println!("the plan takes {:?} of {}", lde.memory(&device)?, device.name());
    let plan = lde.plan(&device)?;

    let trace: Vec<u64> = (0..(COLUMNS << LOG_ROWS) as u64).map(|cell| cell * cell).collect();
    let (input, mut extended) = (device.upload(&trace)?, device.zeros(trace.len() * BLOWUP)?);
    let seconds = plan.run_on(&input, &mut extended)?;

    let mut row = [0; COLUMNS];
    extended.read(1000 * BLOWUP * COLUMNS, &mut row)?;
    assert_eq!(row, trace[1000 * COLUMNS..][..COLUMNS]);
    println!("{} elements in {:.3} ms", extended.len(), 1e3 * seconds);
    Ok(())
}
