//! Reads a metadata file of any format version.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use iceberg::spec::{NestedField, PartitionSpec, Schema, SnapshotLog, SnapshotReference, SnapshotRetention, SortOrder};
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{MAIN_BRANCH, Metadata, NO_PARTITION_ID, Snapshot, Snapshots, Verbatim, Versions};
use crate::{Error, Result};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

impl Metadata {
    /// Reads a metadata file, which may be gzipped.
    pub fn parse(file: &[u8]) -> Result<Self> {
        Self::from_bytes(Bytes::copy_from_slice(file))
    }

    /// [`Metadata::parse`] without a copy.
    pub fn from_bytes(file: Bytes) -> Result<Self> {
        let file = if file.starts_with(&GZIP_MAGIC) { gunzip(&file)? } else { file };
        let text = std::str::from_utf8(&file).map_err(unreadable)?;
        let mut document: Document<'_> = serde_json::from_str(text).map_err(unreadable)?;
        let format_version = document.require("format-version")?;
        if !(1..=3).contains(&format_version) {
            return Err(Error::unsupported(format!("the table has format v{format_version}; keyberg knows v1 to v3")));
        }
        let snapshots = document.snapshots.iter().map(|text| Snapshot::parse(&file, text.get()));
        let snapshots = Arc::new(Snapshots::new(snapshots.collect::<Result<_>>()?));
        let specs = document.specs()?;
        let highest_partition_id = specs.iter().filter_map(|spec| spec.highest_field_id()).max();
        let metadata = Self {
            format_version,
            uuid: document.take("table-uuid")?.unwrap_or_default(),
            location: document.require("location")?,
            last_sequence_number: document.take("last-sequence-number")?.unwrap_or(0),
            last_updated_ms: document.require("last-updated-ms")?,
            last_column_id: document.require("last-column-id")?,
            last_partition_id: document.take("last-partition-id")?.or(highest_partition_id).unwrap_or(NO_PARTITION_ID),
            next_row_id: document.take("next-row-id")?.unwrap_or(0),
            schemas: document.schemas()?,
            specs,
            sort_orders: document.sort_orders()?,
            properties: document.take("properties")?.unwrap_or_default(),
            refs: document.refs()?,
            snapshots,
            metadata_log: document.take("metadata-log")?.unwrap_or_default(),
            statistics: document.take("statistics")?.unwrap_or_default(),
            partition_statistics: document.take("partition-statistics")?.unwrap_or_default(),
            snapshot_log: document.snapshot_log,
            unknown: document.members.into_iter().map(|(name, value)| (name, value.to_owned())).collect(),
        };
        match metadata.refs.iter().find(|(_, target)| metadata.snapshot(target.snapshot_id).is_none()) {
            Some((name, target)) => Err(unreadable(format!("{name} is at missing snapshot {}", target.snapshot_id))),
            None => Ok(metadata),
        }
    }
}

fn unreadable(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::corrupt("not valid Iceberg table metadata").because(cause)
}

fn gunzip(file: &[u8]) -> Result<Bytes> {
    let mut text = Vec::new();
    flate2::read::MultiGzDecoder::new(file).read_to_end(&mut text).map_err(unreadable)?;
    Ok(text.into())
}

/// The file after one pass: the two long lists, and the text of every other member.
#[derive(Default)]
struct Document<'a> {
    snapshots: Vec<&'a RawValue>,
    snapshot_log: Vec<SnapshotLog>,
    members: BTreeMap<String, &'a RawValue>,
}

