//! Message move tasks. A task walks once over the messages that were there when it started, a few at a time, so a
//! poison message that comes straight back can't keep it running.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Context, Outcome, Queue, Route, State};
use crate::{
    QueueName, Refusal, Seq, Timestamp,
    limits::{MovesPerSecond, TasksListed},
};

const MOVES_PER_STEP: usize = 500;
const LOOKS_PER_STEP: usize = 5000;
/// A task with a rate moves in this many steps a second, if it has that many messages to move.
const STEPS_PER_SECOND: u32 = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MoveTask {
    pub id: Uuid,
    pub status: TaskStatus,
    pub destination: Option<QueueName>,
    pub rate: Option<MovesPerSecond>,
    pub started_at: Timestamp,
    pub to_move: usize,
    pub moved: usize,
    /// The numbers not yet looked at.
    remaining: std::ops::Range<Seq>,
    next_step_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TaskStatus {
    Running,
    Completed,
    Cancelling,
    Cancelled,
    Failed(String),
}

impl Queue {
    pub fn start_task(
        &mut self,
        cx: &mut Context,
        id: Uuid,
        destination: Option<QueueName>,
        rate: Option<MovesPerSecond>,
    ) -> Result<(), Refusal> {
        if self.active_task().is_some() {
            return Err(Refusal::TaskRunning);
        }
        if destination.as_ref().is_some_and(|destination| destination.is_fifo() != self.is_fifo()) {
            return Err(Refusal::invalid("The source and destination queues must be of the same type."));
        }
        let task = MoveTask {
            id,
            status: TaskStatus::Running,
            destination,
            rate,
            started_at: cx.now,
            to_move: self.counts().visible,
            moved: 0,
            remaining: 0..self.next_seq,
            next_step_at: cx.now,
        };
        let tasks = &mut self.edit(cx).tasks;
        tasks.insert(0, task);
        tasks.truncate(TasksListed::MAX.get() as usize);
        Ok(())
    }

    /// Returns how many have been moved so far.
    pub fn cancel_task(&mut self, cx: &mut Context, id: Uuid) -> Result<usize, Refusal> {
        let task = self.definition.tasks.iter().find(|task| task.id == id).ok_or(Refusal::NoSuchTask)?;
        if task.status != TaskStatus::Running {
            return Err(Refusal::TaskNotRunning);
        }
        let task = &mut self.edit(cx).tasks[0];
        task.status = TaskStatus::Cancelling;
        Ok(task.moved)
    }

    /// Only the newest task can be active.
    fn active_task(&self) -> Option<&MoveTask> {
        self.definition.tasks.first().filter(|task| matches!(task.status, TaskStatus::Running | TaskStatus::Cancelling))
    }

    /// When the active task has something to do. While messages are leaving it waits for them to be settled.
    pub(super) fn task_due(&self) -> Option<Timestamp> {
        let task = self.active_task().filter(|_| self.messages.departures.is_empty())?;
        Some(if self.has_steps_left(task) { task.next_step_at } else { task.started_at })
    }

    fn has_steps_left(&self, task: &MoveTask) -> bool {
        let next = self.messages.index.from(task.remaining.start).next();
        task.status == TaskStatus::Running && next.is_some_and(|(seq, _)| seq < task.remaining.end)
    }

    pub(super) fn tend_task(&mut self, cx: &mut Context) {
        if self.task_due().is_none_or(|due| due > cx.now) {
            return;
        }
        let mut task = self.definition.tasks[0].clone();
        match task.status {
            _ if self.has_steps_left(&task) => self.step(cx, &mut task),
            TaskStatus::Running => task.status = TaskStatus::Completed,
            _ => task.status = TaskStatus::Cancelled,
        }
        self.edit(cx).tasks[0] = task;
    }

    fn step(&mut self, cx: &mut Context, task: &mut MoveTask) {
        let most = task.rate.map_or(MOVES_PER_STEP, |rate| rate.get().div_ceil(STEPS_PER_SECOND) as usize);
        let mut moving = 0;
        for _ in 0..LOOKS_PER_STEP {
            let next = self.messages.index.from(task.remaining.start).next();
            let Some((seq, entry)) = next.filter(|&(seq, _)| seq < task.remaining.end && moving < most) else { break };
            task.remaining.start = seq + 1;
            // A FIFO message stays behind an earlier one of its group that stays.
            let lineup = &self.messages.lineup;
            let heads_its_group = || lineup.next_of(entry.group, lineup.barrier(entry.group)) == Some(seq);
            if entry.state == State::Visible && (!self.is_fifo() || heads_its_group()) {
                self.depart(cx, seq, Route::Redrive { task: task.id, destination: task.destination.clone() });
                moving += 1;
            }
        }
        if let Some(rate) = task.rate {
            task.next_step_at = cx.now + Duration::from_millis((1000 * moving as u64).div_ceil(rate.get().into()));
        }
    }

    pub(super) fn credit_task(&mut self, cx: &mut Context, id: Uuid, outcome: Outcome) {
        let Some(task) = self.edit(cx).tasks.iter_mut().find(|task| task.id == id) else { return };
        match outcome {
            Outcome::Arrived => task.moved += 1,
            Outcome::NoSuchTarget => task.status = TaskStatus::Failed("AWS.SimpleQueueService.NonExistentQueue".into()),
            Outcome::UnknownOrigin => task.status = TaskStatus::Failed("CouldNotDetermineMessageSource".into()),
        }
    }
}
