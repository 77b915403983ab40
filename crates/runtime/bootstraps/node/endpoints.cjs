// Sends a request to this server if it is addressed to AWS but signed with a key from here. The SDK for SQS prefers the
// host of a queue's URL to `AWS_ENDPOINT_URL`, and older SDKs don't read that variable.
//
// The answer for a custom resource comes here too. CDK's handlers send it by HTTPS to port 443, whatever its URL says.
"use strict";

let hasRedirected = false;

const AWS_HOST = /\.(amazonaws\.com(\.cn)?|api\.aws)$/;
// All tokens of this server start alike, and none of AWS's starts so.
const TOKEN_START = String(process.env.AWS_SESSION_TOKEN).slice(0, 3);
const ANSWERS = "/_yukue/responses/";
const TOKEN_HEADER = "x-amz-security-token";

/**
 * @param {string} host
 * @param {() => unknown} token
 */
function belongsHere(host, token) {
  return (
    AWS_HOST.test(host) && String(token()).startsWith(TOKEN_START) && process.env.AWS_ENDPOINT_URL?.startsWith("http:")
  );
}

function redirectAgents() {
  if (hasRedirected) return;
  hasRedirected = true;
  const { Agent } = require("node:http");
  const { addRequest } = Object(Agent.prototype);
  const plain = new Agent();
  /**
   * Every request goes through this method of its agent. It keeps its `Host` header, which is signed.
   * @param {import("node:http").ClientRequest} request
   * @param {import("node:http").RequestOptions} options
   * @param {unknown[]} rest
   */
  Object(Agent.prototype).addRequest = function (request, options, ...rest) {
    if (!request.path.startsWith(ANSWERS) && !belongsHere(request.host, () => request.getHeader(TOKEN_HEADER)))
      return addRequest.call(this, request, options, ...rest);
    const { hostname, port } = new URL(String(process.env.AWS_ENDPOINT_URL));
    return addRequest.call(plain, Object.assign(request, { agent: plain }), {
      host: hostname.replace(/^\[|\]$/g, ""),
      port: port || 80,
    });
  };
}

/**
 * Makes a request through an agent, since `fetch` can't send another `Host` than the one it connects to.
 * @param {Request} request
 */
async function fetchThroughAgent(request) {
  redirectAgents();
  const { url, method, signal } = request;
  const options = { method, signal, headers: Object.fromEntries(request.headers) };
  const body = Buffer.from(await request.arrayBuffer());
  /** @type {import("node:http").IncomingMessage} */
  const reply = await new Promise((resolve, reject) => {
    require("node:http")
      .request(url.replace(/^https/, "http"), options, resolve)
      .on("error", reject)
      .end(body);
  });
  const content = await require("node:stream/consumers").arrayBuffer(reply);
  const headers = Object.entries(reply.headers).map(([name, value]) => [name, String(value)]);
  return new Response(content.byteLength > 0 ? content : null, {
    status: reply.statusCode,
    headers: Object.fromEntries(headers),
  });
}

function redirectFetch() {
  const original = globalThis.fetch;
  if (!original) return;
  globalThis.fetch = async function fetch(target, options) {
    const given = target instanceof Request ? target : undefined;
    const url = given?.url ?? String(target);
    const token = () => new Headers(options?.headers ?? given?.headers).get(TOKEN_HEADER);
    const isOurs = /^https?:/.test(url) && belongsHere(new URL(url).hostname, token);
    return isOurs ? fetchThroughAgent(new Request(target, options)) : original(target, options);
  };
}

/** Loading `http` would add to every start, so the agents are redirected only once some code may reach them. */
function keepCallsHere() {
  const Module = Object(module.constructor);
  const [load, compile] = [Module._load, Module.prototype._compile];
  Module._load = function (/** @type {string} */ name, /** @type {unknown[]} */ ...rest) {
    if (/^(node:)?_?http/.test(name)) redirectAgents();
    return load.call(this, name, ...rest);
  };
  // These two load a module without `require`.
  Module.prototype._compile = function (/** @type {string} */ source, /** @type {unknown[]} */ ...rest) {
    if (!hasRedirected && /\b(import|getBuiltinModule)\b/.test(source)) redirectAgents();
    return compile.call(this, source, ...rest);
  };
  redirectFetch();
}

module.exports = { keepCallsHere, redirectAgents };
