/** @param {{item: string}} order */
function ship(order) {
  console.log("Shipping", order.item.toUpperCase());
}

/** @param {{Records: {messageId: string, body: string}[]}} event */
export async function handler(event) {
  const batchItemFailures = [];
  for (const record of event.Records) {
    try {
      ship(JSON.parse(record.body));
    } catch (error) {
      console.error("Message", record.messageId, "failed:", error);
      batchItemFailures.push({ itemIdentifier: record.messageId });
    }
  }
  return { batchItemFailures };
}
