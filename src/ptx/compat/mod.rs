//! PTX's integer instructions as pure Rust functions.
//!
//! These are the very functions that the emulator executes, so a routine tried here behaves as its PTX will.
//! The Rust type stands for the PTX type suffix: `shr::<i32>` is `shr.s32`, and `shr::<u32>` is `shr.u32` or
//! `shr.b32`. Every function is total: nothing panics, and arithmetic wraps.
//!
//! The carry flag is an ordinary value, which `.cc` instructions return and `addc`, `subc` and `madc` take.
//!
//! ```
//! use goldilocks_ptx::compat::{add_cc, addc};
//!
//! let (low, carry) = add_cc(0xFFFF_FFFFu32, 1);
//! let high = addc(7u32, 0, carry);
//! assert_eq!((low, high), (0, 8));
//! ```

mod arithmetic;
mod bits;
mod int;

pub use arithmetic::*;
pub use bits::*;
pub use int::{Carry, Int, Narrow};
