//! Splits an aggregate function in two: one that gives its state, such as a set or a sketch, and one that merges states.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::col;

/// The first and the second phase of `whole`, on values of this type.
pub(super) fn in_two_phases(whole: Arc<AggregateUDF>, is_distinct: bool, of: DataType) -> Result<[AggregateUDF; 2]> {
    let schema = Arc::new(Schema::new(vec![Field::new("value", of, true)]));
    let builder = AggregateExprBuilder::new(whole.clone(), vec![col("value", &schema)?]);
    let whole = builder.schema(schema).alias(whole.name()).with_distinct(is_distinct).build()?;
    let state: Fields = whole.state_fields()?.iter().map(|field| field.as_ref().clone().with_nullable(true)).collect();
    Ok([(true, "partial"), (false, "merged")].map(|(is_first, phase)| {
        let (name, signature) = (format!("{phase}_{}", whole.name()), Signature::any(1, Volatility::Immutable));
        Phase { name, whole: whole.clone(), state: state.clone(), is_first, signature }.into()
    }))
}

#[derive(Debug, PartialEq)]
struct Phase {
    name: String,
    whole: AggregateFunctionExpr,
    state: Fields,
    is_first: bool,
    signature: Signature,
}

impl Eq for Phase {}

impl Hash for Phase {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl AggregateUDFImpl for Phase {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if self.is_first { DataType::Struct(self.state.clone()) } else { self.whole.field().data_type().clone() })
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let named =
            |field: &FieldRef| Arc::new(field.as_ref().clone().with_name(format!("{}{}", call.name, field.name())));
        Ok(self.state.iter().map(named).collect())
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let whole = self.whole.create_accumulator()?;
        Ok(Box::new(Running { whole, gives_state: self.is_first.then(|| self.state.clone()) }))
    }
}

#[derive(Debug)]
struct Running {
    whole: Box<dyn Accumulator>,
    /// In the first phase, the members of its result.
    gives_state: Option<Fields>,
}

impl Accumulator for Running {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        match values[0].as_struct_opt().filter(|_| self.gives_state.is_none()) {
            Some(states) => self.whole.merge_batch(states.columns()),
            None => self.whole.update_batch(values),
        }
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let Some(members) = &self.gives_state else { return self.whole.evaluate() };
        let state = self.whole.state()?.iter().map(ScalarValue::to_array).collect::<Result<_>>()?;
        Ok(ScalarValue::Struct(Arc::new(StructArray::try_new(members.clone(), state, None)?)))
    }

    fn size(&self) -> usize {
        self.whole.size()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.whole.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.whole.merge_batch(states)
    }
}
