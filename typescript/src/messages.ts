// What the program's thread tells the sender's thread.

/** The newest state of a span, which replaces any that is not sent yet. */
export interface Update {
  format: "native" | "otlp";
  turnId: string;
  spanId: string;
  /** The turn gets heartbeats while any of its spans is open. */
  isOpen: boolean;
  /** One item of the format's list: a native span, or OTLP's resource spans. */
  json: string;
}

export type Message =
  | { type: "update"; update: Update }
  // The program dropped this span without ending it.
  | { type: "forget"; turnId: string; spanId: string }
  // Shared memory, since a program that is exiting can wait for that but can no longer get a message.
  | { type: "flush"; done: Int32Array };
