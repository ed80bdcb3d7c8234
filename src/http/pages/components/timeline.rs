//! A swimlane diagram of a draft's history, with a lane per actor and a column per step. Steps are
//! evenly spaced, because the intervals between them range from milliseconds to hours.

use super::{EventDescription, format_revision_author};
use crate::{
    domain::{EventKind, Revision, RevisionNumber},
    service::history::History,
};

const MARKERS_MAX: usize = 50;

#[derive(Default)]
pub struct Timeline {
    /// Oldest first.
    pub steps: Vec<EventDescription>,
    /// Whether the draft has events before the first step.
    pub is_truncated: bool,
    /// The actors' names, from top to bottom.
    pub lanes: Vec<String>,
    pub markers: Vec<Marker>,
}

pub struct Marker {
    /// The 1-based position in `steps`.
    pub number: usize,
    pub kind: &'static str,
    pub x: usize,
    pub y: usize,
    /// The lane of the draft's holder after this step.
    pub holder_y: Option<usize>,
    /// The lane of the holder that this step displaced.
    pub displaced_y: Option<usize>,
}

impl Timeline {
    pub const STEP_WIDTH: usize = 44;
    /// Must equal the `line-height` of `.lanes li` in `pages.css`.
    pub const LANE_HEIGHT: usize = 44;

    /// `descriptions` has one entry for each of `history.events`.
    pub fn new(history: &History, descriptions: Vec<EventDescription>) -> Self {
        let first_event = history.events.first();
        let is_truncated = first_event.is_some_and(|event| event.kind != EventKind::Created);
        // Revision 1 and a merchant's edits have events. An agent's save has only its revision.
        let start = first_event.and_then(|event| event.revision).unwrap_or(RevisionNumber::FIRST);
        let is_save = |revision: &&Revision| revision.holder.is_some() && revision.revision > start;
        let mut saves: Vec<_> = history.revisions.iter().filter(is_save).collect();
        let mut steps = Vec::new();
        for (event, description) in history.events.iter().zip(descriptions) {
            let earlier_count = saves.partition_point(|save| Some(save.revision) <= event.revision);
            push_saves(&mut steps, saves.drain(..earlier_count).as_slice());
            steps.push(description);
        }
        push_saves(&mut steps, &saves);
        let mut timeline = Self { is_truncated, ..Self::default() };
        timeline.add_markers(&steps);
        Self { steps, ..timeline }
    }

    fn add_markers(&mut self, steps: &[EventDescription]) {
        let skipped_count = steps.len().saturating_sub(MARKERS_MAX);
        for (column, step) in steps[skipped_count..].iter().enumerate() {
            let x = column * Self::STEP_WIDTH + Self::STEP_WIDTH / 2;
            let y = self.get_or_insert_lane(&step.actor);
            let holder_y = step.holder.as_deref().map(|holder| self.get_or_insert_lane(holder));
            let previous_y = self.markers.last().and_then(|marker| marker.holder_y);
            let displaced_y =
                previous_y.filter(|_| previous_y != Some(y) && previous_y != holder_y);
            let number = skipped_count + column + 1;
            self.markers.push(Marker { number, kind: step.kind, x, y, holder_y, displaced_y });
        }
    }

    /// Returns the y coordinate of the lane of `actor`.
    fn get_or_insert_lane(&mut self, actor: &str) -> usize {
        let index = self.lanes.iter().position(|lane| lane == actor).unwrap_or_else(|| {
            self.lanes.push(actor.to_owned());
            self.lanes.len() - 1
        });
        Self::get_lane_y(index)
    }

    pub fn get_lane_y(index: usize) -> usize {
        index * Self::LANE_HEIGHT + Self::LANE_HEIGHT / 2
    }
}

/// Adds one step per run of `saves` by one actor. Saves with no event between them share a grant.
fn push_saves(steps: &mut Vec<EventDescription>, saves: &[&Revision]) {
    for run in saves.chunk_by(|left, right| left.actor == right.actor) {
        let (Some(first), Some(last)) = (run.first(), run.last()) else { continue };
        let actor = format_revision_author(last);
        let text = match run.len() {
            1 => format!("{actor} saved revision {}", last.revision),
            _ => format!("{actor} saved revisions {} to {}", first.revision, last.revision),
        };
        let url = Some(format!("?from={}&to={}#compare", first.revision.previous(), last.revision));
        let holder = Some(actor.clone());
        let time = last.created_at;
        steps.push(EventDescription { time, kind: "saved", text, url, actor, holder });
    }
}
