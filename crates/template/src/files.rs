//! Finds the files that a template names, as far as they show without evaluating anything.

use serde_json::Value;

use crate::{Resource, Template, as_list};

/// Each type of a nested stack has the property that names its template.
pub const NESTED_STACK_TYPES: [(&str, &str); 2] =
    [("AWS::CloudFormation::Stack", "TemplateURL"), ("AWS::Serverless::Application", "Location")];
const CODE_TYPES: [(&str, &str); 3] = [
    ("AWS::Lambda::Function", "Code"),
    ("AWS::Lambda::LayerVersion", "Content"),
    ("AWS::Serverless::LayerVersion", "ContentUri"),
];

/// Code or a nested template that is at a path on the author's machine, or may be one of CDK's assets.
#[derive(Clone, Copy)]
pub struct LocalFile<'a> {
    pub id: &'a str,
    pub is_template: bool,
    pub path: Option<&'a str>,
    pub object_key: Option<&'a str>,
}

impl LocalFile<'_> {
    /// Returns the name under which a deploy sends the file. Every turn of a loop finds it by that.
    pub fn key(&self) -> String {
        format!("{}:{}", self.path.unwrap_or_default(), self.object_key.unwrap_or_default())
    }
}

impl Template {
    /// Yields each file, and for code its runtime. A layer has that of a function that refers to it.
    pub fn local_files(&self) -> impl Iterator<Item = (LocalFile<'_>, Option<&str>)> {
        self.resources.iter().filter_map(|resource| {
            let file = resource.local_file()?;
            let is_layer = resource.kind.ends_with("LayerVersion");
            let user = is_layer.then(|| self.resources.iter().find(|it| it.has_layer(&resource.id))).flatten();
            Some((file, user.unwrap_or(resource).properties.get("Runtime").and_then(Value::as_str)))
        })
    }
}

impl Resource {
    pub fn local_file(&self) -> Option<LocalFile<'_>> {
        let property_in = |types: &[(&str, &'static str)]| Some(types.iter().find(|(kind, _)| *kind == self.kind)?.1);
        let of_template = property_in(&NESTED_STACK_TYPES);
        let written = self.properties.get(of_template.or(property_in(&CODE_TYPES))?)?;
        let cdk_asset = || self.attributes.get("Metadata")?["aws:asset:path"].as_str();
        let path = written.as_str().filter(|path| !path.contains("://")).or_else(cdk_asset);
        // CDK writes a template's URL as a join that ends in the key.
        let url = as_list(&written["Fn::Join"][1]).last().unwrap_or(written).as_str().filter(|_| of_template.is_some());
        let object_key = written["S3Key"].as_str().or(url.and_then(|url| url.rsplit('/').next()));
        Some(LocalFile { id: &self.id, is_template: of_template.is_some(), path, object_key })
    }

    fn has_layer(&self, id: &str) -> bool {
        self.properties.get("Layers").map_or(&[][..], as_list).iter().any(|layer| layer["Ref"] == id)
    }
}
