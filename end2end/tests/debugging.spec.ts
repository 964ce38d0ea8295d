import path from "node:path";
import { App } from "../support/app";
import { helperAgent, refund } from "../support/data";
import { expect, test } from "../support/fixtures";

test.describe("a tool that needs approval", () => {
  test.use({ serverOptions: helperAgent(true) });

  test("is paused, edited, approved, forked, compared and kept as a test", async ({ app, model, page, server }) => {
    const tool = app.cards("tool");
    model.script(refund(50), "Refunded 10 dollars.", "The bank declined.");
    await app.open();
    await app.send("Refund my order");
    await expect(tool).toHaveAttribute("data-status", "paused");
    expect(server.read("runs.jsonl")).toBe("");

    await app.button("Edit arguments", tool).click();
    await tool.getByLabel("Arguments").fill('{"amount": "ten"}');
    await app.button("Approve", tool).click();
    await expect(tool.getByRole("alert")).toContainText("number");
    await tool.getByLabel("Arguments").fill('{"amount": 10}');
    await app.button("Approve", tool).click();
    await expect(app.turns).toHaveAttribute("data-status", "ok");
    await expect(app.answers).toHaveText("Refunded 10 dollars.");

    await app.inspect("tool");
    await expect(app.details).toContainText(/Arguments before the edit.*amount: 50/s);
    await app.button("Edit result and fork").click();
    await app.details.getByLabel("Result").fill('{"declined": true}');
    await app.button("Fork").click();
    await expect(app.answers).toHaveText("The bank declined.");
    await expect(tool).toContainText("reused");
    expect(model.requests).toHaveLength(3);
    expect(model.requests[2].messages.at(-1)?.content).toContain("declined");

    await app.link("Compare with the original").click();
    const divergence = app.region("Comparison").locator(".pair", { hasText: "First divergence" });
    await expect(divergence.locator("del").first()).toContainText("refunded");
    await expect(divergence.locator("ins").first()).toContainText("declined");

    await app.button("Close the comparison").click();
    await expect(app.cards("message")).toContainText("Refunded 10 dollars.");
    await expect(app.link("Open fork 1")).toBeVisible();
    await app.button("More").click();
    const download = page.waitForEvent("download");
    await app.button("Save turn as test").click();
    expect((await download).suggestedFilename()).toMatch(/\.toml$/);
    await (await download).saveAs(path.join(server.directory, "saved.toml"));
    await server.kill();

    model.script(refund(50), "Refunded 10 dollars.");
    const passed = await server.cli("test", "saved.toml");
    expect(passed.code, passed.output).toBe(0);

    model.script(refund(99), "Refunded 10 dollars.");
    const failed = await server.cli("test", "saved.toml");
    expect(failed.code, failed.output).toBe(1);
    expect(failed.output).toMatch(/- refund \{"amount":50\}\s+\+ refund \{"amount":99\}/);
    expect(server.read("runs.jsonl")).toBe('{"amount":10}\n');
    expect(model.requests).toHaveLength(7);
  });

  test("is rejected from the chat, with a reason that the model sees", async ({ app, model, server }) => {
    model.script(refund(50), "I will not.");
    await app.open();
    await app.send("Refund my order");
    await app.button("Reject", app.chat).click();
    await app.chat.getByLabel("Reason").fill("Too much money");
    await app.button("Reject", app.chat).click();
    await expect(app.answers).toHaveText("I will not.");
    expect(model.requests[1].messages.at(-1)?.content).toContain("Too much money");
    expect(server.read("runs.jsonl")).toBe("");
  });

  test("waits through a restart, and runs once when two tabs approve", async ({ app, context, model, server }) => {
    model.script(refund(5), "Done.");
    await app.open("/?conversation=c1");
    await app.send("Refund my order");
    await expect(app.turns).toHaveAttribute("data-status", "paused");
    await server.kill();
    await server.start();
    const tabs = [app, new App(await context.newPage())];
    await tabs[1].open("/?conversation=c1");

    // Neither decision reaches the server until both buttons are pressed.
    const held: (() => Promise<void>)[] = [];
    await context.route("**/ui/decide", (route) => void held.push(() => route.continue()));
    for (const tab of tabs) await tab.button("Approve", tab.steps).click();
    await expect.poll(() => held.length).toBe(2);
    await Promise.all(held.map((release) => release()));
    for (const tab of tabs) await expect(tab.answers).toHaveText("Done.");
    expect(server.read("runs.jsonl")).toBe('{"amount":5}\n');
  });
});

test.describe("any tool", () => {
  test.use({ serverOptions: helperAgent() });

  test("pauses at a breakpoint until that is removed", async ({ app, model, server }) => {
    model.script(refund(1), "One.", refund(2), "Two.", refund(3), "Three.");
    await app.open();
    await app.ask("First");
    await app.button("Breakpoint on refund").click();
    await expect(app.button("Breakpoint on refund")).toHaveAttribute("aria-pressed", "true");
    await app.send("Second");
    await expect(app.cards("tool").last()).toHaveAttribute("data-status", "paused");
    expect(server.read("runs.jsonl")).toBe('{"amount":1}\n');
    await app.button("Approve", app.steps).click();
    await expect(app.turns.last()).toHaveAttribute("data-status", "ok");
    await app.button("Remove the breakpoint on refund").click();
    await expect(app.button("Remove the breakpoint on refund")).toBeHidden();
    await app.ask("Third");
    await expect(app.answers).toHaveText(["One.", "Two.", "Three."]);
  });

  test("pauses before each call in step mode", async ({ app, model, page }) => {
    model.script(refund(1), refund(2), "Done.");
    await app.open();
    await page.getByLabel("Step mode").check();
    await app.send("Refund twice");
    for (const at of [0, 1]) await app.button("Approve", app.cards("tool").nth(at)).click();
    await expect(app.answers).toHaveText("Done.");
  });

  test("stays unrun when a model call is replayed with an edit", async ({ app, model, server }) => {
    model.script("Hello.", refund(7));
    await app.open();
    await app.ask("Hi");
    await app.inspect("llm");
    await app.openPlayground();
    await app.details.getByLabel("2. user").fill("Refund 7");
    await app.button("Run replay").click();
    await expect(app.details.getByRole("group", { name: "Original reply" })).toContainText("Hello.");
    await expect(app.details.getByRole("group", { name: "New reply" })).toContainText(/refund.*7/s);
    expect(model.requests[1].messages.at(-1)?.content).toBe("Refund 7");
    expect(server.read("runs.jsonl")).toBe("");
    await app.button("Close the playground").click();
    await expect(app.turns).toHaveCount(1);
  });
});
