//! The options and the schedule of a benchmark that compares systems in interleaved rounds.
//!
//! | Option | Meaning |
//! |---|---|
//! | `--rounds N` | The number of times that each system is measured |
//! | `--seconds N` | The duration of one measurement |
//! | `--only LIST` | The systems to measure: `sqlite`, `postgres` or a peer, separated by commas |
//! | `--binary FILE` | The draftfence binary; by default a release build of the workspace |
//! | `--baseline FILE` | A second binary to compare it with. Peers then run only if `--only` lists them. |
//! | `--chart FILE` | The output path of an SVG bar chart |

use std::{
    fmt,
    num::NonZero,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use pico_args::Arguments;

use crate::{
    reject_unknown_arguments,
    server::{Database, build_release_binary},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Build {
    /// `--binary`.
    Candidate,
    /// `--baseline`.
    Baseline,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum System {
    Draftfence(Database, Build),
    Etcd,
    Pgbench,
    Redis,
}

impl System {
    pub const SQLITE: Self = Self::Draftfence(Database::Sqlite, Build::Candidate);
    pub const POSTGRES: Self = Self::Draftfence(Database::Postgres, Build::Candidate);

    /// The value that selects this system in `--only`.
    pub fn option_value(self) -> &'static str {
        match self {
            Self::Draftfence(database, _) => database.option_value(),
            Self::Etcd => "etcd",
            Self::Pgbench => "pgbench",
            Self::Redis => "redis",
        }
    }
}

impl fmt::Display for System {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Draftfence(database, Build::Candidate) => {
                write!(formatter, "draftfence on {database}")
            }
            Self::Draftfence(database, Build::Baseline) => {
                write!(formatter, "baseline on {database}")
            }
            Self::Etcd => formatter.write_str("etcd"),
            Self::Pgbench => formatter.write_str("pgbench"),
            Self::Redis => formatter.write_str("Redis"),
        }
    }
}

pub struct Comparison {
    pub round_count: usize,
    pub duration: Duration,
    pub chart_path: Option<PathBuf>,
    systems: Vec<System>,
    candidate_binary: PathBuf,
    baseline_binary: Option<PathBuf>,
}

impl Comparison {
    /// Parses all remaining `arguments`, and builds the binary unless `--binary` is given.
    pub fn from_arguments(
        mut arguments: Arguments,
        supported_systems: &[System],
        default_seconds: u64,
    ) -> anyhow::Result<Self> {
        let round_count = arguments.opt_value_from_str("--rounds")?.map_or(5, NonZero::get);
        let seconds =
            arguments.opt_value_from_str("--seconds")?.map_or(default_seconds, NonZero::get);
        let selected_systems =
            parse_selection(&mut arguments, "--only", supported_systems, System::option_value)?;
        let chart_path = arguments.opt_value_from_str("--chart")?;
        let candidate_binary = arguments.opt_value_from_str("--binary")?;
        let baseline_binary: Option<PathBuf> = arguments.opt_value_from_str("--baseline")?;
        reject_unknown_arguments(arguments)?;

        let has_baseline = baseline_binary.is_some();
        let default_systems =
            if has_baseline { &[System::SQLITE, System::POSTGRES] } else { supported_systems };
        let mut systems = Vec::new();
        for &system in selected_systems.as_deref().unwrap_or(default_systems) {
            systems.push(system);
            if has_baseline && let System::Draftfence(database, _) = system {
                systems.push(System::Draftfence(database, Build::Baseline));
            }
        }
        Ok(Self {
            round_count,
            duration: Duration::from_secs(seconds),
            chart_path,
            systems,
            candidate_binary: candidate_binary.map_or_else(build_release_binary, Ok)?,
            baseline_binary,
        })
    }

    /// Returns each round's index with each system, in execution order. A binary and its baseline
    /// are adjacent, and every second round is reversed, so that drift in the machine's speed
    /// favors no system.
    pub fn build_schedule(&self) -> Vec<(usize, System)> {
        let mut schedule = Vec::new();
        let mut systems = self.systems.clone();
        for round_index in 0..self.round_count {
            schedule.extend(systems.iter().map(|&system| (round_index, system)));
            systems.reverse();
        }
        schedule
    }

    pub fn get_binary(&self, build: Build) -> anyhow::Result<&Path> {
        match build {
            Build::Candidate => Ok(&self.candidate_binary),
            Build::Baseline => self.baseline_binary.as_deref().context("--baseline is not set"),
        }
    }
}

/// Parses `option` as a comma-separated subset of `choices`, and returns it in the order of
/// `choices`. Returns `None` if the option is absent.
pub fn parse_selection<T: Copy>(
    arguments: &mut Arguments,
    option: &'static str,
    choices: &[T],
    get_name: fn(T) -> &'static str,
) -> anyhow::Result<Option<Vec<T>>> {
    let Some(list) = arguments.opt_value_from_str::<_, String>(option)? else { return Ok(None) };
    let selected_names: Vec<_> = list.split(',').collect();
    let valid_names: Vec<_> = choices.iter().copied().map(get_name).collect();
    for name in &selected_names {
        ensure!(valid_names.contains(name), "{option}: {name:?} is not one of {valid_names:?}");
    }
    let is_selected = |choice: &T| selected_names.contains(&get_name(*choice));
    Ok(Some(choices.iter().copied().filter(is_selected).collect()))
}
