//! Function URLs: their settings, and who may call one.

use std::{collections::HashMap, sync::Arc};

use auth::{Access, AuthRequest, Caller, Origin};
use base::{Denied, Error, Result};
use parking_lot::RwLock;
use policy::Key;

use super::{if_not_found, permissions::policy_key};
use crate::{
    Lambda,
    definitions::{Function, FunctionName, FunctionUrl, Target},
    model::{CreateFunctionUrlConfigRequest, FunctionUrlAuthType, UpdateFunctionUrlConfigRequest},
};

/// This finds a function or an alias by the id of its URL.
#[derive(Default)]
pub struct UrlIndex(RwLock<HashMap<String, FunctionName>>);

impl UrlIndex {
    pub fn update(&self, old: Option<&Function>, new: Option<&Function>) {
        let mut names = self.0.write();
        old.iter().flat_map(|function| function.urls.values()).for_each(|url| drop(names.remove(&url.id)));
        names.extend(new.into_iter().flat_map(urls_of).map(|(name, url)| (url.id.clone(), name)));
    }
}

fn urls_of(function: &Function) -> impl Iterator<Item = (FunctionName, Arc<FunctionUrl>)> {
    let named = |alias: &String| function.name.with(Some(&**alias).filter(|it| !it.is_empty()));
    function.urls.iter().map(move |(alias, url)| (named(alias), url.clone()))
}

impl Lambda {
    pub async fn create_url(
        &self,
        caller: &Caller,
        name: &FunctionName,
        id: String,
        input: CreateFunctionUrlConfigRequest,
    ) -> Result<Arc<FunctionUrl>> {
        self.authorize_url(caller, "lambda:CreateFunctionUrlConfig", name, Some(input.auth_type))?;
        let CreateFunctionUrlConfigRequest { auth_type, cors, invoke_mode, .. } = input;
        let settings =
            UpdateFunctionUrlConfigRequest { auth_type: Some(auth_type), cors, invoke_mode, ..Default::default() };
        let now = self.node.clock.now();
        let url = Arc::new(FunctionUrl::new(id, now).with(&settings, now)?);
        let create = self.edit_authorized(name, |function| match function.urls.insert(policy_key(name), url.clone()) {
            None => Ok(url),
            Some(_) => Err(Error::Conflict(format!(
                "Failed to create function url config for [functionArn = {}]. Error message:  FunctionUrlConfig exists \
                 for this Lambda function",
                name.arn(&self.node.account)
            ))),
        });
        Ok(if_not_found(create.await, no_function)?.0)
    }

    pub async fn update_url(
        &self,
        caller: &Caller,
        name: &FunctionName,
        input: UpdateFunctionUrlConfigRequest,
    ) -> Result<Arc<FunctionUrl>> {
        let auth_type = input.auth_type.or_else(|| self.auth_type_of(name));
        self.authorize_url(caller, "lambda:UpdateFunctionUrlConfig", name, auth_type)?;
        let update = self.edit_authorized(name, |function| {
            let url = function.urls.get_mut(&policy_key(name)).ok_or_else(Error::no_resource)?;
            *url = Arc::new((**url).clone().with(&input, self.node.clock.now())?);
            Ok(url.clone())
        });
        Ok(if_not_found(update.await, Error::no_resource)?.0)
    }

    pub async fn delete_url(&self, caller: &Caller, name: &FunctionName) -> Result<()> {
        self.authorize_url(caller, "lambda:DeleteFunctionUrlConfig", name, self.auth_type_of(name))?;
        let delete = self
            .edit_authorized(name, |function| function.urls.remove(&policy_key(name)).ok_or_else(Error::no_resource));
        if_not_found(delete.await, Error::no_resource).map(drop)
    }

    pub fn url(&self, caller: &Caller, name: &FunctionName) -> Result<Arc<FunctionUrl>> {
        self.authorize_url(caller, "lambda:GetFunctionUrlConfig", name, self.auth_type_of(name))?;
        self.url_of(name).ok_or_else(Error::no_resource)
    }

    /// Returns the URLs of a function and of its aliases.
    pub fn urls(&self, caller: &Caller, name: &FunctionName) -> Result<Vec<(FunctionName, Arc<FunctionUrl>)>> {
        let target = if_not_found(self.read(caller, "lambda:ListFunctionUrlConfigs", name), no_function)?;
        Ok(urls_of(&target.function).collect())
    }

    pub(crate) fn find_url(&self, id: &str) -> Option<(Target, Arc<FunctionUrl>)> {
        let name = self.urls.0.read().get(id)?.clone();
        let target = self.resolve(&name).ok()?;
        let url = target.function.urls.get(&policy_key(&name)).filter(|url| url.id == id)?.clone();
        Some((target, url))
    }

    /// Returns the functions and aliases whose URL needs no signature, and whose policy admits no such request.
    pub fn closed_public_urls(&self, access: &Arc<Access>, caller: &Caller) -> Vec<FunctionName> {
        let anyone = access.anonymous(Origin { address: None, is_secure: true });
        let is_closed = |name: &FunctionName, url: &FunctionUrl| {
            self.with_url_requests(name, url, |request| {
                // Such a policy admits some addresses, and no check can tell which.
                let is_by_address = request.policy.is_some_and(|it| it.has_condition_on(Key::SourceIp));
                if is_by_address { Ok(()) } else { anyone.check(request) }
            })
            .is_err()
        };
        let functions = self.functions.list("");
        let public = functions.iter().flat_map(|function| urls_of(function)).filter(|(_, url)| url.is_public);
        let closed = public.filter(|(name, url)| is_closed(name, url)).map(|(name, _)| name);
        closed.filter(|name| self.may(caller, "lambda:ListFunctionUrlConfigs", name)).collect()
    }

    pub(crate) fn authorize_url_request(
        &self,
        caller: &Caller,
        name: &FunctionName,
        url: &FunctionUrl,
    ) -> Result<(), Denied> {
        self.with_url_requests(name, url, |request| caller.authorize_request(request))
    }

    /// As on AWS, a request to a URL needs two permissions.
    fn with_url_requests(
        &self,
        name: &FunctionName,
        url: &FunctionUrl,
        decide: impl Fn(AuthRequest) -> Result<(), Denied>,
    ) -> Result<(), Denied> {
        let context = [(Key::FunctionUrlAuthType, url.auth_type().as_str()), (Key::InvokedViaFunctionUrl, "true")];
        ["lambda:InvokeFunctionUrl", "lambda:InvokeFunction"].into_iter().try_for_each(|action| {
            self.with_auth_request(action, name, |request| {
                decide(AuthRequest { context: &context, is_public: url.is_public, ..request })
            })
        })
    }

    pub(crate) fn url_of(&self, name: &FunctionName) -> Option<Arc<FunctionUrl>> {
        self.functions.get(&name.key())?.urls.get(&policy_key(name)).cloned()
    }

    fn auth_type_of(&self, name: &FunctionName) -> Option<FunctionUrlAuthType> {
        self.url_of(name).map(|url| url.auth_type())
    }

    fn authorize_url(
        &self,
        caller: &Caller,
        action: &str,
        name: &FunctionName,
        auth_type: Option<FunctionUrlAuthType>,
    ) -> Result<(), Denied> {
        let context = auth_type.map(|it| (Key::FunctionUrlAuthType, it.as_str()));
        self.with_auth_request(action, name, |request| {
            caller.authorize_request(AuthRequest { context: context.as_slice(), ..request })
        })
    }
}

fn no_function() -> Error {
    Error::NotFound("Function does not exist".into())
}
