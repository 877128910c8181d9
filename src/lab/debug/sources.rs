//! Finds the files of CUDA C that a kernel was compiled from, and lists them or the PTX.

use super::places::is_same_file;
use super::{Outcome, Session};
use crate::lab::cuda_sources;
use crate::ptx::MAX_TEXT_BYTES;
use crate::ptx::ast::Origin;
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// The number of lines that `list` shows.
const LISTED_LINES: usize = 11;

/// The source files that have been read so far.
pub struct Sources {
    /// The folder of the kernel's module.
    folder: PathBuf,
    texts: RefCell<HashMap<String, Outcome<Rc<str>>>>,
}

fn read(path: &Path) -> std::io::Result<Rc<str>> {
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_TEXT_BYTES as u64 {
        return Err(std::io::Error::other("it is not a source file"));
    }
    let text = String::from_utf8_lossy(&std::fs::read(path)?).replace("\r\n", "\n");
    Ok(text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), " ").into())
}

impl Sources {
    pub fn new(module: &str) -> Self {
        Self { folder: Path::new(module).parent().unwrap_or(Path::new("")).to_owned(), texts: RefCell::default() }
    }

    /// The text of a file that a `.file` names. It is one of this crate's own, or is at that path, or lies beside the
    /// module, as it may after both were copied from another machine.
    pub fn text(&self, file: &str) -> Outcome<Rc<str>> {
        let load = || {
            let is_ours = |name: &str| file.starts_with("csrc/") && is_same_file(file, name);
            if let Some((_, text)) = cuda_sources::FILES.iter().find(|(name, _)| is_ours(name)) {
                return Ok((*text).into());
            }
            let beside = [file, file.rsplit(['/', '\\']).next().unwrap_or(file)].map(|name| self.folder.join(name));
            let found = read(file.as_ref()).or_else(|error| beside.iter().find_map(|it| read(it).ok()).ok_or(error));
            found.map_err(|error| format!("Cannot read {file}: {error}. A copy beside the PTX file would do."))
        };
        self.texts.borrow_mut().entry(file.to_owned()).or_insert_with(load).clone()
    }
}

/// The lines of `text` around the line `middle`, with an arrow at the line `current`.
fn listing(text: &str, middle: u32, current: Option<u32>) -> String {
    let lines = (1..).zip(text.lines()).skip((middle as usize).saturating_sub(LISTED_LINES / 2 + 1));
    let arrow = |number| if Some(number) == current { "=>" } else { "  " };
    lines.take(LISTED_LINES).map(|(number, text)| format!("{} {number:<6}{text}\n", arrow(number))).collect()
}

impl Session<'_> {
    /// The line of CUDA C that the selected frame is at.
    pub(super) fn cuda_line(&self) -> Option<Origin> {
        self.grid.program.statement(self.position()?)?;
        self.source_stack().pop().filter(|active| active.frame.is_cuda)?.frame.at
    }

    /// The number and the text of a line of CUDA C, or nothing if it cannot be read.
    pub(super) fn quote(&self, Origin { file, line }: &Origin) -> Option<String> {
        let text = self.sources.text(file).ok()?;
        Some(format!("{line:<6}{}\n", text.lines().nth((*line as usize).checked_sub(1)?)?))
    }

    /// The selected frame's line of CUDA C, or nothing if it has none.
    pub(super) fn source_line(&self) -> String {
        self.cuda_line().and_then(|line| self.quote(&line)).unwrap_or_default()
    }

    /// The `disassemble` command: the linked PTX around a place, or around the thread in focus.
    pub(super) fn list_ptx(&self, text: &str) -> Outcome {
        let at = if text.is_empty() { self.position() } else { self.find(text)?.into_keys().next() };
        let line = |at: Option<usize>| Some(self.grid.program.place(at?)?.line);
        let middle = line(at).ok_or("the thread is not at a source line, so give a place")?;
        Ok(listing(&self.grid.program.source.text, middle, line(self.position())))
    }

    /// The line of CUDA C that `list` is asked for, or `None` if the place is in PTX. A line needs no code to be listed.
    fn line_to_list(&self, text: &str) -> Outcome<Option<Origin>> {
        let (file, line) = text.rsplit_once(':').unwrap_or(("", text));
        Ok(match line.trim().parse() {
            _ if text.is_empty() => self.cuda_line(),
            _ if text.starts_with('*') => None,
            Ok(line) if file.is_empty() => self.current_files().into_iter().next().map(|file| Origin { file, line }),
            Ok(line) => {
                let known = self.places.frames.files.iter().find(|known| is_same_file(known, file.trim()));
                known.map(|file| Origin { file: file.clone(), line })
            }
            Err(_) => self.find(text)?.into_iter().next().and_then(|(at, inner)| {
                let frames = self.places.frames.at(self.grid.program.operations[at].statement);
                frames.into_iter().rev().nth(inner).filter(|frame| frame.is_cuda)?.at
            }),
        })
    }

    /// The `list` command: the CUDA C around a place or around the selected frame, or else the linked PTX.
    pub(super) fn list(&mut self, text: &str) -> Outcome {
        if let ("ptx", place) = text.split_once(' ').unwrap_or((text, "")) {
            return self.list_ptx(place);
        }
        let Some(Origin { file, line }) = self.line_to_list(text)? else { return self.list_ptx(text) };
        let source = match self.sources.text(&file) {
            Ok(source) => source,
            Err(note) => return Ok(format!("{note} This is the PTX:\n{}", self.list_ptx(text)?)),
        };
        let lines = source.lines().count();
        if line as usize > lines {
            let note = format!("{file} has only {lines} lines");
            let ptx = self.list_ptx(text).map_err(|_| note.clone())?;
            return Ok(format!("{note}, so it has no line {line}. This is the PTX:\n{ptx}"));
        }
        let current = self.cuda_line().filter(|current| current.file == file).map(|current| current.line);
        let reply = format!("{file}:\n{}", listing(&source, line, current));
        self.listed = Some(file);
        Ok(reply)
    }
}
