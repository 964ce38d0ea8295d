import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";

export const repository = path.resolve(import.meta.dirname, "../..");
const binary = path.resolve(process.env.AGENT_STEPS_BIN ?? path.join(repository, "target/debug/agent-steps"));

/** The developer's own settings and keys must not reach a test. */
export const cleanEnv = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(AGENT_STEPS|OPENAI|ANTHROPIC|OTEL)_/.test(name)),
);

export interface ServerOptions {
  /** Files for the working directory, such as `agent-steps.toml`. */
  files?: Record<string, string>;
  env?: Record<string, string>;
}

/** The real binary, on a free port, with a working directory and a store of its own. */
export class Server {
  url = "";
  log = "";
  private process?: ChildProcess;
  private readonly env: NodeJS.ProcessEnv;

  constructor(
    readonly directory: string,
    { files = {}, env = {} }: ServerOptions,
  ) {
    mkdirSync(directory, { recursive: true });
    for (const [name, text] of Object.entries(files)) this.write(name, text);
    // With a secret, the server leaves no key file in the user's home.
    const own = { AGENT_STEPS_DATA_DIR: path.join(directory, "data"), AGENT_STEPS_SECRET: "secret-for-the-tests" };
    this.env = { ...cleanEnv, ...own, ...env };
  }

  write(name: string, text: string) {
    writeFileSync(path.join(this.directory, name), text);
  }

  read(name: string) {
    return readFileSync(path.join(this.directory, name), "utf8");
  }

  /** A second start takes the same port, so that open pages can reconnect. */
  async start() {
    const port = this.url ? new URL(this.url).port : "0";
    const child = spawn(binary, ["--port", port], { cwd: this.directory, env: this.env });
    this.process = child;
    child.stderr.on("data", (chunk) => (this.log += String(chunk)));
    this.url = await new Promise<string>((resolve, reject) => {
      child.stdout.on("data", (chunk) => {
        const address = /http:\/\/[\d.]+:\d+/.exec(String(chunk));
        if (address) resolve(address[0]);
      });
      child.on("error", reject);
      child.on("exit", () => reject(new Error(`The server did not start:\n${this.log}`)));
    });
  }

  async kill() {
    const child = this.process;
    if (child?.pid === undefined || child.exitCode !== null || child.signalCode !== null) return;
    child.kill("SIGKILL");
    await once(child, "exit");
  }

  /** Runs another command of the binary in the server's directory. */
  async cli(...args: string[]) {
    const child = spawn(binary, args, { cwd: this.directory, env: this.env });
    let output = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += String(chunk)));
    await once(child, "close");
    return { code: child.exitCode, output };
  }

  /** GETs, or POSTs `body`. A string is sent as it is. */
  async api<T>(route: string, body?: object | string): Promise<T> {
    const token = this.env.AGENT_STEPS_TOKEN;
    const response = await fetch(`${this.url}/api/v1/${route}`, {
      method: body === undefined ? "GET" : "POST",
      headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
      body: typeof body === "object" ? JSON.stringify(body) : body,
    });
    if (!response.ok) throw new Error(`${route}: ${response.status} ${await response.text()}`);
    return (await response.json()) as T;
  }

  async send(...spans: object[]) {
    await this.api("spans", { spans });
  }

  /** Keeps a turn of native spans from going stale, until the server ends. */
  keepAlive(turnId: string) {
    const beat = () => void this.api("spans", { spans: [], heartbeats: [turnId] }).catch(() => undefined);
    const timer = setInterval(beat, 500);
    this.process?.once("exit", () => clearInterval(timer));
  }
}
