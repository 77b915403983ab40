use std::collections::BTreeMap;

use base::{Arn, Name, Result, checks::is_word};
use queue::RawAttributes;
use service::{Call, TRACE};

use super::topic_in;
use crate::{
    Accepted, Publication, Sns,
    api::{ERRORS, model::*},
    definitions::{invalid, invalid_because},
};

const MAX_BATCH_ENTRIES: usize = 10;
const MAX_ENTRY_ID_BYTES: usize = 80;

pub async fn publish(sns: &Sns, call: &Call<'_>, input: PublishInput) -> Result<PublishResponse> {
    let topic = addressee(call, input.topic_arn, input.target_arn)?;
    let publication = Publication {
        message: input.message,
        structure: input.message_structure,
        subject: input.subject,
        attributes: attributes_in(input.message_attributes),
        group: input.message_group_id,
        deduplication_id: input.message_deduplication_id,
        trace_header: call.header(TRACE).map(Into::into),
        id: call.parent,
    };
    let Accepted { id, sequence_number } = sns.publish(&call.caller, &topic, publication).await?;
    Ok(PublishResponse { message_id: Some(id.to_string()), sequence_number: sequence_number.map(|it| it.to_string()) })
}

/// A `TargetArn` can name a topic, or on AWS a device's push endpoint.
fn addressee(call: &Call, topic_arn: Option<String>, target_arn: Option<String>) -> Result<Name> {
    match (topic_arn.filter(|arn| !arn.is_empty()), target_arn) {
        (Some(arn), _) => topic_in(call, "TopicArn", &arn),
        (None, Some(arn)) if Arn::parse(&arn).is_some_and(|arn| arn.resource.starts_with("endpoint/")) => {
            let error = invalid_because("TargetArn", "No endpoint found for the target arn specified");
            Err(error.with_hint("yukue has no push endpoints."))
        }
        (None, Some(arn)) => topic_in(call, "TargetArn", &arn),
        (None, None) => Err(invalid("TopicArn or TargetArn Reason: no value for required parameter")),
    }
}

pub async fn publish_batch(sns: &Sns, call: &Call<'_>, input: PublishBatchInput) -> Result<PublishBatchResponse> {
    let name = topic_in(call, "TopicArn", &input.topic_arn)?;
    let topic = sns.topic(&call.caller, "sns:Publish", &name)?;
    let with_id = |entry: PublishBatchRequestEntry| {
        let publication = Publication {
            message: entry.message,
            structure: entry.message_structure,
            subject: entry.subject,
            attributes: attributes_in(entry.message_attributes),
            group: entry.message_group_id,
            deduplication_id: entry.message_deduplication_id,
            trace_header: call.header(TRACE).map(Into::into),
            id: None,
        };
        (entry.id, publication)
    };
    let entries = input.publish_batch_request_entries.unwrap_or_default();
    let (ids, publications): (Vec<_>, Vec<_>) = entries.into_iter().map(with_id).unzip();
    check_ids(&ids)?;
    check_size(&publications, topic.max_message_bytes())?;
    // As on AWS, one bad attribute or one missing id fails the whole call.
    publications.iter().try_for_each(|publication| publication.check_has_ids_for(&topic))?;
    publications.iter().try_for_each(|publication| publication.checked_attributes().map(drop))?;

    let outcomes = sns.publish_all(&topic, publications).await;
    let mut successful = Vec::new();
    let mut failed = Vec::new();
    for (id, outcome) in ids.into_iter().zip(outcomes) {
        match outcome {
            Ok(accepted) => successful.push(PublishBatchResultEntry {
                id: Some(id),
                message_id: Some(accepted.id.to_string()),
                sequence_number: accepted.sequence_number.map(|it| it.to_string()),
            }),
            Err(error) => {
                let error = API.error(&ERRORS, API.operation("Publish").expect("it is served"), error);
                failed.push(BatchResultErrorEntry {
                    id,
                    code: error.code.into(),
                    message: Some(error.brief_message().into()),
                    sender_fault: error.status.is_client_error(),
                });
            }
        }
    }
    Ok(PublishBatchResponse { successful: Some(successful), failed: Some(failed) })
}

fn check_ids(ids: &[String]) -> Result<()> {
    if ids.is_empty() {
        return Err(errors::EMPTY_BATCH_REQUEST_EXCEPTION.error("The batch request doesn't contain any entries."));
    }
    if ids.len() > MAX_BATCH_ENTRIES {
        let error = errors::TOO_MANY_ENTRIES_IN_BATCH_REQUEST_EXCEPTION
            .error("The batch request contains more entries than permissible.");
        return Err(error.with_hint(format!("A batch can have {MAX_BATCH_ENTRIES} entries.")));
    }
    if let Some(id) = ids.iter().find(|id| !is_word(id, "-_", MAX_ENTRY_ID_BYTES)) {
        let fault = if id.len() > MAX_ENTRY_ID_BYTES { "is too long" } else { "contains an impermissible character" };
        let error = errors::INVALID_BATCH_ENTRY_ID_EXCEPTION
            .error(format!("The Id of a batch entry in the batch request {fault}: {id}"));
        return Err(
            error.with_hint(format!("An id is 1 to {MAX_ENTRY_ID_BYTES} letters, digits, hyphens and underscores."))
        );
    }
    if ids.iter().enumerate().any(|(index, id)| ids[..index].contains(id)) {
        let text = "Two or more batch entries in the request have the same Id.";
        return Err(errors::BATCH_ENTRY_IDS_NOT_DISTINCT_EXCEPTION.error(text));
    }
    Ok(())
}

fn check_size(publications: &[Publication], max_bytes: usize) -> Result<()> {
    let size: usize = publications.iter().map(Publication::size).sum();
    if size > max_bytes {
        let error = errors::BATCH_REQUEST_TOO_LONG_EXCEPTION
            .error("The length of all the messages put together is more than the limit.");
        return Err(error.with_hint(format!("They can have {max_bytes} bytes, and these have {size}.")));
    }
    Ok(())
}

fn attributes_in(attributes: Option<BTreeMap<String, MessageAttributeValue>>) -> RawAttributes {
    let mut raw = RawAttributes::default();
    for (name, value) in attributes.into_iter().flatten() {
        let (string, binary) = (value.string_value.unwrap_or_default(), value.binary_value.unwrap_or_default());
        raw.push(name.as_bytes(), value.data_type.as_bytes(), string.as_bytes(), &binary);
    }
    raw
}
