//! Event source mappings.

use std::sync::Arc;

use auth::Caller;
use base::{Error, Result, Tags, tagged};
use uuid::Uuid;

use super::if_not_found;
use crate::{
    Lambda,
    definitions::{FunctionName, Mapping, Source, Target, check_fits_a_queue, mapping_settings, no_queue},
    model::{CreateEventSourceMappingRequest, UpdateEventSourceMappingRequest},
};

impl Lambda {
    /// Creates a mapping. The caller chooses its id, since a template has to know that beforehand.
    pub async fn create_mapping(
        &self,
        caller: &Caller,
        region: &str,
        id: Uuid,
        mut input: CreateEventSourceMappingRequest,
    ) -> Result<Mapping> {
        let account = &self.node.account;
        let name = FunctionName::parse(&input.function_name, None, region, account);
        self.authorize_mapping(caller, "lambda:CreateEventSourceMapping", None, name.as_ref().ok())?;
        let (source, tags) = (Source::new(&input, account)?, input.tags.take().unwrap_or_default());
        let settings = mapping_settings(input);
        // AWS checks this before it looks for the function.
        source.queue().map_or(Ok(()), |_| check_fits_a_queue(&settings))?;
        let function = self.mapped_function(name)?;
        if source.region() != function.region {
            return Err(Error::invalid("Event source region must match Lambda region"));
        }
        let mut mapping = Mapping::new(id, source, function, tagged(Tags::new(), tags)?);
        caller.authorize_tags(!mapping.tags.is_empty(), "lambda:TagResource", &mapping.arn(account))?;
        mapping.apply(settings, account, self.node.clock.now())?;
        let role = self.check_source(&mapping.source, &mapping.function).await?;
        if let Source::Stream(stream) = &mut mapping.source {
            self.check_destination(&role, stream.on_failure.as_ref())?;
            self.engine.find_start(&role, &stream.arn, &mut stream.start).await?;
        }
        let key = mapping.id.to_string();
        self.mappings.update(&key, |row| self.check_unique(&mapping).map(|()| row.insert(mapping).clone())).await
    }

    pub async fn update_mapping(&self, caller: &Caller, input: UpdateEventSourceMappingRequest) -> Result<Mapping> {
        self.put_mapping(caller, input, false).await
    }

    /// Updates a mapping. A template passes `resets`, so that the settings it leaves out go back to their defaults.
    pub(crate) async fn put_mapping(
        &self,
        caller: &Caller,
        mut input: UpdateEventSourceMappingRequest,
        resets: bool,
    ) -> Result<Mapping> {
        const ACTION: &str = "lambda:UpdateEventSourceMapping";
        let old = self.read_mapping(caller, ACTION, &input.uuid)?;
        let parse = |text| FunctionName::parse(text, None, &old.function.region, &self.node.account);
        let function = input.function_name.as_deref().map(|text| self.mapped_function(parse(text))).transpose()?;
        function.iter().try_for_each(|new| self.authorize_mapping(caller, ACTION, Some(&old), Some(new)))?;
        // Pausing must work whatever has become of the source and the function.
        let mut role = None;
        if function.is_some() || input.enabled != Some(false) {
            role = Some(self.check_source(&old.source, function.as_ref().unwrap_or(&old.function)).await?);
        }
        let role = role.filter(|_| input.destination_config.is_some() || function.is_some());
        self.edit_mapping(caller, ACTION, &old.id.to_string(), |mapping| {
            mapping.function = function.unwrap_or_else(|| mapping.function.clone());
            if resets {
                let Mapping { id, source, function, tags, .. } = mapping.clone();
                *mapping = Mapping::new(id, source, function, tags);
                // A template's filters are checked when it is read, and a stack may roll back to ones that are older
                // than a rule.
                let filters = input.filter_criteria.take().and_then(|criteria| criteria.filters).unwrap_or_default();
                mapping.filters = filters.into_iter().filter_map(|filter| filter.pattern).collect();
            }
            mapping.apply(input, &self.node.account, self.node.clock.now())?;
            if let Some((role, stream)) = role.zip(mapping.source.stream()) {
                self.check_destination(&role, stream.on_failure.as_ref())?;
            }
            self.check_unique(mapping)
        })
        .await
    }

