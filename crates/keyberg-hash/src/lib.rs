//! Key normalisation, hash recipes and fingerprints over Arrow arrays.
