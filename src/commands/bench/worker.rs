//! One connection's loop.

use std::{rc::Rc, time::Duration};

use anyhow::{Result, ensure};
use queue::{batch::MAX_ENTRIES, limits::MESSAGE_BYTES};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Run, Workload,
    connection::{Buffer, Connection, POST, Reply},
    protocol::{Protocol, Request, is_of_topics},
};

const SEND: [&str; 2] = ["AmazonSQS.SendMessage", "AmazonSQS.SendMessageBatch"];
const PUBLISH: [&str; 2] = ["Publish", "PublishBatch"];
const DELETE: [&str; 2] = ["AmazonSQS.DeleteMessage", "AmazonSQS.DeleteMessageBatch"];

/// No attribute of the load counts for more than this towards the size of a batch.
const ATTRIBUTE_BYTES: usize = 32;
const REQUEST_TIME: Duration = Duration::from_secs(30);
const AFTER_ERROR: Duration = Duration::from_millis(20);
/// The latency workload pauses for this long between two messages, so that the receiver is waiting again.
const PAUSE: Duration = Duration::from_millis(2);
/// A drain that is missing messages gives up after so many empty long polls of a queue.
const EMPTY_POLLS: usize = 3;

#[derive(Clone, Copy)]
pub enum Phase {
    Fill(usize),
    Cycle(Instant),
    Drain,
}

pub struct Worker {
    run: Rc<Run>,
    connection: Connection,
    index: usize,
    queue: usize,
    /// Each FIFO group has one sender, so that its order is known.
    group: usize,
}

impl Worker {
    pub fn new(run: Rc<Run>, connection: Connection, index: usize) -> Self {
        let queue = index * run.queue_urls.len() / run.connections;
        Self { run, connection, index, queue, group: index }
    }

    pub async fn work(mut self, phase: Phase) {
        let run = self.run.clone();
        let mut empty_polls = 0;
        let audit = &run.audit;
        let queues = run.queue_urls.len();
        while !audit.borrow().has_given_up() {
            let issued = audit.borrow().issued();
            let is_all_deleted = audit.borrow().is_all_deleted();
            let outcome = match phase {
                Phase::Fill(count) if issued >= count => return,
                Phase::Fill(count) => self.send(count - issued).await,
                Phase::Cycle(end) if Instant::now() >= end => return,
                Phase::Cycle(_) => self.cycle(is_all_deleted).await,
                Phase::Drain
                    if empty_polls
                        >= queues.div_ceil(run.connections) * if is_all_deleted { 1 } else { EMPTY_POLLS } =>
                {
                    return;
                }
                Phase::Drain => self
                    .consume(u8::from(!is_all_deleted))
                    .await
                    .map(|found| empty_polls = if found { 0 } else { empty_polls + 1 }),
            };
            if let Err(error) = outcome {
                audit.borrow_mut().failed(error);
                sleep(AFTER_ERROR).await;
            }
            // A drain stays with a queue for as long as that has messages.
            if !matches!(phase, Phase::Drain) || empty_polls > 0 {
                self.queue = (self.queue + 1) % queues;
            }
        }
    }

    async fn cycle(&mut self, is_all_deleted: bool) -> Result<()> {
        match (self.run.workload, self.index) {
            (Workload::Latency, 0) => {
                sleep(PAUSE).await;
                if is_all_deleted { self.send(1).await } else { Ok(()) }
            }
            (Workload::Latency, _) => self.consume(1).await.map(drop),
            _ => {
                self.send(MAX_ENTRIES).await?;
                self.consume(0).await.map(drop)
            }
        }
    }

    fn batch_size(&self) -> usize {
        (MESSAGE_BYTES / (self.run.bodies.bytes + self.run.attributes * ATTRIBUTE_BYTES)).clamp(1, self.run.batch_size)
    }

    async fn post(&mut self) -> Result<()> {
        let run = self.run.clone();
        let (serial, mut body) = (run.audit.borrow_mut().issue(self.group), Buffer::default());
        run.bodies.write_plain(serial, &mut body);
        run.audit.borrow_mut().sending();
        self.exchange(POST, body).await?;
        run.audit.borrow_mut().acknowledged(serial);
        Ok(())
    }

