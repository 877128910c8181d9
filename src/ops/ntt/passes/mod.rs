//! Plans the launches of the two pass kernels. The general one, `csrc/ntt/ntt_pass.cu`, does NTTs and LDEs of any size,
//! order, root and coset. The [fused](mod@fused) one does the common large ones faster. Both only follow tables, and
//! this module computes them.
//!
//! The planner reasons about *index bits*, the bits of an element's index. It splits them into *digits* of up to 5
//! bits. A *step* transforms one digit: a small NTT in each thread's registers, after which those bits belong to the
//! output's index. A *pass* is one kernel launch, which takes each *tile* of 2^10 to 2^13 elements through up to three
//! digits. The digits are taken from the top of the input's index down, and fill the output's index from the bottom up.
//! For 2^14 points:
//!
//! ```text
//! input index bits    13 12 11 10 9 | 8 7 6 5 | 4 3 2 1 0
//! transformed by      step 1        | step 2  | step 3
//! in                  pass 1        | pass 2
//! output index bits   4  3  2  1  0 | 8 7 6 5 | 13 12 11 10 9
//! ```
//!
//! A memory layout gives each index bit a stride, so every order and layout is the same problem with other strides.
//! `docs/transforms.md` works through this example in full.
//!
//! | module | contents |
//! |---|---|
//! | [`bits`] | index bits and sets of them |
//! | [`route`] | the choice of the kernel, and of how many columns go through the passes together |
//! | [`widths`](mod@widths) | the index bits of each pass and of each digit |
//! | [`layouts`] | the memory layouts between the passes |
//! | [`pass`] | which index bits select a tile, a thread and a register |
//! | [`twiddles`] | the step after which each twiddle factor is applied |
//! | [`table`] | the layout of the twiddle factors in global memory |
//! | [`exchange`] | the layout of a tile in the general kernel's shared memory |
//! | [`encode`] | the tables, and the general kernel's records and parameters |
//! | [`fused`] | what is particular to the fused kernel |
//! | [`schedule`] | the kernel launches |
//! | [`blueprint`] | the values that the kernel must hold at each stage |
//! | [`shapes`](mod@shapes) | an example of each sequence of steps, for the range prover |

mod bits;
mod blueprint;
mod encode;
mod exchange;
mod fused;
mod layouts;
mod pass;
mod route;
mod schedule;
mod shapes;
mod table;
mod twiddles;
mod widths;

pub use route::{KernelChoice, Tuning};
pub use schedule::Schedule;
#[cfg(test)]
pub use schedule::{ENTRY, pass_launch};
pub use shapes::{Example, shapes};
