//! A load generator for any SQS endpoint, which accounts for every message. It runs on one thread, and each of its
//! connections has one request under way at a time.

mod audit;
mod bodies;
mod connection;
mod protocol;
mod report;
mod worker;

use std::{cell::RefCell, rc::Rc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use hyper::http::uri::PathAndQuery;
use serde_json::json;
use tokio::{task::LocalSet, time::Instant};

use crate::{client::Client, terminal::progress};
use audit::Audit;
use bodies::{Bodies, Text};
use connection::{Connection, Heads};
use protocol::Protocol;
use report::Report;
use worker::{Phase, Worker};

/// AWS's counts can trail the truth by a minute.
const COUNTS_LAG: Duration = Duration::from_secs(70);
const WARM_UP: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(
    after_help = "It makes queues of its own and deletes them, unless --queue names one. It fails if a message was lost, \
                        altered or out of order, or a request failed. On AWS, the requests are billed."
)]
pub struct Options {
    #[arg(long, value_enum, default_value_t = Workload::Batch)]
    workload: Workload,
    /// How long to measure, after a second of warming up.
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    seconds: u64,
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=1000))]
    connections: u16,
    #[arg(long, default_value_t = 1024, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(64..=1 << 20))]
    body_bytes: u32,
    /// The most messages in a call.
    #[arg(long, default_value_t = 10, value_name = "COUNT", value_parser = clap::value_parser!(u8).range(1..=10))]
    batch_size: u8,
    /// What the bodies hold.
    #[arg(long, value_enum, default_value_t = Text::Json)]
    text: Text,
    /// Give each message this many attributes.
    #[arg(long, default_value_t = 0, value_name = "COUNT", value_parser = clap::value_parser!(u8).range(0..=10))]
    attributes: u8,
    #[arg(long, value_enum, default_value_t = Protocol::Json)]
    protocol: Protocol,
    /// How many message groups the fifo workload has.
    #[arg(long, default_value_t = 1000, value_name = "COUNT")]
    groups: u16,
    /// Send each message to a group that is drawn at random, and not to the groups in turn.
    #[arg(long)]
    random_groups: bool,
    /// Spread the load over this many queues.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=10_000), conflicts_with = "queue")]
    queues: u16,
    /// How many messages wait behind the load. For fill and drain, how many there are.
    #[arg(long, default_value_t = 0, value_name = "MESSAGES", required_if_eq_any = [("workload", "fill"), ("workload", "drain")])]
    backlog: u32,
    /// Use this queue and keep it. It must be empty, unless it is to be drained of an earlier fill.
    #[arg(long, value_name = "NAME", required_if_eq_any = [("workload", "fill"), ("workload", "drain")])]
    queue: Option<String>,
    /// Publish to this topic in place of sending. It must deliver to the queue, and to nothing else.
    #[arg(long, value_name = "ARN", requires = "queue", conflicts_with = "attributes")]
    topic: Option<String>,
    /// POST each body to this path of the endpoint in place of sending. It must be an API's open route to the queue.
    #[arg(long, value_name = "PATH", requires = "queue", conflicts_with_all = ["attributes", "topic"], value_parser = path)]
    post: Option<PathAndQuery>,
    /// Print JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: Client,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Workload {
    /// Each connection sends 10, receives 10 and deletes them, in a loop.
    Batch,
    /// The same, one message at a time.
    Single,
    /// Batches in a FIFO queue.
    Fifo,
    /// The time from a send to a receiver that is waiting for it.
    Latency,
    /// Send the backlog, and leave it.
    Fill,
    /// Receive and delete what a fill left.
    Drain,
}

fn path(text: &str) -> Result<PathAndQuery> {
    ensure!(text.starts_with('/'), "a path starts with /");
    Ok(text.parse()?)
}

impl Options {
    /// SNS has only the Query protocol.
    fn protocol_of_sends(&self) -> Protocol {
        if self.topic.is_some() { Protocol::Query } else { self.protocol }
    }
}

/// The state that the workers share.
struct Run {
    /// This keeps the run's deduplication ids apart from an earlier run's.
    id: u32,
    workload: Workload,
    connections: usize,
    batch_size: usize,
    groups: usize,
    random_groups: bool,
    attributes: usize,
    protocol: Protocol,
    /// Each URL is escaped for the protocol.
    queue_urls: Vec<Vec<u8>>,
    /// This is escaped for a form.
    topic_arn: Option<Vec<u8>>,
    is_by_post: bool,
    bodies: Bodies,
    audit: RefCell<Audit>,
}

pub async fn run(options: Options) -> Result<()> {
    ensure!(
        options.workload != Workload::Latency || (options.queues, options.backlog) == (1, 0),
        "latency takes one queue and no backlog"
    );
    ensure!(
        options.workload != Workload::Fifo || options.groups >= options.connections,
        "each connection needs a group of its own, so --groups must be {} or more",
        options.connections
    );
    ensure!(options.workload != Workload::Fifo || options.post.is_none(), "--post can't give a message its group");
    let mut interrupt = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    let mut urls = Vec::new();
    let measuring = async {
        create_queues(&options, &mut urls).await?;
        LocalSet::new().run_until(measure(&options, &urls)).await
    };
    let outcome = tokio::select! {
        outcome = measuring => outcome,
        _ = interrupt.recv() => Err(anyhow::anyhow!("interrupted")),
    };
    for url in urls.iter().filter(|_| options.queue.is_none()) {
        let deleted = options.client.call("sqs", "AmazonSQS.DeleteQueue", &json!({ "QueueUrl": url })).await;
        if let Err(error) = deleted {
            return Err(outcome.err().unwrap_or(error).context(format!("the queues named like {url} are left behind")));
        }
    }
    outcome?.print(options.json)
}

