//! New rows that are made partly of stored values: partial updates, soft deletes, and what an update carries over.

use arrow::array::RecordBatch;
use rayon::prelude::*;

use crate::Result;
use crate::definition::SOURCE;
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
    rows.chunk_by(|a, b| layers(a) == layers(b) && lack_the_same(a, b))
        .try_for_each(|alike| rebuild_alike(context, alike, absent(&alike[0]), plan))
}

/// `absent` is what the upserts lack, if there are upserts.
fn rebuild_alike(context: Context<'_>, rows: &[Rebuild], absent: Option<&[usize]>, plan: &Plan<'_>) -> Result<()> {
    let keyed = context.keyed;
    let addresses = |layer: fn(&Rebuild) -> Option<RowAt>| rows.iter().filter_map(layer).collect::<Vec<_>>();
    let (stored, upserts, tombstones) =
        (addresses(|row| row.stored.map(|(at, _)| at)), addresses(|row| row.upsert), addresses(|row| row.tombstone));
    let is_label = |at: &usize| keyed.name(*at) == SOURCE;
    let marks_delete =
        |at: &usize| keyed.identity.order_positions().contains(at) || Some(*at) == keyed.soft_delete || is_label(at);
    let own = (0..keyed.columns().fields().len()).filter(|at| !keyed.filled.contains(at));
    let (from_tombstone, lower): (Vec<usize>, Vec<usize>) =
        own.partition(|at| !tombstones.is_empty() && (marks_delete(at) || (stored.is_empty() && upserts.is_empty())));
    let (mut from_stored, from_upsert): (Vec<usize>, Vec<usize>) =
        lower.into_iter().partition(|at| !stored.is_empty() && absent.is_none_or(|absent| absent.contains(at)));
    let may_be_unchanged = !from_stored.is_empty() || !tombstones.is_empty();
    from_stored.extend(keyed.carried().into_iter().filter(|_| !stored.is_empty()));
    let mut arrays = keyed.columns().widen(&[], &empty_rows(rows.len())?)?.columns().to_vec();
    let mut overlay = |positions: &[usize], read: &dyn Fn() -> Result<RecordBatch>| -> Result<()> {
        if !positions.is_empty() {
            let layer = read()?;
            positions.iter().for_each(|&at| arrays[at] = layer.column(at).clone());
        }
        Ok(())
    };
    overlay(&from_stored, &|| context.fetch(&stored, &from_stored))?;
    overlay(&from_upsert, &|| context.incoming.gather(&upserts, &from_upsert))?;
    overlay(&from_tombstone, &|| context.incoming.gather(&tombstones, &from_tombstone))?;
    let built = keyed.columns().batch(arrays, rows.len())?;
    let prints = may_be_unchanged.then(|| keyed.identity.value_prints(&built)).transpose()?;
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
