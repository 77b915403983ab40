//! Runs the checks on templates, with no server.

use std::collections::{BTreeMap, HashMap};

use base::{Account, Name, Timestamp};
use broker::{Broker, Summary};
use cloudformation::{Design, Source};
use delivery::Destination;
use eventbridge::RuleResource;
use iam::resources::{Attachment, InlinePolicy, ManagedPolicy, Role};
use lambda::resources::{Function, Mapping};
use policy::{Decision, Key, Policy, Request};
use queue::QueueName;
use service::{
    Definition,
    resource::{AnyResource, PhysicalId, Resource},
};
use sns::resources::Subscription;
use sqs::resources::{Queue, QueuePolicy};

use crate::{Finding, MappingStatus, Snapshot, feeders};

/// A finding, with the file and the line of its queue.
pub type LocatedFinding = (Finding, Option<String>);

/// Returns the findings, and notes on what was left out and so not checked. A stack must follow those it imports from.
pub fn check_templates(
    definitions: &[&'static Definition],
    region: &str,
    account: &Account,
    stacks: &[(&str, &Source)],
) -> Result<(Vec<LocatedFinding>, Vec<String>), String> {
    let mut all = Design::default();
    let mut places = HashMap::new();
    let mut notes = Vec::new();
    let mut exports = BTreeMap::new();
    for (name, source) in stacks {
        let design = Design::without_server(definitions, account, &Name::new(region, name), source, exports.clone());
        let design = design.map_err(|diagnostic| diagnostic.in_file(&source.file))?;
        places.extend(design.entries.iter().map(|(entry, place)| {
            (entry.resource.physical_id(), place.line.map(|line| format!("{}:{line}", source.file)))
        }));
        notes.extend(design.notes.iter().map(|note| note.in_file(&source.file)));
        all.entries.extend(design.entries);
        exports.extend(design.outputs.iter().flat_map(|output| output.importable_values(name)));
    }
    let locate = |finding: Finding| {
        let place = finding.queue.as_ref().and_then(|queue| places.get(&PhysicalId::of_queue(queue))?.clone());
        (finding, place)
    };
    Ok((findings(&all, account).into_iter().map(locate).collect(), notes))
}

fn all<T: Resource>(design: &Design) -> impl Iterator<Item = &T> {
    design.resources().filter_map(AnyResource::downcast)
}

fn findings(design: &Design, account: &Account) -> Vec<Finding> {
    let mut queues = Vec::from_iter(all::<Queue>(design).filter_map(|queue| summary(queue, account)));
    let mappings = all::<Mapping>(design).filter_map(|mapping| status(design, mapping, account)).collect();
    let alarms =
        all::<cloudwatch::resources::Alarm>(design).filter_map(|alarm| alarm.unchecked(account).ok()).collect();
    queues.sort_by(|a: &Summary, b| a.name.cmp(&b.name));
    let links = Vec::from_iter(
        queues.iter().filter_map(|it| Some((it.name.clone(), it.settings.effective_redrive(&it.name)?.target.clone()))),
    );
    for queue in &mut queues {
        queue.sources =
            links.iter().filter(|(_, target)| *target == queue.name).map(|(source, _)| source.clone()).collect();
    }
    let mut findings = Snapshot {
        now: Timestamp(0),
        queues,
        mappings,
        sees_mappings: true,
        piped: all::<pipes::resources::Pipe>(design).filter_map(|pipe| pipe.consumed_queue().cloned()).collect(),
        alarms: Some(alarms),
        watched: Vec::new(),
        misses: Vec::new(),
    }
    .sorted()
    .findings();
    // A dead-letter queue that is not in the file may well exist.
    findings.retain(|finding| finding.code != "missing_dead_letter_queue");
    let rules = all::<RuleResource>(design).flat_map(|rule| rule.fed_queues(account));
    let topics = all::<Subscription>(design).filter_map(|subscription| subscription.fed_queue(account));
    let feeds = rules.map(|it| ("events.amazonaws.com", it)).chain(topics.map(|it| ("sns.amazonaws.com", it)));
    for (service, (source, queue)) in feeds {
        if shuts_out(design, &queue, service, &source, account) {
            findings.push(feeders::denied_by_policy(&source, &Destination::Queue(queue), account));
        }
    }
    findings.sort_by_key(|finding| finding.severity);
    findings
}

/// Tells whether a queue is in the template, and has no policy there that lets a service send for this source.
fn shuts_out(design: &Design, queue: &QueueName, service: &str, source: &str, account: &Account) -> bool {
    let facts = |key| match key {
        Key::PrincipalService => Some(service.into()),
        Key::SourceArn => Some(source.into()),
        Key::SourceAccount | Key::ResourceAccount => Some(account.to_string()),
        Key::RequestedRegion => Some(queue.region().into()),
        Key::PrincipalIsService | Key::SecureTransport => Some("true".into()),
        _ => None,
    };
    let arn = queue.arn(account);
    let policies = all::<QueuePolicy>(design).filter(|own| own.queue == *queue);
    let decision = policies.map(|own| own.policy.evaluate(&Request::new("sqs:SendMessage", &arn, &facts))).max();
    all::<Queue>(design).any(|it| it.name == *queue) && decision != Some(Decision::Allow)
}

fn summary(queue: &Queue, account: &Account) -> Option<Summary> {
    Some(Summary {
        name: queue.name.clone(),
        settings: queue.settings(account).ok()?,
        stats: Default::default(),
        sources: Default::default(),
        failed: 0,
        failed_with_their_batch: 0,
        redrive: None,
    })
}

fn status(design: &Design, resource: &Mapping, account: &Account) -> Option<MappingStatus> {
    let config = all::<Function>(design)
        .find(|function| function.name.key() == resource.function.key())
        .and_then(|function| function.config(account).ok());
    let config = config?;
    let (queue, mapping) = (resource.source.queue()?, resource.definition(account).ok()?);
    let missing_permission = first_denied_action(design, &config.role, queue, account).map(lambda::lacks_permission);
    Some(MappingStatus {
        queue: queue.clone(),
        timeout_secs: Some(config.timeout_secs),
        is_working: mapping.enabled && missing_permission.is_none(),
        missing_permission,
        mapping: mapping.into(),
    })
}

/// Returns the first action that a role in the template needs in order to consume a queue, and is not allowed.
fn first_denied_action(design: &Design, role_arn: &str, source: &QueueName, account: &Account) -> Option<&'static str> {
    let role = auth::name_in_arn(role_arn);
    let queue = source.arn(account);
    all::<Role>(design).find(|other| other.name == role)?;
    let inline =
        all::<InlinePolicy>(design).filter(|it| it.role == role && !it.is_for_user).map(|inline| &inline.policy);
    let of_queue = all::<QueuePolicy>(design).filter(|own| own.queue == *source).map(|own| &own.policy);
    let mut policies = Vec::<Policy>::from_iter(inline.chain(of_queue).cloned());
    for attachment in all::<Attachment>(design).filter(|it| it.role == role && !it.is_for_user) {
        let in_file = all::<ManagedPolicy>(design).find(|managed| managed.arn(account) == attachment.arn);
        // A policy that is neither in the file nor known to be AWS's may allow anything.
        let of_aws = || Some(auth::identities::of_aws(&attachment.arn)?.in_force().clone());
        policies.push(in_file.map(|managed| managed.policy.clone()).or_else(of_aws)?);
    }
    let facts = |key| match key {
        Key::PrincipalArn => Some(role_arn.into()),
        Key::PrincipalAccount | Key::ResourceAccount => Some(account.to_string()),
        Key::SecureTransport => Some("true".into()),
        _ => None,
    };
    let verdict = |action| policies.iter().map(|policy| policy.evaluate(&Request::new(action, &queue, &facts))).max();
    Broker::CONSUMING.into_iter().find(|action| verdict(action) != Some(Decision::Allow))
}
