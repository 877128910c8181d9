//! Runs `ptx/limbs/normalize.ptx` as plain Rust, instruction for instruction, and checks it against `num-bigint`.
//!
//! This is a good way to write a new primitive: get it right in Rust, where you have a compiler and a debugger, and
//! then translate it to PTX line by line.
//!
//! Run it with `cargo run --example normalize`.

use goldilocks_ptx::compat::{add, add_cc, addc, neg, prmt, shl, shr, sub, sub_cc, subc};
use num_bigint::BigInt;

const P: u64 = 0xFFFF_FFFF_0000_0001;

/// Returns x0 + 2^24 x1 + 2^48 x2 + 2^72 x3 mod p, in the range 0 to p - 1. The PTX file explains each step.
fn normalize([x0, x1, x2, x3]: [i32; 4]) -> u64 {
    let n3 = neg(x3);
    let (m, over) = (shl(n3, 8), shr(n3, 24));

    let z2 = sub(x2, 256);
    let (h, flag) = sub_cc(shl(z2, 16), m);
    let top = subc(shr(z2, 16), -0x100_0001, flag);

    let y0 = add(add(sub(x0, top), 0x100_0000), over);
    let y1 = add(x1, shr(y0, 24));
    let low = prmt(y0 as u32, y1 as u32, 0x4210);

    let (low, flag) = add_cc(low, m as u32);
    let high = addc(shr(y1, 8), top, flag);
    let (high, flag) = add_cc(high as u32, h as u32);

    let fix = addc(u32::MAX, 0, flag);
    let (low, flag) = sub_cc(low, fix);
    u64::from(subc(high, 0, flag)) << 32 | u64::from(low)
}

fn main() {
    const LIMIT: i32 = i32::MAX - (1 << 25) + 1;
    let magnitudes = [0, 1, 2, 255, 256, 257, (1 << 16) - 1, 1 << 16, (1 << 24) - 1, 1 << 24, LIMIT];
    let edges: Vec<i32> = magnitudes.into_iter().flat_map(|magnitude| [magnitude, -magnitude]).skip(1).collect();

    let cases = edges.len().pow(4);
    for case in 0..cases {
        let limbs = [0, 1, 2, 3].map(|place| edges[case / edges.len().pow(place) % edges.len()]);
        let value = limbs.iter().rev().fold(BigInt::ZERO, |high, &limb| (high << 24) + limb);
        assert_eq!(BigInt::from(normalize(limbs)), (value % P + P) % P, "limbs {limbs:?}");
    }
    println!("normalize agrees with num-bigint on {cases} combinations of edge limbs");
}

#[test]
fn it_agrees_with_num_bigint() {
    main();
}