async fn create_queues(options: &Options, urls: &mut Vec<String>) -> Result<()> {
    let client = &options.client;
    let fifo = options.workload == Workload::Fifo;
    let run = cluster::new_id().as_fields().0;
    let mut attributes = json!({ "VisibilityTimeout": "600" });
    if fifo {
        attributes["FifoQueue"] = "true".into();
    }
    let bar = progress("Creating queues", Some(options.queues.into()));
    for n in bar.wrap_iter(0..options.queues) {
        let name = options
            .queue
            .clone()
            .unwrap_or_else(|| format!("yukue-bench-{run:08x}-{n}{}", if fifo { ".fifo" } else { "" }));
        let created = client
            .call("sqs", "AmazonSQS.CreateQueue", &json!({ "QueueName": name, "Attributes": attributes }))
            .await?;
        urls.push(created["QueueUrl"].as_str().context("CreateQueue returned no QueueUrl")?.into());
    }
    if options.queue.is_some() && options.workload != Workload::Drain {
        ensure!(is_empty(client, &urls[0]).await?, "the queue holds messages, which the benchmark must not touch");
    }
    Ok(())
}

async fn is_empty(client: &Client, url: &str) -> Result<bool> {
    let input = json!({ "QueueUrl": url, "AttributeNames": ["All"] });
    let counts = client.call("sqs", "AmazonSQS.GetQueueAttributes", &input).await?;
    let count = |state| counts["Attributes"][format!("ApproximateNumberOfMessages{state}")].as_str();
    Ok(["", "NotVisible", "Delayed"].into_iter().all(|state| count(state).is_none_or(|count| count == "0")))
}

/// A delete that was acknowledged and ignored leaves its message hidden, where only the counts show it.
async fn check_drained(client: &Client, urls: &[String]) -> Result<()> {
    let deadline = Instant::now() + COUNTS_LAG;
    for url in urls {
        while !is_empty(client, url).await? {
            ensure!(Instant::now() < deadline, "{url} still counts messages, although every delete succeeded");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
    Ok(())
}

async fn measure(options: &Options, urls: &[String]) -> Result<Report> {
    let (workload, backlog) = (options.workload, options.backlog as usize);
    let is_single = matches!(workload, Workload::Single | Workload::Latency) || options.post.is_some();
    let run = Rc::new(Run {
        id: fastrand::u32(..),
        workload,
        connections: if workload == Workload::Latency { 2 } else { options.connections.into() },
        batch_size: if is_single { 1 } else { options.batch_size.into() },
        groups: options.groups.into(),
        random_groups: options.random_groups,
        attributes: options.attributes.into(),
        protocol: options.protocol,
        queue_urls: urls.iter().map(|url| options.protocol.escape(url, false)).collect(),
        topic_arn: options.topic.as_ref().map(|arn| Protocol::Query.escape(arn, false)),
        is_by_post: options.post.is_some(),
        bodies: Bodies::new(options.body_bytes as usize, options.text, options.protocol_of_sends()),
        audit: Audit::new(if workload == Workload::Drain { backlog } else { 0 }).into(),
    });
    let heads = Heads::new(options.client.endpoint()?, options.protocol, options.post.clone());
    let start = |phase| {
        let work = |index| Worker::new(run.clone(), Connection::new(&heads), index).work(phase);
        try_join_all((0..run.connections).map(work).map(tokio::task::spawn_local))
    };
    let bar = progress("Messages sent", None);
    let show_progress = async {
        loop {
            bar.set_position(run.audit.borrow().sent as u64);
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    let phases = async {
        let began = run.audit.borrow_mut().snapshot();
        if workload != Workload::Drain {
            start(Phase::Fill(backlog)).await?;
        }
        if workload == Workload::Fill {
            let ended = run.audit.borrow_mut().snapshot();
            return Ok(Report::new(options, &run, began, ended));
        }
        let mut window = None;
        if workload != Workload::Drain {
            if backlog > 0 {
                bar.suspend(|| eprintln!("The backlog is in place."));
            }
            let ends_at = Instant::now() + WARM_UP + Duration::from_secs(options.seconds);
            let workers = start(Phase::Cycle(ends_at));
            tokio::time::sleep(WARM_UP).await;
            let from = run.audit.borrow_mut().snapshot();
            tokio::time::sleep_until(ends_at).await;
            window = Some((from, run.audit.borrow_mut().snapshot()));
            workers.await?;
        }
        start(Phase::Drain).await?;
        let (from, to) = window.unwrap_or_else(|| (began, run.audit.borrow_mut().snapshot_at_last_delete()));
        let report = Report::new(options, &run, from, to);
        if report.is_clean() {
            check_drained(&options.client, urls).await?;
        }
        Ok(report)
    };
    tokio::select! {
        report = phases => report,
        never = show_progress => never,
    }
}
