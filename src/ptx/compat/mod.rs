//! PTX's integer instructions as pure Rust functions.
//!
//! Use them to develop a routine in Rust before you write it in PTX. The emulator executes these same functions, so the
//! Rust version behaves as the PTX will.
//!
//! The Rust type stands for the PTX type suffix: `shr::<i32>` is `shr.s32`, and `shr::<u32>` is `shr.u32` or
//! `shr.b32`. No function panics, for any input, and arithmetic wraps around unless it is documented to saturate.
//!
//! The carry flag is an ordinary value of the type [`Carry`]. The `.cc` instructions return it, and `addc`, `subc` and
//! `madc` take it as their last argument. This example adds 1 to a 64-bit number that is held in two words:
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