    pub async fn delete_mapping(&self, caller: &Caller, id: &str) -> Result<Mapping> {
        self.read_mapping(caller, "lambda:DeleteEventSourceMapping", id)?;
        self.mappings.update(id, |row| row.take().ok_or_else(Error::no_resource)).await
    }

    pub fn mapping(&self, caller: &Caller, id: &str) -> Result<Arc<Mapping>> {
        self.read_mapping(caller, "lambda:GetEventSourceMapping", id)
    }

    /// Returns a mapping's function, unless it is gone. Whoever has the mapping has been authorized already.
    pub fn mapped(&self, mapping: &Mapping) -> Option<Target> {
        self.resolve(&mapping.function).ok()
    }

    /// Lists the mappings of one region, or of all, in the order of their ids.
    pub fn list_mappings(&self, caller: &Caller, region: Option<&str>) -> Result<Vec<Arc<Mapping>>> {
        caller.authorize("lambda:ListEventSourceMappings", &"*")?;
        Ok(self
            .mappings
            .list("")
            .into_iter()
            .filter(|mapping| region.is_none_or(|region| mapping.function.region == region))
            .collect())
    }

    pub(super) fn read_mapping(&self, caller: &Caller, action: &'static str, id: &str) -> Result<Arc<Mapping>> {
        // An id is random, so saying that there is none like it gives nothing away.
        let mapping = self.mappings.get(id).ok_or_else(Error::no_resource)?;
        self.authorize_mapping(caller, action, Some(&mapping), Some(&mapping.function))?;
        Ok(mapping)
    }

    pub(super) async fn edit_mapping(
        &self,
        caller: &Caller,
        action: &'static str,
        id: &str,
        change: impl FnOnce(&mut Mapping) -> Result<()>,
    ) -> Result<Mapping> {
        self.read_mapping(caller, action, id)?;
        let edit = self.mappings.update(id, |row| {
            let mapping = row.as_mut().ok_or_else(Error::no_resource)?;
            change(mapping).map(|()| mapping.clone())
        });
        edit.await
    }

    /// Records that the function listed failures which the mapping ignored, so that the doctor can report it.
    pub(crate) async fn note_ignored_report(&self, mapping: &Mapping) -> Result<(), storage::StoreError> {
        let note = |row: &mut Option<Mapping>| {
            let ignoring = row.iter_mut().filter(|mapping| !mapping.reports_item_failures);
            ignoring.for_each(|mapping| _ = mapping.ignored_report_at.get_or_insert(self.node.clock.now()));
            Ok(())
        };
        self.mappings.update(&mapping.id.to_string(), note).await
    }

    fn mapped_function(&self, parsed: Result<FunctionName>) -> Result<FunctionName> {
        Ok(if_not_found(parsed.and_then(|name| self.resolve(&name)), no_function)?.name)
    }

    /// Looks at the source as the function's role, which is who will read it. Returns that role.
    async fn check_source(&self, source: &Source, function: &FunctionName) -> Result<Caller> {
        let target = if_not_found(self.resolve(function), no_function)?;
        let role = self.role_of(&target);
        self.check_reader(&role, source).map_err(Error::Invalid)?;
        let Source::Queue(queue) = source else { return Ok(role) };
        let (definition, _) = match self.broker.describe(&role, queue).await {
            Err(broker::Error::Refused(_)) => return Err(no_queue()),
            described => described?,
        };
        Mapping::check_timeouts(&definition.settings, &target.version.config).map(|()| role)
    }

    fn check_unique(&self, mapping: &Mapping) -> Result<()> {
        let is_duplicate = |other: &Arc<Mapping>| {
            other.id != mapping.id && other.source.is_same(&mapping.source) && other.function == mapping.function
        };
        let Some(duplicate) = self.mappings.list("").into_iter().find(is_duplicate) else { return Ok(()) };
        let service = mapping.source.stream().map_or("SQS ", |_| "");
        Err(Error::Conflict(format!(
            "An event source mapping with {service}arn (\" {} \") and function (\" {} \") already exists. Please update or \
             delete the existing mapping with UUID {}",
            mapping.source.arn(&self.node.account),
            mapping.function,
            duplicate.id
        )))
    }
}

fn no_function() -> Error {
    Error::invalid("Function does not exist")
}