    async fn send(&mut self, most: usize) -> Result<()> {
        if self.run.is_by_post {
            return self.post().await;
        }
        let run = self.run.clone();
        let count = most.min(self.batch_size());
        let first = run.audit.borrow().issued();
        let mut group = self.group;
        let (targets, body) = if run.topic_arn.is_some() { (PUBLISH, "Message") } else { (SEND, "MessageBody") };
        let request = self.request(targets, count, |_, request| {
            let serial = run.audit.borrow_mut().issue(group);
            if run.workload == Workload::Fifo {
                request.text("MessageGroupId", &format!("g{group}"));
                request.text("MessageDeduplicationId", &format!("{:x}-{serial}", run.id));
                group = match run.random_groups {
                    true => self.index + run.connections * fastrand::usize(..run.groups / run.connections),
                    false if group + run.connections < run.groups => group + run.connections,
                    false => self.index,
                };
            }
            request.member(body, |bytes| run.bodies.write(serial, bytes));
            request.attributes(run.attributes);
        });
        self.group = group;
        run.audit.borrow_mut().sending();
        self.change(request, count).await?;
        (first..first + count).for_each(|serial| run.audit.borrow_mut().acknowledged(serial));
        Ok(())
    }

    /// Receives, checks and deletes. Returns false if nothing came. A message that is not ours is never deleted.
    async fn consume(&mut self, wait_secs: u8) -> Result<bool> {
        let run = self.run.clone();
        let most = self.batch_size();
        let mut request = Request::new(run.protocol, "AmazonSQS.ReceiveMessage", &run.queue_urls[self.queue]);
        request.number("MaxNumberOfMessages", most);
        request.number("WaitTimeSeconds", wait_secs.into());
        if run.attributes > 0 {
            request.ask_for_attributes();
        }
        let reply = self.call(request).await?;
        let ordered_in = (run.workload == Workload::Fifo).then_some(self.queue);
        let mut serials = Vec::with_capacity(most);
        let mut handles = Vec::with_capacity(most);
        let messages = run.protocol.read(reply.body())?.messages;
        for message in &messages {
            let published = run.topic_arn.as_ref().and_then(|_| message.in_envelope());
            let serial = run.bodies.identify(published.as_ref().unwrap_or(&message.body), &mut Buffer::default());
            let serial = serial.filter(|_| message.attributes == run.attributes);
            if run.audit.borrow_mut().received(serial, ordered_in) {
                serials.extend(serial);
                handles.push(&message.receipt_handle);
            }
        }
        if serials.is_empty() {
            return Ok(false);
        }
        if run.workload == Workload::Latency {
            run.audit.borrow_mut().delivered();
        }
        let request = self.request(DELETE, handles.len(), |n, request| request.text("ReceiptHandle", handles[n]));
        drop(messages);
        drop(reply);
        self.change(request, serials.len()).await?;
        serials.into_iter().for_each(|serial| run.audit.borrow_mut().deleted(serial));
        Ok(true)
    }

    /// Builds a request of `count` entries, in the batch form unless the workload has none.
    fn request(&self, targets: [&'static str; 2], count: usize, mut entry: impl FnMut(usize, &mut Request)) -> Request {
        let is_batch = self.batch_size() > 1;
        let target = targets[usize::from(is_batch)];
        let mut request = match &self.run.topic_arn {
            Some(arn) if is_of_topics(target) => Request::to_topic(target, arn),
            _ => Request::new(self.run.protocol, target, &self.run.queue_urls[self.queue]),
        };
        for n in 0..count {
            if is_batch {
                request.entry();
            }
            entry(n, &mut request);
        }
        request
    }

    async fn change(&mut self, request: Request, count: usize) -> Result<()> {
        let target = request.target;
        let reply = self.call(request).await?;
        let protocol = if is_of_topics(target) { Protocol::Query } else { self.run.protocol };
        let has_succeeded = self.batch_size() == 1 || protocol.read(reply.body())?.successful == count;
        ensure!(has_succeeded, "an entry of {target} failed: {:.300}", String::from_utf8_lossy(reply.body()));
        Ok(())
    }

    async fn call(&mut self, request: Request) -> Result<Reply> {
        self.exchange(request.target, request.finish()).await
    }

    async fn exchange(&mut self, target: &'static str, body: Buffer) -> Result<Reply> {
        let asked_at = std::time::Instant::now();
        let reply = timeout(REQUEST_TIME, self.connection.call(target, body, asked_at)).await??;
        self.run.audit.borrow_mut().answered(asked_at, DELETE.contains(&target));
        Ok(reply)
    }
}
