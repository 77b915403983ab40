//! The message that a target gets for one run, or for one event.

use base::{Account, Timestamp};
use delivery::{BusEvent, Destination};
use queue::{Attribute, Draft, Value};
use serde_json::json;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::definitions::{Entry, Event, Kind, Schedule, Target};

/// A rule marks what it sends to a bus with this.
pub const FORWARDED_ATTRIBUTE: &str = "yukue.forwarded";
/// A request to an API destination has its rule's key in this, then a space and its target's id.
pub const RULE_ATTRIBUTE: &str = "yukue.rule";

pub fn for_event(rule: &Schedule, rule_arn: &str, target: &Target, event: &Event) -> Draft {
    let mut draft = Draft { group: target.message_group.clone(), ..Draft::json(target.body(event, rule_arn)) };
    let mut mark = |name, text: &str| {
        draft.attributes.add(Attribute { name, data_type: "String", value: Value::Text(text) });
    };
    match &target.to {
        Destination::Bus(_) => mark(FORWARDED_ATTRIBUTE, rule_arn),
        Destination::Api(_) => mark(RULE_ATTRIBUTE, &format!("{} {}", rule.id().key(), target.id)),
        _ => {}
    }
    target.http_parameters(event).inspect(|parameters| parameters.add_to(&mut draft));
    // A FIFO queue must not take what another rule or another target sends of the event for a repeat.
    draft.deduplication_id =
        target.is_fifo_queue().then(|| hex::encode(Sha256::digest(format!("{} {rule_arn} {}", event.id, target.id))));
    draft
}

pub fn for_run(schedule: &Schedule, target: &Target, id: Uuid, due: Timestamp, account: &Account) -> Draft {
    let arn = schedule.id().arn(account);
    let draft = match schedule.kind {
        Kind::Scheduler => for_scheduler(schedule, arn, target, id, due, account),
        Kind::Rule => {
            let event = Event::new(id, Entry::of_scheduled_rule(&arn, due), &schedule.name.region, account, due);
            for_event(schedule, &arn, target, &event.expect("its detail is an object"))
        }
    };
    // A FIFO queue drops the repeat of a run, and must not take another schedule's or another target's run for one.
    let deduplication_id = target.is_fifo_queue().then(|| {
        // A group's name would not fit in an id beside the schedule's.
        let group = schedule.group.as_ref().map(|group| hex::encode(Sha256::digest(group)));
        format!("{}-{}-{:.30}", schedule.name.name, due.0, group.as_ref().unwrap_or(&target.id))
    });
    Draft { group: target.message_group.clone(), deduplication_id, ..draft }
}

fn for_scheduler(
    schedule: &Schedule,
    arn: String,
    target: &Target,
    id: Uuid,
    due: Timestamp,
    account: &Account,
) -> Draft {
    let (id, time) = (id.to_string(), format!("{:.0}", due.calendar()));
    let context = [("scheduled-time", &*time), ("schedule-arn", &arn), ("execution-id", &id), ("attempt-number", "1")];
    let fill_in = |text: String, (name, value): (&str, &str)| text.replace(&format!("<aws.scheduler.{name}>"), value);
    let input = target.input.clone().map(|input| context.into_iter().fold(input, fill_in));
    if let Some([source, detail_type]) = &target.event_names {
        let detail = input.as_deref().unwrap_or("{}");
        return BusEvent { source, detail_type, resources: &[arn], time: due, detail }.draft();
    }
    Draft::text(input.unwrap_or_else(|| {
        let event = json!({
            "version": "0",
            "id": id,
            "detail-type": "Scheduled Event",
            "source": "aws.scheduler",
            "account": account.to_string(),
            "time": time,
            "region": schedule.name.region,
            "resources": [arn],
            "detail": "{}",
        });
        event.to_string()
    }))
}
