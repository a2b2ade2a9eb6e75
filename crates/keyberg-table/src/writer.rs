//! Writes rows to data files: by partition, in the sort order, within a memory budget, from many threads at once.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use arrow::array::RecordBatch;
use foldhash::HashMap;
use iceberg::spec::PrimitiveType;
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::columns::array_by_id;
use crate::manifest::ContentFile;
use crate::metadata::Metadata;
use crate::parquet_file::{FileWriter, Layout, RowGroupData};
use crate::sort::{Runs, Sorted};
use crate::{Columns, Error, Partition, Result, RowAt, Spill, Staging, group_by_partition, memory_size, take_rows};

/// A row group is written once a partition has this many rows, and holds at most twice as many.
const GROUP_ROWS: usize = 96 << 10;
/// The same in memory, for wide rows.
const GROUP_BYTES: usize = 16 << 20;
/// Under memory pressure, rows that would make a smaller row group than this wait on disk instead.
const SMALL_GROUP_BYTES: usize = 2 << 20;

/// What the writer's caller does with rows as they reach a file.
pub trait RowHook: Sync {
    /// Fills the columns that have Arrow's Null type. It comes late so that fewer bytes are moved about.
    fn complete(&self, rows: RecordBatch) -> Result<RecordBatch>;

    /// Learns that these rows follow one another from `first`. Files are numbered as `finish` lists them.
    fn placed(&self, rows: &[RecordBatch], first: RowAt) -> Result<()>;

    /// The field ids of the columns that hold hashes.
    fn hash_columns(&self) -> Vec<i32>;

    /// A name and value for the footer of a file whose rows have all been completed.
    fn stamp(&self) -> Option<(String, String)>;
}

/// The rows of one partition that wait for more.
#[derive(Default)]
struct Waiting {
    spilled: Vec<Range<u64>>,
    held: Vec<RecordBatch>,
    held_bytes: usize,
    bytes: usize,
    rows: usize,
}

/// One partition's open file, with its number.
struct Outlet {
    partition: Partition,
    file: Mutex<Option<(u32, FileWriter)>>,
    /// In a sorted table, the rows that wait on disk to be merged. Whoever adds to them holds a reference meanwhile.
    runs: Mutex<Arc<Runs>>,
}

impl Outlet {
    fn new(partition: Partition) -> Self {
        Self { partition, file: Mutex::default(), runs: Mutex::default() }
    }
}

#[derive(Default)]
struct Partitions {
    all: HashMap<Partition, (Arc<Outlet>, Waiting)>,
    held_bytes: usize,
}

/// Writes batches of [`Columns::stored`] to new data files under the table's current spec.
pub struct TableWriter<'a> {
    metadata: &'a Metadata,
    staging: &'a Staging,
    hook: &'a dyn RowHook,
    layout: Arc<Layout>,
    partition_types: Arc<[PrimitiveType]>,
    budget: usize,
    target_size: u64,
    group_bytes: usize,
    partitions: Mutex<Partitions>,
    spill: Spill,
    next_file: AtomicU32,
    finished: Mutex<Vec<(u32, ContentFile)>>,
}

impl<'a> TableWriter<'a> {
    /// A writer that keeps about `budget` bytes of waiting rows in memory.
    pub fn new(metadata: &'a Metadata, staging: &'a Staging, hook: &'a dyn RowHook, budget: usize) -> Result<Self> {
        let format = metadata.property_or("write.format.default", "parquet".to_owned())?;
        if format != "parquet" {
            return Err(Error::unsupported(format!(
                "the table's write.format.default is {format}; keyberg writes Parquet"
            )));
        }
        let layout =
            Arc::new(Layout::new(metadata, &Columns::stored(metadata)?, "write.parquet", &hook.hash_columns())?);
        let target_size = metadata.target_file_size()?;
        Ok(Self {
            partition_types: metadata.partition_types(metadata.spec())?.into(),
            group_bytes: GROUP_BYTES
                .min(budget / 2)
                .min(layout.limits.row_group_bytes)
                .min(target_size as usize)
                .max(1),
            partitions: Mutex::default(),
            spill: Spill::default(),
            next_file: AtomicU32::new(0),
            finished: Mutex::default(),
            metadata,
            staging,
            hook,
            layout,
            budget,
            target_size,
        })
    }

    fn is_sorted(&self) -> bool {
        !self.metadata.sort_order().is_unsorted()
    }

    /// Writes every row of a batch.
    pub fn write(&self, batch: RecordBatch) -> Result<()> {
        let rows = (0..batch.num_rows() as u32).collect();
        self.write_some(batch, rows)
    }

