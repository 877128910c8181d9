//! Executes a program, one thread block at a time.
//!
//! | files | job |
//! |---|---|
//! | `run` | picks the next warp and operation, calls the observer, and runs arithmetic |
//! | `dispatch` | executes every other action, using `memory`, `whole_warp`, `copies` and `sync` |
//! | `observer`, `executor` | the view of a block that a tool gets, and the view that an action gets |
//! | `block`, `warp`, `pending` | the state of a block |
//!
//! Each row uses only the rows below it.

mod block;
mod copies;
mod dispatch;
mod executor;
mod memory;
mod observer;
mod pending;
mod poke;
mod run;
mod sync;
mod warp;
mod whole_warp;

pub use block::{Block, Event};
pub use observer::{Access, Observer, Touch, View};
pub use sync::shuffle_source;
pub use warp::State;
