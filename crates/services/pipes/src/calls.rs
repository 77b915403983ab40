//! The calls on pipes. Each authorizes its caller.

use std::sync::Arc;

use auth::Caller;
use base::{Error, Name, Result, TagChange, checks::room};
use broker::Broker;
use delivery::{
    Address, Destination, Route, Sender,
    stream::{Start, StreamArn},
};
use queue::QueueName;
use serde_json::{Value, json};

use crate::{
    Pipes,
    api::model::CreatePipeRequest,
    definitions::{Pipe, Plan, Source},
};

const MAX_PIPES: usize = 3000;

/// What a running pipe depends on.
pub struct Wiring {
    pub name: String,
    /// A pipe from a stream has none.
    pub queue: Option<QueueName>,
    /// This says why it can't read its source, if it can't.
    pub source_fault: Option<String>,
    /// These lead to its enrichment and its target.
    pub routes: Vec<Route>,
    /// It reads this stream, and has neither a limit on retries nor a dead-letter queue.
    pub retries_without_end: Option<StreamArn>,
}

impl Pipes {
    /// Returns a pipe if the caller may take `action` on it.
    pub(crate) fn pipe(&self, caller: &Caller, action: &'static str, name: &Name) -> Result<Arc<Pipe>> {
        caller.authorize(action, &Pipe::arn_of(name, self.account()))?;
        self.pipes.get(&name.key()).ok_or_else(|| Pipe::not_found(name))
    }

    pub(crate) fn list_pipes(&self, caller: &Caller, region: &str) -> Result<Vec<Arc<Pipe>>> {
        caller.authorize("pipes:ListPipes", &"*")?;
        Ok(self.pipes.list(&Name::keys_in(Some(region))))
    }

    pub(crate) async fn create_pipe(&self, caller: &Caller, region: &str, input: CreatePipeRequest) -> Result<Pipe> {
        let arn = Pipe::arn_of(&Name::new(region, &input.name), self.account());
        caller.authorize("pipes:CreatePipe", &arn)?;
        let mut new = Pipe::new(region, input, self.node.clock.now())?;
        caller.authorize_tags(!new.tags.is_empty(), "pipes:TagResource", &arn)?;
        self.check_settings(caller, &new)?;
        new.start = self.start_of(&new).await?;
        let create = |row: &mut Option<Pipe>| match row {
            Some(_) => Err(Error::Conflict(format!("Pipe {} already exists.", new.name.name))),
            None => room(self.pipes.count(), MAX_PIPES, "pipes").map(|()| row.insert(new.clone()).clone()),
        };
        self.pipes.update(&new.name.key(), create).await
    }

    /// Takes members of `CreatePipe`. A null one is removed.
    pub(crate) async fn update_pipe(&self, caller: &Caller, name: &Name, members: Value) -> Result<Pipe> {
        const ACTION: &str = "pipes:UpdatePipe";
        // Only a template can change the source.
        let (mut planned, mut start) = (Pipe::clone(&*self.pipe(caller, ACTION, name)?), None);
        if members["Source"].as_str().is_some_and(|source| source != planned.text("Source")) {
            planned.change(members.clone(), self.node.clock.now());
            self.check_settings(caller, &planned)?;
            start = Some(self.start_of(&planned).await?);
        }
        let update = |pipe: &mut Pipe| {
            pipe.change(members, self.node.clock.now());
            pipe.start = start.unwrap_or(pipe.start.take());
            self.check_settings(caller, pipe)
        };
        self.edit_pipe(caller, ACTION, name, update).await
    }

    /// Finds where a pipe from a stream begins.
    async fn start_of(&self, pipe: &Pipe) -> Result<Option<Start>> {
        let Source::Stream(stream) = pipe.plan(self.account())?.source else { return Ok(None) };
        let mut start = Start::new(stream.position);
        self.engine.find_start(&self.role_of(pipe), &stream.arn, &mut start).await.map(|()| Some(start))
    }

    pub(crate) async fn set_running(&self, caller: &Caller, name: &Name, is_running: bool) -> Result<Pipe> {
        let (action, state) = if is_running { ("pipes:StartPipe", "RUNNING") } else { ("pipes:StopPipe", "STOPPED") };
        let set = |pipe: &mut Pipe| {
            pipe.change(json!({ "DesiredState": state }), self.node.clock.now());
            Ok(())
        };
        self.edit_pipe(caller, action, name, set).await
    }

    pub(crate) async fn tag_pipe(&self, caller: &Caller, name: &Name, change: TagChange) -> Result<()> {
        let action = change.action("pipes:TagResource", "pipes:UntagResource");
        self.edit_pipe(caller, action, name, |pipe| change.apply(&mut pipe.tags)).await.map(drop)
    }

