//! One attempt at a write: the stages from `reduce` to `write`, against one snapshot.

use std::sync::OnceLock;

use arrow::buffer::BooleanBuffer;
use keyberg_lookup::index::Index;
use keyberg_lookup::{Entry, KeySlice, Locator, Pruning, Search};
use keyberg_table::{FileChanges, Staging, TableWriter, View, try_each_bounded};
use roaring::RoaringBitmap;

use super::locate::{Located, healed_index, probe};
use super::plan::{Decided, Sink};
use super::regrouped::Regrouped;
use super::{Context, Decision, Output, Plan, Policy, Written};
use crate::definition::State;
use crate::report::Stopwatch;
use crate::settings::{Budget, FEW_ROWS};
use crate::{Counts, Error, Result};

/// For up to this many slices, reading their rows again costs less than regrouping them on disk.
const FEW_SLICES: usize = 3;

/// What the next attempt can reuse if this one loses its race.
#[derive(Default)]
pub(super) struct Leftovers {
    located: Option<Located>,
    /// Data files that hold exactly these rows of the batch, under this partition spec.
    written: Option<(Vec<BooleanBuffer>, i32, Written)>,
}

/// All that a commit needs.
#[derive(Default)]
pub(super) struct Proposal {
    pub changes: FileChanges,
    pub index_files: Vec<String>,
    pub counts: Counts,
    pub pruning: Pruning,
    pub warnings: Vec<String>,
    /// The index as it was before this write.
    pub index: Index,
    /// Whether other processes wrote the rows, so that this one is to copy none in upkeep either.
    pub is_delegated: bool,
}

impl Proposal {
    pub fn add(&mut self, written: Written) {
        self.changes.added.extend(written.files);
        self.index_files = written.index;
        self.warnings.extend(written.warning);
    }
}

pub(super) struct Attempt<'a> {
    pub context: Context<'a>,
    pub policy: &'a dyn Policy,
    pub budget: Budget,
    pub now: i64,
    pub state: &'a mut State,
    pub leftovers: &'a mut Leftovers,
    pub watch: &'a mut Stopwatch,
}

