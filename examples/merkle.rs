//! Hashes the rows of a matrix, builds their Merkle tree, and opens three leaves. It uses a GPU if there is one.

use goldilocks_ptx::{Device, Error, Hash, Hasher, TreeOptions};

const ROWS: usize = 1 << 12;
const COLUMNS: usize = 10;

fn main() -> Result<(), Error> {
    let device = Device::auto();
    let hasher = Hasher::new(&device, Hash::Rp64)?;
    let matrix: Vec<u64> = (0..(ROWS * COLUMNS) as u64).collect();
    let tree = hasher.tree(&hasher.hash_rows(&matrix, COLUMNS)?, TreeOptions::default())?;
    println!("root {:016X?}, built in {:.3} ms on {}", tree.root(), 1e3 * tree.kernel_seconds(), device.name());

    let opening = tree.open_many(&[7, 4000, 6])?;
    assert!(opening.verify(Hash::Rp64, &tree.root(), ROWS));
    println!("3 rows are opened with {} nodes", opening.nodes.concat().len());
    Ok(())
}
