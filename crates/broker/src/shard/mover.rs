//! The mover takes leaving messages to their targets, a round at a time and strictly in outbox order. `queue`'s
//! `moves.rs` has the steps of a move, and says why they survive a crash at any point.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use queue::{
    MoveOutcome, MovedMessage, Position, QueueName, history,
    history::{Origin, TraceRecord},
};
use serde::{Deserialize, Serialize};
use shard_state::Leaving;
use storage::{ShardId, StoreError};

use super::Shard;
use crate::{
    Result, TraceLog,
    router::{Command, Router},
};

const RETRY_AFTER: Duration = Duration::from_millis(100);
/// A trace log that is not available holds up a round no longer than this.
const LINK_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize, Deserialize)]
pub struct AcceptMoves {
    from: ShardId,
    moved_messages: Vec<MovedMessage>,
}

impl Command for AcceptMoves {
    type Subject = QueueName;
    type Output = Vec<MoveOutcome>;

    async fn run(&mut self, shard: &Shard, target: &QueueName) -> Result<Vec<MoveOutcome>> {
        shard.check_intake().await?;
        let count = self.moved_messages.len();
        let accept_moves = shard.run(|state, now| {
            let moved_messages = std::mem::take(&mut self.moved_messages);
            let outcomes = state.on_queue(target, now, |queue, cx| queue.accept_moves(cx, self.from, moved_messages));
            Ok(outcomes.unwrap_or_else(|_| vec![MoveOutcome::no_such_target(); count]))
        });
        accept_moves.await
    }

    fn is_spent(&self) -> bool {
        self.moved_messages.is_empty()
    }
}

impl Shard {
    pub(super) async fn run_mover(self: Arc<Self>, router: Router) {
        loop {
            self.wake_mover.notified().await;
            // The mover stops trying while the shard is not loaded. The next load wakes it again.
            while self.move_round(&router).await.is_err() && self.opened.lock().is_ok() {
                tokio::time::sleep(RETRY_AFTER).await;
            }
        }
    }

    async fn move_round(&self, router: &Router) -> Result<()> {
        let (((round, through), handle), marked) = self.decide(|state, now| (state.next_moves(now), self.handle()))?;
        let handle = handle?;
        marked.durable().await?;

        let (mut outcomes, mut held) = (Vec::new(), BTreeMap::<_, MoveOutcome>::new());
        let mut by_target: BTreeMap<QueueName, Vec<(Position, MovedMessage)>> = BTreeMap::new();
        let mut links = Vec::new();
        self.prefetch(round.iter().map(|it| (it.location.pack, &it.shared_pack)).collect()).await;
        let with_history = Vec::from_iter(round.iter().filter(|it| it.metadata.sent.is_none()).map(|it| it.position));
        let mut histories = self.histories(&with_history).await?.into_iter();
        for Leaving { position, location, shared_pack, mut metadata } in round {
            let history = match metadata.sent.take() {
                Some(sent) => vec![sent],
                None => history::with_start(histories.next().unwrap_or_default(), self.node.clock.now()),
            };
            let Some(message) = self.read_or_set_aside(position, location, &shared_pack).await? else { continue };
            // A mapping links a message to its origin at the first failure. Any other consumer's is linked here.
            let is_linked = history.iter().filter_map(|event| event.failure()).any(|it| it.invocation.is_some());
            if let Some(origin) = Origin::of(&message).filter(|_| !is_linked && message.dead_letter_source.is_none()) {
                links.extend(TraceRecord::links(message.id, origin, &self.node.keys));
            }
            // In a FIFO queue, what is behind a message that stays must stay too.
            let group = message
                .group
                .clone()
                .filter(|_| message.deduplication_id.is_some())
                .map(|group| (position.queue, group));
            match group
                .as_ref()
                .and_then(|group| held.get(group))
                .cloned()
                .map_or_else(|| metadata.complete(message, history), Err)
            {
                Ok((target, moved)) => by_target.entry(target).or_default().push((position, moved)),
                Err(outcome) => {
                    held.extend(group.map(|group| (group, outcome.clone())));
                    outcomes.push((position, outcome));
                }
            }
        }
        let deliveries =
            by_target.into_iter().map(|(target, moved_messages)| self.deliver(router, target, moved_messages));
        let linking = tokio::time::timeout(LINK_TIMEOUT, TraceLog::Failures.append(router, links));
        let (delivered, _) = tokio::join!(try_join_all(deliveries), linking);
        outcomes.extend(delivered?.into_iter().flatten());

        let finish = self.decide_in_background(|state, now| {
            // If the shard has been loaded again since, another node may have finished these moves, and the messages
            // may be leaving anew.
            if !Arc::ptr_eq(&handle, &self.handle()?) {
                return Err(StoreError::Fenced);
            }
            state.forget_moves(through);
            for (Position { queue, seq }, outcome) in outcomes {
                state.on_id(queue, now, |queue, cx| queue.finish_move(cx, seq, outcome));
            }
            Ok(())
        });
        let (outcome, finished) = finish?;
        outcome.and(finished.durable().await)?;
        self.finished_moves.send_replace(through);
        Ok(())
    }

    async fn deliver(
        &self,
        router: &Router,
        target: QueueName,
        moved_messages: Vec<(Position, MovedMessage)>,
    ) -> Result<Vec<(Position, MoveOutcome)>> {
        let (positions, moved_messages): (Vec<_>, Vec<_>) = moved_messages.into_iter().unzip();
        let outcomes = router.execute(&target, AcceptMoves { from: self.id, moved_messages }).await?;
        Ok(positions.into_iter().zip(outcomes).collect())
    }
}
