// The errors that a caller may get, and any error as text.

import { plain } from "./json.js";

/** The tool did not run: the call was rejected, or nobody could be asked. */
export class Rejected extends Error {
  override name = "Rejected";
  readonly reason: string;

  constructor(reason: string, options?: { cause?: unknown }) {
    super(reason, options);
    this.reason = reason;
  }
}

/** The tool did not run: this is a replay, and the recorded call failed with this text. */
export class RecordedError extends Error {
  override name = "RecordedError";
}

/** The score was not stored, or the server did not confirm it. */
export class ScoreError extends Error {
  override name = "ScoreError";
}

/** JavaScript can throw anything, so this takes anything. */
export function describe(error: unknown): string {
  const shown = plain(error);
  return typeof shown === "string" ? shown : JSON.stringify(shown);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : describe(error);
}
