//! Splits delimited text into cells.
//!
//! The `csv` crate does not tell `""` from an empty field, and closes a quote that the file left open.

use memchr::{memchr, memchr_iter, memchr2};

use super::dialect::Dialect;
use super::grid::Grid;
use crate::error::{Error, Result};
use crate::value::{Cell, Kind};

/// The characters that structure a file.
#[derive(Clone, Copy)]
pub struct Marks {
    pub delimiter: u8,
    pub newline: u8,
    /// Whether a space follows each delimiter, as in `a, b, c`.
    pub is_spaced: bool,
}

impl Marks {
    fn is_padding(self, byte: u8) -> bool {
        byte == b' ' && self.delimiter != b' '
    }

    /// Whether a quote after these bytes, outside any quoted field, opens one. Elsewhere it is a plain character.
    pub fn opens_field(self, before: &[u8]) -> bool {
        let last = before.iter().rfind(|byte| !self.is_padding(**byte));
        last.is_none_or(|byte| *byte == self.delimiter || *byte == self.newline)
    }
}

/// The position of the quote that closes a field whose text begins at `start`, and whether doubled quotes precede it.
pub fn closing_quote(bytes: &[u8], start: usize) -> Option<(usize, bool)> {
    let mut next = start;
    loop {
        let quote = next + memchr(b'"', &bytes[next..])?;
        if bytes.get(quote + 1) != Some(&b'"') {
            return Some((quote, next > start));
        }
        next = quote + 2;
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    TextAfterQuote,
    /// Where this record ends, and so which rows follow, is unknown.
    UnclosedQuote,
}

pub struct Record<'a> {
    pub line: u64,
    pub raw: &'a str,
    pub flaw: Option<Flaw>,
}

pub struct Records<'a> {
    text: &'a str,
    marks: Marks,
    position: usize,
    /// The line that the next record starts on.
    pub line: u64,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, marks: Marks, line: u64) -> Self {
        Self { text, marks, position: 0, line }
    }

    /// Hands each field of the next record to `push`.
    #[inline]
    pub fn next(&mut self, mut push: impl FnMut(Cell<'a>)) -> Option<Record<'a>> {
        let (bytes, start, line, mut flaw) = (self.text.as_bytes(), self.position, self.line, None);
        if start >= bytes.len() {
            return None;
        }
        loop {
            let padding = bytes[self.position..].iter().take_while(|byte| self.marks.is_padding(**byte)).count();
            let end = if bytes.get(self.position + padding) == Some(&b'"') {
                let (cell, end) = self.quoted_field(self.position + padding + 1, &mut flaw);
                push(cell);
                end
            } else {
                let end = self.end_of_field(self.position);
                let text = &self.text[self.position + if self.marks.is_spaced { padding } else { 0 }..end];
                let text = if bytes.get(end) == Some(&self.marks.delimiter) { text } else { without_return(text) };
                push(Cell::new(text, if text.is_empty() { Kind::Null } else { Kind::Text }));
                end
            };
            self.position = end + 1;
            if bytes.get(end) != Some(&self.marks.delimiter) {
                self.line += 1;
                return Some(Record { line, raw: without_return(&self.text[start..end]), flaw });
            }
        }
    }

    #[inline]
    fn end_of_field(&self, start: usize) -> usize {
        let rest = &self.text.as_bytes()[start..];
        start + memchr2(self.marks.delimiter, self.marks.newline, rest).unwrap_or(rest.len())
    }

    fn quoted_field(&mut self, start: usize, flaw: &mut Option<Flaw>) -> (Cell<'a>, usize) {
        let Some((close, has_quotes)) = closing_quote(self.text.as_bytes(), start) else {
            *flaw = Some(Flaw::UnclosedQuote);
            return (Cell::NULL, self.text.len());
        };
        let (text, end) = (&self.text[start..close], self.end_of_field(close + 1));
        let lines = memchr_iter(self.marks.newline, text.as_bytes()).count();
        self.line += lines as u64;
        if !self.text.as_bytes()[close + 1..end].trim_ascii().is_empty() {
            // Across lines, this is a quote left open that ran into the opening quote of a later row.
            *flaw = (*flaw).max(Some(if lines > 0 { Flaw::UnclosedQuote } else { Flaw::TextAfterQuote }));
        }
        (if has_quotes { Cell::new(text.replace("\"\"", "\""), Kind::Text) } else { Cell::new(text, Kind::Text) }, end)
    }
}

#[inline]
fn without_return(text: &str) -> &str {
    text.trim_end_matches('\r')
}

pub fn unclosed_quote(name: &str, line: u64) -> Error {
    Error::at(format!("{name}, line {line}"), "a quote is never closed; close it, and double any quote inside a field")
}

pub fn split<'a>(name: &str, text: &'a str, first_line: u64, dialect: &Dialect, grid: &mut Grid<'a>) -> Result<()> {
    let header = &dialect.header;
    let mut records = Records::new(text, dialect.marks, first_line);
    loop {
        let (mut fields, mut is_blank, mut stray) = (0, true, None);
        let record = records.next(|cell| {
            is_blank = is_blank && cell.is_blank();
            match header.column_at(fields) {
                Some(column) => grid.columns[column].push(cell),
                None if cell.is_blank() => {}
                None => stray = stray.or(Some(fields + 1)),
            }
            fields += 1;
        });
        let Some(Record { line, raw, flaw }) = record else { return Ok(()) };
        let expected = header.fields.start();
        let reason = match (flaw, stray) {
            (Some(Flaw::UnclosedQuote), _) => return Err(unclosed_quote(name, line)),
            (Some(Flaw::TextAfterQuote), _) => "text follows a closing quote; double any quote inside a field".into(),
            // A lone `""` is how a file with one column spells empty text.
            _ if is_blank && !(*expected == 1 && raw.starts_with('"')) => {
                grid.undo_row();
                continue;
            }
            _ if !header.fields.contains(&fields) => format!(
                "the row has {fields} fields where the header has {expected}; correct it, check --delimiter and \
                 --skip-rows, or set such rows aside with --rejects FILE"
            ),
            (_, Some(field)) => format!("field {field} has a value but no name in the header; name it, or empty it"),
            _ => {
                grid.keep_row(line, raw);
                continue;
            }
        };
        grid.reject_row(line, raw, reason);
    }
}
