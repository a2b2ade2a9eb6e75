//! Moves times between a zone's clocks and UTC.

use arrow::array::timezone::Tz;
use arrow::datatypes::TimeUnit;
use chrono::{DateTime, Offset, TimeZone};

use super::Misfit;
use super::moment::{Moment, NANOS_PER_SECOND, SECONDS_PER_DAY};
use crate::error::{Error, Result, quoted};
use crate::types::nanos_in;

/// The zone of times that name none; `None` is UTC.
#[derive(Clone, Copy)]
pub struct Zone(Option<Tz>);

/// A point in time, or a reading of a clock.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub seconds: i64,
    pub nanos: i64,
    /// Whether `seconds` count from the epoch in UTC, not on local clocks.
    pub is_instant: bool,
}

impl From<Moment> for Stamp {
    #[inline]
    fn from(moment: Moment) -> Self {
        let nanos = moment.nanos.unwrap_or(0);
        let local = i64::from(moment.days) * SECONDS_PER_DAY + nanos / NANOS_PER_SECOND;
        let seconds = local - i64::from(moment.offset.unwrap_or(0));
        Self { seconds, nanos: nanos % NANOS_PER_SECOND, is_instant: moment.offset.is_some() }
    }
}

impl Zone {
    pub fn named(name: Option<&str>) -> Result<Self> {
        let parse = |name: &str| {
            let way_out = "use a name such as Europe/Berlin or an offset such as +02:00";
            name.parse().map_err(|_| Error::new(format!("--timezone {} is unknown; {way_out}", quoted(name))))
        };
        name.map(parse).transpose().map(Self)
    }

    /// The value of a timestamp column, which holds instants if `zoned` and readings of local clocks if not.
    #[inline]
    pub fn timestamp(self, stamp: Stamp, unit: TimeUnit, zoned: bool) -> Result<i64, Misfit> {
        let seconds = self.seconds(stamp, zoned).ok_or(Misfit::OutOfRange)?;
        let (per_second, fraction) = (NANOS_PER_SECOND / nanos_in(unit), whole_units(stamp.nanos, unit)?);
        i64::try_from(i128::from(seconds) * i128::from(per_second) + i128::from(fraction))
            .map_err(|_| Misfit::OutOfRange)
    }

    /// The value of a date column, if it is midnight on local clocks.
    pub fn date(self, stamp: Stamp) -> Result<i32, Misfit> {
        let seconds = self.seconds(stamp, false).ok_or(Misfit::OutOfRange)?;
        if stamp.nanos != 0 || seconds % SECONDS_PER_DAY != 0 {
            return Err(Misfit::Inexact);
        }
        i32::try_from(seconds / SECONDS_PER_DAY).map_err(|_| Misfit::OutOfRange)
    }

    #[inline]
    fn seconds(self, stamp: Stamp, as_instant: bool) -> Option<i64> {
        let Some(zone) = self.0.filter(|_| stamp.is_instant != as_instant) else { return Some(stamp.seconds) };
        let naive = |seconds| DateTime::from_timestamp(seconds, 0).map(|time| time.naive_utc());
        let east = |offset: <Tz as TimeZone>::Offset| i64::from(offset.fix().local_minus_utc());
        if stamp.is_instant {
            return Some(stamp.seconds + east(zone.offset_from_utc_datetime(&naive(stamp.seconds)?)));
        }
        let offset = match zone.offset_from_local_datetime(&naive(stamp.seconds)?).earliest() {
            Some(offset) => offset,
            // The clocks skipped this time. The offset from before the gap moves it forward by the gap's length.
            None => zone.offset_from_utc_datetime(&naive(stamp.seconds - SECONDS_PER_DAY)?),
        };
        Some(stamp.seconds - east(offset))
    }
}

/// Nanoseconds in another unit, if nothing is left over.
#[inline]
pub fn whole_units(nanos: i64, unit: TimeUnit) -> Result<i64, Misfit> {
    if nanos % nanos_in(unit) == 0 { Ok(nanos / nanos_in(unit)) } else { Err(Misfit::Inexact) }
}
