//! Alarms in templates.

use async_trait::async_trait;
use aws_protocol::from_properties;
use base::{Account, Error, Name, Result, TagChange, Tags, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use service::resource::{
    Built, Deploy, Kind, Phase, PhysicalId, Resource, Resources, StackBuilder, found, ignore_if_on, is_on, left_out,
    return_values, tags,
};
use template::{Properties, ReturnValues};

use crate::{AlarmDefinition, CloudWatch, definitions};

pub const RESOURCES: Resources = Resources {
    types: &[("AWS::CloudWatch::Alarm", alarm), ("AWS::CloudWatch::CompositeAlarm", composite_alarm)],
    kinds: &[Kind::of::<Alarm>("Alarm", Phase::Timers), Kind::of::<CompositeAlarm>("CompositeAlarm", Phase::Timers)],
};

const READ_ACTION: &str = "cloudwatch:DescribeAlarms";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    name: Name,
    /// These are the template's properties that are members of `PutMetricAlarm` or `PutCompositeAlarm`, as the stack's record stores them.
    settings: Value,
    tags: Tags,
}

/// This is a kind of its own, so that it is put after all metric alarms, even if its rule names them in plain text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct CompositeAlarm(Alarm);

/// An alarm that could never fire here is left out, so that a stack with other services still deploys.
pub fn alarm(stack: &StackBuilder, it: &Properties) -> Built {
    let settings = it.pick(
        "ActionsEnabled AlarmDescription ComparisonOperator DatapointsToAlarm Dimensions EvaluateLowSampleCountPercentile \
         EvaluationPeriods ExtendedStatistic MetricName Metrics Namespace Period Statistic Threshold TreatMissingData Unit",
    )?;
    let (alarm, return_values) = Alarm::new(stack, it, settings)?;
    if ["EvaluationCriteria", "ThresholdMetricId"].iter().any(|name| is_on(it, name)) {
        return left_out(Some(return_values), "yukue has only alarms with a fixed threshold");
    }
    match alarm.unchecked(stack.account()).map(|alarm| alarm.definition.check_can_fire(stack.account())) {
        Ok(Err(why)) | Err(why @ Error::Unsupported(_)) => {
            return left_out(Some(return_values), why.to_string().trim_end_matches('.').replacen("The ", "the ", 1));
        }
        _ => {}
    }
    ignore_if_on(it, "ActionConfiguration EvaluationInterval EvaluationWindow WarmUpConfiguration");
    stack.add(it, alarm).map(|()| Ok(return_values))
}

fn composite_alarm(stack: &StackBuilder, it: &Properties) -> Built {
    it.need::<String>("AlarmRule")?;
    let (alarm, return_values) = Alarm::new(stack, it, it.pick("ActionsEnabled AlarmDescription AlarmRule")?)?;
    let arn = |child: &str| definitions::Alarm::arn_of(&Name::new(stack.region(), child), stack.account());
    for defined in alarm.unchecked(stack.account()).iter() {
        if let Some(child) =
            defined.definition.children().iter().find(|it| stack.is_left_out(it) || stack.is_left_out(&arn(it)))
        {
            return left_out(Some(return_values), format!("its rule needs the alarm {child}, which is left out"));
        }
    }
    ignore_if_on(
        it,
        "ActionConfiguration ActionsSuppressor ActionsSuppressorExtensionPeriod ActionsSuppressorWaitPeriod",
    );
    stack.add(it, CompositeAlarm(alarm)).map(|()| Ok(return_values))
}

impl Alarm {
    /// Adds the name and the actions to the settings.
    fn new(stack: &StackBuilder, it: &Properties, mut settings: Value) -> template::Result<(Self, ReturnValues)> {
        let name = Name::new(stack.region(), &stack.name(it, "AlarmName", 255)?);
        settings["AlarmName"] = json!(name.name);
        for list in ["AlarmActions", "InsufficientDataActions", "OKActions"] {
            let (kept, others): (Vec<String>, Vec<_>) =
                it.or_default::<Vec<String>>(list)?.into_iter().partition(|arn| stack.runs(arn));
            others.iter().for_each(|arn| it.note(it.diagnostic_on(list, format!("The action {arn} is left out."))));
            settings[list] = json!(kept);
        }
        let return_values = return_values(&name.name, [("Arn", &definitions::Alarm::arn_of(&name, stack.account()))]);
        Ok((Self { name, settings, tags: tags(it)? }, return_values))
    }

    fn is_composite(&self) -> bool {
        self.settings.get("AlarmRule").is_some()
    }

    /// Returns the alarm as it would be just after it was created.
    pub fn unchecked(&self, account: &Account) -> Result<definitions::Alarm> {
        let definition = match self.is_composite() {
            true => AlarmDefinition::composite(from_properties(&self.settings)?, &self.name.region, account)?,
            false => AlarmDefinition::new(from_properties(&self.settings)?, &self.name.region, account)?,
        };
        Ok(definitions::Alarm::new(self.name.clone(), definition, self.tags.clone(), Timestamp(0)))
    }
}

#[async_trait]
impl Resource for Alarm {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.name.region, format!("alarm {}", self.name.name))
    }

    fn check(&self, account: &Account) -> Result<()> {
        self.unchecked(account).map(drop)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(found(deploy.get::<CloudWatch>().alarm(&deploy.server, READ_ACTION, &self.name))?.is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        let cloudwatch = deploy.get::<CloudWatch>();
        match self.is_composite() {
            true => {
                cloudwatch
                    .put_composite_alarm(deploy.caller, &self.name.region, from_properties(&self.settings)?)
                    .await?
            }
            false => cloudwatch.put_alarm(deploy.caller, &self.name.region, from_properties(&self.settings)?).await?,
        }
        let old_tags = cloudwatch.alarm(&deploy.server, READ_ACTION, &self.name)?.tags;
        for change in TagChange::between(&old_tags, &self.tags) {
            cloudwatch.tag_alarm(deploy.caller, &self.name, change).await?;
        }
        Ok(())
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<CloudWatch>().delete_alarms(deploy.caller, std::slice::from_ref(&self.name)).await
    }
}

#[async_trait]
impl Resource for CompositeAlarm {
    fn physical_id(&self) -> PhysicalId {
        self.0.physical_id()
    }

    fn check(&self, account: &Account) -> Result<()> {
        self.0.check(account)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        self.0.exists(deploy).await
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        self.0.put(deploy, exists).await
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        self.0.remove(deploy).await
    }
}
