//! The `Outputs` section.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Resolver, Result,
    dynamic_references::{self, Secrets},
    resolver::Evaluated,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    pub value: String,
    pub export: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

impl Output {
    /// Yields the value under each name by which other stacks can import it.
    pub fn importable_values(&self, stack: &str) -> impl Iterator<Item = (String, String)> {
        self.export.clone().into_iter().chain([output_key(stack, &self.name)]).map(|key| (key, self.value.clone()))
    }
}

/// Returns the name under which `Fn::GetStackOutput` finds an output. No export's name has a space, so none clashes.
pub(crate) fn output_key(stack: &str, output: &str) -> String {
    format!("{output} of {stack}")
}

impl Resolver<'_> {
    /// Returns the outputs that are known, and whether others are pending.
    pub(crate) fn outputs(&self) -> Result<(Vec<Output>, bool)> {
        let (mut outputs, mut has_pending) = (Vec::new(), false);
        for (name, entry) in self.template.section("Outputs") {
            let (output, uses) = self.tracking(|| self.locate(&format!("/Outputs/{name}"), self.output(name, entry)));
            match output {
                _ if uses.pending => has_pending = true,
                Err(diagnostic) if self.stack_context.is_unknown_import(&diagnostic) => {}
                output => outputs.extend(output?),
            }
        }
        Ok((outputs, has_pending))
    }

    fn output(&self, name: &str, entry: &Value) -> Evaluated<Option<Output>> {
        if !self.applies(entry.get("Condition"))? {
            return Ok(None);
        }
        let export = entry.get("Export").map(|export| self.text(&export["Name"])).transpose()?;
        let (value, has_placeholder) = self.tracking_placeholders(|| self.text(&entry["Value"]))?;
        let mut value = self.with_dynamic_values(&value, Secrets::Kept)?;
        if let Some(parameter) = export.iter().chain([&value]).find_map(|text| dynamic_references::parameter_in(text)) {
            let why = dynamic_references::explanation(&dynamic_references::parameter_reference(parameter));
            self.note(self.template.diagnostic(&format!("/Outputs/{name}"), format!("The output is left out. {why}")));
            return Ok(None);
        }
        // The URL of what doesn't run here must not look as if it did, nor lead to AWS.
        if has_placeholder && !value.starts_with("arn:") {
            value = value.replace(".amazonaws.com", ".left-out.invalid");
        }
        let description = entry["Description"].as_str().map(Into::into);
        Ok(Some(Output { name: name.into(), value, export, description }))
    }
}
