//! Matches column names whatever their case or spacing.

use foldhash::{HashMap, HashSet};

use crate::error::{Error, Result, quoted};
use crate::limits;

/// For each source column, the position of its table column.
///
/// An exact name wins; otherwise case, spaces, `_`, `-` and `.` are ignored, so `Order ID` finds `order_id`.
/// A leading `_` counts: `_updated_at` is not `updated_at`.
/// A name that fits two table columns, or two names for one table column, are an error.
pub fn match_columns(source_columns: &[String], table_columns: &[&str]) -> Result<Vec<Option<usize>>> {
    let exact: HashMap<&str, usize> = table_columns.iter().copied().zip(0..).collect();
    let mut matches: Vec<_> = source_columns.iter().map(|name| exact.get(name.as_str()).copied()).collect();
    if matches.contains(&None) {
        let mut loose: HashMap<String, Vec<usize>> = HashMap::default();
        for (position, name) in table_columns.iter().enumerate() {
            loose.entry(folded(name)).or_default().push(position);
        }
        for (name, found) in source_columns.iter().zip(&mut matches).filter(|(_, found)| found.is_none()) {
            *found = match loose.get(&folded(name)).map(Vec::as_slice) {
                Some(&[first, second, ..]) => {
                    let [name, first, second] = [name, table_columns[first], table_columns[second]].map(quoted);
                    return Err(Error::new(format!("column {name} could be {first} or {second}; spell it exactly")));
                }
                positions => positions.and_then(|positions| positions.first().copied()),
            };
        }
    }
    let mut taken = vec![None; table_columns.len()];
    for (name, position) in source_columns.iter().zip(&matches).filter_map(|(name, found)| Some((name, (*found)?))) {
        if let Some(other) = taken[position].replace(name.as_str()) {
            let [other, name, column] = [other, name, table_columns[position]].map(quoted);
            return Err(Error::new(format!("{other} and {name} both name the column {column}; rename or drop one")));
        }
    }
    Ok(matches)
}

/// A name without what [`match_columns`] ignores.
pub(crate) fn folded(name: &str) -> String {
    let kept = name.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-' | '.'));
    let mark = name.trim_start().starts_with('_').then_some('_');
    mark.into_iter().chain(kept.flat_map(char::to_lowercase)).collect()
}

/// Refuses a source with too many columns, or with two of one name.
pub(crate) fn check_columns(source: &str, columns: &[String]) -> Result<()> {
    if columns.len() > limits::COLUMNS {
        return Err(Error::at(source, format!("it has more than {} columns, which is the limit", limits::COLUMNS)));
    }
    let mut seen = HashSet::default();
    match columns.iter().find(|name| !seen.insert(name.as_str())) {
        Some(name) => Err(Error::at(source, format!("two columns are named {}; rename or drop one", quoted(name)))),
        None => Ok(()),
    }
}
