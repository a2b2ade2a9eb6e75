//! Rows in and out, through Arrow's C stream interface.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi_stream::FFI_ArrowArrayStream;
use arrow_pyarrow::{FromPyArrow, PyArrowType};
use keyberg::{Error, Input};
use parking_lot::Mutex;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::Result;
use crate::fork::Unforked;

/// One source of a write: its label, its kind, and a name or an object with the stream interface.
pub type Source<'py> = (Option<String>, String, Bound<'py, PyAny>);

/// Reads any stream through PyArrow, one batch at a time.
///
/// Decimals that came through Arrow's IPC format, as Spark's do, may be aligned to 8 bytes where Rust needs 16.
/// Importing a batch copies just those buffers, while importing the stream itself would panic.
fn reader(
    data: &Bound<'_, PyAny>,
) -> PyResult<(SchemaRef, impl Iterator<Item = PyResult<RecordBatch>> + Send + use<>)> {
    let class = data.py().import("pyarrow")?.getattr("RecordBatchReader")?;
    // Only the text of a generator's exception would get through the C interface.
    let stream = if data.is_instance(&class)? { data.clone() } else { class.call_method1("from_stream", (data,))? };
    let (schema, stream) = (Schema::from_pyarrow_bound(&stream.getattr("schema")?)?, stream.try_iter()?.unbind());
    let next = move || {
        Python::attach(|py| {
            Some(stream.bind(py).clone().next()?.and_then(|batch| RecordBatch::from_pyarrow_bound(&batch)))
        })
    };
    Ok((schema.into(), std::iter::from_fn(next)))
}

/// Holds an exception that is no error, such as `KeyboardInterrupt`, while the call that it stopped unwinds.
#[derive(Clone, Default)]
pub struct Interruption(Arc<Mutex<Option<PyErr>>>);

impl Interruption {
    fn watch(&self, data: &Bound<'_, PyAny>) -> PyResult<impl RecordBatchReader + Send + use<>> {
        let ((schema, batches), held) = (reader(data)?, self.0.clone());
        let failed = move |error: PyErr| {
            let failure = ArrowError::ExternalError(error.to_string().into());
            if !Python::attach(|py| error.is_instance_of::<PyException>(py)) {
                *held.lock() = Some(error);
            }
            failure
        };
        Ok(RecordBatchIterator::new(batches.map(move |batch| batch.map_err(&failed)), schema))
    }

    /// Raises the exception in the place of the call's own outcome.
    pub fn or<T>(&self, outcome: Result<T>) -> Result<T> {
        self.0.lock().take().map_or(outcome, |exception| Err(exception.into()))
    }
}

/// The batches of a stream, still in the buffers of their owner. There is at least one, which has the columns.
pub fn batches(data: &Bound<'_, PyAny>) -> Result<Vec<RecordBatch>> {
    let interruption = Interruption::default();
    let reader = interruption.watch(data)?;
    let schema = reader.schema();
    let batches = interruption.or(reader.collect::<std::result::Result<Vec<_>, _>>().map_err(Into::into))?;
    Ok(if batches.is_empty() { vec![RecordBatch::new_empty(schema)] } else { batches })
}

pub fn input(sources: Vec<Source<'_>>, interruption: &Interruption) -> Result<Input> {
    sources.into_iter().try_fold(Input::default(), |all, (label, kind, data)| {
        let one = match kind.as_str() {
            "name" => Input::parse([data.extract::<String>()?]),
            "path" => Input::files([data.extract::<String>()?]),
            "memory" => batches(&data)?.into(),
            _ => Input::stream(interruption.watch(&data)?),
        };
        Ok(all.and(if let Some(label) = label { one.labelled(&label) } else { one }))
    })
}

/// The rows that a lookup found.
#[pyclass(frozen, module = "keyberg._native")]
pub struct Found(pub RecordBatch);

#[pymethods]
impl Found {
    fn batches(&self) -> Batches {
        Batches::new(self.0.schema(), std::iter::once(Ok(self.0.clone())))
    }
}

type Remaining = Box<dyn Iterator<Item = keyberg::Result<RecordBatch>> + Send>;

/// Batches that can be read once: as an iterator of PyArrow's batches, or by any library as a stream.
#[pyclass(frozen, module = "keyberg._native")]
pub struct Batches {
    schema: SchemaRef,
    remaining: Unforked<Mutex<Option<Remaining>>>,
}

impl Batches {
    pub fn new(
        schema: SchemaRef,
        batches: impl Iterator<Item = keyberg::Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        Self { schema, remaining: Unforked::new(Mutex::new(Some(Box::new(batches)))) }
    }
}

#[pymethods]
impl Batches {
    #[getter]
    fn schema(&self) -> PyArrowType<Schema> {
        self.schema.as_ref().clone().into()
    }

    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> Result<Option<PyArrowType<RecordBatch>>> {
        let remaining = self.remaining.get()?;
        py.check_signals()?;
        Ok(py.detach(|| remaining.lock().as_mut()?.next()).transpose()?.map(PyArrowType))
    }

    fn stream<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyCapsule>> {
        let remaining = self.remaining.get()?;
        let batches = py.detach(|| remaining.lock().take()).ok_or_else(|| Error::input("the rows have been read"))?;
        let batches = batches.map(|batch| batch.map_err(|error| ArrowError::ExternalError(error.into())));
        let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, self.schema.clone())));
        Ok(PyCapsule::new(py, stream, Some(c"arrow_array_stream".into()))?)
    }
}
