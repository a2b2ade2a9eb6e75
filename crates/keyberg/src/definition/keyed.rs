//! A key definition applied to a table's columns of today.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::distinct;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use keyberg_hash::Fingerprinter;
use keyberg_lookup::{HashColumn, Identity, OrderColumn};
use keyberg_table::metadata::Metadata;
use keyberg_table::{Columns, LAST_UPDATED, ROW_ID, RowAt, View, is_uuid};

use super::{Definition, Hash, Kind, State};
use crate::syntax::show_type;
use crate::{Error, Result};

/// A table with a key definition. Columns are given by their position in [`Identity::columns`].
#[derive(Clone)]
pub struct Keyed {
    /// The definition in force.
    pub definition: Definition,
    /// How rows are told apart.
    pub identity: Identity,
    /// Every hash column.
    pub hashes: Vec<HashColumn>,
    /// The columns `_ingested_at` and `_updated_at`.
    pub audit: Option<[usize; 2]>,
    /// The column that marks deleted rows.
    pub soft_delete: Option<usize>,
    /// The columns that keyberg fills: hashes, audit times and row lineage.
    pub filled: Vec<usize>,
}

impl Keyed {
    /// The definition in force on a table, if it has one.
    pub fn of(metadata: &Metadata) -> Result<Option<Self>> {
        State::of(metadata)?.map(|state| Self::bind(state.definition(metadata)?, metadata)).transpose()
    }

    /// Finds a definition's columns in a table.
    pub fn bind(definition: Definition, metadata: &Metadata) -> Result<Self> {
        let columns = Columns::stored(metadata)?;
        let position = |id: i32| {
            columns.position(id).ok_or_else(|| {
                let name = metadata.field_in_any_schema(id).map_or(format!("with field id {id}"), |field| field.name.clone());
                Error::input(format!("column {name} is part of the key definition, and has been dropped; state a new definition with `rekey`"))
            })
        };
        let hash = |hash: &Hash| -> Result<HashColumn> {
            let sources = hash.sources.iter().map(|&id| position(id)).collect::<Result<_>>()?;
            Ok(HashColumn {
                position: position(hash.column)?,
                sources,
                recipe: hash.recipe.clone(),
                normalize: hash.normalize,
                bits: hash.bits,
                ends_in_seconds: definition.kind.row_hash() == Some(hash),
                has_ghosts: definition.kind.provenance().is_some(),
            })
        };
        let key = definition.key.iter().map(|key| position(key.column)).collect::<Result<Vec<_>>>()?;
        for (stored, field) in definition.key.iter().zip(key.iter().map(|&at| &columns.fields()[at])) {
            let (name, was, is) = (&field.name, &stored.kind, show_type(&field.field_type));
            if *was != is {
                return Err(Error::input(format!(
                    "key column {name} was widened from {was} to {is}, which changes its hashes; run `rekey`"
                )));
            }
        }
        let order = definition.order.iter().map(|order| {
            Ok(OrderColumn {
                position: position(order.column)?,
                highest_wins: order.highest_wins,
                preferred: order.preferred.clone(),
            })
        });
        let order: Vec<_> = order.collect::<Result<_>>()?;
        definition.kind.columns().into_iter().try_for_each(|id| position(id).map(drop))?;
        let hashes = definition.hashes().map(hash).collect::<Result<Vec<_>>>()?;
        let audit =
            definition.audit.map(|[first, last]| Ok::<_, Error>([position(first)?, position(last)?])).transpose()?;
        let lineage = [ROW_ID, LAST_UPDATED].into_iter().filter_map(|id| columns.position(id));
        let filled: Vec<_> =
            hashes.iter().map(|hash| hash.position).chain(audit.into_iter().flatten()).chain(lineage).collect();
        // A key column's stored spelling can change only where different spellings are one key.
        let can_change = |at: &usize| {
            !key.contains(at) || !definition.normalize.is_none() || columns.fields()[*at].field_type.is_floating_type()
        };
        let is_compared = |at: &usize| match definition.kind {
            Kind::Hub(_) => key.contains(at),
            Kind::Satellite { .. } if key.contains(at) => false,
            ref kind => {
                can_change(at) && kind.compares(columns.fields()[*at].id, order.iter().any(|by| by.position == *at))
            }
        };
        let mut values: Vec<_> =
            (0..columns.fields().len()).filter(|at| !filled.contains(at) && is_compared(at)).collect();
        values.sort_unstable_by_key(|&at| columns.fields()[at].id);
        let soft_delete = definition.soft_delete.map(position).transpose()?;
        let key_hash = definition.key_hash.as_ref().map(hash).transpose()?;
        let salt = definition.salt.into_bytes();
        let identity = Identity {
            columns,
            key,
            normalize: definition.normalize,
            values,
            order,
            key_hash,
            named_by: match &definition.kind {
                Kind::Hub(_) => definition.key_hash.as_ref().map(|hash| hash.recipe.clone()),
                Kind::Link { recipe, .. } => Some(recipe.clone()),
                _ => None,
            },
            salt,
            fingerprinter: Fingerprinter::new(&salt),
        };
        Ok(Self { definition, identity, hashes, audit, soft_delete, filled })
    }

