//! Sources whose values are spelled out: CSV, JSON Lines and worksheets.

pub mod ahead;
mod csv;
pub mod cut;
mod dialect;
mod grid;
mod header;
mod jsonl;
mod part;
mod sheet;
mod syntax;
#[cfg(feature = "xlsx")]
mod xlsx;

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use self::cut::{CHUNK_BYTES, Chunk, Cutter};
use self::part::{Piece, TextPart};
use self::sheet::Sheet;
pub use self::syntax::Syntax;
use crate::detect::{self, Reader};
use crate::error::{Error, Result};
use crate::limits::{self, text_part_rows};
use crate::names::check_columns;
use crate::options::{Format, ReadOptions};
use crate::part::until_error;
use crate::store::Store;
use crate::value::{Evidence, Spelling};

/// How much of a CSV file its dialect and header are told from.
const CSV_SAMPLE: usize = 64 << 10;
/// The size of chunks where the first is likely to tell enough.
const GLANCE_BYTES: usize = 256 << 10;

pub struct TextSource {
    pub name: Arc<str>,
    pub options: ReadOptions,
    /// For a feed's text.
    pub ahead: Option<ahead::Ahead>,
    body: Body,
    first_columns: Vec<String>,
    /// Set once a JSON Lines file is known to have no other keys. Starts with `first_columns`.
    all_columns: OnceLock<Vec<String>>,
    evidence: parking_lot::Mutex<foldhash::HashMap<usize, Evidence>>,
}

enum Body {
    Stored(Store, Syntax),
    /// What has arrived on a feed.
    Arrived(Chunk, Syntax),
    Sheet(Sheet),
}

fn text_of(name: &str, store: &Store, options: &ReadOptions) -> Result<Reader> {
    let reader = store.stream().and_then(detect::decompressed).and_then(|reader| detect::decoded(reader, options));
    reader.map_err(|cause| Error::unreadable(name, cause))
}

impl TextSource {
    fn new(name: &str, body: Body, first_columns: Vec<String>, options: &ReadOptions) -> Self {
        let (all_columns, evidence) = Default::default();
        Self { name: name.into(), options: options.clone(), ahead: None, body, first_columns, all_columns, evidence }
    }

    pub fn open(name: &str, store: Store, format: Option<Format>, options: &ReadOptions) -> Result<Self> {
        let mut reader = text_of(name, &store, options)?;
        let (mut sample, mut wanted) = (Vec::new(), CSV_SAMPLE);
        let dialect = loop {
            let is_all = cut::fill(&mut reader, &mut sample, wanted).map_err(|cause| Error::unreadable(name, cause))?;
            match Syntax::detect(name, &sample, is_all, format, options)? {
                Some(Syntax::Jsonl) => return Self::open_jsonl(name, store, options),
                Some(Syntax::Csv(dialect)) => break dialect,
                None if wanted >= limits::RECORD_BYTES => {
                    return Err(Error::at(name, "its first 32 MB hold no header"));
                }
                None => wanted *= 8,
            }
        };
        let columns = dialect.header.names.clone();
        Ok(Self::new(name, Body::Stored(store, Syntax::Csv(dialect)), columns, options))
    }

    fn open_jsonl(name: &str, store: Store, options: &ReadOptions) -> Result<Self> {
        let mut cutter = Cutter::new(name, &Syntax::Jsonl, 1, options);
        let mut reader = text_of(name, &store, options)?;
        let (mut keys, mut is_blank) = (jsonl::Keys::default(), true);
        while let Some(chunk) = cutter.read_chunk(&mut reader, GLANCE_BYTES)? {
            keys.extend(jsonl::keys_in(&chunk, &[]));
            is_blank &= chunk.bytes.trim_ascii().is_empty();
            if !keys.names.is_empty() {
                break;
            }
        }
        if keys.names.is_empty() && !is_blank {
            return Err(Error::at(
                name,
                "no line is a whole JSON object with keys; check --input-format and --encoding",
            ));
        }
        let source = Self::new(name, Body::Stored(store, Syntax::Jsonl), keys.names, options);
        if cutter.is_done() {
            source.all_columns.get_or_init(|| source.first_columns.clone());
        }
        Ok(source)
    }

    #[cfg(feature = "xlsx")]
    pub fn workbook(name: &str, store: &Store, options: &ReadOptions) -> Result<Self> {
        let sheet = Sheet::new(xlsx::read(name, store, options)?, options);
        let columns = sheet.header.names.clone();
        Ok(Self::new(name, Body::Sheet(sheet), columns, options))
    }

    #[cfg(not(feature = "xlsx"))]
    pub fn workbook(name: &str, _: &Store, _: &ReadOptions) -> Result<Self> {
        Err(Error::unreadable(name, "this build of keyberg lacks the feature xlsx; save the sheet as CSV"))
    }

