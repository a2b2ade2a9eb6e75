//! What a scan's filters say about the values that its rows must have.

use std::cmp::Ordering;
use std::collections::HashMap;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, lit};
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee};
use datafusion::physical_optimizer::pruning::PruningPredicate;
use iceberg::spec::{PartitionField, Transform};
use keyberg::Result;
use keyberg::definition::Keyed;
use keyberg_table::{Scalar, transform};

use super::TableSource;
use super::bounds::{Containers, has_sound_bounds};
use crate::error::Ours;

/// More keys than this are found sooner by a scan.
const MOST_KEYS: usize = 1 << 16;

/// A column must have one of these values, none of which is NULL.
pub(super) struct OneOf {
    pub position: usize,
    values: ArrayRef,
    pub sorted: Vec<Scalar>,
}

/// A column cannot be on the given side of a value.
struct Limit {
    position: usize,
    value: ArrayRef,
    excluded: Ordering,
}

pub(super) struct Filter {
    predicate: Option<PruningPredicate>,
    pub choices: Vec<OneOf>,
    limits: Vec<Limit>,
}

/// The values that a filter allows in one partition field.
#[derive(Default)]
pub(super) struct Allowed {
    choices: Vec<Vec<Scalar>>,
    limits: Vec<(Scalar, Ordering)>,
}

impl Allowed {
    pub fn admits(&self, value: Option<&Scalar>) -> bool {
        self.choices.iter().all(|sorted| value.is_some_and(|value| sorted.binary_search(value).is_ok()))
            && self.limits.iter().all(|(limit, excluded)| value.is_some_and(|value| value.cmp(limit) != *excluded))
    }
}

fn sorted(values: &ArrayRef) -> Vec<Scalar> {
    let mut sorted: Vec<Scalar> = (0..values.len()).filter_map(|row| Scalar::at(values, row)).collect();
    sorted.sort_unstable();
    sorted
}

impl Filter {
    pub fn new(table: &TableSource, state: &dyn Session, filters: &[Expr]) -> Result<Self> {
        let all = unnormalize_col(conjunction(filters.to_vec()).unwrap_or_else(|| lit(true)));
        let schema = DFSchema::try_from(table.schema.clone()).ours()?;
        // What cannot be worked out for a row alone prunes nothing.
        let physical = state.create_physical_expr(all.clone(), &schema).ok();
        let typed = |name: &str, values: Vec<ScalarValue>| {
            let position = table.schema.index_of(name).ok()?;
            let kind = &table.columns.fields().get(position)?.field_type;
            let values = ScalarValue::iter_to_array(values.into_iter().filter(|value| !value.is_null())).ok()?;
            let fits = values.data_type() == table.schema.field(position).data_type();
            (fits && kind.is_primitive() && !kind.is_floating_type()).then_some((position, values))
        };
        let choice = |found: LiteralGuarantee| {
            let (position, values) = typed(&found.column.name, found.literals.into_iter().collect())?;
            (found.guarantee == Guarantee::In).then(|| OneOf { position, sorted: sorted(&values), values })
        };
        let limit = |conjunct: &Expr| {
            let Expr::BinaryExpr(BinaryExpr { left, op, right }) = conjunct else { return None };
            let excluded = match op {
                Operator::Gt | Operator::GtEq => Ordering::Less,
                Operator::Lt | Operator::LtEq => Ordering::Greater,
                _ => return None,
            };
            let (position, value) = typed(&left.try_as_col()?.name, vec![right.as_literal()?.clone()])?;
            Some(Limit { position, value, excluded })
        };
        Ok(Self {
            choices: physical.iter().flat_map(LiteralGuarantee::analyze).filter_map(choice).collect(),
            limits: split_conjunction(&all).into_iter().filter_map(limit).collect(),
            predicate: physical.and_then(|physical| PruningPredicate::try_new(physical, table.schema.clone()).ok()),
        })
    }

    /// For each container, whether its bounds leave room for a row that passes.
    pub fn admits(&self, containers: &Containers<'_>) -> Vec<bool> {
        let pruned = self.predicate.as_ref().and_then(|predicate| predicate.prune(containers).ok());
        let mut admitted = pruned.unwrap_or_else(|| vec![true; containers.rows.len()]);
        for choice in &self.choices {
            let field = &containers.table.columns.fields()[choice.position];
            for (at, is_admitted) in admitted.iter_mut().enumerate().filter(|_| has_sound_bounds(field)) {
                *is_admitted = *is_admitted && (containers.bounds)(at, field).admit(&choice.sorted);
            }
        }
        admitted
    }

    /// What it allows in each field of each of the table's partition specs.
    pub fn partitions(&self, table: &TableSource) -> HashMap<i32, Vec<Allowed>> {
        let allowed = |field: &PartitionField| {
            let transformed = |position: usize, values: &ArrayRef| {
                let applies =
                    table.columns.fields()[position].id == field.source_id && field.transform != Transform::Void;
                applies.then(|| transform(&field.transform, values).ok()).flatten().map(|values| sorted(&values))
            };
            let keeps_order = |limit: &&Limit| {
                field.transform.preserves_order() && has_sound_bounds(&table.columns.fields()[limit.position])
            };
            let limit = |limit: &Limit| Some((transformed(limit.position, &limit.value)?.pop()?, limit.excluded));
            Allowed {
                choices: self.choices.iter().filter_map(|one| transformed(one.position, &one.values)).collect(),
                limits: self.limits.iter().filter(keeps_order).filter_map(limit).collect(),
            }
        };
        let specs = table.view.metadata().specs();
        specs.map(|spec| (spec.spec_id(), spec.fields().iter().map(allowed).collect())).collect()
    }

    /// The keys that rows must have, as a batch of the table's columns, if it names few enough.
    pub fn keys(&self, keyed: &Keyed) -> Result<Option<RecordBatch>> {
        let choice =
            |&at: &usize| self.choices.iter().find(|choice| choice.position == at).map(|choice| &choice.values);
        let Some(choices) = keyed.identity.key.iter().map(choice).collect::<Option<Vec<_>>>() else { return Ok(None) };
        let combinations = choices.iter().fold(1usize, |product, values| product.saturating_mul(values.len()));
        if combinations > MOST_KEYS {
            return Ok(None);
        }
        let (mut columns, mut run) = (Vec::new(), 1);
        for values in choices {
            let picks = UInt32Array::from_iter_values((0..combinations).map(|row| (row / run % values.len()) as u32));
            columns.push(take(values, &picks, None)?);
            run *= values.len();
        }
        let narrow = keyed.columns().select(&keyed.identity.key).batch(columns, combinations)?;
        keyed.columns().widen(&keyed.identity.key, &narrow).map(Some)
    }
}
