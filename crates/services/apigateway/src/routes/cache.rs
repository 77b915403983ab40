//! Keeps what has been worked out from items, until one of them changes.

use std::{collections::HashMap, sync::Arc};

use parking_lot::RwLock;

use super::{Api, Keys, balancer::Balancer};
use crate::{
    ApiGateway,
    definitions::{Kind, root_of},
};

#[derive(Default)]
pub struct Cache(RwLock<Kept>);

#[derive(Default)]
struct Kept {
    /// This counts the changes, so that nothing is kept that was worked out during one.
    generation: u64,
    /// The keys of these two are ids.
    apis: HashMap<String, Arc<Api>>,
    balancers: HashMap<String, Arc<Balancer>>,
    keys: Option<Arc<Keys>>,
}

impl Cache {
    pub fn forget(&self, path: &str) {
        let (kept, root) = (&mut *self.0.write(), root_of(path));
        kept.generation += 1;
        match Kind::of(root) {
            Some(kind) if kind.is_api() => drop(kept.apis.remove(root.rsplit('/').next().unwrap_or_default())),
            Some(kind) if kind.is_of_balancer() => kept.balancers.clear(),
            _ => kept.keys = None,
        }
    }

    fn get<T>(
        &self,
        find: impl FnOnce(&Kept) -> Option<&Arc<T>>,
        make: impl FnOnce() -> Option<T>,
        keep: impl FnOnce(&mut Kept, Arc<T>),
    ) -> Option<Arc<T>> {
        let generation = {
            let kept = self.0.read();
            if let Some(found) = find(&kept) {
                return Some(found.clone());
            }
            kept.generation
        };
        let made = Arc::new(make()?);
        let kept = &mut *self.0.write();
        if kept.generation == generation {
            keep(kept, made.clone());
        }
        Some(made)
    }
}

impl ApiGateway {
    pub(crate) fn api(&self, id: &str) -> Option<Arc<Api>> {
        let make = || {
            let found =
                ["restapis", "apis"].iter().find_map(|collection| self.items.get(&format!("/{collection}/{id}")))?;
            let tree = self.tree(&found.region, &found.path);
            Some(Api::new(tree.items.get(&found.path)?, &tree, self.account()))
        };
        self.cache.get(|kept| kept.apis.get(id), make, |kept, api| drop(kept.apis.insert(id.into(), api)))
    }

    pub(crate) fn balancer(&self, id: &str) -> Option<Arc<Balancer>> {
        let make = || {
            let found = self.items.get(&format!("/loadbalancers/{id}"))?;
            Some(Balancer::new(&found, &self.tree(&found.region, &found.path), self.account()))
        };
        self.cache.get(|kept| kept.balancers.get(id), make, |kept, it| drop(kept.balancers.insert(id.into(), it)))
    }

    pub(crate) fn keys(&self) -> Arc<Keys> {
        let make = || Some(Keys::new(&[self.items.list("/apikeys/"), self.items.list("/usageplans/")].concat()));
        self.cache
            .get(|kept| kept.keys.as_ref(), make, |kept, keys| kept.keys = Some(keys))
            .expect("keys are always made")
    }
}
