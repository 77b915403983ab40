//! The calls that the API, the console and templates share. Each authorizes its [`Caller`](auth::Caller), and returns
//! once its change is durable.
//!
//! A call takes the function's name already parsed, and does not read the one in its input. The input must have been
//! validated against the model.

mod authorization;
mod concurrency;
mod deliver;
mod functions;
mod invoke;
mod invoke_configs;
mod layers;
mod load;
mod mappings;
mod permissions;
mod replay;
mod tags;
mod urls;
mod versions;

use std::sync::Arc;

use auth::Caller;
use base::{Error, Result};

use crate::{
    Lambda,
    definitions::{Function, FunctionName, Target},
};
pub use authorization::lacks_permission;
pub(crate) use functions::required_zip;
pub use invoke::{ASYNCHRONOUS_PAYLOAD_BYTES, Invocation};
pub(crate) use layers::GET_LAYER_VERSION;
pub use replay::{Replay, ReplayResult};
pub use tags::Resource;
pub(crate) use urls::UrlIndex;

impl Lambda {
    pub(crate) fn resolve(&self, name: &FunctionName) -> Result<Target> {
        let target = self.functions.get(&name.key()).and_then(|function| function.resolve(name.qualifier.as_deref()));
        target.ok_or_else(|| name.not_found(&self.node.account))
    }

    /// Authorizes an action that reads a function, and returns the version that the name stands for.
    pub fn read(&self, caller: &Caller, action: &'static str, name: &FunctionName) -> Result<Target> {
        self.authorize(caller, action, name)?;
        self.resolve(name)
    }

    /// Authorizes an action, and stores its change. Returns the result of `change`, and the function as it then is.
    async fn edit<T>(
        &self,
        caller: &Caller,
        action: &'static str,
        name: &FunctionName,
        change: impl FnOnce(&mut Function) -> Result<T>,
    ) -> Result<(T, Arc<Function>)> {
        self.authorize(caller, action, name)?;
        self.edit_authorized(name, change).await
    }

    async fn edit_authorized<T>(
        &self,
        name: &FunctionName,
        change: impl FnOnce(&mut Function) -> Result<T>,
    ) -> Result<(T, Arc<Function>)> {
        let key = name.key();
        let edit = self.functions.update(&key, |row| {
            let exists =
                |function: &&mut Function| name.qualifier.as_deref().is_none_or(|it| function.version(it).is_some());
            let function = row.as_mut().filter(exists).ok_or_else(|| name.not_found(&self.node.account))?;
            let before = function.uploads();
            Ok::<_, Error>((change(function)?, Arc::new(function.clone()), before))
        });
        let (result, function, mut unused) = edit.await?;
        self.update_pools();
        let used = function.uploads();
        unused.retain(|upload| !used.contains(upload));
        self.host.code.remove(unused).await;
        Ok((result, function))
    }
}

/// Gives an operation's own wording to the error for a function, version or alias that does not exist.
fn if_not_found<T>(result: Result<T>, error: impl FnOnce() -> Error) -> Result<T> {
    result.map_err(|old| if matches!(old, Error::NotFound(_)) { error() } else { old })
}
