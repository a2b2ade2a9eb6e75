//! The functions that hash columns are made of, on the code that fills those columns.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray, StringBuilder};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use keyberg::hash::{Column, murmur3, to_text, xxhash64};
use keyberg::{Result, is_uuid};
use keyberg_lookup::unhashable;

use crate::error::external;
use crate::types::stored;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Xxhash64,
    Hash,
    /// `CAST(x AS STRING)`.
    String,
    ConcatWs,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    kind: Kind,
    signature: Signature,
}

pub(super) fn all() -> impl Iterator<Item = Arc<ScalarUDF>> {
    [Kind::Xxhash64, Kind::Hash, Kind::String, Kind::ConcatWs].into_iter().map(|kind| Arc::new(function(kind)))
}

/// A value as Spark spells it.
pub(super) fn as_text(value: Expr) -> Expr {
    function(Kind::String).call(vec![value])
}

fn function(kind: Kind) -> ScalarUDF {
    let signature = match kind {
        Kind::String => Signature::any(1, Volatility::Immutable),
        _ => Signature::variadic_any(Volatility::Immutable),
    };
    Function { kind, signature }.into()
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        match self.kind {
            Kind::Xxhash64 => "xxhash64",
            Kind::Hash => "hash",
            Kind::String => "string",
            Kind::ConcatWs => "concat_ws",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(match self.kind {
            Kind::Xxhash64 => DataType::Int64,
            Kind::Hash => DataType::Int32,
            Kind::String | Kind::ConcatWs => DataType::Utf8,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        let mut columns = Vec::new();
        for (values, field) in call.args.iter().zip(&call.arg_fields) {
            let values = stored(&values.to_array(call.number_rows)?).map_err(external)?;
            columns.push(Column { values, is_uuid: is_uuid(field) });
        }
        self.apply(&columns, call.number_rows).map(ColumnarValue::Array).map_err(external)
    }
}

impl Function {
    fn apply(&self, columns: &[Column], rows: usize) -> Result<ArrayRef> {
        Ok(match self.kind {
            Kind::Xxhash64 => Arc::new(xxhash64(columns, rows).map_err(unhashable)?),
            Kind::Hash => Arc::new(murmur3(columns, rows).map_err(unhashable)?),
            Kind::String => Arc::new(text(&columns[0])?),
            Kind::ConcatWs => Arc::new(concat_ws(&text(&columns[0])?, &columns[1..])?),
        })
    }
}

fn text(column: &Column) -> Result<StringArray> {
    column.values.as_string_opt().cloned().map_or_else(|| to_text(column).map_err(unhashable), Ok)
}

/// NULLs are left out, and the items of a list count one by one.
fn concat_ws(separators: &StringArray, columns: &[Column]) -> Result<StringArray> {
    let lists: Vec<_> = columns.iter().map(|column| column.values.as_list_opt::<i32>()).collect();
    let texts = columns.iter().zip(&lists).map(|(column, list)| match list {
        Some(list) => text(&list.values().clone().into()),
        None => text(column),
    });
    let (texts, mut joined, mut line) = (texts.collect::<Result<Vec<_>>>()?, StringBuilder::new(), String::new());
    for (row, separator) in separators.iter().enumerate() {
        let items = texts.iter().zip(&lists).flat_map(|(texts, list)| {
            let places = match list {
                Some(list) if list.is_null(row) => 0..0,
                Some(list) => list.value_offsets()[row] as usize..list.value_offsets()[row + 1] as usize,
                None => row..row + 1,
            };
            places.filter(|&at| texts.is_valid(at)).map(|at| texts.value(at))
        });
        line.clear();
        for (number, item) in items.enumerate() {
            line.extend([separator.filter(|_| number > 0).unwrap_or_default(), item]);
        }
        joined.append_option(separator.map(|_| &line));
    }
    Ok(joined.finish())
}
