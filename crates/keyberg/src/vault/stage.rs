//! The sources, read once and hashed, from which each table of a vault takes its columns.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, BooleanArray, NullArray, RecordBatch, RecordBatchIterator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::nullif;
use arrow::datatypes::{Field, FieldRef, Schema};
use arrow::error::ArrowError;
use keyberg_hash::{Column, Normalize, Recipe};
use keyberg_input::{BadRows, Part, ReadOptions, Rejected, Source, Wanted};
use keyberg_lookup::unhashable;
use keyberg_table::{Spill, is_uuid, memory_size};
use rayon::prelude::*;

use crate::input::{OpenSource, unreadable};
use crate::pipeline::Budget;
use crate::schema::position_of;
use crate::{Control, Input, Result};

/// A staged column. Each refers only to those before it.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Staged {
    /// The source's column of this field's name, as its type.
    Read(FieldRef),
    /// The hash key of these columns.
    Hash(Vec<usize>),
    /// A hash key, or NULL where any of these business keys is missing.
    Required { hash: usize, keys: Vec<Vec<usize>> },
}

/// What is to be staged.
pub(super) struct Stager {
    pub columns: Vec<Staged>,
    pub recipe: Recipe,
    pub normalize: Normalize,
}

enum Kept {
    Memory(RecordBatch),
    Disk(Range<u64>),
}

/// The staged rows.
pub(super) struct Stage {
    /// Each source, with what it has of the columns.
    sources: Vec<(OpenSource, Vec<Option<Wanted>>)>,
    columns: Vec<Staged>,
    fields: Vec<FieldRef>,
    /// In input order, each with the number of its source.
    chunks: Vec<(usize, Kept)>,
    spill: Spill,
    pub rejected: Vec<Rejected>,
}

impl Stager {
    /// The position of a column, which is added unless it is there.
    pub fn add(&mut self, column: Staged) -> usize {
        self.columns.iter().position(|known| *known == column).unwrap_or_else(|| {
            self.columns.push(column);
            self.columns.len() - 1
        })
    }

    /// Reads every source, on all cores.
    pub fn run(&self, sources: Vec<OpenSource>, bad_rows: BadRows, budget: Budget, control: &Control) -> Result<Stage> {
        let hash_field = Arc::new(Field::new("hash", self.recipe.data_type(), true));
        let field = |column: &Staged| if let Staged::Read(field) = column { field.clone() } else { hash_field.clone() };
        let sources: Vec<_> = sources.into_iter().map(|open| (open.clone(), self.wanted(&open))).collect();
        let (spill, held, has_failed) = (Spill::default(), AtomicUsize::new(0), AtomicBool::new(false));
        let stage = |source: usize, part: Box<dyn Part>| -> Result<_> {
            let (rows, rejected) = self.stage(part.as_ref(), &sources[source].1, bad_rows)?;
            control.step("staging", rows.num_rows(), None)?;
            let fits = held.fetch_add(memory_size(&rows), Ordering::Relaxed) < budget.cached_rows();
            Ok(((source, if fits { Kept::Memory(rows) } else { Kept::Disk(spill.append_batch(&rows)?) }), rejected))
        };
        let parts =
            sources.iter().enumerate().flat_map(|(at, (open, _))| open.source.parts().map(move |part| (at, part)));
        let parts = parts.enumerate().take_while(|_| !has_failed.load(Ordering::Relaxed));
        let mut staged: Vec<_> = keyberg_table::map_bounded(parts, |(number, (source, part))| {
            let chunk = part.map_err(unreadable).and_then(|part| stage(source, part));
            has_failed.fetch_or(chunk.is_err(), Ordering::Relaxed);
            (number, chunk)
        });
        staged.sort_unstable_by_key(|(number, _)| *number);
        let (chunks, rejected): (Vec<_>, Vec<_>) = staged.into_iter().map(|(_, chunk)| chunk).collect::<Result<_>>()?;
        Ok(Stage {
            sources,
            columns: self.columns.clone(),
            fields: self.columns.iter().map(field).collect(),
            chunks,
            spill,
            rejected: rejected.concat(),
        })
    }

    fn wanted(&self, open: &OpenSource) -> Vec<Option<Wanted>> {
        let names: Vec<&str> = open.source.columns().iter().map(String::as_str).collect();
        let wanted = |column: &Staged| match column {
            Staged::Read(field) => {
                position_of(&names, field.name()).map(|column| Wanted { column, field: field.clone() })
            }
            _ => None,
        };
        self.columns.iter().map(wanted).collect()
    }

