//! Writes a metadata file.

use serde::Serialize;

use super::Metadata;

/// A JSON object being written, with a comma after each member.
struct Members(Vec<u8>);

impl Members {
    fn add(&mut self, name: &str, value: &impl Serialize) {
        self.write(&name, b':');
        self.write(value, b',');
    }

    fn write(&mut self, value: &impl Serialize, separator: u8) {
        // Numbers, text and JSON always serialise, and memory takes every write.
        _ = serde_json::to_writer(&mut self.0, value);
        self.0.push(separator);
    }
}

impl Metadata {
    /// The contents of its metadata file.
    pub fn to_json(&self) -> Vec<u8> {
        let snapshot_bytes: usize = self.snapshots().iter().map(|snapshot| snapshot.json().len() + 1).sum();
        let mut members = Members(Vec::with_capacity(snapshot_bytes + 72 * self.snapshot_log.len() + (32 << 10)));
        members.0.push(b'{');
        self.write_definition(&mut members);
        self.write_history(&mut members);
        self.unknown.iter().for_each(|(name, value)| members.add(name, value));

        let mut json = members.0;
        json.extend_from_slice(b"\"snapshots\":[");
        for (position, snapshot) in self.snapshots().iter().enumerate() {
            if position > 0 {
                json.push(b',');
            }
            json.extend_from_slice(snapshot.json());
        }
        json.extend_from_slice(b"]}");
        json
    }

    fn write_definition(&self, members: &mut Members) {
        members.add("format-version", &self.format_version);
        members.add("table-uuid", &self.uuid);
        members.add("location", &self.location);
        members.add("last-updated-ms", &self.last_updated_ms);
        members.add("last-column-id", &self.last_column_id);
        members.add("current-schema-id", &self.schema().schema_id());
        members.add("schemas", &self.schemas.all);
        members.add("default-spec-id", &self.spec().spec_id());
        members.add("partition-specs", &self.specs.all);
        members.add("last-partition-id", &self.last_partition_id);
        members.add("default-sort-order-id", &self.sort_order().order_id);
        members.add("sort-orders", &self.sort_orders.all);
        members.add("properties", &self.properties);
        if self.format_version == 1 {
            members.add("schema", &self.schemas.current);
            members.add("partition-spec", &self.spec().fields());
        }
    }

    fn write_history(&self, members: &mut Members) {
        if self.format_version >= 2 {
            members.add("last-sequence-number", &self.last_sequence_number);
        }
        if self.format_version >= 3 {
            members.add("next-row-id", &self.next_row_id);
        }
        // Before v3, readers expect -1 for no snapshot.
        members.add("current-snapshot-id", &self.current_snapshot_id().or((self.format_version < 3).then_some(-1)));
        members.add("refs", &self.refs);
        members.add("statistics", &self.statistics);
        members.add("partition-statistics", &self.partition_statistics);
        members.add("snapshot-log", &self.snapshot_log);
        members.add("metadata-log", &self.metadata_log);
    }
}
