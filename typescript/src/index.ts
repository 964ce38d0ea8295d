// Show a Node agent's steps in agent-steps while they run, replay its tools, and hold them for approval.

export { approval, type ApprovalOptions } from "./approval.js";
export type { ServerOptions } from "./client.js";
export { RecordedError, Rejected, ScoreError } from "./errors.js";
export { LiveSpanProcessor } from "./processor.js";
export { score, type ScoreOptions } from "./score.js";
export { tool } from "./tool.js";
export type { ToolOptions } from "./wrap.js";
