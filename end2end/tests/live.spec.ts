import { App } from "../support/app";
import { helperAgent, helperConfig, turn } from "../support/data";
import { expect, test } from "../support/fixtures";

test.use({ serverOptions: helperAgent() });

test("a step is seen running, and a reload in mid-run loses nothing", async ({ app, model }) => {
  const reply = model.hold();
  await app.open();
  await app.send("Hi");
  await expect(app.cards("llm")).toHaveAttribute("data-status", "running");
  await expect(app.cards("iteration")).toContainText("thinking...");
  reply.write("One, ");
  await expect(app.answers).toHaveText("One,");

  await app.reload();
  await expect(app.answers).toHaveText("One,");
  await expect(app.button("Stop")).toBeVisible();
  reply.write("two, ");
  await expect(app.answers).toHaveText("One, two,");
  reply.end("three.");
  await expect(app.turns).toHaveAttribute("data-status", "ok");
  await expect(app.answers).toHaveText("One, two, three.");
  await expect(app.steps.locator("[data-status=running]")).toHaveCount(0);
  expect(model.requests).toHaveLength(1);
});

test("a model's thinking streams into a card of its own, and stays out of the chat", async ({ app, model }) => {
  const thinking = app.cards("reasoning");
  const reply = model.hold();
  await app.open();
  await app.send("Hi");
  reply.think("A greeting, ");
  await expect(thinking).toContainText(/Thinking.*A greeting,/s);
  await expect(thinking).toHaveAttribute("data-status", "running");
  reply.think("so I greet back.");
  await expect(thinking).toContainText("A greeting, so I greet back.");
  reply.end("Hello.");
  await expect(app.turns).toHaveAttribute("data-status", "ok");
  await expect(thinking).toHaveAttribute("data-status", "ok");
  await expect(app.answers).toHaveText(["Hello."]);
});

test("two tabs show the same run, and either can stop it", async ({ app, context, model }) => {
  const other = new App(await context.newPage());
  for (const tab of [app, other]) await tab.open("/?conversation=c1");
  model.hold().write("So far");
  await app.send("Hi");
  for (const tab of [app, other]) await expect(tab.answers).toHaveText("So far");
  await other.button("Stop").click();
  for (const tab of [app, other]) await expect(tab.turns).toHaveAttribute("data-status", "cancelled");
});

test("with more than six tabs, each loads, sends and is current", async ({ context, model }) => {
  test.slow();
  const tabs: App[] = [];
  for (let count = 0; count < 8; count++) {
    const tab = new App(await context.newPage());
    await tab.open("/?conversation=c1");
    tabs.push(tab);
  }
  for (const [at, tab] of tabs.entries()) {
    model.script(`Answer ${at}`);
    await tab.page.bringToFront();
    await expect(tab.chat.locator(".totals")).toHaveCount(at);
    await tab.ask(`Question ${at}`);
  }
  await tabs[0].page.bringToFront();
  await expect(tabs[0].answers).toHaveText(tabs.map((_, at) => `Answer ${at}`));
});

test("the page heals after a restart, and says that the run was cut off", async ({ app, model, server }) => {
  model.hold().write("So far");
  await app.open();
  await app.send("Hi");
  await expect(app.answers).toHaveText("So far");
  await server.kill();
  await expect(app.connection).toHaveText("Reconnecting");
  await server.start();
  await expect(app.connection).toHaveText("Live");
  await expect(app.turns).toHaveAttribute("data-status", "incomplete");
  await expect(app.steps.locator(".timer.running")).toHaveCount(0);
  model.script("Back again");
  await app.ask("Still there?");
  await expect(app.answers.last()).toHaveText("Back again");
});

test("what happens while the connection is down arrives once, in order", async ({ app, dropper, model, page }) => {
  const reply = model.hold();
  await app.open(dropper.url);
  await app.send("Hi");
  reply.write("One, ");
  await expect(app.answers).toHaveText("One,");
  dropper.cut();
  await expect(page.getByRole("alert")).toContainText("The connection to the server is lost");
  reply.write("two, ");
  dropper.mend();
  await expect(app.answers).toHaveText("One, two,");
  await expect(page.getByRole("alert")).toBeHidden();
  reply.end("three.");
  await expect(app.turns).toHaveAttribute("data-status", "ok");
  await expect(app.answers).toHaveText("One, two, three.");
});

