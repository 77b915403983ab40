//! Finds where an API's requests go, for the trace, and the routes that can't take them there, for the doctor.

use std::collections::BTreeSet;

use auth::Caller;
use base::Name;
use delivery::{Address, Destination, Producer};
use percent_encoding::percent_decode_str;
use queue::QueueName;

use crate::{
    ApiGateway, calls,
    definitions::Kind,
    routes::{Authorization, Authorizer, Backend, Credentials, Integration, Mapped, Route, Stage},
};

pub struct Fault {
    /// An example is `POST /orders of API shop, stage prod`.
    pub route: String,
    pub kind: FaultKind,
}

pub enum FaultKind {
    /// This has a sentence that says why.
    CannotRun(String),
    /// These two have the target's ARN.
    TargetMissing(String),
    TargetDenied(String),
    /// No integration response is for the service's errors, and the default one is a success.
    HidesErrors,
    /// A template puts a value into a form without `$util.urlEncode`.
    UnencodedValue,
}

fn service_of(integration: &Integration) -> Option<&'static str> {
    match &integration.backend {
        Backend::Action(action) => Some(action.service),
        Backend::Mapped(mapped) => mapped.uri.as_ref().map(|uri| uri.service),
        Backend::Proxy(_) => Some("lambda"),
    }
}

/// Returns the target that an integration names outright, which then must exist.
fn fixed_target(integration: &Integration, region: &str) -> Option<Destination> {
    let queue_at = |url: &str, region| {
        QueueName::from_url(url, region).filter(|_| !url.contains(['{', '$'])).map(Destination::Queue)
    };
    match &integration.backend {
        Backend::Proxy(proxy) => Some(Destination::Function(proxy.function.clone())),
        Backend::Mapped(Mapped { uri: Some(uri), .. }) if uri.service == "sqs" && uri.path != "/" => {
            queue_at(&uri.path, &uri.region)
        }
        Backend::Mapped(mapped) => mapped.uri.as_ref()?.function.clone().map(Destination::Function),
        Backend::Action(action) => {
            queue_at(&action.parameters.iter().find(|(name, _)| name == "QueueUrl")?.1.written, region)
        }
    }
}

impl ApiGateway {
    /// A template can make a target's name in any way, so each word in the integration that is such a name counts.
    fn targets_of(&self, integration: &Integration, region: &str) -> Vec<Destination> {
        if let Some(target) = fixed_target(integration, region) {
            return vec![target];
        }
        let (text, service) = (percent_decode_str(&integration.written).decode_utf8_lossy(), service_of(integration));
        let words = BTreeSet::from_iter(text.split(|it: char| !it.is_ascii_alphanumeric() && !"-_.".contains(it)));
        let named = |word| match service? {
            "sqs" => QueueName::new(region, word).map(Destination::Queue),
            "sns" => Some(Destination::Topic(Name::new(region, word))),
            _ => Some(Destination::Bus(Name::new(region, word))),
        };
        let mut targets =
            Vec::from_iter(words.into_iter().filter_map(named).filter(|target| self.engine.exists(target)));
        targets.extend((targets.is_empty() && service == Some("events")).then(|| Destination::default_bus(region)));
        targets
    }

    /// Returns the faults of the APIs that the caller may read.
    pub fn faults(&self, caller: &Caller) -> Vec<Fault> {
        let mut faults = Vec::new();
        for item in self.items.list("").iter().filter(|item| item.kind().is_api()) {
            let api =
                self.api(item.id()).filter(|_| caller.may("apigateway:GET", &calls::arn_of(&item.region, &item.path)));
            for stage in api.iter().flat_map(|api| api.stages.values()) {
                for route in &stage.routes {
                    let shown = || format!("{} of API {}, stage {}", route.key, item.text("name"), stage.name);
                    faults.extend(self.faults_of(stage, route).into_iter().map(|kind| Fault { route: shown(), kind }));
                }
            }
        }
        faults
    }

    fn faults_of(&self, stage: &Stage, route: &Route) -> Vec<FaultKind> {
        let parts = stage.policy.as_ref().and(route.validator.as_ref()).and(route.authorization.as_ref());
        let (authorization, integration) = match parts.and_then(|it| Ok((it, route.integration.as_ref()?))) {
            Ok(both) => both,
            Err(why) => return vec![FaultKind::CannotRun(why.clone())],
        };
        let mut faults = Vec::new();
        if let Authorization::By(authorizer, _) = authorization
            && let Authorizer::Function(own) = &**authorizer
        {
            let source = format!("{}/authorizers/{}", stage.api_arn, own.id);
            faults.extend(self.fault_of(Destination::Function(own.function.clone()), stage, &own.credentials, source));
        }
        // Only the permission to send can be checked, and an integration that receives or deletes has no need of that.
        let sends = service_of(integration) != Some("sqs") || integration.written.contains("SendMessage");
        if let Some(target) = fixed_target(integration, &stage.region).filter(|_| sends) {
            let source = route.source_arn(stage, if route.method == "ANY" { "GET" } else { &route.method });
            faults.extend(self.fault_of(target, stage, &integration.credentials, source));
        }
        if let Backend::Mapped(mapped @ Mapped { uri: Some(uri), .. }) = &integration.backend
            && uri.function.is_none()
            && sends
        {
            faults.extend(
                (["400", "500"].into_iter().any(|status| mapped.hides(status)) && !mapped.overrides_status)
                    .then_some(FaultKind::HidesErrors),
            );
            let is_raw = ["=$input.", "=${input."].iter().any(|start| integration.written.contains(start));
            faults.extend((is_raw && uri.service != "events").then_some(FaultKind::UnencodedValue));
        }
        faults
    }

    fn fault_of(
        &self,
        target: Destination,
        stage: &Stage,
        credentials: &Credentials,
        source_arn: String,
    ) -> Option<FaultKind> {
        let arn = target.arn(self.account());
        if !self.engine.exists(&target) {
            return Some(FaultKind::TargetMissing(arn));
        }
        let caller = self.caller_for(stage, credentials, source_arn)?;
        (!self.engine.may_deliver(&caller, &Address::Local(target))).then_some(FaultKind::TargetDenied(arn))
    }
}

impl Producer for ApiGateway {
    fn find(&self, is_it: &dyn Fn(&str) -> bool) -> Option<(String, Vec<Address>)> {
        let all = self.items.list("");
        let mut sites = all.iter().filter(|item| item.kind().is_api() || item.kind() == Kind::Balancer);
        let (site, arn) = sites
            .find_map(|item| Some(item.site_arn(self.account())).filter(|arn| is_it(arn)).map(|arn| (item, arn)))?;
        let (api, mut addresses) = (self.api(site.id()), Vec::new());
        let integrations = api
            .iter()
            .flat_map(|api| api.stages.values())
            .flat_map(|stage| &stage.routes)
            .flat_map(|it| &it.integration);
        for address in integrations.flat_map(|it| self.targets_of(it, &site.region)).map(Address::Local) {
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        Some((arn, addresses))
    }
}
