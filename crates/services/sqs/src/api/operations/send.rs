//! `SendMessage` and `SendMessageBatch`.

use queue::{Action, Draft, Refusal};
use service::{Call, Core, TRACE};
use uuid::Uuid;

use crate::api::{EntryId, Hex, MessageId, Result, SentAttributes, batch, model::*, url::named_queue};

pub async fn send_message(core: &Core, call: &Call<'_>, input: SendMessageRequest) -> Result<SendMessageResult> {
    let queue = named_queue(call, input.queue_url)?;
    core.broker.data_path().count_call(&queue, Action::Send).await?;
    let entry = SendMessageBatchRequestEntry {
        id: EntryId::default(),
        message_body: input.message_body,
        delay_seconds: input.delay_seconds,
        message_attributes: input.message_attributes,
        message_system_attributes: input.message_system_attributes,
        message_deduplication_id: input.message_deduplication_id,
        message_group_id: input.message_group_id,
    };
    let accepted =
        core.broker.data_path().send(&call.caller, &queue, draft(entry, call.header(TRACE), call.parent)?).await?;
    if call.parent.is_some() {
        call.accepted_id.get_or_init(|| accepted.id);
    }
    Ok(SendMessageResult {
        message_id: MessageId(accepted.id),
        md5_of_message_body: Hex(accepted.body_digest),
        md5_of_message_attributes: accepted.attributes_digest.map(Hex),
        md5_of_message_system_attributes: accepted.system_attributes_digest.map(Hex),
        sequence_number: accepted.sequence_number.map(|number| number.to_string()),
    })
}

pub async fn send_message_batch(
    core: &Core,
    call: &Call<'_>,
    input: SendMessageBatchRequest,
) -> Result<SendMessageBatchResult> {
    let queue = named_queue(call, input.queue_url)?;
    let mut entries = input.entries.unwrap_or_default();
    let ids = batch::take_ids("SendMessageBatch", &mut entries, |entry| &mut entry.id)?;
    let trace_header = call.header(TRACE);
    let mut drafts = Vec::with_capacity(entries.len());
    for entry in entries {
        drafts.push(draft(entry, trace_header, call.parent)?);
    }
    core.broker.data_path().count_call(&queue, Action::Send).await?;
    let outcomes = core.broker.data_path().send_batch(&call.caller, &queue, drafts).await?;
    let (successful, failed) = batch::split(ids, outcomes, |id, accepted| SendMessageBatchResultEntry {
        id,
        message_id: MessageId(accepted.id),
        md5_of_message_body: Hex(accepted.body_digest),
        md5_of_message_attributes: accepted.attributes_digest.map(Hex),
        md5_of_message_system_attributes: accepted.system_attributes_digest.map(Hex),
        sequence_number: accepted.sequence_number.map(|number| number.to_string()),
    });
    Ok(SendMessageBatchResult { successful, failed })
}

#[inline]
fn draft(
    entry: SendMessageBatchRequestEntry,
    trace_header: Option<&str>,
    parent: Option<Uuid>,
) -> Result<Draft, Refusal> {
    Ok(Draft {
        body: entry.message_body.text,
        escaped_body: entry.message_body.escaped,
        delay_secs: entry.delay_seconds,
        attributes: SentAttributes::into_raw(entry.message_attributes)?,
        system_attributes: SentAttributes::into_raw(entry.message_system_attributes)?,
        parent,
        ambient_trace_header: trace_header.map(Into::into),
        group: entry.message_group_id,
        deduplication_id: entry.message_deduplication_id,
    })
}
