//! Deletion vectors, in Puffin files.

use std::sync::Arc;

use roaring::{RoaringBitmap, RoaringTreemap};
use serde_json::json;

use crate::manifest::{Content, ContentFile};
use crate::metadata::Metadata;
use crate::{Error, Result, Staging, View};

const PUFFIN: &[u8] = b"PFA1";
const VECTOR: &[u8] = &[0xd1, 0xd3, 0x39, 0x64];
/// The field id of `_pos`.
const POSITION: i32 = i32::MAX - 2;

pub(super) fn read(view: &View, delete: &ContentFile) -> Result<Arc<RoaringBitmap>> {
    let damaged = || Error::corrupt(format!("a deletion vector in {} is damaged", delete.file_path));
    let number = |value: Option<i64>| value.and_then(|value| u64::try_from(value).ok()).ok_or_else(damaged);
    let (offset, length) = (number(delete.content_offset)?, number(delete.content_size_in_bytes)?);
    view.cache().get_or_load(&delete.file_path, offset, || {
        let range =
            Some(offset..offset + length).filter(|range| range.end <= delete.file_size_in_bytes).ok_or_else(damaged)?;
        let blobs = view.storage().open_cached(&delete.file_path, delete.file_size_in_bytes)?.read_ranges(&[range])?;
        let positions = blobs.first().and_then(|blob| decode_vector(blob)).ok_or_else(damaged)?;
        Ok((positions, length as usize))
    })
}

/// The positions in a `deletion-vector-v1` blob; none if it is damaged.
pub fn decode_vector(blob: &[u8]) -> Option<RoaringBitmap> {
    let (length, rest) = blob.split_first_chunk()?;
    let (body, checksum) = rest.split_last_chunk()?;
    if u32::from_be_bytes(*length) as usize != body.len() || u32::from_be_bytes(*checksum) != crc32fast::hash(body) {
        return None;
    }
    let positions = RoaringTreemap::deserialize_from(body.strip_prefix(VECTOR)?).ok()?;
    // No file that keyberg opens has rows past the first bitmap.
    Some(positions.bitmaps().find(|(high, _)| *high == 0).map(|(_, low)| low.clone()).unwrap_or_default())
}

fn encode_vector(positions: &RoaringBitmap, out: &mut Vec<u8>) -> Result<()> {
    let mut body = VECTOR.to_vec();
    let serialised = RoaringTreemap::from_bitmaps([(0, positions.clone())]).serialize_into(&mut body);
    serialised.map_err(|cause| Error::io("encode", "a deletion vector", cause))?;
    out.extend([&(body.len() as u32).to_be_bytes(), body.as_slice(), &crc32fast::hash(&body).to_be_bytes()].concat());
    Ok(())
}

/// One Puffin file, with a vector for each data file.
pub(super) fn write(
    metadata: &Metadata,
    staging: &Staging,
    lists: &[(&ContentFile, RoaringBitmap)],
) -> Result<Vec<ContentFile>> {
    let (location, mut sink) = staging.create_delete_file(metadata, "puffin")?;
    let (mut bytes, mut blobs, mut files) = (PUFFIN.to_vec(), Vec::new(), Vec::new());
    for (data, positions) in lists {
        let offset = bytes.len();
        encode_vector(positions, &mut bytes)?;
        let length = bytes.len() - offset;
        blobs.push(json!({
            "type": "deletion-vector-v1", "fields": [POSITION], "snapshot-id": -1, "sequence-number": -1,
            "offset": offset, "length": length,
            "properties": {"referenced-data-file": data.file_path, "cardinality": positions.len().to_string()},
        }));
        let mut file = ContentFile {
            content: Content::PositionDeletes,
            file_path: location.clone(),
            file_format: "PUFFIN".into(),
            record_count: positions.len(),
            content_offset: Some(offset as i64),
            content_size_in_bytes: Some(length as i64),
            ..ContentFile::default()
        };
        file.refer_to(data);
        files.push(file);
    }
    let footer = json!({"blobs": blobs}).to_string();
    let no_flags = [0; 4];
    bytes.extend([PUFFIN, footer.as_bytes(), &(footer.len() as u32).to_le_bytes(), &no_flags, PUFFIN].concat());
    files.iter_mut().for_each(|file| file.file_size_in_bytes = bytes.len() as u64);
    sink.write(bytes.into())?;
    staging.expect(sink.finish()?);
    Ok(files)
}
