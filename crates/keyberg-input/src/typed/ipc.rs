//! Arrow IPC files and streams.
//!
//! Messages are framed here, not by Arrow's readers, which allocate whatever length a damaged file states and take a
//! stream that was cut short for a whole one.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::convert::fb_to_schema;
use arrow::ipc::reader::{FileDecoder, read_footer_length};
use arrow::ipc::{Block, Message, MessageHeader, MetadataVersion, root_as_footer, root_as_message};

use super::{Piece, Pieces, batches};
use crate::detect::{self, Reader};
use crate::error::{Decoded, Error, Result, decoding};
use crate::limits::fits_part;
use crate::part::until_error;
use crate::store::Store;

const FORMAT: &str = "Arrow IPC";
const CONTINUATION: [u8; 4] = [0xff; 4];
/// Neither LZ4 nor zstd expands its input more than this.
const GREATEST_EXPANSION: i64 = 1 << 16;

/// Parses a message's metadata, which follows its length.
fn message(framed: &[u8]) -> Decoded<Message<'_>> {
    let start = if framed.starts_with(&CONTINUATION) { 8 } else { 4 };
    Ok(root_as_message(framed.get(start..).unwrap_or_default()).map_err(|_| "a message is malformed")?)
}

/// The bytes of a message's body once it is decompressed.
fn body_bytes(block: &Block, framed: &[u8]) -> Decoded<usize> {
    let message = message(framed)?;
    let batch = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
    let Some(batch) = batch.filter(|batch| batch.compression().is_some()) else { return Ok(framed.len()) };
    let body = framed.get(block.metaDataLength() as usize..).unwrap_or_default();
    let sizes = batch.buffers().into_iter().flatten().filter(|buffer| buffer.length() > 0).map(|buffer| {
        let size = i64::from_le_bytes(*body.get(buffer.offset() as usize..)?.first_chunk()?);
        (size / GREATEST_EXPANSION <= buffer.length().min(body.len() as i64)).then_some(size.max(0) as usize)
    });
    Ok(sizes.sum::<Option<usize>>().ok_or("a buffer has an impossible size")?)
}

/// Decodes a batch, or takes in a dictionary.
fn decode(decoder: &mut FileDecoder, block: &Block, framed: &Buffer) -> Decoded<Option<RecordBatch>> {
    body_bytes(block, framed)?;
    match message(framed)?.header_type() {
        MessageHeader::DictionaryBatch => Ok(decoder.read_dictionary(block, framed).map(|()| None)?),
        _ => Ok(Some(decoder.read_record_batch(block, framed)?.ok_or("a message is empty")?)),
    }
}

fn schema_of(schema: Option<arrow::ipc::Schema>) -> Decoded<SchemaRef> {
    let schema = schema.filter(|schema| schema.endianness().equals_to_target_endianness());
    Ok(Arc::new(fb_to_schema(schema.ok_or("it has no schema in this machine's byte order")?)))
}

pub struct IpcStream {
    name: String,
    reader: BufReader<Reader>,
    pub schema: SchemaRef,
    decoder: FileDecoder,
    /// Whether the stream must end with its end marker. A live feed may simply stop.
    needs_end: bool,
}

impl IpcStream {
    pub(super) fn stored(name: &str, store: &Store) -> Result<Self> {
        let reader = store.stream().and_then(detect::decompressed).map_err(|cause| Error::unreadable(name, cause))?;
        Self::open(name, reader, true)
    }

    pub fn open(name: &str, reader: Reader, needs_end: bool) -> Result<Self> {
        decoding(name, FORMAT, || {
            let mut reader = BufReader::new(reader);
            let (_, framed) = next_message(&mut reader, true)?.ok_or("it has no schema")?;
            let first = message(&framed)?;
            let schema = schema_of(first.header_as_schema())?;
            let decoder = FileDecoder::new(schema.clone(), first.version());
            Ok(Self { name: name.to_owned(), reader, schema, decoder, needs_end })
        })
    }

    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        decoding(&self.name, FORMAT, || {
            while let Some((block, framed)) = next_message(&mut self.reader, self.needs_end)? {
                if let Some(batch) = decode(&mut self.decoder, &block, &framed)? {
                    return Ok(Some(batch));
                }
            }
            match self.reader.read(&mut [0])? {
                0 => Ok(None),
                _ => Err("more follows the end of the stream; pass each stream as a source of its own".into()),
            }
        })
    }
}

