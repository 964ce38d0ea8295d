// Giving a turn or one of its steps a score.

import { currentPosition } from "./card.js";
import { configuredServer, request, type ServerOptions } from "./client.js";
import { messageOf, ScoreError } from "./errors.js";

export interface ScoreOptions extends ServerOptions {
  name: string;
  /** A boolean is stored as 1 or 0. Without a value, the score is a note. */
  value?: number | string | boolean;
  comment?: string;
  /** An author's later value replaces their earlier one of that name. */
  author?: string;
  /** By default, the turn of the running step. */
  turnId?: string;
  /** By default the running step, or none if `turnId` is given. */
  spanId?: string;
  /** Scores the turn, and not one of its steps. */
  wholeTurn?: boolean;
}

/** Stores a number, a text or a note about a turn or a step. Throws `ScoreError` if that fails. */
export async function score(options: ScoreOptions): Promise<void> {
  const { name, value, comment, author } = options;
  const place = options.turnId === undefined ? currentPosition() : { turnId: options.turnId };
  if (!place) throw new ScoreError(`the score "${name}" needs a turnId, since no span or wrapped tool is running`);
  if (!place.turnId) throw new ScoreError(`the score "${name}" has an empty turnId`);
  // JSON would write it as null, which makes the score a note.
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new ScoreError(`the score "${name}" is ${value}, which is not a finite number`);
  }

  const spanId = options.wholeTurn ? undefined : (options.spanId ?? place.parentId);
  const body = JSON.stringify({ name, value, comment, author, span_id: spanId });
  const path = `/api/v1/turns/${encodeURIComponent(place.turnId)}/scores`;
  try {
    await request(configuredServer(options, "ingest"), path, { body });
  } catch (cause) {
    throw new ScoreError(`the score "${name}" was not stored: ${messageOf(cause)}`, { cause });
  }
}
