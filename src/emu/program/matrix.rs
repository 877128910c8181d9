//! The instructions in which a whole warp works on small matrices, and where each lane keeps its part of them.
//!
//! A *fragment* is one register of all 32 lanes. It holds 8 rows of 16 bytes: lane `l` has word `l % 4` of row `l / 4`.

/// A word of the operation's inputs: the lane, and the index of the input.
pub type Source = (usize, usize);

/// A permutation of 8 x 8 matrices of 16-bit elements among the lanes.
///
/// `ldmatrix` is decoded as an ordinary load, in which lane `8 i + r` reads row `r` of matrix `i`, followed by
/// [`Arrange::ToFragments`]. `stmatrix` is the reverse. So the tools see their accesses as they see any other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arrange {
    /// Inputs: the four words of a row. Outputs: a fragment for each matrix.
    ToFragments { transposes: bool },
    /// Inputs: a fragment for each of `matrices`. Outputs: the four words of a row.
    ToRows { transposes: bool, matrices: u8 },
    /// `movmatrix`. The input and the output are fragments.
    Transpose,
}

impl Arrange {
    /// For the low and the high half of one output of `lane`: the word that it comes from, and which half of that word.
    pub fn sources(self, lane: usize, output: usize) -> [(Source, usize); 2] {
        let oriented = |transposes, row, column| if transposes { (column, row) } else { (row, column) };
        let in_fragment = |matrix, (row, column): (usize, usize)| ((4 * row + column / 2, matrix), column % 2);
        [0, 1].map(|half| match self {
            Self::ToFragments { transposes } => {
                let (row, column) = oriented(transposes, lane / 4, lane % 4 * 2 + half);
                ((8 * output + row, column / 2), column % 2)
            }
            Self::ToRows { transposes, matrices } => {
                in_fragment(lane / 8 % usize::from(matrices), oriented(transposes, lane % 8, 2 * output + half))
            }
            Self::Transpose => in_fragment(0, (lane % 4 * 2 + half, lane / 4)),
        })
    }
}

/// How `mma.sync` multiplies a word of A by a word of B.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Product {
    /// The dot product of their elements, which have 4 or 8 bits. `signed` says whether those of A and of B are signed.
    Dot { bits: u8, signed: [bool; 2] },
    /// `.xor.popc`: the number of bits that differ.
    Xor,
    /// `.and.popc`: the number of bits that both have.
    And,
}

/// Integer `mma.sync`: D = A B + C, where B has 8 columns. Inputs: the fragments of A, then those of B, then the lane's
/// elements of C. Outputs: its elements of D.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Multiply {
    /// The rows of A, in units of 8.
    pub height: u8,
    /// The length of a row of A and of a column of B, in units of 16 bytes.
    pub depth: u8,
    pub product: Product,
    /// `.satfinite`: whether a result outside 32 bits is clamped and does not wrap.
    pub saturates: bool,
}

impl Multiply {
    /// For one output of `lane`: its element of C, and the pairs of words of A and B whose products are added to that.
    pub fn sources(self, lane: usize, output: usize) -> (Source, impl Iterator<Item = [Source; 2]>) {
        let (height, depth) = (usize::from(self.height), usize::from(self.depth));
        let (row, column) = (lane / 4, lane % 4 * 2 + output % 2);
        let pair = move |word: usize| {
            [(4 * row + word % 4, word / 4 * height + output / 2), (4 * column + word % 4, height * depth + word / 4)]
        };
        ((lane, height * depth + depth + output), (0..4 * depth).map(pair))
    }

    /// The least and the greatest sum of products that can be added to an element of C.
    pub fn extremes(self) -> [i128; 2] {
        let (bits, signed) =
            if let Product::Dot { bits, signed } = self.product { (bits, signed) } else { (1, [false; 2]) };
        let [a, b] = signed
            .map(|is_signed| if is_signed { [-1 << (bits - 1), (1 << (bits - 1)) - 1] } else { [0, (1 << bits) - 1] });
        let mut products: [i128; 4] = [a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1]];
        products.sort_unstable();
        [products[0], products[3]].map(|product| product * 128 * i128::from(self.depth) / i128::from(bits))
    }

    /// One element of D.
    pub fn result(self, c: u32, pairs: impl Iterator<Item = [u32; 2]>) -> u32 {
        let product = |[a, b]: [u32; 2]| -> i64 {
            match self.product {
                Product::Xor => (a ^ b).count_ones().into(),
                Product::And => (a & b).count_ones().into(),
                Product::Dot { bits, signed } => {
                    let element = |word: u32, above: u8, is_signed| match is_signed {
                        true => i64::from((word << above) as i32 >> (32 - bits)),
                        false => i64::from(word << above >> (32 - bits)),
                    };
                    (0..32)
                        .step_by(bits.into())
                        .map(|above| element(a, above, signed[0]) * element(b, above, signed[1]))
                        .sum()
                }
            }
        };
        let sum: i64 = i64::from(c as i32) + pairs.map(product).sum::<i64>();
        (if self.saturates { sum.clamp(i32::MIN.into(), i32::MAX.into()) } else { sum }) as u32
    }
}
