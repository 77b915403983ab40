//! The calls that change parameters.

use std::collections::BTreeSet;

use auth::Caller;
use base::{Error, Result, TagChange, Tags, checks::room};

use crate::{
    ParameterStore,
    api::model::{PutParameterRequest, errors},
    definitions::{Author, Parameter, ParameterName, Version},
};

const MAX_PARAMETERS: usize = 10_000;

impl ParameterStore {
    /// Creates a parameter, or has `overwrite` give an existing one the new version. Returns its latest version then.
    pub(crate) async fn put_parameter(
        &self,
        caller: &Caller,
        name: &ParameterName,
        mut put: PutParameterRequest,
        overwrite: fn(&mut Parameter, Version) -> Result<()>,
    ) -> Result<Version> {
        let (arn, tags) = (name.arn(self.account()), put.tags.take().unwrap_or_default());
        caller.authorize("ssm:PutParameter", &arn)?;
        caller.authorize_tags(!tags.is_empty(), "ssm:AddTagsToResource", &arn)?;
        name.check_for_creation(self.account())?;
        let may_overwrite = put.overwrite.unwrap_or_default();
        if may_overwrite && !tags.is_empty() {
            return Err(Error::invalid(
                "Invalid request: tags and overwrite can't be used together. To update the tags of an existing \
                 parameter, use AddTagsToResource or RemoveTagsFromResource.",
            ));
        }
        let tags = base::tagged(Tags::new(), tags.into_iter().map(|tag| (tag.key, tag.value)))?;
        let change = |row: &mut Option<Parameter>| {
            let author = Author { arn: caller.arn(), time: self.node.clock.now() };
            match row {
                Some(_) if !may_overwrite => Err(Error::Conflict(
                    "The parameter already exists. To overwrite this value, set the overwrite option in the request to \
                     true."
                        .into(),
                )),
                Some(parameter) => {
                    let version = Version::new(Some(parameter.latest()), put, author)?;
                    overwrite(parameter, version).map(|()| parameter.latest().clone())
                }
                None => {
                    room(self.parameters.count(), MAX_PARAMETERS, "parameters")
                        .map_err(|error| errors::PARAMETER_LIMIT_EXCEEDED.error(error.to_string()))?;
                    let versions = vec![Version::new(None, put, author)?];
                    Ok(row.insert(Parameter { name: name.clone(), tags, versions }).latest().clone())
                }
            }
        };
        self.parameters.update(&name.key(), change).await
    }

    pub(crate) async fn edit<T>(
        &self,
        caller: &Caller,
        action: &str,
        name: &ParameterName,
        edit: impl FnOnce(&mut Parameter) -> Result<T>,
    ) -> Result<T> {
        caller.authorize(action, &name.arn(self.account()))?;
        self.parameters.update(&name.key(), |row| edit(row.as_mut().ok_or_else(|| name.not_found())?)).await
    }

    pub(crate) async fn tag_parameter(&self, caller: &Caller, name: &ParameterName, change: TagChange) -> Result<()> {
        let action = change.action("ssm:AddTagsToResource", "ssm:RemoveTagsFromResource");
        let too_many = |error: Error| errors::TOO_MANY_TAGS_ERROR.error(error.to_string());
        self.edit(caller, action, name, |parameter| change.apply(&mut parameter.tags).map_err(too_many)).await
    }

    /// Deletes all of them or none, and returns the keys of those that were there.
    pub(crate) async fn delete_parameters(
        &self,
        caller: &Caller,
        action: &str,
        names: &[&ParameterName],
    ) -> Result<Vec<String>> {
        names.iter().try_for_each(|name| caller.authorize(action, &name.arn(self.account())))?;
        let keys = Vec::from_iter(BTreeSet::from_iter(names.iter().map(|name| name.key())));
        let delete = |rows: &mut [Option<Parameter>]| {
            Ok(rows.iter_mut().filter_map(Option::take).map(|parameter| parameter.name.key()).collect())
        };
        self.parameters.update_all(&keys, delete).await
    }
}