    fn stage(
        &self,
        part: &dyn Part,
        wanted: &[Option<Wanted>],
        bad_rows: BadRows,
    ) -> Result<(RecordBatch, Vec<Rejected>)> {
        let rows = part.read(&wanted.iter().flatten().cloned().collect::<Vec<_>>(), bad_rows).map_err(unreadable)?;
        let (mut read, mut columns) = (rows.columns.into_iter(), Vec::<Column>::new());
        for (staged, wanted) in self.columns.iter().zip(wanted) {
            let pick = |positions: &[usize]| positions.iter().map(|&at| columns[at].clone()).collect::<Vec<_>>();
            let values = match staged {
                Staged::Read(_) => {
                    wanted.as_ref().and_then(|_| read.next()).unwrap_or_else(|| Arc::new(NullArray::new(rows.len)))
                }
                Staged::Hash(sources) => self.hash(&pick(sources), rows.len)?,
                Staged::Required { hash, keys } => {
                    let lacks = keys.iter().map(|key| self.keyless(&pick(key), rows.len));
                    let lacks = lacks.fold(BooleanBuffer::new_unset(rows.len), |any, one| &any | &one);
                    nullif(&columns[*hash].values, &BooleanArray::new(lacks, None))?
                }
            };
            columns.push(Column { values, is_uuid: wanted.as_ref().is_some_and(|wanted| is_uuid(&wanted.field)) });
        }
        let named = columns.into_iter().enumerate().map(|(at, column)| (at.to_string(), column.values, true));
        Ok((RecordBatch::try_from_iter_with_nullable(named)?, rows.rejected))
    }

    /// A small source has one part, so the work is shared out within it.
    fn hash(&self, columns: &[Column], rows: usize) -> Result<ArrayRef> {
        const SHARE: usize = 16 << 10;
        let share = |start: usize| {
            let count = SHARE.min(rows - start);
            let slice = |column: &Column| Column { values: column.values.slice(start, count), ..*column };
            self.recipe.hash(&columns.iter().map(slice).collect::<Vec<_>>(), self.normalize, count).map_err(unhashable)
        };
        let shares = (0..rows.max(1)).into_par_iter().step_by(SHARE).map(share).collect::<Result<Vec<_>>>()?;
        Ok(arrow::compute::concat(&shares.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }

    fn keyless(&self, key: &[Column], rows: usize) -> BooleanBuffer {
        let absent = |column: &Column| {
            let values = self.recipe.without_blanks(&column.values, self.normalize);
            values.nulls().map_or(BooleanBuffer::new_unset(rows), |nulls| !nulls.inner())
        };
        key.iter().map(absent).fold(BooleanBuffer::new_set(rows), |all, one| &all & &one)
    }
}

impl Stage {
    /// Every source as a stream of these staged columns under these names. Those that a source lacks are left out.
    pub fn input(self: &Arc<Self>, columns: &[(String, usize)], options: &ReadOptions) -> Input {
        let stream = |(number, (open, wanted)): (usize, &(OpenSource, Vec<Option<Wanted>>))| {
            let present =
                columns.iter().filter(|(_, at)| !matches!(self.columns[*at], Staged::Read(_)) || wanted[*at].is_some());
            let (fields, picks): (Vec<Field>, Vec<usize>) =
                present.map(|(name, at)| (self.fields[*at].as_ref().clone().with_name(name), *at)).unzip();
            let (schema, stage) = (Arc::new(Schema::new(fields)), self.clone());
            let [first, end] = [number, number + 1].map(|limit| self.chunks.partition_point(|chunk| chunk.0 < limit));
            let named = schema.clone();
            let batches = (first..end).map(move |chunk| {
                let rows = match &stage.chunks[chunk].1 {
                    Kept::Memory(rows) => rows.clone(),
                    Kept::Disk(range) => {
                        stage.spill.read_batch(range).map_err(|error| ArrowError::ExternalError(error.into()))?
                    }
                };
                RecordBatch::try_new(named.clone(), picks.iter().map(|&at| rows.column(at).clone()).collect())
            });
            let source =
                Source::from_stream(open.source.name(), Box::new(RecordBatchIterator::new(batches, schema)), options);
            Input::from(OpenSource { label: open.label.clone(), source, is_one_shot: true })
        };
        self.sources.iter().enumerate().map(stream).fold(Input::default(), Input::and)
    }
}
