//! Turns columns into one byte string per row, a cache-sized block at a time.
//!
//! Each row of a block gets a slot wide enough for all its cells, and each column in turn appends to every slot.
//! So a column's type is looked at once per block, and its loop is compiled for that type alone.

use std::rc::Rc;

use arrow::buffer::NullBuffer;

/// Rows per block: few enough that typical slots stay in the first-level cache.
const BLOCK_ROWS: usize = 128;
/// Spare bytes after each row, for fixed-size writes that overshoot and for SHA-256's padding.
pub(crate) const SLACK: usize = 72;
/// Values up to this long are copied with one fixed-size move.
const SHORT: usize = 32;

/// A column whose rows can be written as bytes.
pub(crate) trait Cells {
    /// The most bytes that `write` can return for this row.
    fn width(&self, row: usize) -> usize;

    /// Writes the row at the start of `out` and returns its length. May scribble on `SLACK` bytes beyond its width.
    fn write(&self, row: usize, out: &mut [u8]) -> usize;

    /// Adds the widths of the rows from `first` on to `widths`.
    fn add_widths(&self, first: usize, widths: &mut [usize]) {
        for (index, width) in widths.iter_mut().enumerate() {
            *width += self.width(first + index);
        }
    }

    /// Writes the rows from `first` on at their `ends`, and moves those along.
    fn append(&self, first: usize, bytes: &mut [u8], ends: &mut [usize]) {
        for (index, end) in ends.iter_mut().enumerate() {
            *end += self.write(first + index, &mut bytes[*end..]);
        }
    }
}

pub(crate) type BoxedCells<'a> = Box<dyn Cells + 'a>;

/// Constant bytes, padded so that writing them takes one fixed-size move.
#[derive(Default)]
pub(crate) struct Literal {
    head: [u8; 8],
    tail: Vec<u8>,
    length: usize,
}

impl Literal {
    pub fn new(bytes: &[u8]) -> Self {
        let mut literal = Self { length: bytes.len(), ..Self::default() };
        let (head, tail) = bytes.split_at(bytes.len().min(literal.head.len()));
        literal.head[..head.len()].copy_from_slice(head);
        literal.tail.extend_from_slice(tail);
        literal
    }

    #[inline(always)]
    fn write(&self, out: &mut [u8]) -> usize {
        let written = put(&self.head, out);
        if self.length > written {
            put(&self.tail, &mut out[written..]);
        }
        self.length
    }
}

/// What is written around a column's values.
pub(crate) struct Frame<'a> {
    pub nulls: Option<&'a NullBuffer>,
    /// Written before each value.
    pub prefix: Literal,
    /// Written alone for a NULL.
    pub null: Literal,
}

impl<'a> Frame<'a> {
    /// Cells whose values are measured and written by these functions, which never see a NULL row.
    pub fn varying(
        self,
        width: impl Fn(usize) -> usize + 'a,
        write: impl Fn(usize, &mut [u8]) -> usize + 'a,
    ) -> BoxedCells<'a> {
        match self.nulls {
            None => Box::new(Framed { frame: self, is_null: |_| false, width, write }),
            Some(nulls) => Box::new(Framed { frame: self, is_null: move |row| nulls.is_null(row), width, write }),
        }
    }

    /// Cells whose values take at most `width` bytes.
    pub fn bounded(self, width: usize, write: impl Fn(usize, &mut [u8]) -> usize + 'a) -> BoxedCells<'a> {
        self.varying(move |_| width, write)
    }

    /// Cells whose values are made of the cells of `children`.
    pub fn nested(
        self,
        children: Vec<BoxedCells<'a>>,
        width: impl Fn(&[BoxedCells], usize) -> usize + 'a,
        write: impl Fn(&[BoxedCells], usize, &mut [u8]) -> usize + 'a,
    ) -> BoxedCells<'a> {
        let measured: Rc<[BoxedCells]> = children.into();
        let written = Rc::clone(&measured);
        self.varying(move |row| width(&measured, row), move |row, out| write(&written, row, out))
    }
}

