//! Primary keys for Apache Iceberg, without a cluster.
