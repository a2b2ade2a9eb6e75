//! Tells formats and compression apart, and turns bytes into UTF-8.

use std::io::{self, Cursor, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::quoted;
use crate::options::{Format, ReadOptions};

pub type Reader = Box<dyn Read + Send>;

/// The start of an Arrow IPC file, as opposed to a stream.
pub const ARROW_FILE: &[u8] = b"ARROW1";

/// The first `count` bytes or as many as there are, and a reader that still starts with them.
pub fn peek(mut reader: Reader, count: u64) -> io::Result<(Vec<u8>, Reader)> {
    let mut start = Vec::new();
    reader.by_ref().take(count).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(reader))))
}

fn is_gzip(start: &[u8]) -> bool {
    start.starts_with(&[0x1f, 0x8b])
}

pub fn is_compressed(start: &[u8]) -> bool {
    // Parallel zstd starts with a skippable frame.
    is_gzip(start) || matches!(start, [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

/// Undoes gzip or zstd, if the bytes start as either does.
pub fn decompressed(reader: Reader) -> io::Result<Reader> {
    let (start, reader) = peek(reader, 4)?;
    Ok(match is_compressed(&start) {
        true if is_gzip(&start) => Box::new(Decompressing("gzip", flate2::read::MultiGzDecoder::new(reader))),
        true => Box::new(Decompressing("zstd", zstd::Decoder::new(reader)?)),
        false => reader,
    })
}

/// Says which layer an error such as "unexpected end of file" comes from.
struct Decompressing<R>(&'static str, R);

impl<R: Read> Read for Decompressing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.read(buffer).map_err(|cause| match cause.kind() {
            io::ErrorKind::Interrupted => cause,
            _ => io::Error::other(format!("its {} data is damaged or cut short ({cause})", self.0)),
        })
    }
}

/// Turns text into UTF-8. Bytes that claim to be UTF-8 pass unchecked, so that a bad one is refused with its line.
pub fn decoded(reader: Reader, options: &ReadOptions) -> io::Result<Reader> {
    let named = options.encoding.as_deref().map(|label| {
        let unknown = || format!("--encoding {} is unknown; try windows-1252 or utf-16le", quoted(label));
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| io::Error::other(unknown()))
    });
    let encoding = named.transpose()?.filter(|encoding| *encoding != UTF_8);
    let mut builder = DecodeReaderBytesBuilder::new();
    Ok(Box::new(builder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true).build(reader)))
}

/// The format that the user, the first bytes or the name give, in that order. Text may have none of them.
pub fn format_of(name: &str, start: &[u8], options: &ReadOptions) -> Option<Format> {
    let by_name = || {
        let name = name.to_ascii_lowercase();
        let mut endings = name.rsplit('.').take(name.matches('.').count());
        endings.find(|ending| !matches!(*ending, "gz" | "gzip" | "zst" | "zstd"))?.parse().ok()
    };
    options.format.or_else(|| match start {
        [b'P', b'A', b'R', b'1', rest @ ..] if !rest.first().is_some_and(u8::is_ascii_graphic) => Some(Format::Parquet),
        [0xff, 0xff, 0xff, 0xff, ..] | [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => Some(Format::Arrow),
        [b'P', b'K', 3, 4, ..] => Some(Format::Xlsx),
        _ => by_name(),
    })
}
