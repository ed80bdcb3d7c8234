//! Descriptions of audit events for merchants.

use rust_decimal::Decimal;

use super::{FormatForDisplay, GrantActors, attribution::format_event_actor};
use crate::{
    domain::{CONFLICT_KINDS, Content, DECIMAL_PLACES, Event, EventKind, Line, Result, Time},
    http::pages::request::PageRequest,
};

/// Limits the reads of rejected content. Older rejections show their total, not their unit count.
const CONTENT_READS_MAX: usize = 3;

pub struct EventDescription {
    pub time: Time,
    /// An event's kind, or `saved`. It is used as a CSS class.
    pub kind: &'static str,
    pub text: String,
    pub url: Option<String>,
    pub actor: String,
    /// The draft's holder after the event.
    pub holder: Option<String>,
}

/// Describes `events`, which must be oldest first, with unit counts for the latest rejected saves.
pub async fn describe_events(
    request: &PageRequest<'_>,
    events: &[Event],
) -> Result<Vec<EventDescription>> {
    let actors = GrantActors::load_for_events(request, events).await?;
    let mut descriptions: Vec<_> =
        events.iter().map(|event| describe_event(event, &actors, None)).collect();
    let pairs = events.iter().zip(&mut descriptions);
    let rejected_saves = pairs.filter(|(event, _)| event.attempted_total.is_some());
    for (event, description) in rejected_saves.rev().take(CONTENT_READS_MAX) {
        if let Some(json) = request.service.get_event(&request.context, event.id).await?.content {
            *description = describe_event(event, &actors, Some(&Content::from_stored(json.get())?));
        }
    }
    Ok(descriptions)
}

pub fn describe_event(
    event: &Event,
    actors: &GrantActors,
    rejected: Option<&Content>,
) -> EventDescription {
    let actor = format_event_actor(event);
    let revision = event.revision.unwrap_or_default();
    let other_holder = actors.format_other_holder(event);
    let previous = other_holder.as_deref().unwrap_or("its holder");
    let comment = event.detail.as_ref().map_or_default(|detail| format!(": “{detail}”"));
    let text = match event.kind {
        EventKind::Takeover => {
            format!("{actor} took over from {previous}{}", describe_takeover_cause(event))
        }
        EventKind::Rejection => {
            let attempt = describe_attempt(event, rejected);
            let cause = describe_rejection_cause(event, other_holder.as_deref());
            format!("{actor} tried to {attempt} {cause}; nothing changed")
        }
        EventKind::Created => format!("{actor} created the draft"),
        EventKind::Granted => format!("{actor} took the draft"),
        EventKind::Released => format!("{actor} let go of the draft"),
        EventKind::Revoked => format!("{actor} took the draft away from {previous}"),
        EventKind::Submitted => format!("{actor} submitted revision {revision} for review"),
        EventKind::Edited => format!("{actor} edited the draft, making revision {revision}"),
        EventKind::Returned => format!("{actor} returned it to the agents{comment}"),
        EventKind::Approved => format!("{actor} approved revision {revision}{comment}"),
        EventKind::Declined => format!("{actor} declined it{comment}"),
        EventKind::Cancelled => format!("{actor} cancelled the order{comment}"),
        EventKind::Deleted => format!("{actor} deleted the draft"),
        EventKind::EpochStarted => {
            "The store began a new epoch, which ended every lease".to_owned()
        }
        EventKind::Delivered => format!("The order was delivered{comment}"),
        EventKind::DeliveryFailed => format!("The order could not be delivered{comment}"),
    };
    let is_conflict = CONFLICT_KINDS.contains(&event.kind);
    let url = is_conflict.then(|| format!("/activity/{}", event.id));
    let holder = match event.kind {
        EventKind::Granted | EventKind::Takeover => Some(actor.clone()),
        EventKind::Rejection => other_holder,
        _ => None,
    };
    EventDescription { time: event.occurred_at, kind: event.kind.into(), text, url, actor, holder }
}

fn describe_takeover_cause(event: &Event) -> &'static str {
    match event.reason.as_deref() {
        Some("expired") => ", whose lease had run out",
        Some("forced") => ", without waiting for its lease to end",
        Some("new_epoch") => ", after the store began a new epoch",
        _ => ", with a later grant from its authority",
    }
}

fn describe_attempt(event: &Event, rejected: Option<&Content>) -> String {
    let currency = event.attempted_currency.as_deref().unwrap_or_default();
    match (event.operation.as_deref(), rejected, event.attempted_total) {
        (_, Some(content), _) => format!("save {}", sum_quantities(content).display_count("unit")),
        (_, _, Some(total)) => format!("save an order worth {} {currency}", total.display()),
        (Some("renew"), ..) => "renew its lease".to_owned(),
        (Some("acquire"), ..) => "take over".to_owned(),
        (operation, ..) => format!("{} the draft", operation.unwrap_or("change")),
    }
}

fn sum_quantities(content: &Content) -> Decimal {
    let to_decimal = |line: &Line| Decimal::new(line.quantity.millionths(), DECIMAL_PLACES);
    content.lines.iter().map(to_decimal).sum::<Decimal>().normalize()
}

fn describe_rejection_cause(event: &Event, current_holder: Option<&str>) -> String {
    let cause = match (event.reason.as_deref().unwrap_or_default(), current_holder) {
        ("stale_token", Some(holder)) => return format!("after {holder} had taken over"),
        ("stale_token", None) => "after the draft had changed hands",
        ("draft_not_open", _) => "when the draft was no longer open to agents",
        ("grant_ended", _) => "after its turn had ended",
        ("epoch_ended", _) => "with a token from before the store's new epoch",
        ("generation_reused", _) => "under a generation that another holder has",
        ("draft_deleted", _) => "after the draft was deleted",
        ("revision_mismatch" | "revision_required", _) => "without having seen the latest revision",
        ("token_required", _) => "without a token",
        _ => "with a token that is not valid",
    };
    cause.to_owned()
}
