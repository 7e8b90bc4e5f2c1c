//! What a piece of work is tied to.

use crate::{marker, record};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Origin {
    pub tid: u32,
    pub correlation_id: u64,
    pub external_id: u64,
    pub marker_id: u64,
}

impl Origin {
    /// The calling thread, its call in progress, its external id and its innermost range.
    #[inline]
    pub fn here() -> Self {
        let record::Cause { tid, correlation_id, external_id } = record::cause();
        Self { tid, correlation_id, external_id, marker_id: marker::innermost_range() }
    }
}