impl Attempt<'_> {
    /// Decides, and writes nothing.
    pub fn rehearse(mut self) -> Result<Proposal> {
        let mut proposal = Proposal::default();
        proposal.counts = self.decide(None, &mut proposal)?.counts;
        Ok(proposal)
    }

    /// Decides, and writes the files.
    pub fn run(mut self, staging: &Staging) -> Result<Proposal> {
        let (Context { view, keyed, .. }, mut proposal) = (self.context, Proposal::default());
        let output = Output { view, keyed: Some(keyed), staging, budget: self.budget, now: self.now };
        let spec = view.metadata().spec().spec_id();
        let ((taken, kept), written) = output.write(|writer| {
            let decided = self.decide(Some(writer), &mut proposal)?;
            proposal.counts = decided.counts;
            let copies = !decided.deleted.is_empty() && is_copy_on_write(view, "write.merge.mode")?;
            let is_plain = !decided.has_built_rows && !copies;
            let kept = self
                .leftovers
                .written
                .take()
                .filter(|(taken, earlier, _)| is_plain && *taken == decided.taken && *earlier == spec);
            let context = self.context;
            let (deletes, added) = rayon::join(
                || delete(output, writer, &decided.deleted, copies),
                || if kept.is_some() { Ok(()) } else { add_taken(context, writer, &decided.taken) },
            );
            proposal.changes = added.and(deletes)?;
            Ok((is_plain.then_some(decided.taken), kept))
        })?;
        let written = kept.map_or(written, |(.., kept)| kept);
        self.leftovers.written = taken.map(|taken| (taken, spec, written.clone()));
        proposal.add(written);
        self.watch.lap(|phases| &mut phases.write);
        Ok(proposal)
    }

    fn holds_rows(&self) -> bool {
        self.policy.holds_rows() && !self.context.view.files().is_empty()
    }

    /// The size in memory of what is fetched of a stored row. A few rows fit, whatever it is.
    fn stored_row_bytes(&self) -> Result<usize> {
        let Context { view, keyed, incoming, .. } = self.context;
        match incoming.entries.len() <= FEW_ROWS {
            true => Ok(0),
            false => view.sample_row_bytes(&keyed.columns().select(&self.policy.fetched_columns(keyed))),
        }
    }

    fn slices(&self) -> Result<Vec<KeySlice>> {
        /// More entries at once than this only cost memory.
        const ENOUGH: usize = 1 << 20;
        let incoming = self.context.incoming;
        // An entry is there as read, as reduced, as found and as sorted; a row as read, as stored and as built.
        let most = match self.holds_rows() {
            true => {
                self.budget.slice() / (4 * size_of::<Entry>() + 3 * incoming.row_bytes().max(self.stored_row_bytes()?))
            }
            false => (self.budget.slice() / (4 * size_of::<Entry>())).min(ENOUGH),
        };
        Ok(incoming.slices(most))
    }

    /// The stages from `reduce` to `decide`. Rows that the policy builds go to `writer` at once.
    pub fn decide(&mut self, writer: Option<&dyn Sink>, proposal: &mut Proposal) -> Result<Decided> {
        let (context, policy, slices) = (self.context, self.policy, self.slices()?);
        let (view, identity) = (context.view, &context.keyed.identity);
        let mut files = policy.scope(context)?;
        let mut found = self
            .leftovers
            .located
            .take()
            .filter(|_| slices.len() == 1)
            .map(|earlier| earlier.carry_over(view))
            .transpose()?
            .flatten();
        if let Some((_, is_new)) = &found {
            files.retain(|&file| is_new[file as usize]);
        }
        let heals = writer.is_some() && !context.incoming.is_share();
        let (rows, healed) = (context.incoming.entries.len(), if heals { &files[..] } else { &[] });
        let index =
            healed_index(view, context.keyed, rows, context.control, healed, self.budget, &mut proposal.warnings)?;
        let known = OnceLock::new();
        let (probe, needs_values, budget) =
            (&|| probe(context, &known, self.budget), policy.needs_stored_values(), self.budget.entries());
        let mut locator = Locator::new(Search { view, identity, index: &index, files, needs_values, probe, budget });
        let regrouped = (self.holds_rows() && slices.len() > FEW_SLICES)
            .then(|| Regrouped::new(context, &slices, &mut locator, policy.fetched_columns(context.keyed)))
            .transpose()?;
        self.watch.lap(|phases| &mut phases.locate);
        let plan = Plan::new(context, writer);
        for (number, slice) in slices.iter().enumerate() {
            let at_hand = regrouped.as_ref().map(|regrouped| regrouped.load(number)).transpose()?;
            *context.incoming.at_hand.write() = at_hand;
            let entries = context.incoming.entries.sorted(slice)?;
            let read = entries.len();
            let incoming = policy.reduce(context, entries)?;
            plan.record(Decision {
                counts: Counts { duplicates: (read - incoming.len()) as u64, ..Counts::default() },
                ..Decision::default()
            });
            self.watch.lap(|phases| &mut phases.reduce);
            let mut stored = locator.find(slice, &incoming)?;
            if let Some((earlier, _)) = found.take() {
                stored = Locator::live(view, slice, vec![earlier, stored])?;
            }
            self.watch.lap(|phases| &mut phases.locate);
            policy.decide(context, &incoming, &stored, &plan)?;
            context.incoming.at_hand.write().take();
            self.leftovers.located = (slices.len() == 1).then(|| Located::new(view, stored));
            context.control.step("deciding", read, Some(context.incoming.entries.len() as u64))?;
            self.watch.lap(|phases| &mut phases.decide);
        }
        policy.finish(context, &plan, self.state)?;
        let decided = plan.finish();
        // A first load seldom loses a race, so the room that its entries take is better spent on writing. A task
        // needs them again.
        if slices.len() > 1 && view.files().is_empty() && !context.incoming.is_share() {
            context.incoming.entries.clear();
        }
        self.watch.lap(|phases| &mut phases.decide);
        proposal.pruning = locator.pruning();
        proposal.index = index;
        Ok(decided)
    }
}

/// What a property such as `write.merge.mode` says.
pub(crate) fn is_copy_on_write(view: &View, mode: &str) -> Result<bool> {
    match view.metadata().property_or(mode, "copy-on-write".to_owned())?.as_str() {
        "copy-on-write" => Ok(true),
        "merge-on-read" => Ok(false),
        other => Err(Error::input(format!("{mode} must be merge-on-read or copy-on-write, not {other}"))),
    }
}

/// Deletes rows by writing delete files, or by copying the rows that stay.
pub(crate) fn delete(
    output: Output<'_>,
    writer: &TableWriter<'_>,
    rows: &[(u32, RoaringBitmap)],
    copies: bool,
) -> Result<FileChanges> {
    if !copies {
        return output.view.delete_rows(output.staging, rows);
    }
    output.copy_live_rows(writer, rows)?;
    let mut changes = FileChanges::default();
    rows.iter().for_each(|(file, _)| output.view.remove_file(*file, &mut changes));
    Ok(changes)
}

/// Writes the rows of the batch that were taken as they are, in input order.
pub(super) fn add_taken(context: Context<'_>, writer: &dyn Sink, taken: &[BooleanBuffer]) -> Result<()> {
    let total = taken.iter().map(|rows| rows.count_set_bits() as u64).sum();
    try_each_bounded((0..).zip(taken), |(number, rows)| {
        let rows: Vec<u32> = rows.set_indices_u32().collect();
        let (count, chunk) =
            (rows.len(), (!rows.is_empty()).then(|| context.incoming.chunk(number, None)).transpose()?);
        context.incoming.release(number);
        chunk.map_or(Ok(()), |chunk| writer.write_some(chunk, rows))?;
        context.control.step("writing", count, Some(total))
    })
}
