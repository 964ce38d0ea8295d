#!/usr/bin/env node
// The `agent-steps` command: runs the binary in this platform's package as if it had been started directly.

import { spawn, spawnSync } from "node:child_process";
import { accessSync, constants } from "node:fs";
import { createRequire } from "node:module";
import { constants as system } from "node:os";
import { isatty } from "node:tty";

interface Manifest {
  optionalDependencies?: Record<string, string>;
}

type Execve = (file: string, words: string[], env: NodeJS.ProcessEnv) => never;

const IS_WINDOWS = process.platform === "win32";
const SIGNALS: NodeJS.Signals[] = IS_WINDOWS
  ? ["SIGINT", "SIGBREAK"]
  : ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2"];

function fail(message: string): never {
  console.error(`agent-steps: ${message}`);
  process.exit(1);
}

function findBinary(): string {
  const require = createRequire(import.meta.url);
  const name = `agent-steps-${IS_WINDOWS ? "windows" : process.platform}-${process.arch}`;
  const version = (require("../package.json") as Manifest).optionalDependencies?.[name];
  if (!version) fail(`there is no binary for ${process.platform} on ${process.arch}. Build one with cargo.`);
  try {
    return require.resolve(`${name}/agent-steps${IS_WINDOWS ? ".exe" : ""}`);
  } catch {
    const musl = process.platform === "linux" ? " It needs glibc, so on Alpine build the binary with cargo." : "";
    fail(
      `the package ${name}, which holds the binary, is not installed.\n` +
        `Install agent-steps again without --omit=optional, or install ${name}-${version}.tgz beside it.${musl}`,
    );
  }
}

/**
 * Whether the binary got this signal too, as it does when a key is pressed in the terminal. It must not get it twice,
 * since a second Ctrl-C stops a server at once. Node does not say who sent a signal, so this goes by the terminal.
 */
function cameFromKeyboard(signal: NodeJS.Signals): boolean {
  if (IS_WINDOWS) return true;
  if (signal !== "SIGINT" && signal !== "SIGQUIT") return false;
  if (![0, 1, 2].some(isatty)) return false;
  const groups = spawnSync("ps", ["-o", "pgid=", "-o", "tpgid=", "-p", String(process.pid)], { encoding: "utf8" });
  if (groups.status !== 0) return true;
  const [own, foreground] = groups.stdout.trim().split(/\s+/);
  return own === foreground;
}

function runAsChild(binary: string, words: string[]): void {
  // Listening comes first, so that no signal ends this process and leaves the binary running.
  for (const signal of SIGNALS) {
    process.on(signal, () => {
      if (!cameFromKeyboard(signal)) child.kill(signal);
    });
  }
  const child = spawn(binary, words, { stdio: "inherit" });
  child.on("error", (error) => fail(`${binary} did not start: ${error.message}`));
  child.on("exit", (code, signal) => {
    if (!signal) process.exit(code ?? 1);
    // Ends by the same signal. The code, as a shell gives it, is for a signal that Node ignores.
    process.exitCode = 128 + system.signals[signal];
    process.removeAllListeners(signal);
    process.kill(process.pid, signal);
  });
}

const binary = findBinary();
const words = process.argv.slice(2);
try {
  accessSync(binary, constants.X_OK);
} catch {
  fail(`${binary} is not executable. Install agent-steps again.`);
}
// From 22.15, Node can give its process over to the binary, which leaves nothing to pass on.
const { execve } = process as { execve?: Execve };
if (execve && !IS_WINDOWS) execve(binary, [binary, ...words], process.env);
else runAsChild(binary, words);
