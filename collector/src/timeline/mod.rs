//! GPU activity over time, drawn in the terminal.
