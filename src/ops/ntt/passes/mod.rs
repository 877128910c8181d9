//! Transforms of any size, order, root and coset, and low-degree extensions, all by one kernel: `csrc/ntt/ntt_pass.cu`.
//!
//! Each bit of an element's index is a *wire*. A *step* transforms a few wires, its *digit*, in each thread's
//! registers, after which they are bits of the output's index. The digits go from the top of the input's index down,
//! and fill the output's from the bottom up. A *pass* is one launch: it takes *tiles* of 10 to 13 wires through up to
//! three digits. A layout gives each wire a stride, so every order and layout is the same problem.
//!
//! | module | decides |
//! |---|---|
//! | [`route`] | a job's passes, and the layouts between them |
//! | [`pass`] | which wires are a tile's, a thread's and a register's |
//! | [`twiddles`] | after which step each factor is applied |
//! | [`table`] | how those factors lie in memory |
//! | [`exchange`] | where words lie in shared memory |
//! | [`encode`] | the kernel's tables and parameters |
//! | [`schedule`] | the launches on a device |
//! | [`shapes`](mod@shapes) | an example of each sequence of steps |

mod bits;
mod blueprint;
mod encode;
mod exchange;
mod pass;
mod route;
mod schedule;
mod shapes;
mod table;
mod twiddles;

pub use route::Tuning;
pub use schedule::{ENTRY, LoadedSchedule, Schedule, module_name, pass_launch};
pub use shapes::shapes;
