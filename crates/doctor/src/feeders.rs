//! Checks that what feeds a queue or a function can reach it.

use auth::Caller;
use base::{Account, FunctionName, described};
use broker::Broker;
use delivery::{Address, Destination, Engine, Obstacle, Route, Sender};
use lambda::Lambda;
use pipes::{Pipes, Wiring};
use service::Services;

use crate::{Finding, Severity::*};

const IS_KEPT: &str =
    "What it sends goes to a dead-letter queue or to yukue.undelivered. AWS would drop it without the first.";
const IS_RETRIED: &str = "Its messages fail until they are dead-lettered or expire.";

/// Returns the findings for the rules, schedules, subscriptions, buckets, pipes and URLs that the caller may list.
pub fn check(services: &Services, caller: &Caller) -> Vec<Finding> {
    let (engine, account) = (services.get::<Engine>(), &services.node.account);
    let of_route = |route: &Route, consequence| {
        let Address::Local(to) = &route.to else { return None };
        // A bus may admit only some sources and detail types, which only an event can tell.
        let is_certain = |it: &Obstacle| *it == Obstacle::Missing || !matches!(to, Destination::Bus(_));
        let obstacle = engine.obstacle(route).filter(is_certain)?;
        let role = if let Sender::Role { arn, .. } = &route.sender { Some(&**arn) } else { None };
        Some(unreachable_target(&route.source, role, to, obstacle, consequence, account))
    };
    let mut findings = Vec::from_iter(engine.routes(caller).iter().filter_map(|route| of_route(route, IS_KEPT)));
    for pipe in services.get::<Pipes>().wirings(caller) {
        findings.extend(check_source(&pipe, &services.broker));
        findings.extend(pipe.routes.iter().filter_map(|route| of_route(route, IS_RETRIED)));
    }
    findings.extend(services.get::<Lambda>().closed_public_urls(&services.access, caller).iter().map(closed_url));
    findings.dedup_by(|a, b| a.problem == b.problem);
    findings
}

/// Returns the finding for a source that sends in its own name to a queue whose policy does not admit it.
pub fn denied_by_policy(source: &str, to: &Destination, account: &Account) -> Finding {
    unreachable_target(source, None, to, Obstacle::Denied, IS_KEPT, account)
}

fn unreachable_target(
    source: &str,
    role: Option<&str>,
    to: &Destination,
    obstacle: Obstacle,
    consequence: &str,
    account: &Account,
) -> Finding {
    let (from, target, action) = (described(source), described(&to.arn(account)), to.action());
    let (code, fault, fix) = match (obstacle, role) {
        (Obstacle::Missing, _) => ("missing_target", "does not exist", format!("Create it, or remove it from {from}.")),
        (Obstacle::Denied, Some(role)) => {
            let role = auth::name_in_arn(role);
            (
                "target_denied",
                "does not admit it",
                format!("Allow the role {role} {action} on the target, and let the service assume that role."),
            )
        }
        (Obstacle::Denied, None) => (
            "target_denied",
            "does not admit it",
            format!("In the target's policy, allow the service {action} for {source}."),
        ),
    };
    let queue = if let (Destination::Queue(queue), Obstacle::Denied) = (to, obstacle) { Some(queue) } else { None };
    Finding::new(Serious, code, queue, [&format!("The {from} sends to {target}, which {fault}."), consequence, &fix])
}

fn check_source(Wiring { name, queue, source_fault, .. }: &Wiring, broker: &Broker) -> Option<Finding> {
    let source = queue.as_ref()?;
    let problem = format!("The pipe {name} from {} has stopped. {}", source.name(), source_fault.as_ref()?);
    Some(if broker.has_queue(source) {
        let fix = "Allow the role sqs:ReceiveMessage, sqs:DeleteMessage and sqs:GetQueueAttributes on the queue.";
        Finding::new(Serious, "role_cannot_consume", source, [&problem, "Messages wait until they expire.", fix])
    } else {
        let fix = "Create the queue again, or delete the pipe.";
        Finding::new(Serious, "missing_pipe_source", None, [&problem, "Its target gets nothing.", fix])
    })
}

fn closed_url(function: &FunctionName) -> Finding {
    Finding::new(
        Warning,
        "url_admits_nobody",
        None,
        [
            &format!("The URL of function {function} needs no signature, but the function's policy admits nobody."),
            "Every request is answered with 403.",
            "Allow the principal * lambda:InvokeFunctionUrl and lambda:InvokeFunction, or use the AuthType AWS_IAM.",
        ],
    )
}
