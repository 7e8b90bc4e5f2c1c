//! The options that choose a part of a trace.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Result;
use hsatrace_format::settings::{Domains, Patterns, parse_duration};

use super::{Process, Trace};

// The trace directories and the selection, for every command that reads a trace. A doc comment here would become
// the help of those commands.
#[derive(clap::Args, Clone, Debug)]
pub struct Input {
    /// Trace directories, or directories that hold them
    #[arg(value_name = "DIR", required = true, value_hint = clap::ValueHint::DirPath)]
    pub directories: Vec<PathBuf>,
    #[command(flatten)]
    pub selection: Selection,
}

impl Input {
    pub fn open(&self) -> Result<Trace> {
        Trace::open(&self.directories, &self.selection)
    }
}

#[derive(clap::Args, Clone, Debug, Default)]
pub struct Selection {
    /// Leave out what ended before this time: 1.5s or 200ms after the trace began, or @NS as in start_ns
    #[arg(long, value_name = "TIME", visible_alias = "start", help_heading = "Selection")]
    pub from: Option<Moment>,
    /// Leave out what began after this time
    #[arg(long, value_name = "TIME", visible_alias = "end", help_heading = "Selection")]
    pub to: Option<Moment>,
    /// Only these ranks, as in 0,4-7
    #[arg(long = "rank", value_name = "RANKS", help_heading = "Selection")]
    pub ranks: Vec<Ranks>,
    /// Only these processes: a pid, HOST:PID, a host, or a program's name; * and ? are wildcards
    #[arg(long = "process", value_name = "PROCESS", visible_alias = "pid", help_heading = "Selection")]
    pub processes: Vec<Patterns>,
    /// Only what happened inside ROCTx ranges of this name; * and ? are wildcards
    #[arg(long = "marker", value_name = "NAME", help_heading = "Selection")]
    pub markers: Vec<String>,
    /// Only these domains, out of api, kernel, copy, memory, marker, kfd and counters
    #[arg(long = "domain", value_name = "DOMAINS", help_heading = "Selection")]
    pub domains: Vec<Domains>,
}

impl Selection {
    pub fn domains(&self) -> Domains {
        self.domains.iter().copied().reduce(Domains::union).unwrap_or(Domains::ALL)
    }

    pub(super) fn has_process(&self, process: &Process) -> bool {
        let mut ranks = self.ranks.iter().flat_map(|ranks| &ranks.0);
        let has_rank = self.ranks.is_empty() || process.rank.is_some_and(|rank| ranks.any(|r| r.contains(&rank)));
        let (host, pid) = (process.host.to_lowercase(), process.pid);
        let names = [pid.to_string(), format!("{host}:{pid}"), host, process.program().to_lowercase()];
        let is_named = |patterns: &Patterns| names.iter().any(|name| patterns.matches(name));
        has_rank && (self.processes.is_empty() || self.processes.iter().any(is_named))
    }

    /// Marker names may hold spaces and commas, so each option is one pattern. None selects everything.
    pub(super) fn marker_patterns(&self) -> Option<Patterns> {
        let patterns = self.markers.iter().map(|name| tidy(name).to_lowercase());
        (!self.markers.is_empty()).then(|| Patterns(patterns.collect()))
    }
}

fn tidy(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    AfterStart(u64),
    OnClock(u64),
}

impl Moment {
    pub(super) fn resolve(self, trace_start_ns: u64) -> u64 {
        match self {
            Self::AfterStart(ns) => trace_start_ns.saturating_add(ns),
            Self::OnClock(ns) => ns,
        }
    }
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match tidy(text).strip_prefix('@') {
            Some(ns) => ns.trim().parse().map(Self::OnClock).map_err(|_| "write whole nanoseconds after @".into()),
            None => parse_duration(text).map(|after| Self::AfterStart(after.as_nanos() as u64)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranks(Vec<RangeInclusive<u64>>);

impl FromStr for Ranks {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |word: &str| {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| !range.is_empty())
        };
        let joined = tidy(text).split('-').map(str::trim).collect::<Vec<_>>().join("-");
        let words = joined.split(|c: char| c == ',' || c == ';' || c.is_whitespace()).filter(|word| !word.is_empty());
        let ranges: Option<Vec<_>> = words.map(range).collect();
        ranges.filter(|ranges| !ranges.is_empty()).map(Self).ok_or_else(|| "write ranks like 3 or 0,4-7".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_type_them() {
        assert_eq!("\u{feff}0, 4 - 7;9,\r".parse(), Ok(Ranks(vec![0..=0, 4..=7, 9..=9])));
        assert_eq!(" 1.5 MS\r\n".parse(), Ok(Moment::AfterStart(1_500_000)));
        assert_eq!("@ 12".parse(), Ok(Moment::OnClock(12)));
        for wrong in ["", "7-4", "-1", "one"] {
            assert!(wrong.parse::<Ranks>().is_err(), "{wrong}");
        }
    }
}