impl Document<'_> {
    fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let Some(text) = self.members.remove(name) else { return Ok(None) };
        serde_json::from_str(text.get()).map_err(|cause| unreadable(format!("{name}: {cause}")))
    }

    fn require<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        self.take(name)?.ok_or_else(|| unreadable(format!("{name} is missing")))
    }

    /// The versions in `all`, of which the member `current` names one.
    fn versions<T: Clone>(&mut self, all: Vec<Verbatim<T>>, current: &str, id: fn(&T) -> i64) -> Result<Versions<T>> {
        let wanted = self.take(current)?.or(all.first().map(|first| id(&first.value)));
        let found = all.iter().find(|version| Some(id(&version.value)) == wanted).cloned();
        Ok(Versions { current: found.ok_or_else(|| unreadable(format!("{current} matches nothing")))?, all })
    }

    fn schemas(&mut self) -> Result<Versions<Schema>> {
        let only: Option<Box<RawValue>> = self.take("schema")?;
        let all = match (self.take::<Vec<Box<RawValue>>>("schemas")?, only) {
            (Some(all), _) => all.iter().map(|text| parse_schema(text)).collect::<Result<_>>()?,
            // Written anew, because a v1 schema may lack the id that later versions need.
            (None, Some(only)) => vec![Verbatim::new(parse_schema(&only)?.value.as_ref().clone())?],
            (None, None) => return Err(unreadable("schemas is missing")),
        };
        self.versions(all, "current-schema-id", |schema| schema.schema_id().into())
    }

    fn specs(&mut self) -> Result<Versions<PartitionSpec>> {
        let only: Option<Vec<serde_json::Map<String, Value>>> = self.take("partition-spec")?;
        let all = match (self.take("partition-specs")?, only) {
            (Some(all), _) => all,
            (None, Some(mut fields)) => {
                for (field, id) in fields.iter_mut().zip(NO_PARTITION_ID + 1..) {
                    field.entry("field-id").or_insert(id.into());
                }
                vec![Verbatim::new(
                    serde_json::from_value(json!({"spec-id": 0, "fields": fields})).map_err(unreadable)?,
                )?]
            }
            (None, None) => return Err(unreadable("partition-specs is missing")),
        };
        self.versions(all, "default-spec-id", |spec: &PartitionSpec| spec.spec_id().into())
    }

    fn sort_orders(&mut self) -> Result<Versions<SortOrder>> {
        let mut all: Vec<_> = self.take("sort-orders")?.unwrap_or_default();
        if all.is_empty() {
            all.push(Verbatim::new(SortOrder::unsorted_order())?);
        }
        self.versions(all, "default-sort-order-id", |order| order.order_id)
    }

    fn refs(&mut self) -> Result<BTreeMap<String, SnapshotReference>> {
        let mut refs: BTreeMap<_, SnapshotReference> = self.take("refs")?.unwrap_or_default();
        if let Some(current) = self.take("current-snapshot-id")?.filter(|id| *id != -1) {
            let implied = SnapshotReference::new(current, SnapshotRetention::branch(None, None, None));
            if refs.entry(MAIN_BRANCH.to_owned()).or_insert(implied).snapshot_id != current {
                return Err(unreadable("current-snapshot-id differs from the main branch"));
            }
        }
        Ok(refs)
    }
}

fn parse_schema(text: &RawValue) -> Result<Verbatim<Schema>> {
    serde_json::from_str(text.get()).map_err(|cause| {
        let schema: Value = serde_json::from_str(text.get()).unwrap_or_default();
        let mut columns = schema["fields"].as_array().into_iter().flatten();
        match columns.find(|column| NestedField::deserialize(*column).is_err()) {
            Some(column) => Error::unsupported(format!(
                "keyberg cannot handle column {} of type {}",
                column["name"], column["type"]
            )),
            None => unreadable(cause),
        }
    })
}

impl<'de> Deserialize<'de> for Document<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Document::default())
    }
}

impl<'de> Visitor<'de> for Document<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            match name.as_str() {
                "snapshots" => self.snapshots = map.next_value::<Option<_>>()?.unwrap_or_default(),
                "snapshot-log" => self.snapshot_log = map.next_value::<Option<_>>()?.unwrap_or_default(),
                _ => _ = self.members.insert(name, map.next_value()?),
            }
        }
        Ok(self)
    }
}