struct Framed<'a, IsNull, Width, Write> {
    frame: Frame<'a>,
    is_null: IsNull,
    width: Width,
    write: Write,
}

impl<IsNull, Width, Write> Cells for Framed<'_, IsNull, Width, Write>
where
    IsNull: Fn(usize) -> bool,
    Width: Fn(usize) -> usize,
    Write: Fn(usize, &mut [u8]) -> usize,
{
    #[inline(always)]
    fn width(&self, row: usize) -> usize {
        if (self.is_null)(row) { self.frame.null.length } else { self.frame.prefix.length + (self.width)(row) }
    }

    #[inline(always)]
    fn write(&self, row: usize, out: &mut [u8]) -> usize {
        if (self.is_null)(row) {
            return self.frame.null.write(out);
        }
        let prefix = self.frame.prefix.write(out);
        prefix + (self.write)(row, &mut out[prefix..])
    }
}

/// The bytes of some consecutive rows.
pub(crate) struct Block<'a> {
    pub bytes: &'a mut [u8],
    starts: &'a [usize],
    ends: &'a [usize],
}

impl<'a> Block<'a> {
    /// Where each row starts and ends in `bytes`. At least `SLACK` free bytes follow each.
    pub fn spans(&self) -> impl Iterator<Item = (usize, usize)> + use<'a> {
        self.starts.iter().copied().zip(self.ends.iter().copied())
    }

    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        self.spans().map(|(start, end)| &self.bytes[start..end])
    }
}

/// Joins the columns' cells row by row, and hands the rows to `consume` in order.
pub(crate) fn for_each_block(columns: &[BoxedCells], rows: usize, mut consume: impl FnMut(Block)) {
    let (mut bytes, mut starts, mut ends) = (Vec::new(), [0; BLOCK_ROWS], [0; BLOCK_ROWS]);
    for first in (0..rows).step_by(BLOCK_ROWS) {
        let count = BLOCK_ROWS.min(rows - first);
        let (starts, ends) = (&mut starts[..count], &mut ends[..count]);
        starts.fill(SLACK);
        columns.iter().for_each(|column| column.add_widths(first, starts));
        let size = starts.iter_mut().fold(0, |start, width| start + std::mem::replace(width, start));
        if bytes.len() < size {
            bytes.resize(size, 0);
        }
        ends.copy_from_slice(starts);
        columns.iter().for_each(|column| column.append(first, &mut bytes, ends));
        consume(Block { bytes: &mut bytes, starts, ends });
    }
}

/// Writes `bytes` at the start of `out` and returns their length.
#[inline(always)]
pub(crate) fn put(bytes: &[u8], out: &mut [u8]) -> usize {
    out[..bytes.len()].copy_from_slice(bytes);
    bytes.len()
}

/// Writes the first `length` bytes of `source`, overshooting where that spares a call to `memcpy`.
#[inline(always)]
pub(crate) fn put_first(length: usize, source: &[u8], out: &mut [u8]) -> usize {
    match (source.first_chunk::<SHORT>(), out.first_chunk_mut::<SHORT>()) {
        (Some(source), Some(out)) if length <= SHORT => *out = *source,
        _ => put_long(&source[..length], out),
    }
    length
}

/// Inlined, it would be joined with the short copy into one call to `memcpy`.
#[inline(never)]
fn put_long(bytes: &[u8], out: &mut [u8]) {
    put(bytes, out);
}

/// Writes this row of each column in turn.
pub(crate) fn put_row(columns: &[BoxedCells], row: usize, out: &mut [u8]) -> usize {
    columns.iter().fold(0, |end, column| end + column.write(row, &mut out[end..]))
}

/// The most bytes that `put_row` can write.
pub(crate) fn row_width(columns: &[BoxedCells], row: usize) -> usize {
    columns.iter().map(|column| column.width(row)).sum()
}
