import { helperAgent, refund, turn } from "../support/data";
import { expect, test } from "../support/fixtures";

test.describe("a paused call", () => {
  test.use({ serverOptions: helperAgent(true) });

  test("runs with the edit on its card when it is approved in the chat", async ({ app, model, server }) => {
    const tool = app.cards("tool");
    model.script(refund(500), "Done.");
    await app.open();
    await app.send("Refund my order");
    await app.button("Edit arguments", tool).click();
    await tool.getByLabel("Arguments").fill('{"amount": 5}');
    await expect(app.chat.getByLabel("Arguments")).toHaveValue('{"amount": 5}');
    await app.button("Approve", app.chat).click();
    await expect(app.answers).toHaveText("Done.");
    expect(server.read("runs.jsonl")).toBe('{"amount":5}\n');
    await expect(app.message).toBeFocused();
  });

  test("does not run with arguments that are no object", async ({ app, model, server }) => {
    const tool = app.cards("tool");
    model.script(refund(500), "Done.");
    await app.open();
    await app.send("Refund my order");
    for (const typed of ["null", "[5]", "5", ""]) {
      await app.button("Edit arguments", tool).click();
      await tool.getByLabel("Arguments").fill(typed);
      await app.button("Approve", tool).click();
      await expect(tool.getByRole("alert")).toContainText("JSON");
      await app.button("Cancel", tool).click();
      await expect(tool.getByRole("alert")).toBeHidden();
    }
    await expect(tool).toHaveAttribute("data-status", "paused");
    expect(server.read("runs.jsonl")).toBe("");
  });

  test("takes a typed result in place of running", async ({ app, model, server }) => {
    model.script(refund(500), "The bank declined.");
    await app.open();
    await app.send("Refund my order");
    await app.button("Give result", app.chat).click();
    await app.chat.getByLabel("Result").fill('{"declined": ');
    await app.button("Use this result", app.chat).click();
    await expect(app.chat.getByRole("alert")).toContainText("not valid JSON");
    await app.chat.getByLabel("Result").fill('{"declined": true}');
    await app.button("Use this result", app.chat).click();
    await expect(app.answers).toHaveText("The bank declined.");
    expect(model.requests[1].messages.at(-1)?.content).toContain('{"declined":true}');
    expect(server.read("runs.jsonl")).toBe("");
  });

  test("shows long arguments to their end, and keeps them through an edit", async ({ app, model, server }) => {
    const given = { amount: 5, note: `${"The lamp came broken. ".repeat(500)}Pay the neighbour.` };
    model.script({ tool: "refund", arguments: given }, "Done.");
    await app.open();
    await app.send("Refund my order");
    for (const place of [app.chat, app.steps]) await expect(place.locator("pre.arguments")).toContainText(given.note);
    await app.button("Edit arguments", app.chat).click();
    await app.button("Approve", app.chat).click();
    await expect(app.answers).toHaveText("Done.");
    expect(JSON.parse(server.read("runs.jsonl"))).toEqual(given);
  });

  test("is decided by keyboard, which never lands on the next Approve", async ({ app, model, page, server }) => {
    const [first, second] = [app.cards("tool").first(), app.cards("tool").last()];
    model.script([refund(1), refund(2)], "Done.");
    await app.open();
    await app.send("Refund both");
    await expect(app.button("Approve", app.steps)).toHaveCount(2);

    await app.button("Reject", first).press("Enter");
    await expect(first.getByLabel("Reason")).toBeFocused();
    await page.keyboard.press("Escape");
    await expect(page.getByLabel("Reason")).toHaveCount(0);
    await expect(app.button("Approve", first)).toBeFocused();

    await app.button("Reject", first).press("Enter");
    await expect(first.getByLabel("Reason")).toBeFocused();
    await page.keyboard.type("Too little");
    await page.keyboard.press("Enter");
    await expect(first.locator(".main")).toBeFocused();

    await app.button("Edit arguments", second).press("Enter");
    await expect(second.getByLabel("Arguments")).toBeFocused();
    await page.keyboard.press("ControlOrMeta+a");
    await page.keyboard.type('{"amount":\n3}');
    await page.keyboard.press("Control+Enter");
    await expect(app.answers).toHaveText("Done.");
    await expect(second.locator(".main")).toBeFocused();
    expect(model.requests[1].messages.at(-2)?.content).toContain("Too little");
    expect(server.read("runs.jsonl")).toBe('{"amount":3}\n');
  });

  test("leaves the wait for a person out of its duration", async ({ app, model, server }) => {
    const seconds = (text: string) => parseFloat(text) / (text.endsWith("ms") ? 1000 : 1);
    const fact = (name: string) => app.details.locator(`dt:text-is("${name}") + dd`).innerText();
    model.script(refund(5), "Done.");
    await app.open();
    await app.send("Refund my order");
    await expect(app.turns).toHaveAttribute("data-status", "paused");
    // A restart is a wait that takes longer on a slow machine, as the tool does.
    const pausedAt = Date.now();
    await server.kill();
    await server.start();
    await app.reload();
    await expect(app.button("Approve", app.chat)).toBeVisible();
    const approvedAt = Date.now();
    await app.button("Approve", app.chat).click();
    await expect(app.answers).toHaveText("Done.");
    const sinceApproval = (Date.now() - approvedAt) / 1000;

    await app.inspect("tool");
    const rounding = 0.1;
    expect(seconds(await fact("Duration"))).toBeLessThan(sinceApproval + rounding);
    expect(seconds(await fact("Paused for"))).toBeGreaterThan((approvedAt - pausedAt) / 1000 - rounding);
  });
});

