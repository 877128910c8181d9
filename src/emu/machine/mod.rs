//! Executes a program, one cluster of blocks at a time.
//!
//! | files | job |
//! |---|---|
//! | `schedule` | decides which clusters are resident, and gives them turns on the host's cores |
//! | `run` | picks a cluster's next warp and operation, calls the observer, and runs arithmetic |
//! | `dispatch` | executes every other action, using the files of the next row |
//! | `memory`, `whole_warp`, `copies`, `bulk`, `mbarrier`, `sync`, `matrix`, `print` | one family of actions each |
//! | `observer`, `executor` | the view of a cluster that a tool gets, and the view that an action gets |
//! | `block`, `warp`, `pending`, `waiting` | the state of a cluster |
//!
//! Each row uses only the rows below it.

mod block;
mod bulk;
mod copies;
mod dispatch;
mod executor;
mod matrix;
mod mbarrier;
mod memory;
mod observer;
mod pending;
mod poke;
mod print;
mod run;
mod schedule;
mod sync;
mod waiting;
mod warp;
mod whole_warp;

pub use block::{Block, CLUSTER_BARRIER, Event, Phase};
pub use observer::{Access, Observer, Touch, View};
pub use sync::shuffle_source;
pub use warp::State;