    /// Writes the given rows of a batch.
    pub fn write_some(&self, mut batch: RecordBatch, rows: Vec<u32>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut placed_by = self.metadata.spec().fields().iter().map(|field| field.source_id);
        if self.is_sorted()
            || placed_by.any(|id| array_by_id(&batch, id).is_ok_and(|values| values.data_type().is_null()))
        {
            batch = self.hook.complete(batch)?;
        }
        let groups = group_by_partition(self.metadata.spec(), &batch, rows)?;
        let pieces =
            groups.into_par_iter().with_min_len(4).map(|(partition, rows)| Ok((partition, take_rows(&batch, rows)?)));
        let pieces = pieces.collect::<Result<Vec<_>>>()?;
        drop(batch);
        self.enqueue(pieces)?.into_iter().try_for_each(|(outlet, waiting)| self.flush(&outlet, waiting, false))
    }

    /// Adds pieces to their partitions, and returns what is due to be written.
    fn enqueue(&self, pieces: Vec<(Partition, RecordBatch)>) -> Result<Vec<(Arc<Outlet>, Waiting)>> {
        let mut guard = self.partitions.lock();
        let (Partitions { all, held_bytes }, mut due) = (&mut *guard, Vec::new());
        for (partition, piece) in pieces {
            let (outlet, waiting) = all
                .entry(partition)
                .or_insert_with_key(|partition| (Arc::new(Outlet::new(partition.clone())), Waiting::default()));
            let bytes = memory_size(&piece);
            *held_bytes += bytes;
            waiting.held_bytes += bytes;
            waiting.bytes += bytes;
            waiting.rows += piece.num_rows();
            waiting.held.push(piece);
            // A sorted run is as long as memory allows.
            let is_due = match self.is_sorted() {
                true => waiting.bytes >= self.budget / 2,
                false => waiting.rows >= GROUP_ROWS || waiting.bytes >= self.group_bytes,
            };
            if is_due {
                *held_bytes -= waiting.held_bytes;
                due.push((outlet.clone(), std::mem::take(waiting)));
            }
        }
        if *held_bytes > self.budget {
            let mut largest: Vec<_> = all.values_mut().collect();
            largest.sort_unstable_by_key(|(_, waiting)| waiting.held_bytes);
            while let Some((outlet, waiting)) = largest.pop().filter(|_| *held_bytes > self.budget * 3 / 4) {
                *held_bytes -= waiting.held_bytes;
                if waiting.bytes >= SMALL_GROUP_BYTES && !self.is_sorted() {
                    due.push((outlet.clone(), std::mem::take(waiting)));
                } else {
                    self.move_to_disk(waiting)?;
                }
            }
        }
        Ok(due)
    }

    fn move_to_disk(&self, waiting: &mut Waiting) -> Result<()> {
        for pieces in std::mem::take(&mut waiting.held).chunk_by(|a, b| a.schema_ref() == b.schema_ref()) {
            waiting
                .spilled
                .push(self.spill.append_batch(&arrow::compute::concat_batches(pieces[0].schema_ref(), pieces)?)?);
        }
        waiting.held_bytes = 0;
        Ok(())
    }

    /// Encodes rows without holding any lock, then appends them to the partition's file.
    fn flush(&self, outlet: &Outlet, waiting: Waiting, is_last: bool) -> Result<()> {
        let spilled = waiting.spilled.iter().map(|range| self.spill.read_batch(range));
        let pieces = spilled.chain(waiting.held.into_iter().map(Ok)).collect::<Result<Vec<_>>>()?;
        if self.is_sorted() {
            return self.flush_sorted(outlet, pieces, is_last);
        }
        let groups = (waiting.rows / (2 * GROUP_ROWS)).max(waiting.bytes / (2 * self.group_bytes)) + 1;
        let group_rows = waiting.rows.div_ceil(groups).max(1);
        cut(pieces, group_rows).into_iter().try_for_each(|group| self.append(outlet, self.encode(group)?))
    }

