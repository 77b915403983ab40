// Usage: node javascript_client.mjs SCENARIO [ARGUMENT...]. Prints what the scenario saw, as JSON.

import process from "node:process";

import {
  DeleteMessageBatchCommand,
  GetQueueUrlCommand,
  QueueDoesNotExist,
  ReceiveMessageCommand,
  SendMessageBatchCommand,
  SQSClient,
} from "@aws-sdk/client-sqs";
import { Consumer } from "sqs-consumer";

const endpoint = process.env.AWS_ENDPOINT_URL;
if (!endpoint) throw new Error("AWS_ENDPOINT_URL must name the server");
const sqs = new SQSClient({ endpoint, maxAttempts: 1 });

/**
 * Sends, receives and deletes one batch. The SDK checks the digest of every body on the way.
 * @param {string} QueueUrl
 * @param {string[]} bodies
 */
async function roundTrip(QueueUrl, ...bodies) {
  const MessageAttributes = { bytes: { DataType: "Binary", BinaryValue: Uint8Array.of(0, 255) } };
  const Entries = bodies.map((MessageBody, index) => ({ Id: `${index}`, MessageBody, MessageAttributes }));
  const sent = await sqs.send(new SendMessageBatchCommand({ QueueUrl, Entries }));
  const { Messages = [] } = await sqs.send(
    new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: 10, MessageAttributeNames: ["All"] }),
  );
  const handles = Messages.map(({ MessageId, ReceiptHandle }) => ({ Id: MessageId, ReceiptHandle }));
  const deleted = await sqs.send(new DeleteMessageBatchCommand({ QueueUrl, Entries: handles }));
  return {
    bodies: Messages.map((message) => message.Body),
    bytes: Messages.map((message) => [...(message.MessageAttributes?.bytes.BinaryValue ?? [])]),
    failed: [sent.Failed, deleted.Failed],
  };
}

/**
 * Describes the error for a queue that does not exist.
 * @param {string} QueueName
 */
async function missingQueue(QueueName) {
  try {
    return await sqs.send(new GetQueueUrlCommand({ QueueName }));
  } catch (error) {
    if (!(error instanceof QueueDoesNotExist)) throw error;
    return { name: error.name, status: error.$metadata.httpStatusCode };
  }
}

/**
 * Runs sqs-consumer, with a handler that throws on "poison", until a poll finds nothing. Lists every attempt.
 * @param {string} queueUrl
 * @returns {Promise<(string | undefined)[]>}
 */
function consume(queueUrl) {
  /** @type {(string | undefined)[]} */
  const attempts = [];
  const consumer = Consumer.create({
    sqs,
    queueUrl,
    waitTimeSeconds: 1,
    terminateVisibilityTimeout: true,
    async handleMessage(message) {
      attempts.push(message.Body);
      if (message.Body === "poison") throw new Error("cannot handle this message");
      return message;
    },
  });
  return new Promise((resolve, reject) => {
    consumer.on("error", reject);
    consumer.on("empty", () => {
      consumer.stop();
      resolve(attempts);
    });
    consumer.start();
  });
}

/** @type {Record<string, (first: string, ...rest: string[]) => Promise<unknown>>} */
const scenarios = { roundTrip, missingQueue, consume };
const [scenario, first, ...rest] = process.argv.slice(2);
process.stdout.write(JSON.stringify(await scenarios[scenario](first, ...rest)));
sqs.destroy();
