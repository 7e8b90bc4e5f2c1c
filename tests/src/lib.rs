//! End-to-end tests of hsatrace on the real HSA runtime.