    pub(crate) async fn delete_pipe(&self, caller: &Caller, name: &Name) -> Result<Pipe> {
        self.pipe(caller, "pipes:DeletePipe", name)?;
        let removed = self.pipes.remove(&name.key()).await?.ok_or_else(|| Pipe::not_found(name))?;
        if removed.start.is_some() {
            self.remove_checkpoints().await;
        }
        Ok(removed)
    }

    async fn edit_pipe(
        &self,
        caller: &Caller,
        action: &'static str,
        name: &Name,
        edit: impl FnOnce(&mut Pipe) -> Result<()>,
    ) -> Result<Pipe> {
        self.pipe(caller, action, name)?;
        let edit_row = |row: &mut Option<Pipe>| {
            let pipe = row.as_mut().ok_or_else(|| Pipe::not_found(name))?;
            edit(pipe).map(|()| pipe.clone())
        };
        self.pipes.update(&name.key(), edit_row).await
    }

    fn check_settings(&self, caller: &Caller, pipe: &Pipe) -> Result<()> {
        let plan = pipe.plan(self.account())?;
        plan.check(&pipe.name.region)?;
        if !caller.pass_role(pipe.text("RoleArn"), &pipe.principal(self.account()))? {
            return Err(Error::invalid("The RoleArn must be of a role that lets pipes.amazonaws.com assume it."));
        }
        match pipe.is_running() {
            true => self.check_source(&self.role_of(pipe), &plan.source).map_err(Error::Invalid),
            false => Ok(()),
        }
    }

    pub(crate) fn role_of(&self, pipe: &Pipe) -> Caller {
        self.access.acting_as(pipe.text("RoleArn"), &pipe.name.name, pipe.principal(self.account()))
    }

    pub(crate) fn route(&self, pipe: &Pipe, to: Destination) -> Route {
        let (arn, session) = (pipe.text("RoleArn").into(), pipe.name.name.clone());
        let sender = Sender::Role { arn, session, service: pipe.principal(self.account()) };
        Route::new(Pipe::arn_of(&pipe.name, self.account()), sender, Address::Local(to))
    }

    /// Returns that of each running pipe, if the caller may list pipes.
    pub fn wirings(&self, caller: &Caller) -> Vec<Wiring> {
        let wiring = |pipe: Arc<Pipe>| {
            let Plan { source, enrichment, target, .. } = pipe.plan(self.account()).ok()?;
            let called = enrichment.map(Destination::Function).into_iter().chain([target.to]);
            let endless = source.stream().filter(|it| it.settings.is_unlimited() && it.dead_letters.is_none());
            Some(Wiring {
                name: pipe.name.name.clone(),
                source_fault: self.check_source(&self.role_of(&pipe), &source).err(),
                queue: source.queue().cloned(),
                retries_without_end: endless.map(|stream| stream.arn.clone()),
                routes: called.map(|to| self.route(&pipe, to)).collect(),
            })
        };
        let may_list = caller.may("pipes:ListPipes", &"*");
        self.pipes.list("").into_iter().filter(|pipe| may_list && pipe.is_running()).filter_map(wiring).collect()
    }

    /// With permission to receive but not to delete, a pipe would deliver every message again and again.
    fn check_source(&self, role: &Caller, source: &Source) -> Result<(), String> {
        let queue = match source {
            Source::Queue(queue) => queue,
            Source::Stream(stream) => return stream.arn.check_reader(role),
        };
        if !self.broker.has_queue(queue) {
            return Err(format!("The Source, queue {}, does not exist.", queue.name()));
        }
        let allowed = Broker::CONSUMING.iter().try_for_each(|action| self.broker.check(role, action, queue));
        allowed.map_err(|denied| format!("The pipe's role is not allowed {} on its Source.", denied.action))
    }

    /// Says why a pipe must leave its messages where they are, if it must.
    pub(crate) fn check_can_run(&self, role: &Caller, plan: &Plan) -> Result<(), String> {
        self.check_source(role, &plan.source)?;
        match plan.awaited_functions().find(|function| self.lambda.is_paused(function)) {
            Some(function) => Err(format!("Function {function} has a reserved concurrency of 0.")),
            None => Ok(()),
        }
    }

    /// Says why a running pipe takes no messages, if that is so.
    pub(crate) fn state_reason(&self, pipe: &Pipe) -> Option<String> {
        let plan = pipe.plan(self.account()).ok().filter(|_| pipe.is_running())?;
        let of_stream = || Some(self.engine.stream_status(pipe.start.as_ref()?.id)?.fault()?.to_owned());
        self.check_can_run(&self.role_of(pipe), &plan).err().or_else(of_stream)
    }

    /// Returns the queues whose messages a pipe takes as soon as it can.
    pub fn consumed_queues(&self) -> Vec<QueueName> {
        let pipes = self.pipes.list("");
        let working = pipes.iter().filter(|pipe| pipe.is_running() && self.state_reason(pipe).is_none());
        working.filter_map(|pipe| QueueName::from_arn(self.account(), pipe.text("Source"))).collect()
    }
}
