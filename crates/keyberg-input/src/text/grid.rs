//! A part's text, split into cells.

use std::borrow::Cow;

use crate::value::Cell;

/// The cells of the rows that could be split, and the rows that could not.
pub struct Grid<'a> {
    pub columns: Vec<Vec<Cell<'a>>>,
    /// The line that each row starts on.
    pub lines: Vec<u64>,
    /// Each row as it came.
    pub raw: Vec<Cow<'a, str>>,
    pub broken: Vec<Broken>,
    /// The first JSON key that is not a column, with its line.
    pub new_key: Option<(u64, String)>,
}

pub struct Broken {
    pub line: u64,
    pub reason: String,
    pub raw: String,
}

impl<'a> Grid<'a> {
    pub fn new(columns: usize, rows: usize) -> Self {
        Self {
            columns: (0..columns).map(|_| Vec::with_capacity(rows)).collect(),
            lines: Vec::with_capacity(rows),
            raw: Vec::with_capacity(rows),
            broken: Vec::new(),
            new_key: None,
        }
    }

    /// Completes the row whose cells were pushed.
    #[inline]
    pub fn keep_row(&mut self, line: u64, raw: impl Into<Cow<'a, str>>) {
        self.lines.push(line);
        self.raw.push(raw.into());
    }

    /// Takes back the cells of an incomplete row.
    pub fn undo_row(&mut self) {
        self.columns.iter_mut().for_each(|cells| cells.truncate(self.lines.len()));
    }

    pub fn reject_row(&mut self, line: u64, raw: &str, reason: String) {
        self.undo_row();
        self.broken.push(Broken { line, reason, raw: raw.to_owned() });
    }

    pub fn retain(&mut self, keep: &[bool]) {
        fn retain<T>(items: &mut Vec<T>, keep: &[bool]) {
            let mut keep = keep.iter();
            items.retain(|_| keep.next() == Some(&true));
        }
        self.columns.iter_mut().for_each(|cells| retain(cells, keep));
        retain(&mut self.lines, keep);
        retain(&mut self.raw, keep);
    }

    /// Rejects the rows that lie on these lines, which are ascending.
    pub fn reject_lines(&mut self, lines: &[u64], newline: u8, reason: &str) {
        let mut keep = vec![true; self.lines.len()];
        for (row, (first, raw)) in self.lines.iter().zip(&self.raw).enumerate() {
            let last = first + memchr::memchr_iter(newline, raw.as_bytes()).count() as u64;
            if lines.get(lines.partition_point(|line| line < first)).is_some_and(|line| *line <= last) {
                keep[row] = false;
                self.broken.push(Broken { line: *first, reason: reason.to_owned(), raw: raw.to_string() });
            }
        }
        self.retain(&keep);
    }
}
