import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

interface ChatRequest {
  model: string;
  stream?: boolean;
  messages: { role: string; content: string | null }[];
}

/** A reply that the test writes piece by piece, so that it decides how long the run lasts. */
export class HeldReply {
  private controller!: ReadableStreamDefaultController<object>;
  readonly deltas = new ReadableStream<object>({ start: (controller) => void (this.controller = controller) });

  think(text: string) {
    this.controller.enqueue({ reasoning_content: text });
  }

  write(text: string) {
    this.controller.enqueue({ content: text });
  }

  end(text: string) {
    this.write(text);
    this.controller.close();
  }
}

interface Call {
  tool: string;
  arguments: object;
}

/** An answer that is no reply of a model, such as a rate limit or a web page. */
export class RawAnswer {
  constructor(
    readonly status: number,
    readonly headers: Record<string, string>,
    readonly body: string,
  ) {}
}

/** A list is one reply with parallel calls. */
type Reply = string | HeldReply | RawAnswer | Call | Call[];

const usage = { prompt_tokens: 100, completion_tokens: 20, total_tokens: 120 };

/** An OpenAI-compatible server that gives scripted replies in order. */
export class Model {
  readonly requests: ChatRequest[] = [];
  /** Answers ahead of the script, where it gives a reply. */
  rule: (request: ChatRequest) => Reply | undefined = () => undefined;
  private readonly replies: Reply[] = [];
  private readonly server = createServer((request, response) => void this.answer(request, response));

  async start() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
  }

  close() {
    this.server.close().closeAllConnections();
  }

  get env() {
    const { port } = this.server.address() as AddressInfo;
    return { OPENAI_BASE_URL: `http://127.0.0.1:${port}/v1`, OPENAI_API_KEY: "unused" };
  }

  script(...replies: Reply[]) {
    this.replies.push(...replies);
  }

  hold() {
    const reply = new HeldReply();
    this.script(reply);
    return reply;
  }

  private async answer(request: IncomingMessage, response: ServerResponse) {
    const body = (await json(request)) as ChatRequest;
    const id = `call-${this.requests.push(body)}`;
    const reply = this.rule(body) ?? this.replies.shift();
    if (reply === undefined) return response.writeHead(400).end('{"error": {"message": "the script has ended"}}');
    if (reply instanceof RawAnswer) return response.writeHead(reply.status, reply.headers).end(reply.body);

    const calls = typeof reply === "string" || reply instanceof HeldReply ? [] : [reply].flat();
    const tool_calls = calls.map((call, index) => ({
      index,
      id: `${id}-${index}`,
      type: "function",
      function: { name: call.tool, arguments: JSON.stringify(call.arguments) },
    }));
    const message = calls.length ? { role: "assistant", tool_calls } : { role: "assistant", content: reply };
    const finish_reason = calls.length ? "tool_calls" : "stop";
    const head = { id, created: 1, model: body.model };
    if (!body.stream && !(reply instanceof HeldReply)) {
      const whole = { ...head, object: "chat.completion", choices: [{ index: 0, message, finish_reason }], usage };
      return response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(whole));
    }

    const send = (choice: object, rest = {}) =>
      response.write(`data: ${JSON.stringify({ ...head, choices: [{ index: 0, ...choice }], ...rest })}\n\n`);
    response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
    if (reply instanceof HeldReply) for await (const delta of reply.deltas) send({ delta });
    else send({ delta: message });
    send({ delta: {}, finish_reason }, { usage });
    response.end("data: [DONE]\n\n");
  }
}
