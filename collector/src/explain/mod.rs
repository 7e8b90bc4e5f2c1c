//! Rules that find why the GPU stalled.
