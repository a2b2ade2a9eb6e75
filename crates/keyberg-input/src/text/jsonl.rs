//! Splits JSON Lines into cells.

use foldhash::{HashMap, HashSet};
use memchr::{memchr_iter, memchr2, memmem};

use super::cut::Chunk;
use super::grid::Grid;
use crate::error::{Error, Result, quoted};
use crate::limits;
use crate::value::{Cell, Kind, json};

/// Distinct keys, in the order they were first seen.
#[derive(Default)]
pub struct Keys {
    pub names: Vec<String>,
    seen: HashSet<String>,
}

impl Keys {
    pub fn extend(&mut self, keys: impl IntoIterator<Item = impl AsRef<str>>) {
        for key in keys {
            if !self.seen.contains(key.as_ref()) {
                self.seen.insert(key.as_ref().to_owned());
                self.names.push(key.as_ref().to_owned());
            }
        }
    }
}

/// Refuses a JSON document that is not one object on each line.
pub fn check_start(name: &str, sample: &[u8]) -> Result<()> {
    let first = sample.trim_ascii_start().split(|byte| *byte == b'\n').next().unwrap_or_default().trim_ascii_end();
    let cause = match first {
        [b'[', ..] => "it is a JSON array, not one object on each line; convert it with jq -c '.[]'",
        b"{" => "it is JSON, but not one object on each line; convert it with jq -c .",
        _ if memmem::find(first, b"}\r").is_some() => {
            "its lines end in a carriage return alone, but JSON Lines needs line feeds; convert it with jq -c ."
        }
        _ => return Ok(()),
    };
    Err(Error::at(name, cause))
}

/// The lines that are not blank, with their numbers.
fn lines(text: &str, first_line: u64) -> impl Iterator<Item = (&str, u64)> {
    let mut start = 0;
    let ends = memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    let lines = ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..end]);
    // Files that were joined keep their byte-order marks.
    let trimmed = lines.map(|line| line.strip_prefix('\u{feff}').unwrap_or(line).trim_ascii());
    trimmed.zip(first_line..).filter(|(line, _)| !line.is_empty())
}

/// The keys of a chunk that are not among the known ones; past the limit on columns, only enough to show that.
pub fn keys_in(chunk: &Chunk, known: &[String]) -> Vec<String> {
    let mut keys = Keys::default();
    keys.extend(known);
    let mut layout = Layout::new(known);
    for (line, _) in lines(&chunk.text(), 0) {
        if layout.split(line, |_, _| {}).is_none() {
            let before = keys.names.len();
            keys.extend(json::members(line).unwrap_or_default().iter().map(|(key, _)| key));
            layout.extend(&keys.names[before..]);
            if keys.names.len() > limits::COLUMNS {
                break;
            }
        }
    }
    keys.names.split_off(known.len())
}

pub fn split<'a>(text: &'a str, first_line: u64, columns: &[String], grid: &mut Grid<'a>) {
    let layout = Layout::new(columns);
    let positions: HashMap<&str, usize> = columns.iter().map(String::as_str).zip(0..).collect();
    for (raw, line) in lines(text, first_line) {
        if layout.split(raw, |column, cell| grid.columns[column].push(cell)).is_none() {
            grid.undo_row();
            if let Err(reason) = split_any(raw, line, &positions, grid) {
                grid.reject_row(line, raw, reason);
                continue;
            }
        }
        grid.keep_row(line, raw);
    }
}

fn split_any<'a>(raw: &'a str, line: u64, positions: &HashMap<&str, usize>, grid: &mut Grid<'a>) -> Result<(), String> {
    let members = json::members(raw).map_err(|cause| {
        let cause = cause.to_string().replace("line 1 column", "character");
        format!("{} is not a JSON object ({cause}); correct it, or pass --rejects FILE", quoted(raw))
    })?;
    let rows = grid.lines.len();
    for (key, cell) in members {
        match positions.get(key.as_ref()).map(|column| &mut grid.columns[*column]) {
            Some(cells) if cells.len() == rows => cells.push(cell),
            Some(_) => return Err(format!("the key {} appears twice; keep one", quoted(&key))),
            None => _ = grid.new_key.get_or_insert_with(|| (line, key.into_owned())),
        }
    }
    grid.columns.iter_mut().for_each(|cells| cells.resize(rows + 1, Cell::OMITTED));
    Ok(())
}

/// The fast path, for lines whose keys come in the order of the columns. Any other line is left to `serde_json`.
struct Layout {
    /// Each column's name in quotes, with the colon.
    labels: Vec<String>,
}

impl Layout {
    fn new(columns: &[String]) -> Self {
        let mut layout = Self { labels: Vec::new() };
        layout.extend(columns);
        layout
    }

    fn extend(&mut self, columns: &[String]) {
        self.labels.extend(columns.iter().map(|name| format!("{}:", serde_json::Value::from(name.as_str()))));
    }

    /// Hands one cell for each column to `push`, or gives up part of the way.
    #[inline]
    fn split<'a>(&self, line: &'a str, mut push: impl FnMut(usize, Cell<'a>)) -> Option<()> {
        let mut rest = line.strip_prefix('{')?;
        let mut is_closed = false;
        for (column, label) in self.labels.iter().enumerate() {
            let Some(value) = rest.trim_ascii_start().strip_prefix(label.as_str()) else {
                push(column, Cell::OMITTED);
                continue;
            };
            let value = value.trim_ascii_start();
            let (cell, length) = plain_value(value).or_else(|| json::leading_value(value))?;
            push(column, cell);
            match value.as_bytes()[length..] {
                [b',', ..] => rest = &value[length + 1..],
                [b'}'] => (rest, is_closed) = ("", true),
                _ => return None,
            }
        }
        is_closed.then_some(())
    }
}

/// A string without escapes or a number without an exponent, and its length.
#[inline]
fn plain_value(text: &str) -> Option<(Cell<'_>, usize)> {
    let bytes = text.as_bytes();
    if let [b'"', inner @ ..] = bytes {
        let length = memchr2(b'"', b'\\', inner).filter(|end| inner[*end] == b'"')?;
        let has_control = inner[..length].iter().fold(false, |found, byte| found | (*byte < b' '));
        return (!has_control).then(|| (Cell::new(&text[1..=length], Kind::String), length + 2));
    }
    let digits_end = |start: usize| {
        let count = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(start + count)
    };
    let start = usize::from(bytes.first() == Some(&b'-'));
    let mut end = digits_end(start).filter(|end| bytes[start] != b'0' || *end == start + 1)?;
    if bytes.get(end) == Some(&b'.') {
        end = digits_end(end + 1)?;
    }
    matches!(bytes.get(end), Some(b',' | b'}')).then(|| (Cell::new(&text[..end], Kind::Number), end))
}
