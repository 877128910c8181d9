//! Brings a matrix from a file to a device, for a transform that needs all of it at once.

use super::elements::{Contents, Input};
use super::transform::PIECE_WORDS;
use crate::error::Result;
use crate::{Buffer, Device, Layout, Memory};
use std::io::Read;

/// An open file whose rows are a power of two.
pub struct Matrix<'a> {
    input: &'a Input,
    /// A binary file, which is read a piece at a time. Any other file is in `contents` already.
    reader: Option<Box<dyn Read + Send>>,
    contents: Contents,
    words: usize,
    pub log_rows: u32,
}

impl<'a> Matrix<'a> {
    pub fn open(input: &'a Input, columns: Option<usize>, layout: Layout) -> Result<Self> {
        let stream = input.stream()?;
        let contents = match stream {
            Some(_) => Contents { columns, ..Contents::default() },
            None => input.matrix(columns, layout)?,
        };
        let words = stream.as_ref().map_or(contents.elements.len(), |(_, words)| *words as usize);
        if contents.columns.is_none() {
            input.note_unused_rows(&contents, |width| {
                format!("one column of {words}; --columns {width} reads it as a matrix")
            });
        }
        let width = contents.columns.unwrap_or(1);
        let rows = words / width;
        let cause = if !words.is_multiple_of(width) {
            format!("has {words} elements, which are not whole rows of {width}")
        } else if !rows.is_power_of_two() {
            let hint = if contents.columns.is_none() { "; for a matrix, give --columns" } else { "" };
            format!("has {rows} rows of {width}, and the rows must be a power of two{hint}")
        } else {
            return Ok(Self {
                input,
                reader: stream.map(|(file, _)| file as _),
                contents,
                words,
                log_rows: rows.ilog2(),
            });
        };
        Err(input.refusal(cause))
    }

    /// The number of columns, if the user or the file has given it. Otherwise there is one.
    pub fn stated_columns(&self) -> Option<usize> {
        self.contents.columns
    }

    /// Uploads the matrix, after checking that it fits on `device` together with a plan and `further_words` more.
    pub fn upload(self, device: &Device, plan: Memory, further_words: usize) -> Result<Buffer> {
        device.require_memory(plan.tables + plan.scratch + 8 * (self.words + further_words) as u64)?;
        let Some(mut reader) = self.reader else { return device.upload(&self.contents.elements) };
        // The next piece is read while this one's copy ends.
        let (queue, mut buffer, mut piece) = (device.queue()?, device.allocate(self.words)?, vec![0; PIECE_WORDS]);
        for offset in (0..self.words).step_by(PIECE_WORDS) {
            piece.truncate(self.words - offset);
            self.input.read_piece(&mut reader, &mut piece)?;
            queue.upload(buffer.slice_mut(offset..offset + piece.len())?, &piece)?;
        }
        queue.finish().map(|()| buffer)
    }
}
