//! The filters of `DescribeParameters` and `GetParametersByPath`.

use base::{Error, Result};

use super::{Parameter, Path, TEXT, Version};
use crate::api::model::{ParameterStringFilter, ParametersFilter, ParametersFilterKey, errors};

/// Each filter is tried on every parameter, so this bounds the time that one listing takes.
const MAX_FILTERS: usize = 20;

/// A parameter must match one of a filter's values.
pub enum Filter {
    Paths(Vec<Path>),
    Labels(Vec<String>),
    HasTag(String),
    Text { field: Field, test: fn(&str, &str) -> bool, values: Vec<String> },
}

pub enum Field {
    Name,
    Type,
    KeyId,
    Tier,
    DataType,
    Tag(String),
}

impl Filter {
    pub fn for_path(filters: Vec<ParameterStringFilter>) -> Result<Vec<Self>> {
        Self::parse_all(filters, |key| ["Type", "KeyId", "Label"].contains(&key))
    }

    /// The older form of filter matches the start of a name, and the whole of anything else.
    pub fn for_describing(older: Vec<ParametersFilter>, mut filters: Vec<ParameterStringFilter>) -> Result<Vec<Self>> {
        if !older.is_empty() && !filters.is_empty() {
            return Err(Error::invalid("You can use either Filters or ParameterFilters in a single request."));
        }
        filters.extend(older.into_iter().map(|ParametersFilter { key, values }| ParameterStringFilter {
            key: key.to_string(),
            option: (key == ParametersFilterKey::Name).then(|| "BeginsWith".into()),
            values: Some(values),
        }));
        Self::parse_all(filters, |key| key != "Label")
    }

    fn parse_all(filters: Vec<ParameterStringFilter>, is_allowed: fn(&str) -> bool) -> Result<Vec<Self>> {
        if filters.len() > MAX_FILTERS {
            return Err(Error::invalid(format!("There can be at most {MAX_FILTERS} filters.")));
        }
        if let Some(ParameterStringFilter { key, .. }) = filters.iter().find(|filter| !is_allowed(&filter.key)) {
            return Err(errors::INVALID_FILTER_KEY.error(format!("The filter key {key} is not valid for this call.")));
        }
        filters.into_iter().map(Self::parse).collect()
    }

    fn parse(ParameterStringFilter { key, option, values }: ParameterStringFilter) -> Result<Self> {
        let tag = key.strip_prefix("tag:").map(String::from);
        let Some(values) = values else {
            let why = || errors::INVALID_FILTER_VALUE.error(format!("The filter {key} needs Values."));
            return tag.map(Self::HasTag).ok_or_else(why);
        };
        let test: fn(&str, &str) -> bool = match (&*key, option.as_deref()) {
            ("Path", None | Some("OneLevel" | "Recursive")) => {
                let paths = values.iter().map(|path| Path::parse(path, option.as_deref() == Some("Recursive")));
                let paths = paths.collect::<Result<_>>();
                return paths.map(Self::Paths).map_err(|error| errors::INVALID_FILTER_VALUE.error(error.to_string()));
            }
            ("Label", None | Some("Equals")) => return Ok(Self::Labels(values)),
            (_, None | Some("Equals")) if key != "Path" => |text, value| text == value,
            (_, Some("BeginsWith")) if key != "Path" && key != "Label" => |text, value| text.starts_with(value),
            ("Name", Some("Contains")) => |text, value| text.contains(value),
            (_, option) => {
                let why = format!("The option {} is not valid for the filter {key}.", option.unwrap_or_default());
                return Err(errors::INVALID_FILTER_OPTION.error(why));
            }
        };
        let field = match &*key {
            "Name" => Field::Name,
            "Type" => Field::Type,
            "KeyId" => Field::KeyId,
            "Tier" => Field::Tier,
            "DataType" => Field::DataType,
            _ => Field::Tag(tag.unwrap_or_default()),
        };
        Ok(Self::Text { field, test, values })
    }

    /// Returns the latest version if it passes all filters. A filter of labels looks among the older ones too.
    pub fn select<'a>(filters: &[Self], parameter: &'a Parameter) -> Option<&'a Version> {
        let has_labels = filters.iter().any(|filter| matches!(filter, Self::Labels(_)));
        let mut versions = parameter.versions.iter().rev().take(if has_labels { usize::MAX } else { 1 });
        versions.find(|version| filters.iter().all(|filter| filter.passes(parameter, version)))
    }

    fn passes(&self, parameter: &Parameter, version: &Version) -> bool {
        let (field, test, values) = match self {
            Self::Paths(paths) => return paths.iter().any(|path| path.holds(&parameter.name)),
            Self::Labels(labels) => return version.labels.iter().any(|label| labels.contains(label)),
            Self::HasTag(key) => return parameter.tags.contains_key(key),
            Self::Text { field, test, values } => (field, test, values),
        };
        let matches = |text: &str| values.iter().any(|value| test(text, value));
        match field {
            // A name matches with and without its leading slash.
            Field::Name => matches(parameter.name.levels()) || matches(&format!("/{}", parameter.name.levels())),
            Field::Type => matches(version.kind.as_str()),
            Field::KeyId => version.key_id.as_deref().is_some_and(matches),
            Field::Tier => matches(version.tier().as_str()),
            Field::DataType => matches(TEXT),
            Field::Tag(key) => parameter.tags.get(key).is_some_and(|value| matches(value)),
        }
    }
}