    /// A source of the records that have arrived on a feed. JSON keys are added to `columns`, the keys seen so far.
    pub fn arrived(
        name: &str,
        chunk: Chunk,
        syntax: Syntax,
        columns: &[String],
        options: &ReadOptions,
    ) -> Result<Self> {
        let columns = match &syntax {
            Syntax::Csv(dialect) => dialect.header.names.clone(),
            Syntax::Jsonl => [columns, &jsonl::keys_in(&chunk, columns)].concat(),
        };
        check_columns(name, &columns)?;
        Ok(Self::new(name, Body::Arrived(chunk, syntax), columns, options))
    }

    pub fn columns(&self) -> &[String] {
        self.all_columns.get().unwrap_or(&self.first_columns)
    }

    pub fn scan_columns(self: &Arc<Self>) -> Result<()> {
        if !matches!(self.body, Body::Stored(_, Syntax::Jsonl)) || self.all_columns.get().is_some() {
            return Ok(());
        }
        let mut keys = jsonl::Keys::default();
        keys.extend(self.first_columns.clone());
        let find = |part: &TextPart| match &part.piece {
            Piece::Lines(chunk) => Ok(jsonl::keys_in(chunk, &self.first_columns)),
            Piece::Rows(_) => Ok(Vec::new()),
        };
        self.scan(find, |found| {
            keys.extend(found);
            check_columns(&self.name, &keys.names)
        })?;
        self.all_columns.get_or_init(|| keys.names);
        Ok(())
    }

    /// Looks at the parts in parallel, a few at a time, and folds what is found in their order.
    pub fn scan<T: Send>(
        self: &Arc<Self>,
        look: impl Fn(&TextPart) -> Result<T> + Sync,
        mut fold: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut parts = self.parts();
        let mut next_round = || parts.by_ref().take(4 * rayon::current_num_threads()).collect::<Result<Vec<_>>>();
        let mut round = next_round()?;
        while !round.is_empty() {
            let (next, found) = rayon::join(&mut next_round, || round.par_iter().map(&look).collect::<Vec<_>>());
            found.into_iter().try_for_each(|found| fold(found?))?;
            round = next?;
        }
        Ok(())
    }

    pub fn parts(self: &Arc<Self>) -> impl Iterator<Item = Result<TextPart>> + Send + use<> {
        self.parts_of(CHUNK_BYTES)
    }

    fn parts_of(self: &Arc<Self>, size: usize) -> impl Iterator<Item = Result<TextPart>> + Send + use<> {
        let source = self.clone();
        let (mut reading, mut next_row) = (None, 0);
        until_error(move || {
            let (name, options, columns) = (&source.name, &source.options, source.columns().len());
            let cutter = |syntax| Cutter::new(name, syntax, columns, options);
            let (reader, cutter) = match (&mut reading, &source.body) {
                (Some(reading), _) => reading,
                (None, Body::Stored(store, syntax)) => reading.insert((text_of(name, store, options)?, cutter(syntax))),
                (None, Body::Arrived(chunk, syntax)) => {
                    reading.insert((Box::new(std::io::empty()), cutter(syntax).resuming(chunk)))
                }
                (None, Body::Sheet(sheet)) => {
                    let rows = next_row..sheet.len().min(next_row + text_part_rows(columns));
                    next_row = rows.end;
                    return Ok(
                        (!rows.is_empty()).then(|| TextPart { source: source.clone(), piece: Piece::Rows(rows) })
                    );
                }
            };
            let chunk = cutter.read_chunk(reader, size)?;
            Ok(chunk.map(|chunk| TextPart { source: source.clone(), piece: Piece::Lines(chunk) }))
        })
    }

    /// Runs `work` with the spelling of a column.
    pub fn with_spelling<T>(self: &Arc<Self>, base: &Spelling, column: usize, work: impl FnOnce(&Spelling) -> T) -> T {
        let asked = std::cell::OnceCell::new();
        let evidence = || *asked.get_or_init(|| self.evidence(column));
        work(&base.of_column(self.presumes_point(), &evidence))
    }

    fn presumes_point(&self) -> bool {
        match &self.body {
            Body::Stored(_, Syntax::Csv(dialect)) | Body::Arrived(_, Syntax::Csv(dialect)) => dialect.presumes_point,
            Body::Sheet(_) => false,
            _ => true,
        }
    }

    /// Reads a column until its spelling is settled. This stays on the calling thread: one that held the lock while it
    /// waited for the pool could be handed a task that needs the lock.
    fn evidence(self: &Arc<Self>, column: usize) -> Evidence {
        // What else has arrived on a feed is a matter of timing.
        if matches!(self.body, Body::Arrived(..)) {
            return Evidence::default();
        }
        *self.evidence.lock().entry(column).or_insert_with(|| {
            let mut evidence = Evidence::default();
            // An error here is met again, and reported, when that part is read.
            for part in self.parts_of(GLANCE_BYTES).flatten() {
                let seen = part.with_grid(|grid| {
                    grid.columns[column].iter().for_each(|cell| evidence.observe(cell, self.presumes_point()));
                    Ok(())
                });
                if seen.is_err() || evidence.is_enough() {
                    break;
                }
            }
            evidence
        })
    }
}
