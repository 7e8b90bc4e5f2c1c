//! Trace programs on AMD GPUs and explain why the GPU stalled.
