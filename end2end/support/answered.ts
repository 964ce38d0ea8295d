import { during, turn } from "./data";

export const stockTool = { name: "findStock", description: "Counts an item", parameters: { type: "object", properties: {} } };

/** A turn of an outside sender, with one model call. `at` is its place in time. */
export function answered(id: string, question: string, answer: string, at = 0, root: object = {}) {
  const messages = [
    { role: "system", content: "You sell lamps." },
    { role: "user", content: question },
  ];
  const call = { kind: "llm", name: "chat", model: "gpt-4o-mini", input: { messages, tools: [stockTool] } };
  const times = during(at, at + 1);
  return turn(
    id,
    { input: question, output: answer, project: "shop", ...times, ...root },
    { ...call, output: { role: "assistant", content: answer }, ...times },
  );
}

/** Newest first: `price`, `colour`, `size`. */
export const questions = [
  ...answered("size", "How tall is it?", "Half a metre.", 0),
  ...answered("colour", "Is it red?", "It is green.", 10),
  ...answered("price", "What does it cost?", "Forty dollars.", 20),
];
