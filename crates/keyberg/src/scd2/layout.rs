//! Where a dimension keeps what, and how its intervals are read.

use arrow::array::{Array, AsArray, BooleanArray, Int64Array, ListArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use iceberg::spec::NestedFieldRef;
use keyberg_input::ReadOptions;
use keyberg_lookup::unhashable;
use keyberg_table::arrow_field;
use rayon::prelude::*;

use crate::definition::{Definition, Keyed, Kind, SOURCE, Validity};
use crate::{Condition, Error, Result, time};

/// A dimension's columns, by their position in the table.
pub(crate) struct Layout<'a> {
    pub keyed: &'a Keyed,
    pub valid_from: usize,
    pub valid_to: usize,
    pub is_current: Option<usize>,
    pub observed: Option<usize>,
    pub open_end: Option<i64>,
    /// What a row brings along besides its time, by ascending field id.
    pub payload: Vec<usize>,
    /// Of those, the ones that make versions.
    pub tracked: Vec<usize>,
}

/// The field ids of the columns that make versions.
pub(super) fn tracked_ids(definition: &Definition, validity: &Validity, fields: &[NestedFieldRef]) -> Vec<i32> {
    let mut reserved = definition.kind.columns();
    reserved.extend(definition.key.iter().map(|key| key.column).chain(definition.order.iter().map(|by| by.column)));
    reserved.extend(definition.hashes().map(|hash| hash.column).chain(definition.audit.into_iter().flatten()));
    let attributes = fields.iter().filter(|field| !reserved.contains(&field.id) && field.name != SOURCE);
    validity.tracked.clone().unwrap_or_else(|| attributes.map(|field| field.id).collect())
}

impl<'a> Layout<'a> {
    /// None if the table is no dimension.
    pub fn of(keyed: &'a Keyed) -> Option<Self> {
        let (Kind::Scd2(validity), columns) = (&keyed.definition.kind, keyed.columns()) else { return None };
        let valid_to = columns.position(validity.valid_to)?;
        let payload: Vec<usize> = keyed.identity.values.iter().copied().filter(|&at| at != valid_to).collect();
        let tracked = tracked_ids(&keyed.definition, validity, columns.fields());
        Some(Self {
            valid_from: keyed.identity.order.first()?.position,
            is_current: validity.is_current.and_then(|id| columns.position(id)),
            observed: validity.observed.and_then(|id| columns.position(id)),
            open_end: validity.open_end,
            tracked: payload.iter().copied().filter(|&at| tracked.contains(&columns.fields()[at].id)).collect(),
            keyed,
            valid_to,
            payload,
        })
    }

    pub fn time_type(&self) -> &DataType {
        self.keyed.columns().arrow().field(self.valid_from).data_type()
    }

    pub fn show(&self, time: i64) -> String {
        time::show(time, self.time_type())
    }

    /// The columns that [`Intervals`] reads.
    pub fn interval_columns(&self) -> Vec<usize> {
        [self.valid_from, self.valid_to].into_iter().chain(self.is_current).collect()
    }

    /// The value fingerprint that each row has, or would have as a current version.
    pub(super) fn whole_prints(&self, rows: &RecordBatch) -> Result<Vec<u64>> {
        in_shares(rows, |rows| {
            let (mut arrays, count) = (rows.columns().to_vec(), rows.num_rows());
            arrays[self.valid_to] = time::column(vec![self.open_end; count].into(), self.time_type())?;
            self.keyed.identity.value_prints(&self.keyed.columns().batch(arrays, count)?)
        })
    }

    /// The fingerprint of each row's tracked columns.
    pub(super) fn tracked_prints(&self, rows: &RecordBatch) -> Result<Vec<u64>> {
        in_shares(rows, |rows| {
            let column = |&at: &usize| (self.keyed.columns().fields()[at].id, rows.column(at).clone());
            let columns: Vec<_> = self.tracked.iter().map(column).collect();
            self.keyed.identity.fingerprinter.values(&columns, rows.num_rows()).map_err(unhashable)
        })
    }

    /// Reads the intervals of a batch of the table's columns.
    pub fn intervals(&self, rows: &RecordBatch) -> Result<Intervals> {
        let lists = self.observed.and_then(|at| rows.column(at).as_list_opt::<i32>());
        Ok(Intervals {
            starts: time::numbers(rows.column(self.valid_from))?,
            ends: time::numbers(rows.column(self.valid_to))?,
            flags: self.is_current.and_then(|at| rows.column(at).as_boolean_opt().cloned()),
            observed: lists
                .map(|lists| time::numbers(lists.values()).map(|times| (lists.clone(), times)))
                .transpose()?,
            open_end: self.open_end,
        })
    }

