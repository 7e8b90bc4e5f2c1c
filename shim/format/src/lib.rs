//! The hsatrace trace format.
