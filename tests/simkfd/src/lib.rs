//! A simulated amdkfd driver, for running the real HSA runtime with no GPU.
