import { readFileSync } from "node:fs";
import { clerkAgent, helperAgent, lookup, refund } from "../support/data";
import { expect, test } from "../support/fixtures";

test.describe("a fork", () => {
  test.use({ serverOptions: helperAgent() });

  test("offers the user's text only where nothing is reused", async ({ app, model }) => {
    const text = app.details.getByLabel("User's text");
    model.script(refund(5), "Done.", "It is at the depot.");
    await app.open();
    await app.ask("Refund my order");
    for (const kind of ["tool", "message"]) {
      await app.openFork(kind);
      await expect(text).toBeHidden();
    }
    await app.openFork("handler");
    await text.fill("Where is my lamp?");
    await app.button("Fork").click();
    await expect(app.answers).toHaveText("It is at the depot.");
    await expect(app.chat.locator(".question")).toHaveText("Where is my lamp?");
    expect(model.requests[2].messages.at(-1)?.content).toBe("Where is my lamp?");
  });

  test("asks before it repeats a call, and can reuse the result", async ({ app, model, server }) => {
    model.script(refund(5), "Done.", refund(5), "Done again.");
    await app.open();
    await app.ask("Refund my order");
    await app.openFork("handler");
    await app.button("Fork").click();
    for (const place of [app.chat, app.steps]) await expect(place).toContainText("This same call ran");
    await app.button("Reuse result", app.chat).click();
    await expect(app.answers).toHaveText("Done again.");
    expect(model.requests[3].messages.at(-1)?.content).toContain('{"refunded":5}');
    expect(server.read("runs.jsonl")).toBe('{"amount":5}\n');
  });

  test("starts in step mode if the original or the browser has it", async ({ app, model, server }) => {
    const [inChat, inFork] = [app.chat, app.details].map((place) => place.getByLabel("Step mode"));
    model.script("Plain.", "Stepped.", refund(5));
    await server.api("conversations/plain/messages?wait=true", { text: "Hi" });
    await server.api("conversations/stepped/messages?wait=true", { text: "Hi", step_mode: true });
    await app.open("/?conversation=plain");
    await app.openFork("handler");
    await expect(inFork).not.toBeChecked();
    await app.button("Close details").click();
    await inChat.check();
    await app.openFork("handler");
    await expect(inFork).toBeChecked();
    await inChat.uncheck();

    await app.open("/?conversation=stepped");
    await app.openFork("handler");
    await expect(inFork).toBeChecked();
    await app.button("Fork").click();
    await expect(app.cards("tool")).toHaveAttribute("data-status", "paused");
    expect(server.read("runs.jsonl")).toBe("");
  });

  test("is made once by a double click, which approves nothing in it", async ({ app, model, server }) => {
    model.script("Hello.", refund(5), "I will not.");
    await app.open();
    await app.ask("Hi");
    await app.openFork("handler");
    await app.details.getByLabel("Step mode").check();
    await app.button("Fork").hover();
    await app.clickInPlace(1);
    await expect(app.cards("tool")).toHaveAttribute("data-status", "paused");
    await app.clickInPlace(2);
    // In a window of another size, this is what comes under the pointer.
    await app.button("Approve", app.steps).hover();
    await app.clickInPlace(2);

    await app.button("Reject", app.chat).click();
    await app.button("Reject", app.chat).click();
    await expect(app.answers).toHaveText("I will not.");
    expect(server.read("runs.jsonl")).toBe("");
    await app.link("Traces").click();
    await expect(app.rows).toHaveCount(2);
  });

  test("shows the earlier messages and its own model", async ({ app, model }) => {
    model.script("Hello, Ada.", "It is at the depot.", "It is on its way.");
    await app.open();
    await app.ask("I am Ada");
    await app.ask("Where is my lamp?");
    await app.turns.last().locator("[data-kind=handler] .main").first().click();
    await app.openForkForm();
    await app.details.getByLabel("Model").fill("openai:gpt-4.1");
    await app.button("Fork").click();
    const expectFork = async () => {
      const said = ["I am Ada", "Hello, Ada.", "Where is my lamp?", "It is on its way."];
      await expect(app.chat.locator(".bubble:visible")).toHaveText(said);
      await expect(app.chat.locator(".bar .model")).toHaveText("gpt-4.1");
    };
    await expectFork();
    expect(model.requests[2].model).toBe("gpt-4.1");
    await app.reload();
    await expectFork();

    await app.button("New").click();
    await expect(app.chat.locator(".bubble")).toHaveCount(0);
    await expect(app.chat.locator(".bar .model")).toHaveText("gpt-4o-mini");
  });
});

