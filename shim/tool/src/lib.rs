//! A safe wrapper for writing hsatrace tools in Rust.
