//! Finds the rows of a key in an Iceberg table: pruning, blooms and the key index.
