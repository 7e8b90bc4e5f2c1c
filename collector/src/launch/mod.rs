//! Starting a program under the tracer.