    /// What the table's data files hold.
    pub fn columns(&self) -> &Columns {
        &self.identity.columns
    }

    /// The name of a column.
    pub fn name(&self, position: usize) -> &str {
        &self.columns().fields()[position].name
    }

    /// The columns that an update takes from the stored row: the time it first came, and its row id.
    pub fn carried(&self) -> Vec<usize> {
        self.audit.map(|[ingested_at, _]| ingested_at).into_iter().chain(self.columns().position(ROW_ID)).collect()
    }

    /// The stored rows at these addresses, with the columns at `positions` filled.
    pub fn fetch(&self, view: &View, rows: &[RowAt], positions: &[usize]) -> Result<RecordBatch> {
        self.columns().widen(positions, &view.fetch(rows, &self.columns().select(positions))?)
    }

    /// The key of a row of the table's columns, for a message: `id=1, code='A'`.
    pub fn describe_key(&self, batch: &RecordBatch, row: usize) -> String {
        self.describe_columns(&self.identity.key, batch, row)
    }

    /// The same for any columns.
    pub fn describe_columns(&self, positions: &[usize], batch: &RecordBatch, row: usize) -> String {
        let one = |&at: &usize| format!("{}={}", self.name(at), describe_value(batch, at, row));
        positions.iter().map(one).collect::<Vec<_>>().join(", ")
    }

    /// The rows whose stored hash is not NULL and is not what the recipe gives.
    pub fn wrong_hashes(hash: &HashColumn, batch: &RecordBatch) -> Result<Vec<usize>> {
        let stored = batch.column(hash.position);
        let ghosts = hash.has_ghosts.then(|| ghost_rows(stored));
        Ok(distinct(stored, &hash.compute(batch)?)?
            .values()
            .set_indices()
            .filter(|&row| stored.is_valid(row) && ghosts.as_ref().is_none_or(|ghosts| !ghosts.value(row)))
            .collect())
    }

    /// Refuses to adopt a table whose stored hashes, in a sample, are not those of the recipes.
    pub(crate) fn verify_sample(&self, view: &View) -> Result<()> {
        const FILES: usize = 8;
        const ROWS: usize = 500;
        let dimension = crate::scd2::Layout::of(self);
        let files: Vec<u32> =
            view.file_numbers().into_iter().step_by(view.files().len().div_ceil(FILES).max(1)).collect();
        for split in view
            .splits(if self.hashes.is_empty() && dimension.is_none() { &[] } else { &files })?
            .iter()
            .filter(|split| split.group.rows.start == 0)
        {
            let sample = view.live_positions(split)?.into_iter().take(ROWS).collect();
            for rows in split.file.read(&split.group, self.columns(), sample)? {
                let batch = rows?.batch;
                dimension.iter().try_for_each(|dimension| dimension.verify_open_end(&batch))?;
                for hash in &self.hashes {
                    if let Some(&row) = Self::wrong_hashes(hash, &batch)?.first() {
                        let sources: Vec<_> = hash.sources.iter().map(|&at| self.name(at)).collect();
                        return Err(Error::input(format!(
                            "column {} does not hold {} of ({}): key {} has {}. Jobs may join on it, so state the \
                             recipe that made it (--key-hash, --diff-hash, --values, --normalize), or `none` to treat \
                             it as an ordinary column",
                            self.name(hash.position),
                            hash.recipe,
                            sources.join(", "),
                            self.describe_key(&batch, row),
                            describe_value(&batch, hash.position, row),
                        )));
                    }
                }
            }
        }
        Ok(())
    }
}

/// The hashes that Data Vault tools give to ghost records: all zeros, or all ones.
pub(crate) fn ghost_rows(hashes: &ArrayRef) -> BooleanBuffer {
    let (text, binary) = (hashes.as_string_opt::<i32>(), hashes.as_binary_opt::<i64>());
    BooleanBuffer::collect_bool(hashes.len(), |row| {
        let bytes = text.map(|text| text.value(row).as_bytes()).or(binary.map(|binary| binary.value(row)));
        let is_ghost = |bytes: &[u8]| b"0fF\0\xff".iter().any(|digit| bytes.iter().all(|byte| byte == digit));
        hashes.is_valid(row) && bytes.is_some_and(|bytes| !bytes.is_empty() && is_ghost(bytes))
    })
}

/// A value for a message, cut short if it is long.
pub(crate) fn describe_value(batch: &RecordBatch, column: usize, row: usize) -> String {
    const LONGEST: usize = 80;
    let values = batch.column(column);
    let text = ArrayFormatter::try_new(values, &FormatOptions::new().with_null("NULL"))
        .map(|shown| shown.value(row).to_string())
        .unwrap_or_default();
    let text = match uuid::Uuid::try_parse(&text) {
        Ok(id) if is_uuid(batch.schema_ref().field(column)) => id.to_string(),
        _ => text.char_indices().nth(LONGEST).map_or_else(|| text.clone(), |(at, _)| format!("{}...", &text[..at])),
    };
    if values.is_valid(row) && *values.data_type() == arrow::datatypes::DataType::Utf8 {
        format!("'{}'", text.escape_debug())
    } else {
        text
    }
}
