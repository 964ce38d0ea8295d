// A wrapper that shows a tool's calls, and answers them from the recording in a replay.

import { Arguments } from "./arguments.js";
import { Card } from "./card.js";
import { configuredServer } from "./client.js";
import { callThroughProxy } from "./proxy.js";
import { type ToolOptions, wrapper } from "./wrap.js";

/** Shows each call as a card with its input and its output or error. In a replay, gives the recorded result instead. */
export const tool = wrapper<ToolOptions>("tool", ({ name, options, values, invoke }) => {
  const input = new Arguments(values, options.hide).shown();
  const work = () => invoke(values);
  const proxy = process.env.AGENT_STEPS_PROXY;
  if (proxy) return callThroughProxy(proxy, name, input, work);
  const card = new Card(configuredServer(options, "ingest"), name, options.conversationId);
  return card.run(work, { input, started_at: new Date().toISOString() });
});
