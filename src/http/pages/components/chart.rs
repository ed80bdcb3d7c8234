//! A stacked bar chart of takeovers and rejections per day. Coordinates are percentages.

use chrono::NaiveDate;

use crate::domain::ConflictDay;

pub struct Chart {
    pub first_day: NaiveDate,
    pub last_day: NaiveDate,
    pub takeovers: i64,
    pub rejections: i64,
    /// The count that a full-height bar represents.
    pub max_count: i64,
    pub bar_width: f64,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub counts: ConflictDay,
    pub x: f64,
    pub takeovers_height: f64,
    pub rejections_height: f64,
}

impl Chart {
    /// The bounds of the plot area. The margins above and below it hold the labels.
    pub const TOP_Y: f64 = 10.0;
    pub const BASELINE_Y: f64 = 88.0;

    pub fn new(first_day: NaiveDate, days: u16, counts: &[ConflictDay]) -> Self {
        let max_count = counts.iter().map(|day| day.takeovers + day.rejections).max().unwrap_or(1);
        let day_width = 100.0 / f64::from(days);
        // The minimum height keeps a single event visible when `max_count` is large.
        let to_height = |count: i64| match count {
            0 => 0.0,
            _ => (count as f64 / max_count as f64 * (Self::BASELINE_Y - Self::TOP_Y)).max(1.0),
        };
        let to_bar = |counts: &ConflictDay| Bar {
            x: ((counts.day - first_day).num_days() as f64 + 0.15) * day_width,
            takeovers_height: to_height(counts.takeovers),
            rejections_height: to_height(counts.rejections),
            counts: counts.clone(),
        };
        Self {
            first_day,
            last_day: first_day + chrono::Days::new(u64::from(days) - 1),
            takeovers: counts.iter().map(|day| day.takeovers).sum(),
            rejections: counts.iter().map(|day| day.rejections).sum(),
            max_count,
            bar_width: day_width * 0.7,
            bars: counts.iter().map(to_bar).collect(),
        }
    }
}
