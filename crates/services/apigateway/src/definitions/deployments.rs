//! A deployment is a copy of an API's items. A stage serves one, unless it deploys itself and so serves the items as they are.

use std::sync::Arc;

use base::Result;
use serde_json::{Value, json};

use super::{Item, Tree, json::merged, root_of};

impl Tree {
    /// Yields an API and all that it has but its stages and its deployments.
    pub fn definition<'a>(&'a self, api: &str) -> impl Iterator<Item = &'a Arc<Item>> + use<'a> {
        let all = self.items.get(api).into_iter().chain(self.below(api));
        all.filter(|item| !item.kind().is_stage() && !item.kind().is_deployment())
    }

    /// Returns the items that a stage serves.
    pub fn served_by(&self, stage: &Item) -> Self {
        let api = root_of(&stage.path);
        let deployment = self.items.get(&format!("{api}/deployments/{}", stage.text("deploymentId")));
        let items = match stage.is_on("autoDeploy") {
            true => Vec::from_iter(self.definition(api).cloned()),
            false => deployment.map(|it| it.snapshot.clone()).unwrap_or_default(),
        };
        Self::new(&self.region, self.now, items)
    }

    /// Makes a deployment, unless it exists. If `stage` has a name, that stage gets the deployment, and the other members.
    pub fn deploy(&mut self, path: &str, members: &Value, stage: &Value) -> Result<()> {
        let api = root_of(path);
        let snapshot = (!self.items.contains_key(path)).then(|| self.definition(api).cloned().collect());
        let stage_path =
            stage["stageName"].as_str().filter(|it| !it.is_empty()).map(|name| format!("{api}/stages/{name}"));
        let deployment = self.put(path, members)?;
        deployment.snapshot = snapshot.unwrap_or(std::mem::take(&mut deployment.snapshot));
        deployment.made_for = stage_path.clone();
        let id = json!({ "deploymentId": deployment.id() });
        let Some(stage_path) = stage_path else { return Ok(()) };
        let old = self.items.get(&stage_path).map(|old| old.members.clone()).unwrap_or_default();
        self.put(&stage_path, &merged(merged(old, stage), &id)).map(drop)
    }

    pub fn stages_with<'a>(&'a self, deployment: &'a Item) -> impl Iterator<Item = &'a Arc<Item>> {
        let stages = self.list(&format!("{}/stages", root_of(&deployment.path)));
        stages.filter(|stage| stage.text("deploymentId") == deployment.id() && !stage.is_on("autoDeploy"))
    }

    /// Removes an item for a stack.
    ///
    /// A stack makes its new deployment while the routes that it has dropped still exist, so those leave the deployments
    /// too. A stage whose deployment is rolled back returns to the one that it had before.
    pub fn withdraw(&mut self, path: &str) {
        let Some(item) = self.items.get(path).cloned() else { return };
        let before = Vec::from_iter(self.definition(root_of(path)).map(|it| it.path.clone()));
        self.remove(path);
        let deployments = Vec::from_iter(self.list(&format!("{}/deployments", root_of(path))).cloned());
        let gone = Vec::from_iter(before.into_iter().filter(|path| !self.items.contains_key(path)));
        for deployment in deployments.iter().filter(|_| !gone.is_empty()) {
            self.edit(&deployment.path).snapshot.retain(|it| !gone.contains(&it.path));
        }
        for stage in Vec::from_iter(self.stages_with(&item).filter(|_| item.kind().is_deployment()).cloned()) {
            let own = deployments.iter().filter(|it| it.made_for.as_ref() == Some(&stage.path));
            match own.max_by_key(|it| it.members["createdDate"].to_string()) {
                Some(earlier) => self.edit(&stage.path).members["deploymentId"] = earlier.id().into(),
                None => self.remove(&stage.path),
            }
        }
    }
}
