//! The file that bad rows are set aside in.

use std::io::Write as _;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use keyberg_input::Rejected;

use crate::input::OpenSource;
use crate::{Error, Result};

/// Refuses a file that is one of the sources, since it would be overwritten.
pub(crate) fn check_rejects(path: Option<&Path>, sources: &[OpenSource]) -> Result<()> {
    let identify =
        |path: &Path| path.metadata().ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()));
    let Some(existing) = path.and_then(identify) else { return Ok(()) };
    let is_same = |open: &&OpenSource| match open.source.name() {
        "stdin" => identify(Path::new("/dev/stdin")) == Some(existing),
        name => identify(Path::new(name)) == Some(existing),
    };
    sources.iter().find(is_same).map_or(Ok(()), |open| {
        let name = open.source.name();
        Err(Error::input(format!(
            "--rejects would overwrite {name}, which is part of the input; name a file outside it"
        )))
    })
}

/// The file is durable before the commit, so that no row is both missing from the table and unrecorded.
pub(crate) fn write_rejects<'a>(path: &Path, rejected: impl Iterator<Item = &'a Rejected>) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let mut file = std::io::BufWriter::new(std::fs::File::create(path)?);
        for row in rejected {
            serde_json::to_writer(&mut file, row)?;
            file.write_all(b"\n")?;
        }
        let file = file.into_inner()?;
        if !file.metadata()?.is_file() {
            return Ok(());
        }
        file.sync_all()?;
        path.canonicalize()?.parent().map_or(Ok(()), |folder| std::fs::File::open(folder)?.sync_all())
    };
    write().map_err(|cause| Error::io("write", path.display(), cause))
}
