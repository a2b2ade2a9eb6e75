//! Iceberg storage, catalogs, snapshots, commits and Parquet files for keyberg.
