// Powertools catches each record's error and logs none, so only this can tell why a message failed. A bundle hides its
// classes, so they are looked for in memory: at the start if the code shows them, and else when a batch first has
// failures.
"use strict";

const { describe } = require("./log.cjs");

const state = { hasLooked: false };
/**
 * This has the error of each record that a batch processor has seen fail in this invocation.
 * @type {object[]}
 */
const itemErrors = [];

/**
 * Returns every object in memory that inherits from this one.
 * @param {object} prototype
 * @returns {Promise<any[]>}
 */
async function heirsOf(prototype) {
  const session = new (require("node:inspector/promises").Session)();
  const shared = { prototype, heirs: [] };
  Object.defineProperty(globalThis, "yukueQuery", { value: shared, configurable: true });
  try {
    session.connect();
    const { result } = await session.post("Runtime.evaluate", { expression: "yukueQuery.prototype" });
    const { objects } = await session.post("Runtime.queryObjects", { prototypeObjectId: String(result.objectId) });
    const functionDeclaration = "function () { yukueQuery.heirs = this; }";
    await session.post("Runtime.callFunctionOn", { objectId: objects.objectId, functionDeclaration });
    return shared.heirs;
  } finally {
    session.disconnect();
    Reflect.deleteProperty(globalThis, "yukueQuery");
  }
}

async function patchProcessors() {
  const add = (/** @type {any} */ record, /** @type {unknown} */ error) =>
    itemErrors.push({
      itemIdentifier: record?.messageId ?? record?.kinesis?.sequenceNumber ?? record?.dynamodb?.SequenceNumber,
      ...describe(error),
    });
  for (const candidate of await heirsOf(Function.prototype)) {
    const prototype = Object.getOwnPropertyDescriptor(candidate, "prototype")?.value;
    if (!prototype || !["failureHandler", "successHandler", "register"].every((it) => Object.hasOwn(prototype, it)))
      continue;
    state.hasLooked = true;
    const { failureHandler } = prototype;
    prototype.failureHandler = function (/** @type {unknown} */ record, /** @type {unknown} */ error) {
      add(record, error);
      return failureHandler.call(this, record, error);
    };
    for (const processor of (await heirsOf(prototype)).filter((it) => !Object.hasOwn(it, "constructor"))) {
      processor.failureMessages.forEach((/** @type {unknown} */ record, /** @type {number} */ at) =>
        add(record, processor.errors[at]),
      );
    }
  }
}

/** Whatever is in memory, the handler must run as it would on AWS. */
function watchBatchProcessors() {
  return patchProcessors().catch(() => {});
}

function takeItemErrors() {
  return itemErrors.length > 0 ? JSON.stringify(itemErrors.splice(0)) : "";
}

module.exports = { state, takeItemErrors, watchBatchProcessors };
