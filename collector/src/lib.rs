//! Trace programs on AMD GPUs and explain why the GPU stalled.
//!
//! [`trace`] reads and merges trace directories into the events of [`model`]. [`report`], [`explain`] and [`export`]
//! consume them, and [`commands`] has one module for each subcommand.

pub mod cli;
pub mod commands;
pub mod explain;
pub mod export;
pub mod html;
pub mod launch;
pub mod model;
pub mod output;
pub mod progress;
mod relay;
pub mod report;
pub mod text;
pub mod timeline;
pub mod trace;
