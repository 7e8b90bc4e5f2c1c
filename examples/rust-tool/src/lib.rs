//! An example hsatrace tool in Rust.
