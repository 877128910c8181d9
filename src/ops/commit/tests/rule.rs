//! Compares the sizes of our partitions with those of Winterfell's `PartitionOptions`.

use super::{CubeExtension, Felt, PartitionOptions, Partitions, QuadExtension};

fn winterfells_size([count, hash_rate]: [usize; 2], columns: usize, extension: usize) -> usize {
    let options = PartitionOptions::new(count, hash_rate);
    match extension {
        1 => options.partition_size::<Felt>(columns),
        2 => options.partition_size::<QuadExtension<Felt>>(columns),
        _ => options.partition_size::<CubeExtension<Felt>>(columns),
    }
}

fn shapes() -> impl Iterator<Item = (usize, usize)> {
    (1..=255).flat_map(|columns| (1..=3).map(move |extension| (columns, extension)))
}

#[test]
fn every_option_gives_winterfells_size() {
    for (columns, extension) in shapes() {
        for (count, hash_rate) in (1..=16).flat_map(|count| (1..=255).map(move |rate| (count, rate))) {
            let size = Partitions::Count { count, hash_rate }.size(columns, extension).unwrap();
            assert_eq!(size, winterfells_size([count, hash_rate], columns, extension));
        }
    }
}

#[test]
fn a_fixed_size_is_reported_as_winterfells_options_wherever_any_give_it() {
    for (columns, extension) in shapes().step_by(7) {
        let options = (1..=16).flat_map(|count| (1..=255).map(move |rate| [count, rate]));
        let sizes =
            std::collections::HashSet::<_>::from_iter(options.map(|pair| winterfells_size(pair, columns, extension)));
        for size in 1..=255 {
            let reported = Partitions::Size(size).as_winterfell(columns, extension);
            let given = reported.map(|pair| winterfells_size(pair, columns, extension));
            assert_eq!(given, sizes.get(&size).copied(), "{columns} columns of degree {extension}");
        }
    }
}

#[test]
fn the_automatic_choice_gives_every_device_work_at_every_width() {
    for ((columns, extension), devices) in shapes().flat_map(|shape| (0..=20).map(move |devices| (shape, devices))) {
        let Partitions::Count { count, hash_rate } = Partitions::auto(columns, extension, devices) else { panic!() };
        let size = winterfells_size([count, hash_rate], columns, extension);
        assert!(size == columns || (count, columns.div_ceil(size)) == (devices, devices));
    }
    let counts =
        [(64, 1), (64, 4), (23, 3), (23, 4), (8, 2)].map(|(columns, devices)| Partitions::auto(columns, 1, devices));
    assert_eq!(counts, [1, 4, 3, 1, 1].map(super::count));
}
