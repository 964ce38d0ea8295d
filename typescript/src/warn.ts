// Saying that steps may be missing, without filling the program's output.

import { writeSync } from "node:fs";

import { messageOf } from "./errors.js";

const INTERVAL_MS = 300_000;
const STDERR = 2;

let quietUntil = 0;

export function warn(problem: unknown): void {
  if (performance.now() < quietUntil) return;
  quietUntil = performance.now() + INTERVAL_MS;
  try {
    // A worker's console writes through the main thread, which no longer listens at exit.
    writeSync(STDERR, `agent-steps may miss steps: ${messageOf(problem)}\n`);
  } catch {
    // Standard error is closed or full, and the program must not fail for that.
  }
}

/** Turns any failure into a warning. */
export function shielded(work: () => void): void {
  try {
    work();
  } catch (error) {
    warn(error);
  }
}
