//! Writers of the formats that other tools read.

pub mod fields;
pub mod jsonl;
