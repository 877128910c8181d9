//! The memory that a watchpoint watches, and the report of how it has changed.

use super::format::{Format, Number, little_endian};
use super::{Outcome, Session};
use crate::emu::{Cluster, Global, Location, Words};
use crate::ptx::ast::{Class, Space, Type};

/// The most bytes that one watchpoint watches. They are all compared after every access to memory.
const MAX_BYTES: u64 = 1 << 18;
/// The most changed elements that one report lists.
const MAX_LISTED: usize = 8;

pub struct Watch {
    /// For shared memory, the cluster that it belongs to.
    cluster: Option<u64>,
    pub at: Location,
    pub bytes: u64,
    element: Type,
    /// The contents at the last check.
    contents: Vec<u8>,
}

impl Watch {
    fn show(&self, bytes: &[u8]) -> String {
        let number = Number::of_type(little_endian(bytes), self.element);
        Format::default().show_fully(if number.is_float() || number.raw < 0 {
            number
        } else {
            Number::integer(number.raw)
        })
    }

    /// Reads the memory, if `cluster` can see it. Returns the old and the new values if it has changed.
    pub fn change(&mut self, cluster: &Cluster<Words>, global: &Global) -> Option<String> {
        if self.cluster.is_some_and(|owner| owner != cluster.index()) {
            return None;
        }
        let new = cluster.bytes(self.at, self.bytes, (0, 0), global).ok().filter(|new| *new != self.contents)?;
        let old = std::mem::replace(&mut self.contents, new);
        let size = self.element.bytes() as usize;
        if old.len() <= size {
            return Some(format!("  old {}\n  new {}\n", self.show(&old), self.show(&self.contents)));
        }
        let mut changed = old.chunks(size).zip(self.contents.chunks(size)).enumerate().filter(|(_, (a, b))| a != b);
        let line = |(index, (old, new))| format!("  [{index}] old {}, new {}\n", self.show(old), self.show(new));
        let listed: String = changed.by_ref().take(MAX_LISTED).map(line).collect();
        Some(match changed.count() {
            0 => listed,
            more => format!("{listed}  and {more} more\n"),
        })
    }
}

impl Session<'_> {
    /// Watches the values that the format gives. With no format, it watches the variable or the element that the text
    /// names, or else one value at that address.
    pub(super) fn add_watchpoint(&mut self, text: &str, format: Format) -> Outcome {
        let (at, target) = self.address(text, format)?;
        if !matches!(at.space, Space::Global | Space::Shared) {
            return Err("a watchpoint must be in shared or global memory".into());
        }
        let unknown = match (format.letter, target.bytes) {
            (Some('f'), _) => Type { class: Class::Float, bits: 32 },
            (_, Some(bytes)) if !bytes.is_multiple_of(8) => Type::U32,
            _ => Type::U64,
        };
        let element = format.ty().or(target.element).unwrap_or(unknown);
        let whole = target.bytes.filter(|_| format.bytes.is_none() && format.count.is_none());
        let bytes = whole.unwrap_or(format.count.unwrap_or(1) * element.bytes());
        if !(1..=MAX_BYTES).contains(&bytes) {
            return Err(format!("a watchpoint has 1 to {MAX_BYTES} bytes, not {bytes}; `watch/64w` watches 64 words"));
        }
        let contents = self.reader().bytes(at, bytes)?;
        let cluster = (at.space == Space::Shared).then_some(self.focus.cluster);
        let description = format!("{bytes} bytes of {}", self.describe_memory(at));
        let at = self.reader().locate(at);
        Ok(self.stops.add_watch(description, Watch { cluster, at, bytes, element, contents }))
    }
}
