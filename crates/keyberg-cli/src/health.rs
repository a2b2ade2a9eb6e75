//! The health of data files in words, for `info` and `files`.

use keyberg::FileHealth;

use crate::output::{count, grid, size};

const BAR_WIDTH: usize = 30;

/// A histogram of sizes, the shares that matter, and what to run next.
pub fn describe(table: &str, health: &FileHealth) -> String {
    let files: usize = health.sizes.iter().map(|class| class.files).sum();
    if files == 0 {
        return "no data files".into();
    }
    let ends = health.sizes.iter().skip(1).map(|next| Some(next.from_bytes)).chain([None]);
    let bars = health.sizes.iter().zip(ends).filter(|(class, _)| class.files > 0).map(|(class, end)| {
        let range =
            end.map_or_else(|| format!("from {}", size(class.from_bytes)), |end| format!("under {}", size(end)));
        vec![range, class.files.to_string(), size(class.bytes), "#".repeat((class.files * BAR_WIDTH).div_ceil(files))]
    });
    let share = |name: &str, covered: Option<usize>| {
        covered.map(|covered| vec![name.to_owned(), format!("{covered} of {}", count(files as u64, "data file"))])
    };
    let deleted = format!("{:.1}% ({})", 100.0 * health.deleted_share, count(health.deleted_rows, "row"));
    let mut facts = vec![vec!["deleted".to_owned(), deleted]];
    facts.extend(share("blooms", health.files_with_blooms).into_iter().chain(share("indexed", health.files_indexed)));
    facts.extend(health.advice.iter().map(|advice| vec![format!("needs {}", advice.command), advice.reason.clone()]));
    let next = if health.advice.is_empty() { "nothing".into() } else { format!("keyberg maintain {table}") };
    facts.push(vec!["to run next".into(), next]);
    format!("{}\n\n{}", grid(&["file size", "files", "in all", ""], bars), grid(&[], facts))
}
