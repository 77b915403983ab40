//! What a REST API's method demands of a request before it passes that on.

use std::{collections::HashMap, sync::Arc};

use super::{Context, Source, schema::Schemas};
use crate::definitions::{
    Item,
    json::{entries, texts},
    root_of,
};

#[derive(Default)]
pub struct Validator {
    /// Each required parameter has its name.
    pub parameters: Vec<(String, Source)>,
    /// This has the name of a model for each content type.
    models: HashMap<String, String>,
    schemas: Arc<Schemas>,
}

impl Validator {
    pub(super) fn new(method: &Item, schemas: &Result<Arc<Schemas>, String>, context: Context) -> Result<Self, String> {
        let (id, mut validator) = (method.text("requestValidatorId"), Self::default());
        if id.is_empty() {
            return Ok(validator);
        }
        let settings = context.tree.get(&format!("{}/requestvalidators/{id}", root_of(&method.path)));
        let settings = settings.map_err(|_| "Its request validator does not exist.")?;
        if settings.is_on("validateRequestParameters") {
            let required =
                entries(&method.members["requestParameters"]).filter(|(_, is_required)| **is_required == true);
            let named = |name: &str| Some((name.splitn(4, '.').last()?.into(), Source::named(name)?));
            validator.parameters = required.filter_map(|(name, _)| named(name)).collect();
        }
        if settings.is_on("validateRequestBody") {
            let models =
                texts(&method.members["requestModels"]).map(|(kind, name)| (kind.to_ascii_lowercase(), name.into()));
            (validator.models, validator.schemas) = (models.collect(), schemas.clone()?);
        }
        Ok(validator)
    }

    /// The error says what is wrong with the body. As on AWS, one whose type has no model passes.
    pub fn check_body(&self, content_type: impl Fn() -> String, body: &[u8]) -> Result<(), String> {
        let own = (!self.models.is_empty()).then(|| self.models.get(&content_type())).flatten();
        let Some(model) = own.or(self.models.get("$default")) else { return Ok(()) };
        let value = serde_json::from_slice(body).map_err(|error| format!("it is not JSON: {error}"))?;
        self.schemas.check(model, &value)
    }
}
