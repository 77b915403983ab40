//! The three types that make a table. Backups, insights, classes, scaling and encryption can't matter at a local provider.

use base::{Name, Tags};
use serde::Deserialize;
use serde_json::Value;
use service::resource::{Built, StackBuilder, ignore_if_on, return_values, tags};
use template::{Properties, as_list};

use super::{
    if_provided,
    table::{Attribute, Key, Table, Throughput},
};
use crate::DYNAMODB;

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Expiry {
    attribute_name: Option<String>,
    enabled: bool,
}

/// Reads what `Table` and `GlobalTable` have in common.
fn common(stack: &StackBuilder, it: &Properties) -> template::Result<Table> {
    it.accept("SSESpecification WarmThroughput");
    let expiry: Expiry = it.or_default("TimeToLiveSpecification")?;
    Ok(Table {
        name: Name::new(stack.region(), &stack.name(it, "TableName", 255)?),
        attributes: it.need("AttributeDefinitions")?,
        keys: it.need("KeySchema")?,
        local_indexes: it.or_default("LocalSecondaryIndexes")?,
        global_indexes: it.or_default("GlobalSecondaryIndexes")?,
        stream_view: it.value("StreamSpecification")?["StreamViewType"].as_str().map(Into::into),
        expires_by: expiry.attribute_name.filter(|_| expiry.enabled),
        throughput: None,
        is_protected: false,
        tags: Tags::new(),
    })
}

fn add(stack: &StackBuilder, it: &Properties, table: Table) -> Built {
    let name = table.name.name.clone();
    let arn = stack.account().arn(DYNAMODB, stack.region(), format_args!("table/{name}"));
    let mut values = return_values(&name, [("Arn", &arn), ("TableId", &name)]);
    values.attributes.extend(
        table.stream_view.as_ref().map(|_| ("StreamArn".into(), (arn + delivery::stream::StreamArn::LATEST).into())),
    );
    stack.add(it, table).map(|()| Ok(values))
}

pub fn table(stack: &StackBuilder, it: &Properties) -> Built {
    if_provided(stack, it, DYNAMODB, || {
        it.accept("ContributorInsightsSpecification OnDemandThroughput PointInTimeRecoverySpecification TableClass");
        ignore_if_on(it, "ImportSourceSpecification KinesisStreamSpecification ResourcePolicy");
        let is_on_demand = it.get::<String>("BillingMode")?.is_some_and(|mode| mode == "PAY_PER_REQUEST");
        let throughput = it.get::<Throughput>("ProvisionedThroughput")?.filter(|_| !is_on_demand);
        if throughput.is_none() && !is_on_demand {
            return Err(it.diagnostic("It needs a ProvisionedThroughput, or the BillingMode PAY_PER_REQUEST."));
        }
        let is_protected = it.or_default("DeletionProtectionEnabled")?;
        add(stack, it, Table { throughput, is_protected, tags: tags(it)?, ..common(stack, it)? })
    })
}

/// It becomes one table, in its stack's region.
pub fn global_table(stack: &StackBuilder, it: &Properties) -> Built {
    if_provided(stack, it, DYNAMODB, || {
        it.accept("BillingMode GlobalTableWitnesses MultiRegionConsistency WriteOnDemandThroughputSettings WriteProvisionedThroughputSettings");
        let replicas = it.value("Replicas")?;
        let (own, others): (Vec<_>, Vec<_>) = as_list(&replicas).iter().partition(|it| it["Region"] == stack.region());
        if !others.is_empty() {
            it.note(it.diagnostic_on("Replicas", "Its replicas in other regions are left out."));
        }
        let own = own.first().copied().unwrap_or(&Value::Null);
        let is_protected = template::coerce(&own["DeletionProtectionEnabled"]).unwrap_or(false);
        let mut tags = it.stack_context().tags.clone();
        tags.extend(
            template::coerce::<Vec<base::Tag>>(&own["Tags"]).unwrap_or_default().into_iter().map(<(_, _)>::from),
        );
        add(stack, it, Table { is_protected, tags, ..common(stack, it)? })
    })
}

pub fn simple_table(stack: &StackBuilder, it: &Properties) -> Built {
    if_provided(stack, it, DYNAMODB, || {
        it.accept("PointInTimeRecoverySpecification SSESpecification");
        let key = it.value("PrimaryKey")?;
        let attribute_name = String::from(key["Name"].as_str().unwrap_or("id"));
        let attribute_type = match key["Type"].as_str().unwrap_or("String") {
            kind @ ("String" | "Number" | "Binary") => kind[..1].into(),
            _ => {
                return Err(
                    it.diagnostic_on("PrimaryKey", "The Type of its PrimaryKey must be String, Number or Binary.")
                );
            }
        };
        let table = Table {
            name: Name::new(stack.region(), &stack.name(it, "TableName", 255)?),
            keys: vec![Key { attribute_name: attribute_name.clone(), key_type: "HASH".into() }],
            attributes: vec![Attribute { attribute_name, attribute_type }],
            local_indexes: Vec::new(),
            global_indexes: Vec::new(),
            stream_view: None,
            expires_by: None,
            throughput: it.get("ProvisionedThroughput")?,
            is_protected: false,
            tags: tags(it)?,
        };
        add(stack, it, table)
    })
}
