//! Machine.

mod block;
mod copies;
mod dispatch;
mod executor;
mod memory;
mod observer;
mod pending;
mod run;
mod sync;
mod warp;
mod whole_warp;

pub use block::{Block, Event};
pub use observer::{Access, Observer, Touch, View};
pub use sync::shuffle_source;
pub use warp::State;
