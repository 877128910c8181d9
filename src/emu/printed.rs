//! The text that a kernel writes with `printf`.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

/// The most text that one launch keeps. A GPU's buffer is limited too.
pub const MAX_BYTES: usize = 16 << 20;

/// Collects the text of a launch's clusters in the order of their indices, whichever of them ends first.
#[derive(Default)]
pub struct Printed(Mutex<(BTreeMap<u64, Vec<u8>>, usize)>);

impl Printed {
    /// Adds all that one cluster has printed.
    pub fn add(&self, cluster: u64, text: Vec<u8>) {
        if text.is_empty() {
            return;
        }
        let (texts, bytes) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *bytes += text.len();
        texts.insert(cluster, text);
        while let Some(last) = texts.last_entry().filter(|last| *bytes - last.get().len() > MAX_BYTES) {
            *bytes -= last.remove().len();
        }
    }

    /// The text of the clusters up to the one with the index `last`.
    pub fn into_text(self, last: u64) -> Vec<u8> {
        let (texts, _) = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        let mut text = Vec::from_iter(texts.range(..=last).flat_map(|(_, text)| text).copied());
        if text.len() > MAX_BYTES {
            text.truncate(MAX_BYTES);
            text.extend(
                format!("\n[the emulator keeps only the first {} MiB of a launch's text]\n", MAX_BYTES >> 20).bytes(),
            );
        }
        text
    }
}