test.describe("a call that waits in another program", () => {
  test.beforeEach(async ({ app, server }) => {
    await app.open("/?conversation=c1");
    const call = { name: "resetPassword", status: "paused", input: { user: "ada", password: "old-password" } };
    await server.send(...turn("waiting", { status: "paused" }, call));
  });

  test("refuses an edit that would not reach it as typed", async ({ app }) => {
    const tool = app.cards("tool");
    await app.button("Edit arguments", tool).click();
    await tool.getByLabel("Arguments").fill('{"user": "ada", "password": "new-password"}');
    await app.button("Approve", tool).click();
    await expect(tool.getByRole("alert")).toContainText(/mask|redact/);
    await expect(tool).toHaveAttribute("data-status", "paused");
  });

  test("can only be stopped once that program is gone", async ({ app, server }) => {
    const revision = async () => (await server.api<{ turns: { revision: number }[] }>("turns")).turns[0].revision;
    const [before, program] = [await revision(), new AbortController()];
    const onePoll = fetch(`${server.url}/api/v1/turns/waiting/spans/s0/decision`, { signal: program.signal });
    // A program is missed only if the server has noted that it asked.
    await expect.poll(revision).toBeGreaterThan(before);
    program.abort();
    await expect(onePoll).rejects.toThrow(/aborted/);
    await expect(app.button("Stop the turn", app.steps)).toBeVisible();
    await expect(app.button("Approve")).toHaveCount(0);
    await app.button("Stop the turn", app.steps).click();
    await expect(app.turns).toHaveAttribute("data-status", "cancelled");
  });
});

test.describe("a double click", () => {
  test.use({ serverOptions: helperAgent(true) });

  for (const [verb, runs] of [
    ["Approve", '{"amount":2}\n'],
    ["Reject", ""],
  ]) {
    test(`on ${verb} decides one of two waiting calls`, async ({ app, model, server }) => {
      const bubbles = app.chat.locator(".pause");
      model.script([refund(1), refund(2)], "Done.");
      await app.open();
      // In a full chat, the bubble above slides down into the place of the last one.
      await app.send("Refund both.\n".repeat(40));
      await expect(bubbles).toHaveCount(2);
      if (verb === "Reject") await app.button("Reject", bubbles.last()).click();
      const changed = () => expect(bubbles).toHaveCount(1);
      await app.doubleClick(app.button(verb, bubbles.last()), changed, bubbles.getByRole("button"));
      await expect(app.button("Approve", bubbles)).toBeVisible();

      await app.button("Reject", bubbles).click();
      await app.button("Reject", bubbles).click();
      await expect(app.answers).toHaveText("Done.");
      expect(server.read("runs.jsonl")).toBe(runs);
    });
  }

  test("on Send does not stop the turn", async ({ app, model }) => {
    const reply = model.hold();
    reply.write("One ");
    await app.open();
    await app.message.fill("Hi");
    await app.doubleClick(app.button("Send"), () => expect(app.answers).toHaveText("One"), app.button("Stop"));
    reply.write("whole ");
    await expect(app.answers).toHaveText("One whole");
    reply.end("answer.");
    await expect(app.turns).toHaveAttribute("data-status", "ok");
    await expect(app.answers).toHaveText("One whole answer.");
  });
});

test.describe("what pauses a call", () => {
  test.use({ serverOptions: helperAgent() });

  test("step mode stays on through a reload and a visit to Traces", async ({ app, model, page, server }) => {
    const stepMode = page.getByLabel("Step mode");
    model.script(refund(1));
    await app.open();
    await stepMode.check();
    await app.reload();
    await expect(stepMode).toBeChecked();
    await app.link("Traces").click();
    await expect(app.region("Turns")).toBeVisible();
    await app.link("Chat").click();
    await expect(stepMode).toBeChecked();
    await app.send("Refund my order");
    await expect(app.turns).toHaveAttribute("data-status", "paused");
    expect(server.read("runs.jsonl")).toBe("");

    await stepMode.uncheck();
    await app.reload();
    await expect(stepMode).not.toBeChecked();
  });

  test("a breakpoint is for its conversation, until it is set for all", async ({ app, model, server }) => {
    const remove = app.button("Remove the breakpoint on refund");
    model.script(refund(1), "One.", refund(2), "Two.", refund(3));
    await app.open("/?conversation=c1");
    await app.ask("First");
    await app.button("Breakpoint on refund").click();
    await expect(remove).toBeVisible();

    await app.button("New").click();
    await expect(remove).toBeHidden();
    await app.ask("Second");
    await expect(app.button("Breakpoint on refund")).toHaveAttribute("aria-pressed", "false");

    await app.open("/?conversation=c1");
    await app.button("Pause at refund in all conversations").click();
    await expect(remove).toHaveText(["refund, in all conversations"]);
    await app.button("New").click();
    await expect(app.turns).toHaveCount(0);
    await app.send("Third");
    await expect(app.turns).toHaveAttribute("data-status", "paused");
    expect(server.read("runs.jsonl")).toBe('{"amount":1}\n{"amount":2}\n');
  });
});
