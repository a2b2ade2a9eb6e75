//! What travels with a table's snapshots, so that a rollback by any engine rewinds it.

use std::collections::BTreeMap;

use keyberg_table::catalog::Version;
use keyberg_table::metadata::{Metadata, Snapshot, SnapshotDetails, Update};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Definition;
use crate::{Error, ErrorKind, Result};

/// Followed by a number, the property that holds a definition.
const DEFINITION: &str = "keyberg.definition.";
/// The entry of a snapshot's summary that holds its state.
const STATE: &str = "keyberg.state";
/// The property that holds the latest states, for when their snapshots have expired.
const HISTORY: &str = "keyberg.state-history";
const HISTORY_LENGTH: usize = 16;

/// A window within which `dedup` takes a repeated key for a duplicate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lookback {
    /// The field id of the date or timestamp column.
    pub column: i32,
    /// How far back from a row's own date the window reaches.
    pub microseconds: i64,
}

/// What is in force at one snapshot.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct State {
    /// The number of the key definition.
    pub definition: u32,
    /// Each writer's last batch number.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub batches: BTreeMap<String, u64>,
    /// For the writers that replay their input, its checksum up to their last batch.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub checksums: BTreeMap<String, u32>,
    /// The narrowest window that `dedup` has used: keys may repeat outside it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lookback: Option<Lookback>,
    /// The time of the last snapshot that `scd2` loaded, in the units of the table's `valid_from`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_at: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct Recorded {
    snapshot: i64,
    sequence: i64,
    state: State,
}

fn parse<T: DeserializeOwned>(name: &str, json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|cause| Error::corrupt(format!("cannot read {name}")).because(cause))
}

fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|cause| Error::input("cannot store the key definition").because(cause))
}

pub(super) fn definition_numbers(metadata: &Metadata) -> impl Iterator<Item = u32> {
    metadata.properties().keys().filter_map(|name| name.strip_prefix(DEFINITION)?.parse().ok())
}

/// The nearest ancestor of the current snapshot that has a state.
pub(super) fn last_keyed_snapshot(metadata: &Metadata) -> Result<Option<&SnapshotDetails>> {
    let ancestors = metadata.current_snapshot().into_iter().flat_map(|current| metadata.ancestors(current.id()));
    ancestors
        .map(Snapshot::details)
        .find(|details| !details.as_ref().is_ok_and(|details| !details.summary.contains_key(STATE)))
        .transpose()
}

fn history(metadata: &Metadata) -> Result<Vec<Recorded>> {
    metadata.properties().get(HISTORY).map_or(Ok(Vec::new()), |json| parse(HISTORY, json))
}

/// Where the search for a snapshot's state through its ancestors leads.
enum Trail<'a> {
    Found(State),
    /// No ancestor is keyberg's, and this is the oldest that has not expired.
    Ends(Option<&'a Snapshot>),
}

impl<'a> Trail<'a> {
    fn follow(metadata: &'a Metadata, snapshot: Option<&Snapshot>) -> Result<Self> {
        let mut oldest = None;
        for ancestor in snapshot.into_iter().flat_map(|snapshot| metadata.ancestors(snapshot.id())) {
            if let Some(json) = ancestor.details()?.summary.get(STATE) {
                return parse(STATE, json).map(Self::Found);
            }
            oldest = Some(ancestor);
        }
        Ok(Self::Ends(oldest))
    }
}

