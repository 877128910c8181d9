//! The rows of a `.csv` matrix: all must have their numbers in the same cells.

/// The cells of one row that hold numbers.
#[derive(Clone, Copy, Default, PartialEq)]
struct Shape {
    numbers: usize,
    first_cell: u64,
    /// A digest of the cells' places.
    cells: u64,
}

#[derive(Default)]
pub struct Rows {
    /// The first row of numbers, and its line.
    first: Option<(Shape, u64)>,
    present: Shape,
    cell: u64,
    /// The first cell with a word in it, in the present row and in the last above the data.
    word_cell: Option<u64>,
    header_cell: Option<u64>,
}

impl Rows {
    pub fn width(&self) -> Option<usize> {
        self.first.map(|(shape, _)| shape.numbers)
    }

    pub fn next_cell(&mut self) {
        self.cell += 1;
    }

    pub fn word(&mut self) {
        self.word_cell.get_or_insert(self.cell);
    }

    pub fn number(&mut self) {
        let Shape { numbers, first_cell, cells } = &mut self.present;
        *first_cell = if *numbers == 0 { self.cell } else { *first_cell };
        (*numbers, *cells) = (*numbers + 1, (*cells ^ self.cell).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    }

    /// Ends a line, and says what is wrong with it.
    pub fn end(&mut self, line: u64) -> Result<(), String> {
        let shape = std::mem::take(&mut self.present);
        (self.cell, self.header_cell) = (0, self.word_cell.take().or(self.header_cell));
        if shape.numbers == 0 {
            return Ok(());
        }
        match *self.first.get_or_insert((shape, line)) {
            _ if self.header_cell.is_some_and(|header| header > shape.first_cell) => {
                Err("the first column has no name in the header; if it only numbers the rows, leave it out".to_owned())
            }
            (first, _) if first == shape => Ok(()),
            (first, at) if first.numbers == shape.numbers => Err(format!("its empty cells are not those of line {at}")),
            (first, at) => {
                Err(format!("this row has {} numbers, and that of line {at} has {}", shape.numbers, first.numbers))
            }
        }
    }
}
