//! The runs of rules, which come whole minutes apart and so are tested on tokio's paused clock.

use std::{sync::Arc, time::Duration};

use auth::{Access, Caller, Credentials, Mode};
use base::{Name, Timestamp};
use broker::Broker;
use cluster::{Clock, Node};
use delivery::Engine;
use queue::{QueueName, Receive};
use serde_json::{Value, json};
use service::Service;
use storage::faulty::Faulty;
use yukue_eventbridge::{EventBridge, PutRuleRequest, RuleTarget, ScheduleId};

/// This is 2027-01-15T08:00:00Z.
const START: Timestamp = Timestamp(1_800_000_000_000);
const QUEUE_ARN: &str = "arn:aws:sqs:r:000000000000:ticks";
const MINUTE: Duration = Duration::from_secs(60);

/// This has the rule `tick`, with the queue `ticks` as its target.
struct Fixture {
    node: Arc<Node>,
    access: Arc<Access>,
    broker: Arc<Broker>,
    engine: Arc<Engine>,
    events: Arc<EventBridge>,
    me: Caller,
    rule: ScheduleId,
    queue: QueueName,
}

impl Fixture {
    async fn new(expression: &str, input: Option<&str>) -> Self {
        let account = "000000000000".parse().unwrap();
        let node = Node::join(Arc::new(Faulty::new(1)), Clock::starting_at(START), account).await.unwrap();
        let access = Access::open(&node, Mode::Closed, Credentials::generate().unwrap()).unwrap();
        let broker = Arc::new(Broker::start(node.clone()).await.unwrap());
        let engine = Engine::start(node.clone(), access.clone(), broker.clone());
        let events =
            EventBridge::start(node.clone(), access.clone(), broker.clone(), engine.clone(), Arc::default()).unwrap();

        let me = access.server();
        let rule = ScheduleId::of_rule(Name::new("r", "tick"));
        let queue = QueueName::new("r", "ticks").unwrap();
        let principal = json!({ "Service": "events.amazonaws.com" });
        let statement =
            json!({ "Effect": "Allow", "Principal": principal, "Action": "sqs:SendMessage", "Resource": QUEUE_ARN });
        let policy = json!({ "Version": "2012-10-17", "Statement": [statement] }).to_string();
        broker.create_queue(&me, &queue, &[("Policy".into(), policy)].into(), Default::default()).await.unwrap();
        let request =
            PutRuleRequest { name: "tick".into(), schedule_expression: Some(expression.into()), ..Default::default() };
        events.put_rule(&me, "r", request).await.unwrap();
        let target =
            RuleTarget { id: "a".into(), arn: QUEUE_ARN.into(), input: input.map(Into::into), ..Default::default() };
        events.put_targets(&me, &rule, vec![target]).await.unwrap();
        // The offset keeps each look at the queue from coinciding with a run.
        tokio::time::sleep(Duration::from_secs(5)).await;
        Self { node, access, broker, engine, events, me, rule, queue }
    }

    /// Lets the time pass, and takes what has been sent.
    async fn after(&self, minutes: u32) -> Vec<Value> {
        tokio::time::sleep(MINUTE * minutes + Duration::from_secs(1)).await;
        let received = self.broker.receive(&self.me, &self.queue, &Receive::up_to(10), None).await.unwrap();
        self.broker.delete(&self.me, &self.queue, received.iter().map(|it| it.handle.clone()).collect()).await.unwrap();
        received.iter().map(|it| serde_json::from_str(&it.message.body.text()).unwrap()).collect()
    }

    async fn times_after(&self, minutes: u32) -> Vec<String> {
        self.after(minutes).await.iter().map(|event| event["time"].as_str().unwrap()[11..16].into()).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_sends_its_first_scheduled_event_after_one_interval() {
    let fixture = Fixture::new("rate(5 minutes)", None).await;
    assert!(fixture.after(4).await.is_empty());
    let events = fixture.after(1).await;
    let expected = json!({
        "version": "0",
        "id": events[0]["id"],
        "detail-type": "Scheduled Event",
        "source": "aws.events",
        "account": "000000000000",
        "time": "2027-01-15T08:05:00Z",
        "region": "r",
        "resources": ["arn:aws:events:r:000000000000:rule/tick"],
        "detail": {},
    });
    assert_eq!(events, [expected]);
}

#[tokio::test(start_paused = true)]
async fn cron_sends_the_input_at_each_of_its_times() {
    let fixture = Fixture::new("cron(2,4 8 * * ? *)", Some("7")).await;
    assert_eq!(fixture.after(10).await, [7, 7]);
}

#[tokio::test(start_paused = true)]
async fn a_queue_gets_no_more_runs_once_its_policy_stops_allowing_them() {
    let fixture = Fixture::new("cron(2,4 8 * * ? *)", Some("7")).await;
    assert_eq!(fixture.after(3).await, [7]);
    fixture
        .broker
        .set_attributes(&fixture.me, &fixture.queue, &[("Policy".into(), String::new())].into())
        .await
        .unwrap();
    assert!(fixture.after(3).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_runs_of_a_long_outage_are_made_up_for_by_one() {
    let mut fixture = Fixture::new("cron(0/5 * * * ? *)", None).await;
    fixture.events.drain().await;
    fixture.node.clock.observe(START + MINUTE * 62);
    let Fixture { node, access, broker, engine, .. } = &fixture;
    fixture.events =
        EventBridge::start(node.clone(), access.clone(), broker.clone(), engine.clone(), Arc::default()).unwrap();
    assert_eq!(fixture.times_after(0).await, ["08:05"]);
    assert_eq!(fixture.times_after(4).await, ["09:05"]);
}

#[tokio::test(start_paused = true)]
async fn the_runs_of_a_disabled_rule_are_not_made_up_for() {
    let fixture = Fixture::new("cron(0/5 * * * ? *)", None).await;
    fixture.events.enable_schedule(&fixture.me, &fixture.rule, false).await.unwrap();
    assert!(fixture.after(12).await.is_empty());
    fixture.events.enable_schedule(&fixture.me, &fixture.rule, true).await.unwrap();
    assert_eq!(fixture.times_after(4).await, ["08:15"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_is_cut_down_to_its_input_path() {
    let fixture = Fixture::new("cron(2 8 * * ? *)", None).await;
    let input_path = Some("$.time".into());
    let target = RuleTarget { id: "a".into(), arn: QUEUE_ARN.into(), input_path, ..Default::default() };
    fixture.events.put_targets(&fixture.me, &fixture.rule, vec![target]).await.unwrap();
    assert_eq!(fixture.after(3).await, ["2027-01-15T08:02:00Z"]);
}
