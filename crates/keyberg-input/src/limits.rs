//! The sizes that input is cut to, and those past which it is refused.

/// The most rows in a part.
pub const PART_ROWS: usize = 128 * 1024;
/// About the most decoded bytes in a part.
pub const PART_BYTES: usize = 32 << 20;
/// The most cells in a part of a text file, so that wide and sparse rows stay small too.
const PART_CELLS: usize = 1 << 20;
/// The longest CSV record or JSON line.
pub const RECORD_BYTES: usize = 32 << 20;
/// The most columns of a source, and the most fields of a struct.
pub const COLUMNS: usize = 10_000;
/// The deepest nesting of structs, lists and maps.
pub const NESTING: usize = 32;
/// The most text in a worksheet, which is held in memory.
pub const SHEET_BYTES: usize = 1 << 30;

/// The most rows in a part of a text file with this many columns.
pub fn text_part_rows(columns: usize) -> usize {
    (PART_CELLS / columns.max(1)).clamp(1, PART_ROWS)
}

/// How many rows each part gets when `rows` rows of `bytes` bytes are split evenly.
pub fn rows_per_part(rows: usize, bytes: usize) -> usize {
    let parts = rows.div_ceil(PART_ROWS).max(bytes.div_ceil(PART_BYTES)).max(1);
    rows.div_ceil(parts).max(1)
}

/// Whether this much fits in one part.
pub fn fits_part(rows: usize, bytes: usize) -> bool {
    rows <= PART_ROWS && bytes <= PART_BYTES
}
