import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import path from "node:path";
import { turn } from "../support/data";
import { expect, test } from "../support/fixtures";
import { cleanEnv, repository } from "../support/server";

const sample = (name: string) => path.join(repository, "tests/fixtures/formats", name);

test("a Pydantic AI program's tool is seen running before it returns", async ({ app, model, server }) => {
  test.slow();
  await app.open("/connect");
  await app.button("Pydantic AI").click();
  const snippet = app.region("Snippets").locator("pre");
  await expect(snippet).toContainText(`LiveSpanProcessor("${server.url}")`);
  const wait = '    import os, time\n    while not os.path.exists("release"): time.sleep(0.02)\n';
  server.write("main.py", (await snippet.innerText()).replace(/^ {4}return /m, `${wait}$&`));
  await app.link("Watch the newest").click();
  await expect(app.chat).toContainText("Waiting for a turn");

  model.script({ tool: "lookup_order", arguments: { order_id: "123" } }, "Shipped.");
  const program = spawn(path.join(repository, ".venv/bin/python"), ["main.py"], {
    cwd: server.directory,
    env: { ...cleanEnv, ...model.env, PYTHONPATH: path.join(repository, "python/src") },
    stdio: ["ignore", "ignore", "inherit"],
  });
  try {
    const tool = app.cards("tool");
    await expect(tool).toHaveAttribute("data-status", "running", { timeout: 90_000 });
    await expect(tool).toContainText("lookup_order");
    server.write("release", "");
    await expect(tool).toContainText("Order 123 has shipped.");
    await expect(app.turns).toHaveAttribute("data-status", "ok");
    await expect(app.answers).toHaveText("Shipped.");
    await expect(app.chat.locator(".question")).toHaveText("Where is order 123?");
  } finally {
    program.kill("SIGKILL");
  }
});

test("Chat follows whichever conversation is newest, read-only", async ({ app, server }) => {
  await server.send(...turn("first", { output: "One" }));
  await app.open("/?follow=newest");
  await expect(app.answers).toHaveText(["One"]);
  await server.send(...turn("second", { output: "Two", conversation_id: "c2" }, {}));
  await expect(app.answers).toHaveText(["Two"]);
  await expect(app.chat).toContainText("you cannot write in it");
  await expect(app.message).toBeHidden();
  await app.inspect("tool");
  await app.button("Edit result and fork").click();
  await expect(app.details).toContainText("no model call with its messages");
  await app.button("New").click();
  await expect(app.message).toBeEditable();
});

test("Connect shows what arrives, and why a request was refused", async ({ app, server }) => {
  const arrivals = app.region("Arrivals");
  await app.open("/connect");
  await expect(arrivals).toContainText("Waiting for the first span");
  await fetch(`${server.url}/v1/traces`, { method: "POST", headers: { "content-type": "application/json" }, body: "{" });
  await expect(arrivals).toContainText(/A request was refused.*JSON/s);
  await server.send(...turn("t1", { project: "shop" }, {}));
  await expect(arrivals).toContainText("Received 2 spans from shop");
  await app.link("Open", arrivals).click();
  await expect(app.cards("tool")).toBeVisible();
});

test("a file is imported once, and an unknown one gets the list of formats", async ({ app, page }) => {
  const [field, latest] = [page.getByLabel("Import files"), app.region("Import").getByRole("listitem").first()];
  await app.open("/connect");
  await field.setInputFiles({ name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("Buy milk") });
  await expect(latest.getByRole("alert")).toContainText(/OTLP.*Agno/s);
  await field.setInputFiles(sample("otlp/pydantic-ai.pb"));
  await expect(latest).toContainText(/1 turn, (\d+) spans, \1 new/);
  await field.setInputFiles(sample("otlp/pydantic-ai.pb"));
  await expect(latest).toContainText(", 0 new");
  await app.link("Open", latest).click();
  await expect(app.cards("tool").first()).toBeVisible();
});

test("a file can be dropped on any page", async ({ app, page }) => {
  await app.open();
  await app.chat.evaluate(
    (target, text) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([text], "run.jsonl"));
      target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    },
    readFileSync(sample("agno/agent_tool.jsonl"), "utf8"),
  );
  await expect(page).toHaveURL("/connect");
  await expect(app.region("Import")).toContainText(/run\.jsonl.*1 turn/s);
});

test("Raw spans shows the plumbing that was folded away", async ({ app, page, server }) => {
  await server.send(...turn("t1", {}, { kind: "other", name: "RunnableSequence", folded: true }, {}));
  await app.open("/?conversation=c1");
  await expect(app.cards("tool")).toBeVisible();
  await expect(app.steps).not.toContainText("RunnableSequence");
  await page.getByLabel("Raw spans").check();
  await expect(app.steps).toContainText("RunnableSequence");
});

test("a member shows what its steps cost, and its answer if it has no steps", async ({ app, server }) => {
  const call = { kind: "llm", parent_id: "s0", usage: { input_tokens: 100, output_tokens: 7 }, cost_usd: 0.25 };
  await server.send(...turn("t1", {}, { kind: "agent" }, call, call, { kind: "agent", output: "Three leads" }));
  await app.open("/?conversation=c1");
  await expect(app.cards("agent").first().locator(".spend").first()).toHaveText(/200.*14.*\$0\.5000/);
  await expect(app.cards("agent").last()).toContainText("Three leads");
});

test("outside traffic does not push a chat out of History", async ({ app, page, server }) => {
  await server.api("conversations/mine/messages?wait=true", { text: "Thanks" });
  await server.send(...Array.from({ length: 60 }, (_, at) => turn(`t${at}`, { conversation_id: `c${at}` })).flat());
  await app.open();
  await app.button("History").click();
  await expect(page.getByRole("link", { name: /^Thanks/ })).toBeVisible();
});

test("an OpenTelemetry exception's stack trace is in the step's details", async ({ app, page, server }) => {
  const stack = `Traceback (most recent call last):\n  File "rates.py", line 3, in <module>\nKeyError: 'CHF'`;
  const attributes = [{ key: "exception.stacktrace", value: { stringValue: stack } }];
  const times = { startTimeUnixNano: `${Date.now()}000000`, endTimeUnixNano: `${Date.now() + 5}000000` };
  const ids = { traceId: "a".repeat(32), spanId: "b".repeat(16) };
  const span = { ...ids, ...times, name: "convert", status: { code: 2 }, events: [{ name: "exception", attributes }] };
  await page.request.post(`${server.url}/v1/traces`, { data: { resourceSpans: [{ scopeSpans: [{ spans: [span] }] }] } });
  await app.open(`/traces?turn=${ids.traceId}&span=${ids.spanId}`);
  await expect(app.details.locator(".section", { hasText: "Stack trace" }).locator("pre")).toHaveText(stack);
});
