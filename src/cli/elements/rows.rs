//! The rows of a `.csv` matrix: all must have their numbers in the same cells, with one kind of separator between them.

/// The cells of one row that hold numbers.
#[derive(Clone, Copy, Default, PartialEq)]
struct Shape {
    numbers: usize,
    first_cell: u64,
    /// A digest of the cells' places.
    cells: u64,
}

/// Of several between two numbers, the last of these counts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Separator {
    #[default]
    Spaces,
    Tabs,
    Commas,
    Semicolons,
}

/// A row of words above the data.
#[derive(Clone, Copy)]
struct Heading {
    first_cell: u64,
    names: usize,
    line: u64,
}

#[derive(Default)]
pub struct Rows {
    /// The first row of numbers, and its line.
    first: Option<(Shape, u64)>,
    present: Shape,
    cell: u64,
    /// What has come since the last number, and the least and the greatest that has parted two in this row.
    gap: Separator,
    gaps: Option<[Separator; 2]>,
    /// The last row of words.
    heading: Option<Heading>,
}

impl Rows {
    pub fn width(&self) -> Option<usize> {
        self.first.map(|(shape, _)| shape.numbers)
    }

    /// Takes a comma, a semicolon or a tab.
    pub fn next_cell(&mut self, separator: u8) {
        self.cell += 1;
        self.gap = self.gap.max(match separator {
            b';' => Separator::Semicolons,
            b',' => Separator::Commas,
            _ => Separator::Tabs,
        });
    }

    /// The present cell, of this line, holds a name.
    pub fn name(&mut self, line: u64) {
        self.heading.take_if(|heading| heading.line != line);
        self.heading.get_or_insert(Heading { first_cell: self.cell, names: 0, line }).names += 1;
    }

    pub fn number(&mut self) {
        let gap = std::mem::take(&mut self.gap);
        let [least, greatest] = self.gaps.unwrap_or([gap; 2]);
        self.gaps = (self.present.numbers > 0).then_some([least.min(gap), greatest.max(gap)]);
        let Shape { numbers, first_cell, cells } = &mut self.present;
        *first_cell = if *numbers == 0 { self.cell } else { *first_cell };
        (*numbers, *cells) = (*numbers + 1, (*cells ^ self.cell).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    }

    /// Ends a line, and says what is wrong with it.
    pub fn end(&mut self, line: u64) -> Result<(), String> {
        let (shape, gaps) = (std::mem::take(&mut self.present), self.gaps.take());
        self.cell = 0;
        if shape.numbers == 0 {
            return Ok(());
        } else if let Some(kinds) = gaps.filter(|[least, greatest]| least != greatest) {
            let [inner, outer] = kinds.map(|kind| ["spaces", "tabs", "commas", "semicolons"][kind as usize]);
            return Err(format!(
                "this row has both {outer} and {inner} between its numbers; use one separator, and none inside a number"
            ));
        }
        match self.heading {
            Some(Heading { first_cell, .. }) if first_cell > shape.first_cell => {
                return Err(
                    "the first column has no name in the header; if it only numbers the rows, leave it out".into()
                );
            }
            // One name, or a row further up, may be a title.
            Some(Heading { names: names @ 2.., line: at, .. }) if at + 1 == line && names != shape.numbers => {
                return Err(format!(
                    "this row has {} numbers, and the header names {names} columns; \
                     if line {at} is a title, start it with #",
                    shape.numbers
                ));
            }
            _ => {}
        }
        match *self.first.get_or_insert((shape, line)) {
            (first, _) if first == shape => Ok(()),
            (first, at) if first.numbers == shape.numbers => Err(format!("its empty cells are not those of line {at}")),
            (first, at) => {
                Err(format!("this row has {} numbers, and that of line {at} has {}", shape.numbers, first.numbers))
            }
        }
    }
}
