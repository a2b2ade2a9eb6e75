//! Tells CSV from JSON Lines, for files and feeds alike.

use std::sync::Arc;

use super::dialect::Dialect;
use super::jsonl;
use crate::error::Result;
use crate::options::{Format, ReadOptions};

/// How lines of text are split into values.
#[derive(Clone)]
pub enum Syntax {
    Csv(Arc<Dialect>),
    Jsonl,
}

impl Syntax {
    /// `is_all` says that the sample is the whole text. If it is not, and holds no header yet, there is no answer.
    pub fn detect(
        name: &str,
        sample: &[u8],
        is_all: bool,
        format: Option<Format>,
        options: &ReadOptions,
    ) -> Result<Option<Self>> {
        if format.map_or_else(|| looks_like_json(sample), |format| format == Format::Jsonl) {
            jsonl::check_start(name, sample)?;
            return Ok(Some(Self::Jsonl));
        }
        let dialect = Dialect::detect(name, sample, is_all, format, options)?;
        Ok(dialect.map(|dialect| Self::Csv(Arc::new(dialect))))
    }

    pub fn newline(&self) -> u8 {
        match self {
            Self::Csv(dialect) => dialect.marks.newline,
            Self::Jsonl => b'\n',
        }
    }
}

/// Whether text of no stated format is JSON.
fn looks_like_json(text: &[u8]) -> bool {
    let mut marks = text.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!((marks.next(), marks.next()), (Some(b'{'), Some(b'"' | b'}') | None) | (Some(b'['), Some(b'{') | None))
}