    /// Refuses to adopt a table that marks its current versions with another end.
    pub fn verify_open_end(&self, rows: &RecordBatch) -> Result<()> {
        let intervals = self.intervals(rows)?;
        let far_off = time::parse("2200-01-01", self.time_type(), &ReadOptions::default()).ok();
        let is_current = |row, end: Option<i64>| {
            intervals.flag(row).unwrap_or_else(|| end.is_none_or(|end| far_off.is_some_and(|far_off| end >= far_off)))
        };
        let mut ends = intervals.ends.iter().enumerate();
        let Some((row, end)) = ends.find(|&(row, end)| end != self.open_end && is_current(row, end)) else {
            return Ok(());
        };
        let [found, stated] = [end, self.open_end].map(|end| end.map_or("null".into(), |end| self.show(end)));
        Err(Error::input(format!(
            "the current version of key {} ends at {found}, not {stated}; adopt the table with --open-end {found}",
            self.keyed.describe_key(rows, row)
        )))
    }
}

fn in_shares(rows: &RecordBatch, prints: impl Fn(&RecordBatch) -> Result<Vec<u64>> + Sync) -> Result<Vec<u64>> {
    const SHARE: usize = 8 << 10;
    let share = |start| prints(&rows.slice(start, SHARE.min(rows.num_rows() - start)));
    Ok((0..rows.num_rows()).into_par_iter().step_by(SHARE).map(share).collect::<Result<Vec<_>>>()?.concat())
}

/// When each row of a batch holds.
pub(crate) struct Intervals {
    starts: Int64Array,
    ends: Int64Array,
    flags: Option<BooleanArray>,
    observed: Option<(ListArray, Int64Array)>,
    open_end: Option<i64>,
}

impl Intervals {
    /// A version without a start has always held.
    pub fn start(&self, row: usize) -> i64 {
        if self.starts.is_valid(row) { self.starts.value(row) } else { i64::MIN }
    }

    /// None for a current version.
    pub fn end(&self, row: usize) -> Option<i64> {
        let end = self.ends.is_valid(row).then(|| self.ends.value(row));
        end.filter(|&end| self.open_end.is_none_or(|open| end < open))
    }

    /// What `is_current` says, if anything.
    pub fn flag(&self, row: usize) -> Option<bool> {
        self.flags.as_ref().filter(|flags| flags.is_valid(row)).map(|flags| flags.value(row))
    }

    /// Whether the row contradicts itself.
    pub fn is_broken(&self, row: usize) -> bool {
        let end = self.end(row);
        self.starts.is_null(row)
            || end.is_some_and(|end| end < self.start(row))
            || self.flag(row).is_some_and(|flag| flag != end.is_none())
    }

    pub(super) fn observed(&self, row: usize) -> &[i64] {
        let Some((lists, times)) = self.observed.as_ref().filter(|(lists, _)| lists.is_valid(row)) else { return &[] };
        &times.values()[lists.value_offsets()[row] as usize..lists.value_offsets()[row + 1] as usize]
    }
}

/// Passes the versions that hold at a business time.
#[derive(Debug)]
pub(crate) struct ValidAt {
    columns: Vec<String>,
    time: i64,
    open_end: Option<i64>,
}

impl ValidAt {
    /// For a table with this definition and these columns.
    pub fn new(text: &str, definition: Option<&Definition>, fields: &[NestedFieldRef]) -> Result<Self> {
        let not_one =
            || Error::input("--valid-at needs an SCD2 dimension; --as-of reads any table as it was at a time");
        let definition = definition.ok_or_else(not_one)?;
        let (Kind::Scd2(validity), [start]) = (&definition.kind, definition.order.as_slice()) else {
            return Err(not_one());
        };
        let field = |id: i32| fields.iter().find(|field| field.id == id).ok_or_else(not_one);
        let (start, end) = (field(start.column)?, field(validity.valid_to)?);
        let data_type = arrow_field(start)?.data_type().clone();
        let time = time::parse(text, &data_type, &ReadOptions::default()).or_else(|error| match data_type {
            // An instant falls on a day.
            DataType::Date32 => {
                crate::syntax::parse_instant(text, &ReadOptions::default()).map(|time| time.div_euclid(86_400_000_000))
            }
            _ => Err(error),
        })?;
        Ok(Self { columns: vec![start.name.clone(), end.name.clone()], time, open_end: validity.open_end })
    }
}

impl Condition for ValidAt {
    fn columns(&self) -> Vec<String> {
        self.columns.clone()
    }

    fn evaluate(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let (starts, ends) = (time::numbers(rows.column(0))?, time::numbers(rows.column(1))?);
        let intervals = Intervals { starts, ends, flags: None, observed: None, open_end: self.open_end };
        let holds = |row| intervals.start(row) <= self.time && intervals.end(row).is_none_or(|end| self.time < end);
        Ok(BooleanBuffer::collect_bool(rows.num_rows(), holds))
    }
}
