// Answers CloudFormation for a custom resource. Its names are those of the module that AWS gives to inline code.
"use strict";

exports.SUCCESS = "SUCCESS";
exports.FAILED = "FAILED";

/**
 * @param {Record<string, string>} event
 * @param {{ logStreamName: string, done?: () => void }} context
 * @param {string} status
 * @param {unknown} [data]
 * @param {string} [physicalResourceId]
 * @param {boolean} [noEcho]
 */
exports.send = async function send(event, context, status, data, physicalResourceId, noEcho) {
  const { StackId, RequestId, LogicalResourceId } = event;
  const body = JSON.stringify({
    StackId,
    RequestId,
    LogicalResourceId,
    Status: status,
    Reason: `The log stream ${context.logStreamName} has the details.`,
    PhysicalResourceId: physicalResourceId || context.logStreamName,
    NoEcho: noEcho || false,
    Data: data,
  });
  await fetch(event.ResponseURL, { method: "PUT", body }).catch((error) =>
    console.log(`CloudFormation could not be answered: ${error}`),
  );
  context.done?.();
};
