//! Metric filters in templates.

use async_trait::async_trait;
use aws_protocol::from_properties;
use base::{Account, Name, Result, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use service::resource::{Built, Deploy, PhysicalId, Resource, StackBuilder, ignore_if_on, return_values};
use template::Properties;

use crate::{Logs, definitions::MetricFilter};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    group: Name,
    name: String,
    /// This is the input of `PutMetricFilter`.
    input: Value,
}

pub fn filter(stack: &StackBuilder, it: &Properties) -> Built {
    let (name, group) = (stack.name(it, "FilterName", 512)?, it.need::<String>("LogGroupName")?);
    let transformation = |given: &Value| {
        let pairs = given["Dimensions"].as_array().into_iter().flatten();
        let dimensions =
            Value::from_iter(pairs.map(|pair| (pair["Key"].as_str().unwrap_or_default(), pair["Value"].clone())));
        json!({
            "metricName": given["MetricName"],
            "metricNamespace": given["MetricNamespace"],
            "metricValue": given["MetricValue"],
            "defaultValue": given["DefaultValue"],
            "dimensions": dimensions,
            "unit": given["Unit"],
        })
    };
    let input = json!({
        "logGroupName": group,
        "filterName": name,
        "filterPattern": it.need::<String>("FilterPattern")?,
        "metricTransformations": Value::from_iter(it.need::<Vec<Value>>("MetricTransformations")?.iter().map(transformation)),
    });
    // No log is transformed here.
    it.accept("ApplyOnTransformedLogs");
    ignore_if_on(it, "EmitSystemFieldDimensions FieldSelectionCriteria");
    stack.add(it, Filter { group: Name::new(stack.region(), &group), name: name.clone(), input })?;
    Ok(Ok(return_values(&name, [])))
}

#[async_trait]
impl Resource for Filter {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.group.region, format!("metric filter {} of log group {}", self.name, self.group.name))
    }

    fn check(&self, _: &Account) -> Result<()> {
        MetricFilter::new(from_properties(&self.input)?, &self.group.region, Timestamp(0)).map(drop)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.get::<Logs>().filters_of(&self.group).iter().any(|filter| filter.name == self.name))
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        deploy.get::<Logs>().put_filter(deploy.caller, &self.group.region, from_properties(&self.input)?).await
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<Logs>().delete_filter(deploy.caller, &self.group, &self.name).await
    }
}
