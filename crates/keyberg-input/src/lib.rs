//! Reads the files that people really send as typed Arrow batches, for keyberg.
