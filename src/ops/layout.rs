//! The two layouts of a matrix, which transforms, hashes and commitments all take.

/// The order in memory of a matrix's elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Layout {
    /// The elements of each row are consecutive
    #[default]
    RowMajor,
    /// The elements of each column are consecutive
    ColumnMajor,
}
