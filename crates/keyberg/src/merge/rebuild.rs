//! New rows that are made partly of stored values: partial updates, soft deletes, and what an update carries over.

use arrow::array::RecordBatch;
use keyberg_table::try_each_bounded;
use rayon::prelude::*;

use crate::Result;
use crate::definition::{Keyed, SOURCE};
use crate::pipeline::{Context, Decision, Plan, RowAt};

/// The layers of a new row, from the bottom: the stored row, an upsert, and a soft delete.
#[derive(Clone, Copy)]
pub(super) struct Rebuild {
    /// Its address, and the fingerprint of its values.
    pub stored: Option<(RowAt, u64)>,
    pub upsert: Option<RowAt>,
    pub tombstone: Option<RowAt>,
}

pub(super) fn rebuild(context: Context<'_>, is_partial: bool, mut rows: Vec<Rebuild>, plan: &Plan<'_>) -> Result<()> {
    let absent = |row: &Rebuild| row.upsert.map(|at| if is_partial { context.incoming.absent(at) } else { &[] });
    let layers = |row: &Rebuild| (row.tombstone.is_some(), row.stored.is_some(), row.upsert.is_some());
    // In input order, the upserts of one source are together.
    rows.par_sort_unstable_by_key(|row| (layers(row), row.upsert.or(row.tombstone)));
    let lack_the_same =
        |a: &Rebuild, b: &Rebuild| !is_partial || absent(a).into_iter().flatten().eq(absent(b).into_iter().flatten());
    rows.chunk_by(|a, b| layers(a) == layers(b) && lack_the_same(a, b)).try_for_each(|alike| {
        rebuild_alike(context, alike, &Origins::new(context.keyed, &alike[0], absent(&alike[0])), plan)
    })
}

/// The layer that gives each column of some new rows.
struct Origins {
    stored: Vec<usize>,
    upsert: Vec<usize>,
    tombstone: Vec<usize>,
    /// Whether a new row may turn out equal to the stored one.
    may_be_unchanged: bool,
}

impl Origins {
    /// For rows with the layers of `row`. `absent` is what its upsert lacks, if it has one.
    fn new(keyed: &Keyed, row: &Rebuild, absent: Option<&[usize]>) -> Self {
        let marks_delete = |at: &usize| {
            keyed.identity.order_positions().contains(at) || Some(*at) == keyed.soft_delete || keyed.name(*at) == SOURCE
        };
        let is_only_tombstone = row.stored.is_none() && row.upsert.is_none();
        let own = (0..keyed.columns().fields().len()).filter(|at| !keyed.filled.contains(at));
        let (tombstone, lower): (Vec<usize>, Vec<usize>) =
            own.partition(|at| row.tombstone.is_some() && (marks_delete(at) || is_only_tombstone));
        let (mut stored, upsert): (Vec<usize>, Vec<usize>) =
            lower.into_iter().partition(|at| row.stored.is_some() && absent.is_none_or(|absent| absent.contains(at)));
        let may_be_unchanged = !stored.is_empty() || row.tombstone.is_some();
        stored.extend(keyed.carried().into_iter().filter(|_| row.stored.is_some()));
        Self { stored, upsert, tombstone, may_be_unchanged }
    }
}

fn addresses(rows: &[Rebuild], layer: fn(&Rebuild) -> Option<RowAt>) -> Vec<RowAt> {
    rows.iter().filter_map(layer).collect()
}

/// Fetches the stored values at once, since they are scattered, and builds the rows a chunk of the batch at a time.
fn rebuild_alike(context: Context<'_>, rows: &[Rebuild], origins: &Origins, plan: &Plan<'_>) -> Result<()> {
    let stored = match origins.stored.is_empty() {
        true => context.keyed.columns().widen(&[], &empty_rows(rows.len())?)?,
        false => context.fetch(&addresses(rows, |row| row.stored.map(|(at, _)| at)), &origins.stored)?,
    };
    // Tombstones are scattered too, so rows that have them stay together.
    let chunk = |row: &Rebuild| row.upsert.filter(|_| row.tombstone.is_none()).map(RowAt::file);
    let pieces = rows.chunk_by(|a, b| chunk(a) == chunk(b)).scan(0, |done, piece| {
        let start = std::mem::replace(done, *done + piece.len());
        Some((piece, stored.slice(start, piece.len())))
    });
    try_each_bounded(pieces, |(rows, stored)| add(context, rows, &stored, origins, plan))
}

/// Lays the batch's values over the stored ones, and adds the rows that differ from those stored.
fn add(context: Context<'_>, rows: &[Rebuild], stored: &RecordBatch, origins: &Origins, plan: &Plan<'_>) -> Result<()> {
    let (keyed, mut arrays) = (context.keyed, stored.columns().to_vec());
    let (upserts, tombstones) = (addresses(rows, |row| row.upsert), addresses(rows, |row| row.tombstone));
    for (layer, positions) in [(&upserts, &origins.upsert), (&tombstones, &origins.tombstone)] {
        if !positions.is_empty() {
            let values = context.incoming.gather(layer, positions)?;
            positions.iter().for_each(|&at| arrays[at] = values.column(at).clone());
        }
    }
    let built = keyed.columns().batch(arrays, rows.len())?;
    let prints = origins.may_be_unchanged.then(|| keyed.identity.value_prints(&built)).transpose()?;
    let is_changed = |&at: &u32| {
        prints.as_ref().zip(rows[at as usize].stored).is_none_or(|(prints, (_, old))| prints[at as usize] != old)
    };
    let changed: Vec<u32> = (0..rows.len() as u32).filter(is_changed).collect();
    let mut decision = Decision {
        delete: changed.iter().filter_map(|&at| Some(rows[at as usize].stored?.0)).collect(),
        ..Decision::default()
    };
    decision.counts.unchanged = (rows.len() - changed.len()) as u64;
    *if tombstones.is_empty() { &mut decision.counts.updated } else { &mut decision.counts.deleted } =
        changed.len() as u64;
    plan.record(decision);
    plan.add(built, changed)
}

fn empty_rows(count: usize) -> Result<RecordBatch> {
    let options = arrow::array::RecordBatchOptions::new().with_row_count(Some(count));
    Ok(RecordBatch::try_new_with_options(arrow::datatypes::Schema::empty().into(), Vec::new(), &options)?)
}
