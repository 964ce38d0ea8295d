import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

interface ChatRequest {
  stream?: boolean;
  messages: { role: string; content: string | null }[];
}

/** A reply that the test writes piece by piece, so that it decides how long the run lasts. */
export class HeldReply {
  private controller!: ReadableStreamDefaultController<string>;
  readonly pieces = new ReadableStream<string>({ start: (controller) => void (this.controller = controller) });

  write(text: string) {
    this.controller.enqueue(text);
  }

  end(text: string) {
    this.write(text);
    this.controller.close();
  }
}

type Reply = string | HeldReply | { tool: string; arguments: object };

const usage = { prompt_tokens: 100, completion_tokens: 20, total_tokens: 120 };

/** An OpenAI-compatible server that gives scripted replies in order. */
export class Model {
  readonly requests: ChatRequest[] = [];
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
    const reply = this.replies.shift();
    if (reply === undefined) return response.writeHead(400).end('{"error": {"message": "the script has ended"}}');

    const isCall = typeof reply === "object" && "tool" in reply;
    const call = isCall && { name: reply.tool, arguments: JSON.stringify(reply.arguments) };
    const message = call
      ? { role: "assistant", tool_calls: [{ index: 0, id, type: "function", function: call }] }
      : { role: "assistant", content: reply };
    const finish_reason = isCall ? "tool_calls" : "stop";
    const head = { id, created: 1, model: "gpt-4o-mini" };
    if (!body.stream) {
      const whole = { ...head, object: "chat.completion", choices: [{ index: 0, message, finish_reason }], usage };
      return response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(whole));
    }

    const send = (choice: object, rest = {}) =>
      response.write(`data: ${JSON.stringify({ ...head, choices: [{ index: 0, ...choice }], ...rest })}\n\n`);
    response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
    if (reply instanceof HeldReply) for await (const content of reply.pieces) send({ delta: { content } });
    else send({ delta: message });
    send({ delta: {}, finish_reason }, { usage });
    response.end("data: [DONE]\n\n");
  }
}
