//! Delivers the pending actions of alarms. Those of one alarm go in order, and all alarms share their commits.

use std::sync::Arc;

use auth::ServicePrincipal;
use delivery::{Address, Destination, Fate, Prepared, Producer, Route, SUBJECT_ATTRIBUTE, Sender};
use futures_util::future::join_all;
use queue::{Draft, EventSource, RawAttributes};

use super::ALARMS_AT_ONCE;
use crate::{
    CloudWatch,
    definitions::{Action, Alarm, Record, State, Target},
};

fn address(target: &Target) -> Address {
    match target.clone() {
        Target::Local(destination) => Address::Local(destination),
        Target::OtherAccount(arn) => Address::OtherAccount(arn),
    }
}

impl CloudWatch {
    /// This has a task of its own, so that a target that is not available holds up no sample.
    pub(crate) async fn keep_delivering(self: Arc<Self>) {
        loop {
            self.deliver_actions().await;
            self.evaluated.notified().await;
        }
    }

    pub(crate) async fn deliver_actions(&self) {
        let _delivering = self.delivering.lock().await;
        let mut records = self.alarms.list("");
        records.retain(|record| !record.pending_actions.is_empty());
        for records in records.chunks(ALARMS_AT_ONCE) {
            let mut running = Vec::new();
            for record in records {
                running.push(self.run_actions(record));
            }
            let failures = join_all(running).await;
            let finish = |rows: &mut [Option<Record>]| {
                for ((row, before), failures) in rows.iter_mut().zip(records).zip(failures) {
                    let Some(record) = row else { continue };
                    for (action, failure) in before.pending_actions.iter().zip(failures) {
                        record.finish_action(action, failure.as_deref(), self.node.clock.now(), &self.node.account);
                    }
                }
                Ok::<_, base::Error>(())
            };
            // Actions that can't be recorded stay pending.
            let _ =
                self.alarms.update_all(&Vec::from_iter(records.iter().map(|record| record.name.key())), finish).await;
        }
    }

    /// Returns for each action why it was refused, if it was. One that can't be delivered just now ends the list.
    async fn run_actions(&self, record: &Record) -> Vec<Option<String>> {
        let (arn, mut failures) = (Alarm::arn_of(&record.name, &self.node.account), Vec::new());
        for Action { to, subject, message } in &record.pending_actions {
            let mut draft = Draft::json(message);
            let sender = match to {
                Target::Local(Destination::Bus(_)) | Target::OtherAccount(_) => Sender::Server,
                Target::Local(to) => Sender::Service(ServicePrincipal::new(Alarm::principal_for(to), arn.clone())),
            };
            if matches!(to, Target::Local(Destination::Topic(_))) {
                draft.attributes = RawAttributes::of_texts([(SUBJECT_ATTRIBUTE, "String", &*base::sendable(subject))]);
            }
            let id = self.engine.new_event_id(EventSource::Alarm, &arn);
            let item = Prepared { id, trace_header: None, drafts: vec![draft], follows_a_failure: false };
            match self.engine.deliver_one(&Route::new(arn.clone(), sender, address(to)), &item).await {
                Ok(Fate::Delivered) => failures.push(None),
                Ok(Fate::GivenUp(failure, _)) => failures.push(Some(failure.error())),
                Err(_) => break,
            }
        }
        failures
    }
}

impl Producer for CloudWatch {
    fn find(&self, is_it: &dyn Fn(&str) -> bool) -> Option<(String, Vec<Address>)> {
        self.alarms.list("").iter().find_map(|record| {
            let arn = Some(Alarm::arn_of(&record.name, &self.node.account)).filter(|arn| is_it(arn))?;
            let targets = record.alarm.iter().flat_map(|alarm| State::ALL.map(|state| alarm.definition.actions(state)));
            let bus = Address::Local(Destination::default_bus(&record.name.region));
            Some((arn, targets.flatten().map(address).chain([bus]).collect()))
        })
    }
}