test("whole turns that were missed appear after a reconnect", async ({ app, dropper, server }) => {
  await app.open(`${dropper.url}/?conversation=c1`);
  await server.send(...turn("first", {}, { name: "seen" }));
  await expect(app.cards("tool")).toHaveCount(1);
  dropper.cut();
  await expect(app.connection).toHaveText("Reconnecting");
  await server.send(...turn("second", {}, { name: "missedA" }, { name: "missedB" }));
  dropper.mend();
  await expect(app.cards("tool")).toHaveText([/seen/, /missedA/, /missedB/]);
});

test("a silent sender's step goes stale, and recovers when it speaks", async ({ app, server }) => {
  const tool = app.cards("tool");
  await app.open("/?conversation=c1");
  await server.send(...turn("t1", { status: "running" }, { status: "running" }));
  await expect(tool.getByRole("img", { name: "stale" })).toBeVisible();
  await expect(tool).toHaveAttribute("data-status", "error");
  await expect(app.steps.locator(".timer.running")).toHaveCount(0);

  server.keepAlive("t1");
  await expect(tool).toHaveAttribute("data-status", "running");
  await server.send(...turn("t1", {}, {}));
  await expect(tool).toHaveAttribute("data-status", "ok");
  await expect(app.turns).toHaveAttribute("data-status", "ok");
  await expect(app.steps).not.toContainText("stale");
});

test("timers count from the server's clock when the browser's is off", async ({ app, model, page }) => {
  await page.addInitScript(() => {
    const now = Date.now;
    Date.now = () => now() + 3 * 3_600_000;
  });
  model.hold();
  await app.open();
  await app.send("Hi");
  const timer = app.cards("llm").locator(".timer");
  await expect(timer).toHaveText(/^\d{1,2}(\.\d+)?s$/);
  await expect(timer).not.toHaveText(await timer.innerText());
  await expect(timer).toHaveText(/^\d{1,2}(\.\d+)?s$/);
});

test("a broken configuration shows a banner until it is mended", async ({ app, model, page, server }) => {
  await app.open();
  server.write("agent-steps.toml", helperConfig().replace('["refund"]', '["refnud"]'));
  await expect(page.getByRole("alert")).toContainText(/The configuration has an error.*refnud/s);
  model.script("Still serving");
  await app.ask("Hi");
  await expect(app.answers).toHaveText("Still serving");
  server.write("agent-steps.toml", helperConfig());
  await expect(page.getByRole("alert")).toBeHidden();
});

test("moving between pages in mid-run loses nothing", async ({ app, model, page }) => {
  model.script({ tool: "refund", arguments: { amount: 5 } });
  const reply = model.hold();
  await app.open();
  await app.send("Hi");
  await app.inspect("tool");
  await app.link("Open conversation traces").click();
  await app.rows.click();
  for (const view of ["Waterfall", "Stats", "Audit log", "Cards"]) {
    reply.write("la ");
    await app.button(view).click();
  }
  await page.getByRole("searchbox", { name: "Search within the turn" }).fill("refund");
  for (const name of ["Insights", "Connect", "Traces"]) await app.link(name).click();
  await app.rows.click();
  await app.button("More").click();
  await app.link("Open in Chat").click();
  await expect(app.answers).toHaveText("la la la la");
  reply.end("end");
  await expect(app.turns).toHaveAttribute("data-status", "ok");
  await expect(app.answers).toHaveText("la la la la end");
});

test("a model's failure is named in the chat and on its card", async ({ app }) => {
  await app.open();
  await app.ask("Hi");
  await expect(app.turns).toHaveAttribute("data-status", "error");
  await expect(app.cards("iteration")).toContainText("errored");
  for (const place of [app.chat, app.cards("llm")]) await expect(place).toContainText("the script has ended");
});
