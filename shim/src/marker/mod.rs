//! ROCTx markers.
