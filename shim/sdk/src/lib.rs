//! A drop-in for librocprofiler-sdk.so.1 that forwards to libtrace.so.
