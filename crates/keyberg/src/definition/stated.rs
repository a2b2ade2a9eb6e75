//! A key definition as a caller states it.

use std::fmt;
use std::str::FromStr;

use iceberg::arrow::arrow_type_to_type;
use iceberg::spec::{NestedFieldRef, PrimitiveType, Type};
use keyberg_hash::{Normalize, Recipe};
use keyberg_table::metadata::Metadata;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Definition, Hash, KeyColumn, Kind, Order, SOURCE};
use crate::schema::Draft;
use crate::syntax::{parse_order, show_type};
use crate::{Error, Result};

/// A recipe for a hash column, or no such column.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HashChoice(pub Option<Recipe>);

impl FromStr for HashChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.eq_ignore_ascii_case("none") {
            true => Ok(Self(None)),
            false => text.parse().map(|recipe| Self(Some(recipe))).map_err(keyberg_lookup::unhashable),
        }
    }
}

impl TryFrom<String> for HashChoice {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<HashChoice> for String {
    fn from(choice: HashChoice) -> Self {
        choice.0.map_or("none".into(), |recipe| recipe.to_string())
    }
}

/// What a call says about the key. On a table that has a definition, whatever is stated must agree with it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KeyOptions {
    /// The key columns, in order.
    pub key: Option<Vec<String>>,
    /// The order columns, each as `updated_at`, `priority asc` or `_source(erp, crm)`.
    pub order_by: Option<Vec<String>>,
    /// How text in the key is folded before it is compared and hashed.
    pub normalize: Option<Normalize>,
    /// The recipe of the key's hash; `xxhash64` by default.
    pub key_hash: Option<HashChoice>,
    /// The name of its column; `hash_id` by default.
    pub key_hash_column: Option<String>,
    /// The recipe of the values' hash; `sha256` by default.
    pub diff_hash: Option<HashChoice>,
    /// The name of its column; `hash_diff` by default.
    pub diff_hash_column: Option<String>,
    /// How text is folded for the values' hash.
    pub diff_normalize: Option<Normalize>,
    /// The columns of the values' hash; by default all that are not key, order, hash or audit columns.
    pub values: Option<Vec<String>>,
    /// Keeps `_ingested_at` and `_updated_at`.
    pub audit: bool,
    /// What those two are called, if they have been renamed.
    #[serde(skip)]
    pub audit_columns: Option<[String; 2]>,
    /// A boolean column that marks deleted rows, which then stay in the table.
    pub soft_delete: Option<String>,
    /// Cuts the key's hash to this many bits, so that tests meet collisions.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_hash_bits: Option<u32>,
}

impl KeyOptions {
    /// The key that a table's schema declares by its identifier fields, which may be none.
    pub fn declared_by(metadata: &Metadata) -> Self {
        let schema = metadata.schema();
        let identifiers =
            schema.as_struct().fields().iter().filter(|field| schema.identifier_field_ids().any(|id| id == field.id));
        Self { key: Some(identifiers.map(|field| field.name.clone()).collect()), ..Self::default() }
    }

    /// These options, with whatever they leave out taken from `stored`.
    #[must_use]
    pub fn or(self, stored: Self) -> Self {
        Self {
            key: self.key.or(stored.key),
            order_by: self.order_by.or(stored.order_by),
            normalize: self.normalize.or(stored.normalize),
            key_hash: self.key_hash.or(stored.key_hash),
            key_hash_column: self.key_hash_column.or(stored.key_hash_column),
            diff_hash: self.diff_hash.or(stored.diff_hash),
            diff_hash_column: self.diff_hash_column.or(stored.diff_hash_column),
            diff_normalize: self.diff_normalize.or(stored.diff_normalize),
            values: self.values.or(stored.values),
            audit: self.audit || stored.audit,
            audit_columns: self.audit_columns.or(stored.audit_columns),
            soft_delete: self.soft_delete.or(stored.soft_delete),
            key_hash_bits: self.key_hash_bits.or(stored.key_hash_bits),
        }
    }

