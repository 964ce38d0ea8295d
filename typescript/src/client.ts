// HTTP to the server.

import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";

import { messageOf } from "./errors.js";
import { untraced } from "./opentelemetry.js";

const DEFAULT_URL = "http://127.0.0.1:4318";
const TIMEOUT_MS = 10_000;
const MAX_RETRY_AFTER_MS = 30_000;
const BUSY = [408, 429, 502, 503, 504];

export interface ServerOptions {
  /** Otherwise `AGENT_STEPS_URL`, then `http://127.0.0.1:4318`. */
  url?: string;
  /** Otherwise `AGENT_STEPS_INGEST_TOKEN`, then `AGENT_STEPS_TOKEN`. `approval` uses only the second. */
  token?: string;
}

export interface Server {
  url: string;
  token: string;
}

/** Sending the same request again would fail again. */
export class Refused extends Error {}

/** The request may succeed later. */
export class Unavailable extends Error {}

/** The server is there and asks for patience. */
export class Busy extends Unavailable {
  readonly retryAfterMs: number;

  constructor(message: string, retryAfter: string | undefined) {
    super(message);
    this.retryAfterMs = Math.min((Number(retryAfter) || 0) * 1000, MAX_RETRY_AFTER_MS);
  }
}

export function configuredServer(options: ServerOptions, access: "ingest" | "full"): Server {
  const { AGENT_STEPS_URL, AGENT_STEPS_INGEST_TOKEN, AGENT_STEPS_TOKEN } = process.env;
  const url = options.url || AGENT_STEPS_URL || DEFAULT_URL;
  const ingestToken = access === "ingest" ? AGENT_STEPS_INGEST_TOKEN : undefined;
  const token = options.token || ingestToken || AGENT_STEPS_TOKEN || "";
  return { url: url.trim().replace(/\/+$/, ""), token: token.trim() };
}

interface Request {
  /** JSON to POST. Without it, the request is a GET. */
  body?: string;
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** Gives the body of a 2xx answer, or throws `Refused` or `Unavailable`. */
export async function request(server: Server, path: string, options: Request): Promise<string> {
  const address = server.url + path;
  if (!/^https?:\/\//.test(address) || !URL.canParse(address)) {
    throw new Refused(`"${server.url}" is not a server address; write it like ${DEFAULT_URL}`);
  }
  if (!/^[ -~]*$/.test(server.token)) throw new Refused("the token must be printable ASCII");

  let response: http.IncomingMessage;
  let answer: string;
  try {
    response = await untraced(() => send(address, server.token, options));
    answer = await text(response);
  } catch (cause) {
    throw new Unavailable(`cannot reach ${server.url} (${messageOf(cause)}); is agent-steps running there?`, { cause });
  }
  const status = response.statusCode ?? 0;
  if (status >= 200 && status < 300) return answer;
  const message = `${server.url} answered ${status} ${answer.slice(0, 300).replace(/\p{C}/gu, "")}`.trim();
  throw BUSY.includes(status) ? new Busy(message, response.headers["retry-after"]) : new Refused(message);
}

function send(address: string, token: string, options: Request): Promise<http.IncomingMessage> {
  const { body, signal, timeoutMs = TIMEOUT_MS } = options;
  const headers: http.OutgoingHttpHeaders = {};
  if (body !== undefined) headers["Content-Type"] = "application/json";
  if (token) headers.Authorization = `Bearer ${token}`;
  const transport = address.startsWith("https:") ? https : http;
  // Not fetch or the global agent, which a program may have pointed at an HTTP proxy.
  const agent = new transport.Agent();
  const method = body === undefined ? "GET" : "POST";
  return new Promise((resolve, reject) => {
    const outgoing = transport.request(address, { method, headers, agent, signal, timeout: timeoutMs }, resolve);
    outgoing.on("timeout", () => outgoing.destroy(new Error("timed out")));
    outgoing.on("error", reject);
    outgoing.end(body);
  });
}
