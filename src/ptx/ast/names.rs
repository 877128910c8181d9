//! Sets of declared names, in which a family of registers such as `%r<100>` is one entry.

use rustc_hash::{FxHashMap, FxHashSet};

/// Splits `%r12` into `%r` and 12. Like ptxas, this takes all the digits at the end, so `%r012` is the same register,
/// and neither belongs to a family `%r1<4>`.
pub fn numbered(name: &str) -> Option<(&str, u64)> {
    let (prefix, digits) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    Some((prefix, digits.parse().ok()?))
}

#[derive(Clone, Debug, Default)]
pub struct Names {
    plain: FxHashSet<String>,
    /// The number of registers in the largest family with each prefix.
    families: FxHashMap<String, u64>,
}

impl Names {
    pub fn add(&mut self, name: &str) {
        self.plain.insert(name.to_owned());
    }

    pub fn add_family(&mut self, prefix: &str, count: u64) {
        let largest = self.families.entry(prefix.to_owned()).or_default();
        *largest = count.max(*largest);
    }

    /// Whether `name` is in the set. A component such as `%tid.x` is in it if its vector is.
    pub fn contains(&self, name: &str) -> bool {
        let name = name.split_once('.').map_or(name, |(vector, _)| vector);
        let in_family = |(prefix, index)| self.families.get(prefix).is_some_and(|&count| index < count);
        self.plain.contains(name) || numbered(name).is_some_and(in_family)
    }
}