    /// The definition that these options make, adding to `draft` the columns that keyberg fills.
    ///
    /// A new table gets both hash columns. An adopted one keeps those that it has, and gets others only on request.
    pub fn define(&self, draft: &mut Draft, salt: Uuid) -> Result<Definition> {
        let key = self.key_columns(draft)?;
        let order = self.order_by.iter().flatten().map(|text| order_column(draft, text)).collect::<Result<Vec<_>>>()?;
        let soft_delete =
            self.soft_delete.as_ref().map(|name| draft.ensure(name, PrimitiveType::Boolean.into())).transpose()?;
        let key_ids: Vec<i32> = key.iter().map(|field| field.id).collect();
        let normalize = self.normalize.unwrap_or_default();
        let key_hash =
            hash_column(draft, self.key_hash_column.as_deref().unwrap_or("hash_id"), &self.key_hash, Recipe::Xxhash64)?;
        let diff_hash = hash_column(
            draft,
            self.diff_hash_column.as_deref().unwrap_or("hash_diff"),
            &self.diff_hash,
            Recipe::sha256(),
        )?;
        let mut stamp = |name| draft.ensure(name, PrimitiveType::Timestamptz.into());
        let audit =
            if self.audit { Some([stamp(self.audit_names()[0])?, stamp(self.audit_names()[1])?]) } else { None };
        let filled: Vec<i32> = [&key_hash, &diff_hash]
            .into_iter()
            .flatten()
            .map(|hash| hash.0)
            .chain(audit.into_iter().flatten())
            .collect();
        let ranked: Vec<i32> = key_ids.iter().copied().chain(order.iter().map(|order| order.column)).collect();
        let values: Vec<i32> = match &self.values {
            Some(names) => names.iter().map(|name| Ok(draft.find(name, "value column")?.id)).collect::<Result<_>>()?,
            None => {
                let is_value = |field: &&NestedFieldRef| {
                    !filled.contains(&field.id)
                        && !ranked.contains(&field.id)
                        && Some(field.id) != soft_delete
                        && field.name != SOURCE
                };
                draft.fields().iter().filter(is_value).map(|field| field.id).collect()
            }
        };
        if let Some(field) = draft
            .fields()
            .iter()
            .find(|field| filled.contains(&field.id) && (ranked.contains(&field.id) || values.contains(&field.id)))
        {
            return Err(Error::input(format!(
                "keyberg fills column {}, so it cannot be a key, order or value column",
                field.name
            )));
        }
        Ok(Definition {
            format: Definition::FORMAT,
            kind: Kind::Keyed,
            key: key.iter().map(|field| KeyColumn { column: field.id, kind: show_type(&field.field_type) }).collect(),
            key_hash: key_hash.map(|(column, recipe)| Hash {
                column,
                sources: key_ids,
                recipe,
                normalize,
                bits: self.key_hash_bits,
            }),
            diff_hash: diff_hash.map(|(column, recipe)| Hash {
                column,
                sources: values,
                recipe,
                normalize: self.diff_normalize.unwrap_or_default(),
                bits: None,
            }),
            normalize,
            order,
            audit,
            soft_delete,
            salt,
        })
    }

    pub(crate) fn audit_names(&self) -> [&str; 2] {
        self.audit_columns.as_ref().map_or(["_ingested_at", "_updated_at"], |[first, last]| [first, last])
    }

    fn key_columns(&self, draft: &Draft) -> Result<Vec<NestedFieldRef>> {
        let names = self.key.as_ref().filter(|names| !names.is_empty());
        let names = names
            .ok_or_else(|| Error::input("the table has no key definition yet; name its key columns with --key"))?;
        let mut key: Vec<NestedFieldRef> = Vec::new();
        for name in names {
            let field = draft.find(name, "key column")?;
            if !field.field_type.is_primitive() {
                return Err(Error::input(format!(
                    "key column {name} is a {}; a key needs plain values",
                    show_type(&field.field_type)
                )));
            }
            if key.contains(field) {
                return Err(Error::input(format!("key column {name} is named twice")));
            }
            key.push(field.clone());
        }
        Ok(key)
    }

    /// Refuses options that contradict the stored definition, showing both.
    pub fn check_against(&self, stored: &Definition, draft: &Draft) -> Result<()> {
        if *self == Self::default() {
            return Ok(());
        }
        let theirs = stored.options(draft.fields());
        let mut ours = self.clone().or(theirs.clone());
        // A bare `_source` stands for whatever order the table has for it.
        for (stated, known) in ours.order_by.iter_mut().flatten().zip(theirs.order_by.iter().flatten()) {
            if stated == SOURCE && known.starts_with(SOURCE) {
                stated.clone_from(known);
            }
        }
        let restated = ours.define(&mut draft.clone(), stored.salt);
        if restated
            .as_ref()
            .is_ok_and(|restated| Definition { kind: stored.kind.clone(), ..restated.clone() } == *stored)
        {
            return Ok(());
        }
        let detail = restated.err().map(|error| format!(" ({error})")).unwrap_or_default();
        Err(Error::input(format!(
            "this call states a different key definition{detail}\n  the table: {theirs}\n  this call: {ours}\n\
             Leave those options out, or change the table's definition with `rekey`"
        )))
    }
}