fn next_message(reader: &mut impl Read, needs_end: bool) -> Decoded<Option<(Block, Buffer)>> {
    let mut framed = Vec::new();
    let mut append = |framed: &mut Vec<u8>, count: u64| match reader.by_ref().take(count).read_to_end(framed)? as u64 {
        got if got == count => Ok(()),
        _ => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it ends early")),
    };
    match append(&mut framed, 4) {
        Err(end) if end.kind() == io::ErrorKind::UnexpectedEof && framed.is_empty() && !needs_end => return Ok(None),
        outcome => outcome?,
    }
    if framed == CONTINUATION {
        append(&mut framed, 4)?;
    }
    let length = framed.last_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes));
    if length == 0 {
        return Ok(None);
    }
    append(&mut framed, length.into())?;
    let block = Block::new(0, framed.len().try_into()?, message(&framed)?.bodyLength());
    append(&mut framed, block.bodyLength().try_into()?)?;
    Ok(Some((block, Buffer::from_vec(framed))))
}

pub struct IpcFile {
    name: Arc<str>,
    store: Store,
    pub schema: SchemaRef,
    version: MetadataVersion,
    dictionaries: Vec<Block>,
    batches: Vec<Block>,
}

impl IpcFile {
    pub fn open(name: &str, store: Store) -> Result<Self> {
        decoding(name, FORMAT, || {
            let end = store.size().checked_sub(10).ok_or("it ends early")?;
            let length = read_footer_length(store.read(end..end + 10)?.as_ref().try_into()?)?;
            let bytes = store.read(end.checked_sub(length as u64).ok_or("its footer is malformed")?..end)?;
            let footer = root_as_footer(&bytes).map_err(|_| "its footer is malformed")?;
            Ok(Self {
                name: name.into(),
                schema: schema_of(footer.schema())?,
                version: footer.version(),
                dictionaries: footer.dictionaries().into_iter().flatten().copied().collect(),
                batches: footer.recordBatches().ok_or("its footer lists no batches")?.iter().copied().collect(),
                store,
            })
        })
    }

    fn fetch(&self, block: &Block, body: i64) -> Decoded<Buffer> {
        let start = u64::try_from(block.offset())?;
        let length = u64::try_from(block.metaDataLength())? + u64::try_from(body)?;
        Ok(self.store.read(start..start.saturating_add(length))?.into())
    }

    fn read(&self, blocks: &[Block], columns: Vec<usize>) -> Result<Vec<RecordBatch>> {
        decoding(&self.name, FORMAT, || {
            let mut decoder = FileDecoder::new(self.schema.clone(), self.version).with_projection(columns);
            let all = self.dictionaries.iter().chain(blocks);
            let decoded = all.map(|block| decode(&mut decoder, block, &self.fetch(block, block.bodyLength())?));
            decoded.filter_map(Result::transpose).collect()
        })
    }

    fn rows_in(&self, block: &Block) -> Result<usize> {
        decoding(&self.name, FORMAT, || {
            let framed = self.fetch(block, 0)?;
            Ok(message(&framed)?.header_as_record_batch().ok_or("a batch is missing")?.length().try_into()?)
        })
    }

    pub(super) fn pieces(self: &Arc<Self>) -> Pieces {
        let (file, mut next) = (self.clone(), 0);
        let mut slices: Pieces = Box::new(std::iter::empty());
        Box::new(until_error(move || {
            loop {
                if let Some(slice) = slices.next() {
                    return slice.map(Some);
                }
                let (first, mut rows, mut bytes) = (next, 0, 0usize);
                while let Some(block) = file.batches.get(next).filter(|_| rows < batches::TINY_BATCH * 8) {
                    let more = (rows + file.rows_in(block)?, bytes.saturating_add(block.bodyLength() as usize));
                    if !fits_part(more.0, more.1) {
                        break;
                    }
                    ((rows, bytes), next) = (more, next + 1);
                }
                if rows > 0 {
                    return Ok(Some(
                        Box::new(Blocks { file: file.clone(), blocks: first..next, rows }) as Box<dyn Piece>
                    ));
                }
                // A batch larger than a part can only be decoded whole.
                let Some(block) = file.batches.get(next) else { return Ok(None) };
                let whole = file.read(&[*block], (0..file.schema.fields().len()).collect())?;
                slices = batches::pieces(file.name.clone(), file.schema.clone(), whole.into_iter().map(Ok), false);
                next += 1;
            }
        }))
    }
}

struct Blocks {
    file: Arc<IpcFile>,
    blocks: std::ops::Range<usize>,
    rows: usize,
}

impl Piece for Blocks {
    fn len(&self) -> usize {
        self.rows
    }

    fn load(&self, columns: &[usize]) -> Result<Vec<ArrayRef>> {
        let read = self.file.read(&self.file.batches[self.blocks.clone()], columns.to_vec())?;
        (0..columns.len()).map(|column| batches::joined(&self.file.name, &read, column)).collect()
    }

    fn is_cheap_to_reread(&self) -> bool {
        true
    }
}
