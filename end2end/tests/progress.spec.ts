import { expect, test } from "../support/fixtures";
import { RawAnswer } from "../support/model";

const lookupScript = `
const fs = require("node:fs");
console.error("the cache is cold");
const answer = () => console.log(JSON.stringify({ result: "At the depot", cost_usd: 0.25 }));
const wait = () => (fs.readFileSync("gate", "utf8") === "open" ? answer() : setTimeout(wait, 20));
wait();
`;

const config = `
[agents.helper]
model = "openai:gpt-4o"
instructions = "You help with orders."
tools = ["lookupOrder", "askBilling"]

[agents.billing]
model = "openai:gpt-4o"

[tools.lookupOrder]
command = [${JSON.stringify(process.execPath)}, "lookup.cjs"]

[tools.askBilling]
agent = "billing"
`;

const lookupOrder = { tool: "lookupOrder", arguments: {} };

test.use({ serverOptions: { files: { "agent-steps.toml": config, "lookup.cjs": lookupScript, gate: "open" } } });
test.beforeEach(async ({ app }) => {
  await app.open();
  await app.select("Agent").selectOption("helper");
});

test("the chat says which tool is in use, and what it waits for", async ({ app, model, server }) => {
  server.write("gate", "shut");
  model.script(lookupOrder);
  const silent = model.hold();
  await app.send("Where is it?");
  await expect(app.progress).toHaveText("Using lookupOrder");
  await app.reload();
  await expect(app.progress).toHaveText("Using lookupOrder");
  server.write("gate", "open");
  await expect(app.progress).toHaveText(/^Waiting for gpt-4o to answer, \d+s so far$/);
  silent.end("At the depot.");
  await expect(app.progress).toBeHidden();
  // The line goes with the answer's first word, while the conversation is still busy.
  await expect(app.turns).toHaveAttribute("data-status", "ok");

  model.script(new RawAnswer(429, { "retry-after": "20" }, '{"error": {"message": "Slow down"}}'));
  await app.send("And now?");
  await expect(app.progress).toHaveText(/^Waiting to ask the model again\..*Slow down.*Trying again in 20/);
});

test("the debug level adds to the cards, and a tool's standard error is in its details", async ({ app, model }) => {
  const lastCall = app.cards("llm").last().locator(".verbose");
  model.script(lookupOrder, "It is at the depot.");
  await app.select("Debug level").selectOption("1");
  await app.ask("Where is it?");
  await expect(app.cards("tool").locator(".verbose")).toContainText("the cache is cold");
  await expect(lastCall).toHaveText(/At the depot.*reply.*It is at the depot\./s);
  await expect(lastCall).not.toContainText("You help with orders.");
  await app.select("Debug level").selectOption("2");
  await app.reload();
  await expect(app.select("Debug level")).toHaveValue("2");
  await expect(lastCall).toHaveText(/You help with orders\..*Where is it\?.*tools.*askBilling/s);
  await app.select("Debug level").selectOption("0");
  await expect(app.steps.locator(".verbose")).toHaveCount(0);

  await app.inspect("tool");
  await expect(app.details).toContainText(/Standard error.*the cache is cold/s);
});

test("a tool's own cost is on its card, in the execution stats and in the conversation's total", async ({ app, model, page }) => {
  const total = page.locator(".conversation-total");
  model.script(lookupOrder, "At the depot.", lookupOrder, "Still there.");
  await app.ask("Where is it?");
  await expect(app.cards("tool")).toContainText("$0.2500");
  await expect(total).toContainText(/1 turn · .*\$0\.2509/);
  await app.button("Execution stats").click();
  const byTool = page.getByRole("table", { name: "By tool" });
  await expect(byTool.getByRole("row").last()).toHaveText(/lookupOrder.*\$0\.2500/);
  await expect(app.steps.locator(".sheet .facts")).toBeInViewport();
  await app.link("lookupOrder", app.steps).last().click();
  await expect(app.details).toContainText("$0.2500");

  await app.ask("And now?");
  await expect(total).toContainText(/2 turns · .*\$0\.5018/);
  await app.link("Conversation stats").click();
  await expect(app.region("Conversation stats")).toContainText("$0.5018");
});

test("an agent that is used as a tool shows its steps under the call, and stays out of the chat", async ({ app, model }) => {
  model.script({ tool: "askBilling", arguments: { task: "Is it paid?" } });
  const billing = model.hold();
  model.script("You have paid.");
  await app.send("Did I pay?");
  await expect(app.progress).toContainText("billing is working");
  billing.end("Paid in full.");
  await expect(app.answers).toHaveText(["You have paid."]);
  await expect(app.cards("tool").locator("[data-kind=agent]")).toContainText(/billing.*Paid in full\./s);
});

test("a scheduled trigger's turn appears by itself", async ({ app, model, server }) => {
  const trigger = '[triggers.report]\nschedule = "*/2 * * * * *"\nagent = "helper"\nprompt = "Write the report."\n';
  model.rule = () => "All is well.";
  server.write("agent-steps.toml", config + trigger);
  await app.button("Trigger").click();
  await expect(app.chat).toContainText("It also fires on the schedule */2 * * * * *, in UTC.");
  await app.button("History").click();
  await app.link("Follow whichever is newest").click();
  await expect(app.cards("trigger")).toContainText("report");
  await expect(app.answers).toHaveText(["All is well."]);
});

test("a model's address that serves a web page is named", async ({ app, model }) => {
  model.rule = () => new RawAnswer(200, { "content-type": "text/html" }, "<!doctype html><title>Welcome</title>");
  await app.ask("Hi");
  await expect(app.chat.locator(".failed")).toContainText("web page");
});
