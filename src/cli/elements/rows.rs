//! Checks that the lines of a `.csv` or a `.tsv` form a matrix, and notices when those of other text do.
//!
//! In a table, every row must have its numbers in the same cells, and use one kind of separator between them. This
//! catches missing cells, and decimal commas or thousands separators that would split one number in two.

/// Which cells of a row hold numbers.
#[derive(Clone, Copy, Default, PartialEq)]
struct Shape {
    numbers: usize,
    first_cell: u64,
    /// A hash of the indices of those cells.
    cells: u64,
}

/// The kind of separator between two numbers. If there are several, as in `1, 2`, the one that is listed last counts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Separator {
    #[default]
    Spaces,
    Tabs,
    Commas,
    Semicolons,
}

/// A row of words above the data: a title, or a header that names the columns.
#[derive(Clone, Copy)]
struct Heading {
    first_cell: u64,
    names: usize,
    line: u64,
}

/// The state of the check. The scanner reports each separator, name, number and line end to it.
#[derive(Default)]
pub struct Rows {
    /// The shape of the first row of numbers, and its line number.
    first: Option<(Shape, u64)>,
    /// The shape of the current line so far.
    current: Shape,
    /// The index of the current cell in its line.
    cell: u64,
    /// The separator since the last number.
    gap: Separator,
    /// The least and the greatest separator that this row has between two numbers.
    gaps: Option<[Separator; 2]>,
    /// The most recent row of words.
    heading: Option<Heading>,
}

impl Rows {
    /// The number of columns, once a row of numbers has ended.
    pub fn width(&self) -> Option<usize> {
        self.first.map(|(shape, _)| shape.numbers)
    }

    /// Records a comma, a semicolon or a tab, which starts the next cell.
    pub fn next_cell(&mut self, separator: u8) {
        self.cell += 1;
        self.gap = self.gap.max(match separator {
            b';' => Separator::Semicolons,
            b',' => Separator::Commas,
            _ => Separator::Tabs,
        });
    }

    /// Records that the current cell, which is on `line`, holds a word.
    pub fn name(&mut self, line: u64) {
        self.heading.take_if(|heading| heading.line != line);
        self.heading.get_or_insert(Heading { first_cell: self.cell, names: 0, line }).names += 1;
    }

    /// Records that the current cell holds a number.
    pub fn number(&mut self) {
        let gap = std::mem::take(&mut self.gap);
        let [least, greatest] = self.gaps.unwrap_or([gap; 2]);
        self.gaps = (self.current.numbers > 0).then_some([least.min(gap), greatest.max(gap)]);
        let Shape { numbers, first_cell, cells } = &mut self.current;
        *first_cell = if *numbers == 0 { self.cell } else { *first_cell };
        *numbers += 1;
        *cells = (*cells ^ self.cell).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    }

    /// Ends the line with the number `line`. Returns what is wrong with it, if anything.
    pub fn end(&mut self, line: u64) -> Result<(), String> {
        let (shape, gaps) = (std::mem::take(&mut self.current), self.gaps.take());
        self.cell = 0;
        if shape.numbers == 0 {
            return Ok(());
        } else if let Some(kinds) = gaps.filter(|[least, greatest]| least != greatest) {
            let [inner, outer] = kinds.map(|kind| ["spaces", "tabs", "commas", "semicolons"][kind as usize]);
            return Err(format!(
                "this row has both {outer} and {inner} between its numbers; use one separator, and none inside a number"
            ));
        }
        if let Some(Heading { first_cell, names, line: at }) = self.heading {
            if first_cell > shape.first_cell {
                let advice = "if it only numbers the rows, leave it out";
                return Err(format!("the first column has no name in the header; {advice}"));
            }
            // A single word, or a row that is not directly above the data, may be a title, so it is not checked.
            if names >= 2 && at + 1 == line && names != shape.numbers {
                let conflict = format!("this row has {} numbers, and the header names {names} columns", shape.numbers);
                return Err(format!("{conflict}; if line {at} is a title, start it with #"));
            }
        }
        match *self.first.get_or_insert((shape, line)) {
            (first, _) if first == shape => Ok(()),
            (first, at) if first.numbers == shape.numbers => Err(format!("line {at} has different empty cells")),
            (first, at) => Err(format!("this row has {} numbers, and line {at} has {}", shape.numbers, first.numbers)),
        }
    }
}

/// Finds whether the rows of plain text are equally long. A row ends with its closing bracket, or with its line if it
/// is not in brackets.
#[derive(Default)]
pub struct RowLengths {
    open_brackets: usize,
    /// The number of elements before the current row.
    start: usize,
    first: Option<usize>,
    are_unequal: bool,
}

impl RowLengths {
    /// Records a byte that is not part of a number, and that follows `count` elements.
    pub fn punctuation(&mut self, byte: u8, count: usize) {
        match byte {
            b'[' | b'(' => {
                self.open_brackets += 1;
                return;
            }
            b']' | b')' => self.open_brackets = self.open_brackets.saturating_sub(1),
            b'\n' if self.open_brackets == 0 => {}
            _ => return,
        }
        let length = count - std::mem::replace(&mut self.start, count);
        self.are_unequal |= length > 0 && length != *self.first.get_or_insert(length);
    }

    /// The length of every row, if the text's `count` elements are all in rows of one length.
    pub fn common(&self, count: usize) -> Option<usize> {
        self.first.filter(|_| !self.are_unequal && self.start == count)
    }
}