test.describe("a replaced result", () => {
  test.use({ serverOptions: clerkAgent });

  test("is offered whole when it is over 1 MB", async ({ app, model, server }) => {
    const result = `${"A line of the ledger, which is long enough to fill the width of a page.\n".repeat(15_000)}The end.`;
    server.write("result.json", JSON.stringify(result));
    model.script(lookup, "Done.");
    await app.open();
    await app.ask("Read the ledger");
    await app.openFork("tool");
    const offered = await app.details.getByLabel("Result").inputValue();
    expect([offered.length, offered.slice(-8)]).toEqual([result.length, "The end."]);
  });

  test("shows its effects on the state, which can be dropped", async ({ app, model, server }) => {
    const state = { conversation: { last_refund: "order-123" } };
    server.write("result.json", JSON.stringify({ result: { refunded: true }, state }));
    model.script(lookup, "Refunded.", "The bank declined.");
    await app.open();
    await app.ask("Refund my order");
    await expect(app.cards("state")).toContainText("order-123");
    await app.openFork("tool");
    await expect(app.details.getByRole("group", { name: "Fork" })).toContainText(/last_refund.*order-123/s);
    await app.details.getByLabel("Result").fill('{"declined": true}');
    await app.details.getByLabel("Drop these effects").check();
    await app.button("Fork").click();
    await expect(app.answers).toHaveText("The bank declined.");
    await expect(app.turns).toHaveAttribute("data-status", "ok");
    await expect(app.cards("state")).toHaveCount(0);
    expect(JSON.stringify(model.requests[2].messages)).not.toContain("order-123");
  });

  test("is compared in every change, with the fork marked", async ({ app, model, server }) => {
    const rows = Array.from({ length: 200 }, (_, row) => ({ row, item: "A lamp with a green shade", state: "sent" }));
    server.write("result.json", JSON.stringify(rows));
    model.script(lookup, "Done.", "Done again.");
    await app.open();
    await app.ask("List the orders");
    await app.openFork("tool");
    rows[3].state = "lost";
    rows[150].state = "broken";
    await app.details.getByLabel("Result").fill(JSON.stringify(rows));
    await app.button("Fork").click();
    await expect(app.answers).toHaveText("Done again.");

    await app.link("Compare with the original").click();
    const divergence = app.region("Comparison").locator(".pair", { hasText: "First divergence" });
    await expect(divergence.locator("ins")).toHaveText([/lost/, /broken/]);
    await expect(divergence.locator("del")).toHaveText([/sent/, /sent/]);
    const sides = app.region("Comparison").locator(".both").first().locator("> div");
    await expect(sides.first().locator(".pill")).toHaveCount(0);
    await expect(sides.last().locator(".pill")).toHaveText("fork");
  });
});

test.describe("saving a turn as a test", () => {
  test.use({ serverOptions: helperAgent() });

  test("warns of a fork's other instructions", async ({ app, model, page }) => {
    model.script("Hello.", "Bonjour.");
    await app.open();
    await app.ask("Hi");
    await app.openFork("handler");
    await app.details.getByLabel("Instructions").fill("Answer in French.");
    await app.button("Fork").click();
    await expect(app.answers).toHaveText("Bonjour.");
    await app.inspect("handler");
    const download = page.waitForEvent("download");
    await app.button("Save turn as test").click();
    await expect(app.details.getByRole("status").filter({ hasText: "other instructions" })).toBeVisible();
    expect(readFileSync(await (await download).path(), "utf8")).toMatch(/^note = .*other instructions/m);
  });

  test("says why a stopped turn cannot be one", async ({ app, model, page }) => {
    const downloads: string[] = [];
    page.on("download", (download) => downloads.push(download.url()));
    model.hold();
    await app.open();
    await app.send("Hi");
    await app.button("Stop").click();
    await expect(app.turns).toHaveAttribute("data-status", "cancelled");
    await app.inspect("handler");
    await app.button("Save turn as test").click();
    await expect(app.details.getByRole("alert")).toContainText("cut short");
    await app.settle();
    expect(downloads).toEqual([]);
  });
});
