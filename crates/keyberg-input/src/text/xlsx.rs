//! Reads a sheet of an Excel workbook into cells.

use std::io::Cursor;

use bytes::Bytes;
use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};

use super::header::SAMPLE_ROWS;
use super::sheet::Row;
use crate::error::{Decoded, Error, Result, decoding, quoted};
use crate::limits;
use crate::options::ReadOptions;
use crate::store::Store;
use crate::value::{Cell, Kind};

const FORMAT: &str = "an xlsx workbook";
const MILLIS_PER_DAY: f64 = 86_400_000.0;

type Workbook = Xlsx<Cursor<Bytes>>;

/// The rows of the sheet that holds the table.
pub fn read(name: &str, store: &Store, options: &ReadOptions) -> Result<Vec<Row>> {
    let mut workbook = decoding(name, FORMAT, || Ok(Xlsx::new(Cursor::new(store.read(0..store.size())?))?))?;
    match choose(name, &mut workbook, options.sheet.as_deref())? {
        Some(sheet) => decoding(name, FORMAT, || read_rows(&mut workbook, &sheet, usize::MAX)),
        None => Ok(Vec::new()),
    }
}

/// The sheet that was asked for, or else the visible one that is the only table among notes and empty sheets.
fn choose(name: &str, workbook: &mut Workbook, asked: Option<&str>) -> Result<Option<String>> {
    let listed = |sheets: &[String]| sheets.iter().map(|sheet| quoted(sheet)).collect::<Vec<_>>().join(", ");
    let all = workbook.sheet_names();
    if let Some(asked) = asked {
        let by_name = all.iter().find(|sheet| sheet.to_lowercase() == asked.to_lowercase());
        let sheet = by_name.or_else(|| all.get(asked.parse::<usize>().ok()?.checked_sub(1)?));
        let missing =
            || Error::at(name, format!("it has no sheet {}; pass --sheet with one of {}", quoted(asked), listed(&all)));
        return sheet.cloned().map(Some).ok_or_else(missing);
    }
    let (mut filled, mut tables) = (Vec::new(), Vec::new());
    for sheet in workbook.sheets_metadata().to_vec() {
        let is_shown = sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet;
        if is_shown {
            let rows = decoding(name, FORMAT, || read_rows(workbook, &sheet.name, SAMPLE_ROWS))?;
            tables.extend(rows.iter().any(|row| row.cells.len() > 1).then(|| sheet.name.clone()));
            filled.extend((!rows.is_empty()).then_some(sheet.name));
        }
    }
    if tables.len() == 1 {
        return Ok(tables.pop());
    }
    if filled.len() > 1 {
        return Err(Error::at(name, format!("it has several sheets; pass --sheet with one of {}", listed(&filled))));
    }
    Ok(filled.pop())
}

fn read_rows(workbook: &mut Workbook, sheet: &str, most: usize) -> Decoded<Vec<Row>> {
    let mut reader = workbook.worksheet_cells_reader(sheet)?;
    let (mut rows, mut bytes) = (Vec::<Row>::new(), 0);
    while let Some(found) = reader.next_cell()? {
        let Some(cell) = cell(found.get_value()) else { continue };
        let (number, field) = (u64::from(found.get_position().0) + 1, found.get_position().1 as usize);
        bytes += size_of::<(usize, Cell)>() + cell.text.len();
        if bytes > limits::SHEET_BYTES || field >= limits::COLUMNS {
            return Err(format!("the sheet is past the limit of 1 GB or {} columns", limits::COLUMNS).into());
        }
        let is_full = rows.len() == most;
        match rows.last_mut() {
            Some(row) if row.number == number => row.cells.push((field, cell)),
            _ if is_full => break,
            _ => rows.push(Row { number, cells: vec![(field, cell)] }),
        }
    }
    rows.retain(|row| !row.cells.iter().all(|(_, cell)| cell.is_blank()));
    Ok(rows)
}

fn cell(value: &DataRef) -> Option<Cell<'static>> {
    let (text, kind) = match value {
        DataRef::Empty => return None,
        DataRef::Int(number) => (number.to_string(), Kind::Number),
        DataRef::Float(number) => (as_shown(*number).to_string(), Kind::Number),
        DataRef::Bool(value) => (value.to_string(), Kind::Boolean),
        DataRef::DateTime(moment) => (iso(moment), Kind::Temporal),
        DataRef::DateTimeIso(text) => (text.clone(), Kind::Temporal),
        DataRef::String(text) | DataRef::DurationIso(text) => (text.clone(), Kind::Text),
        DataRef::SharedString(text) => ((*text).to_owned(), Kind::Text),
        DataRef::Error(error) => (error.to_string(), Kind::Text),
    };
    (!text.is_empty()).then(|| Cell::new(text, kind))
}

/// A spreadsheet has 15 digits; the rest of a fraction is noise from binary arithmetic.
fn as_shown(number: f64) -> f64 {
    if number.fract() == 0.0 { number } else { format!("{number:.14e}").parse().unwrap_or(number) }
}

fn iso(moment: &ExcelDateTime) -> String {
    let millis = (moment.as_f64() * MILLIS_PER_DAY).round() as i64;
    if moment.is_duration() || (0.0..1.0).contains(&moment.as_f64()) {
        let (sign, seconds, millis) = (if millis < 0 { "-" } else { "" }, millis.abs() / 1000, millis.abs() % 1000);
        let fraction = if millis == 0 { String::new() } else { format!(".{millis:03}") };
        return format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    match moment.as_datetime() {
        Some(time) if millis % MILLIS_PER_DAY as i64 == 0 => time.date().to_string(),
        Some(time) => time.to_string(),
        None => moment.as_f64().to_string(),
    }
}
