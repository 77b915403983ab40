//! `ImportRestApi`, `PutRestApi`, `ImportApi` and `ReimportApi`.

use base::{Error, Result};
use bytes::Bytes;
use serde_json::{Map, Value, json};
use service::Call;

use crate::definitions::{
    Kind, Tree,
    json::{merged, text},
    new_id, openapi,
};

/// `path` is that of an API, or of the collection that gets a new one. Returns the API's path.
pub fn import(tree: &mut Tree, call: &Call, path: &str, body: &Bytes) -> Result<String> {
    let is_rest = path.starts_with("/restapis");
    let invalid = |why: String| Error::invalid(format!("Invalid OpenAPI input: {why}"));
    let wrapped = (!is_rest).then(|| serde_json::from_slice::<Map<_, _>>(body).map(Value::Object));
    let wrapped = wrapped.transpose().map_err(|error| invalid(error.to_string()))?;
    let source = wrapped.as_ref().map_or(str::from_utf8(body), |it| Ok(text(&it["body"])));
    let source = source.map_err(|error| invalid(error.to_string()))?;
    let document = template::read_document(source).map_err(|wrong| invalid(wrong.in_file("")))?;
    if let Some(treatment) = call.parameter("basepath").filter(|it| it != "ignore") {
        return Err(Error::invalid(format!("yukue does not support the basepath {treatment:.20}.")));
    }

    let (path, old) = match Kind::of(path) {
        Some(_) => (path.into(), tree.get(path)?.members.clone()),
        None => {
            let types = call.parameter("endpointConfigurationTypes").map(|it| json!({ "types": [it] }));
            (format!("{path}/{}", new_id(Kind::RestApi)), merged(json!({}), &json!({ "endpointConfiguration": types })))
        }
    };
    let (members, parts) = openapi::import(&document, &path, Some(tree))?;
    tree.put(&path, &merged(old, &members))?;
    if !is_rest || call.parameter("mode").as_deref() == Some("overwrite") {
        let root = format!("{path}/resources/{}", Tree::root_resource_id(&path));
        let is_stale = |own: &String| *own != path && *own != root && parts.iter().all(|(new, _)| new != own);
        let stale = Vec::from_iter(tree.definition(&path).map(|item| item.path.clone()).filter(is_stale));
        stale.iter().for_each(|path| tree.remove(path));
    }
    parts.iter().try_for_each(|(path, members)| tree.put(path, members).map(drop)).map(|()| path)
}