fn order_column(draft: &Draft, text: &str) -> Result<Order> {
    let (name, highest_wins, preferred) = parse_order(text);
    let field = draft.find(&name, "order column")?;
    let is_text = *field.field_type == Type::Primitive(PrimitiveType::String);
    if !field.field_type.is_primitive() || (!preferred.is_empty() && !is_text) {
        return Err(Error::input(format!(
            "'{text}' cannot order rows: column {name} is a {}",
            show_type(&field.field_type)
        )));
    }
    Ok(Order { column: field.id, highest_wins, preferred })
}

/// The id and recipe of a hash column, if there is to be one.
fn hash_column(
    draft: &mut Draft,
    name: &str,
    choice: &Option<HashChoice>,
    default: Recipe,
) -> Result<Option<(i32, Recipe)>> {
    let recipe = match (choice, draft.get(name).map(|field| field.field_type.as_ref())) {
        (Some(choice), _) => choice.0.clone(),
        (None, _) if draft.is_new() => Some(default),
        (None, Some(Type::Primitive(PrimitiveType::Long))) => Some(Recipe::Xxhash64),
        (None, Some(_)) => Some(Recipe::sha256()),
        (None, None) => None,
    };
    recipe.map(|recipe| Ok((draft.ensure(name, arrow_type_to_type(&recipe.data_type())?)?, recipe))).transpose()
}

impl Definition {
    /// The options that state this definition, under the names that its columns have now.
    pub fn options(&self, fields: &[NestedFieldRef]) -> KeyOptions {
        let name = |id: i32| {
            fields
                .iter()
                .find(|field| field.id == id)
                .map_or(format!("<dropped field {id}>"), |field| field.name.clone())
        };
        let order = |order: &Order| {
            let labels =
                if order.preferred.is_empty() { String::new() } else { format!("({})", order.preferred.join(",")) };
            format!("{}{labels}{}", name(order.column), if order.highest_wins { "" } else { " asc" })
        };
        let choice = |hash: &Option<Hash>| Some(HashChoice(hash.as_ref().map(|hash| hash.recipe.clone())));
        KeyOptions {
            key: Some(self.key.iter().map(|key| name(key.column)).collect()),
            order_by: Some(self.order.iter().map(order).collect()),
            normalize: Some(self.normalize),
            key_hash: choice(&self.key_hash),
            key_hash_column: self.key_hash.as_ref().map(|hash| name(hash.column)),
            diff_hash: choice(&self.diff_hash),
            diff_hash_column: self.diff_hash.as_ref().map(|hash| name(hash.column)),
            diff_normalize: self.diff_hash.as_ref().map(|hash| hash.normalize),
            values: self.diff_hash.as_ref().map(|hash| hash.sources.iter().map(|&id| name(id)).collect()),
            audit: self.audit.is_some(),
            audit_columns: self
                .audit
                .filter(|ids| ids.iter().all(|id| fields.iter().any(|field| field.id == *id)))
                .map(|ids| ids.map(name)),
            soft_delete: self.soft_delete.map(name),
            key_hash_bits: self.key_hash.as_ref().and_then(|hash| hash.bits),
        }
    }
}

/// As the flags of a command line.
impl fmt::Display for KeyOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list =
            |names: &Option<Vec<String>>| names.as_ref().filter(|names| !names.is_empty()).map(|names| names.join(","));
        let folding = |normalize: Option<Normalize>| {
            normalize.filter(|normalize| !normalize.is_none()).map(|normalize| normalize.to_string())
        };
        let flags = [
            ("key", list(&self.key)),
            ("order-by", list(&self.order_by)),
            ("normalize", folding(self.normalize)),
            ("key-hash", self.key_hash.clone().map(String::from)),
            ("key-hash-column", self.key_hash_column.clone().filter(|name| name != "hash_id")),
            ("diff-hash", self.diff_hash.clone().map(String::from)),
            ("diff-hash-column", self.diff_hash_column.clone().filter(|name| name != "hash_diff")),
            ("diff-normalize", folding(self.diff_normalize)),
            ("values", list(&self.values)),
            ("soft-delete", self.soft_delete.clone()),
        ];
        let stated = flags.into_iter().filter_map(|(flag, value)| Some(format!("--{flag} {}", value?)));
        f.write_str(&stated.chain(self.audit.then(|| "--audit".into())).collect::<Vec<_>>().join(" "))
    }
}