    /// Rows that fit in memory are written at once. More become runs on disk, which the last to leave them merges.
    fn flush_sorted(&self, outlet: &Outlet, pieces: Vec<RecordBatch>, is_last: bool) -> Result<()> {
        /// Rows take about this many times the room in a run that they take in a file.
        const EXPANSION: u64 = 8;
        let (order, own) = (self.metadata.sort_order(), Outlet::new(outlet.partition.clone()));
        let write = |sorted: Sorted| {
            let most_rows = (2 * GROUP_ROWS).min(2 * self.group_bytes / sorted.row_bytes()).max(1);
            sorted.groups(most_rows).try_for_each(|group| self.append(&own, self.encode(group?)?))
        };
        let sorted = Sorted::new(order, pieces)?;
        let runs = {
            let mut open = outlet.runs.lock();
            let is_closed = is_last || open.is_full(self.target_size.saturating_mul(EXPANSION));
            if is_closed { std::mem::take(&mut *open) } else { open.clone() }
        };
        if is_last && runs.is_empty() {
            write(sorted)?;
        } else {
            runs.add(order, &sorted)?;
            drop(sorted);
        }
        Arc::into_inner(runs).map_or(Ok(()), |runs| runs.merge(order, self.budget / 4, write))?;
        self.close(&own.partition, own.file.lock().take())
    }

    fn encode(&self, pieces: Vec<RecordBatch>) -> Result<(Vec<RecordBatch>, RowGroupData)> {
        const SHARE: usize = 16 << 10;
        let shares = cut(pieces, SHARE).into_par_iter();
        let complete =
            shares.map(|share| share.into_iter().map(|piece| self.hook.complete(piece)).collect::<Result<Vec<_>>>());
        let pieces = complete.collect::<Result<Vec<_>>>()?.concat();
        RowGroupData::encode(&self.layout, &pieces).map(|data| (pieces, data))
    }

    fn append(&self, outlet: &Outlet, (pieces, data): (Vec<RecordBatch>, RowGroupData)) -> Result<()> {
        let first = {
            let mut slot = outlet.file.lock();
            let (number, mut file) = match slot.take() {
                Some(open) => open,
                None => {
                    let (location, sink) = self.staging.create_data_file(self.metadata)?;
                    (
                        self.next_file.fetch_add(1, Ordering::Relaxed),
                        FileWriter::new(self.layout.clone(), location, sink)?,
                    )
                }
            };
            let first = RowAt::new(number, file.rows() as u32);
            file.append(data)?;
            const MOST_ROWS: u64 = 1 << 31;
            const MOST_ROW_GROUPS: usize = 8192;
            if file.size() >= self.target_size || file.rows() >= MOST_ROWS || file.row_groups() >= MOST_ROW_GROUPS {
                self.close(&outlet.partition, Some((number, file)))?;
            } else {
                *slot = Some((number, file));
            }
            first
        };
        self.hook.placed(&pieces, first)
    }

    fn close(&self, partition: &Partition, open: Option<(u32, FileWriter)>) -> Result<()> {
        let Some((number, writer)) = open else { return Ok(()) };
        let (mut file, pending) = writer.finish(self.hook.stamp())?;
        self.staging.expect(pending);
        file.place(self.metadata.spec().spec_id(), partition.clone(), self.partition_types.clone());
        file.sort_order_id = Some(self.metadata.sort_order().order_id as i32);
        self.finished.lock().push((number, file));
        Ok(())
    }

    /// Writes the rows that still wait, and closes the files. The writer can go on with new ones.
    pub fn close_files(&self) -> Result<()> {
        let mut partitions: Vec<_> = std::mem::take(&mut *self.partitions.lock()).all.into_values().collect();
        partitions.sort_unstable_by(|a, b| (b.1.bytes, &a.0.partition).cmp(&(a.1.bytes, &b.0.partition)));
        crate::try_each_bounded(partitions.into_iter(), |(outlet, waiting)| {
            self.flush(&outlet, waiting, true)?;
            let open = outlet.file.lock().take();
            self.close(&outlet.partition, open)
        })
    }

    /// Every file, in the order of its number. They are durable once the staging has waited for them.
    pub fn finish(self) -> Result<Vec<ContentFile>> {
        self.close_files()?;
        let mut files = self.finished.into_inner();
        files.sort_unstable_by_key(|(number, _)| *number);
        Ok(files.into_iter().map(|(_, file)| file).collect())
    }
}

/// Regroups pieces into runs of `rows` rows.
fn cut(pieces: Vec<RecordBatch>, rows: usize) -> Vec<Vec<RecordBatch>> {
    let (mut runs, mut room) = (Vec::<Vec<RecordBatch>>::new(), 0);
    for piece in pieces {
        let mut start = 0;
        while start < piece.num_rows() {
            if room == 0 {
                runs.push(Vec::new());
                room = rows;
            }
            let length = room.min(piece.num_rows() - start);
            if let Some(run) = runs.last_mut() {
                run.push(if length == piece.num_rows() { piece.clone() } else { piece.slice(start, length) });
            }
            (start, room) = (start + length, room - length);
        }
    }
    runs
}