/// Once all of keyberg's snapshots have expired, the latest recorded state may be one that was rolled back. Earlier
/// metadata files still have the lineage, so this looks there, and adds what it finds to the version's history.
pub(crate) fn recover_lineage(mut version: Version) -> Result<Version> {
    let metadata = version.metadata.clone();
    // A table that is damaged here can still be described and repaired.
    let Ok(Trail::Ends(Some(oldest))) = Trail::follow(&metadata, metadata.current_snapshot()) else {
        return Ok(version);
    };
    let (Some(parent), Ok(mut history)) = (oldest.parent_id(), history(&metadata)) else { return Ok(version) };
    let initial = State { definition: definition_numbers(&metadata).min().unwrap_or_default(), ..State::default() };
    if history.iter().all(|entry| entry.state == initial) || history.iter().any(|entry| entry.snapshot == parent) {
        return Ok(version);
    }
    let mut wanted = parent;
    for entry in metadata.metadata_log().iter().rev() {
        let earlier = match version.storage.read(&entry.metadata_file) {
            Err(error) if error.kind() == ErrorKind::NotFound => break,
            read => Metadata::from_bytes(read?)?,
        };
        let state = match Trail::follow(&earlier, earlier.snapshot(wanted))? {
            Trail::Found(state) => state,
            Trail::Ends(oldest) => match oldest.map_or(Some(wanted), Snapshot::parent_id) {
                Some(further) => {
                    wanted = further;
                    continue;
                }
                None => initial,
            },
        };
        history.push(Recorded { snapshot: parent, sequence: oldest.sequence_number() - 1, state });
        version.metadata =
            metadata.apply(&[Update::SetProperties([(HISTORY.into(), to_json(&history)?)].into())])?.into();
        break;
    }
    Ok(version)
}

impl Definition {
    /// Reads a stored definition.
    pub fn parse(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        match parse::<Versioned>("the key definition", json)?.format {
            ..=Self::FORMAT => parse("the key definition", json),
            format => {
                Err(Error::unsupported(format!("the table's key definition has format {format}; upgrade keyberg")))
            }
        }
    }

    /// Every definition that a table has had, in no order.
    pub fn all(metadata: &Metadata) -> Result<Vec<Self>> {
        let numbered = |definition| State { definition, ..State::default() }.definition(metadata);
        definition_numbers(metadata).map(numbered).collect()
    }

    /// The property that stores this as a table's next definition, and its number. `None` is a new table.
    pub fn property(&self, metadata: Option<&Metadata>) -> Result<((String, String), u32)> {
        let number = metadata.and_then(|metadata| definition_numbers(metadata).max()).unwrap_or(0) + 1;
        Ok(((format!("{DEFINITION}{number}"), to_json(self)?), number))
    }
}

impl State {
    /// The state at the current snapshot; none if the table has no key definition.
    pub fn of(metadata: &Metadata) -> Result<Option<Self>> {
        Self::at(metadata, metadata.current_snapshot())
    }

    /// The state at a snapshot: that of the nearest ancestor that keyberg wrote.
    pub fn at(metadata: &Metadata, snapshot: Option<&Snapshot>) -> Result<Option<Self>> {
        let Some(first) = definition_numbers(metadata).min() else { return Ok(None) };
        let oldest = match Trail::follow(metadata, snapshot)? {
            Trail::Found(state) => return Ok(Some(state)),
            Trail::Ends(oldest) => oldest,
        };
        let history = history(metadata)?;
        let expired = oldest.and_then(|oldest| {
            let parent = oldest.parent_id()?;
            let before = || history.iter().rfind(|entry| entry.sequence < oldest.sequence_number());
            history.iter().find(|entry| entry.snapshot == parent).or_else(before)
        });
        Ok(Some(expired.map_or(Self { definition: first, ..Self::default() }, |entry| entry.state.clone())))
    }

    /// The definition that this state names.
    pub fn definition(&self, metadata: &Metadata) -> Result<Definition> {
        let name = format!("{DEFINITION}{}", self.definition);
        Definition::parse(
            metadata
                .properties()
                .get(&name)
                .ok_or_else(|| Error::corrupt(format!("table property {name} has been removed")))?,
        )
    }

    /// Puts this state in the summary of the next snapshot, and returns the update that outlives that snapshot.
    pub fn record(
        &self,
        metadata: &Metadata,
        snapshot: i64,
        summary: &mut BTreeMap<String, String>,
    ) -> Result<Option<Update>> {
        summary.insert(STATE.into(), to_json(self)?);
        let mut history = history(metadata)?;
        if history.last().is_some_and(|last| last.state == *self) {
            return Ok(None);
        }
        history.drain(..history.len().saturating_sub(HISTORY_LENGTH - 1));
        history.push(Recorded { snapshot, sequence: metadata.last_sequence_number() + 1, state: self.clone() });
        Ok(Some(Update::SetProperties([(HISTORY.into(), to_json(&history)?)].into())))
    }
}
