import { helperAgent, turn } from "../support/data";
import { expect, test } from "../support/fixtures";

test.use({ serverOptions: helperAgent(), viewport: { width: 1280, height: 800 } });

test.describe("of the server's own call", () => {
  test.beforeEach(async ({ app, model }) => {
    model.script("Hello.", "It is at the depot.");
    await app.open();
    await app.ask("Hi");
    await app.ask("Where is my lamp?");
    await app.cards("llm").last().locator(".main").click();
    await app.button("Replay").click();
  });

  test("the replies come into view", async ({ app, model }) => {
    model.script("It is on its way.");
    // A reader scrolls no further than to the button.
    await app.button("Run replay").evaluate((button) => button.scrollIntoView({ block: "end" }));
    await app.button("Run replay").click();
    await expect(app.details.getByRole("group", { name: "New reply" })).toContainText("It is on its way.");
    for (const name of ["New reply", "Original reply"]) {
      await expect(app.details.getByRole("group", { name })).toBeInViewport({ ratio: 0.95 });
    }
  });

  test("a failure takes the place of the last reply", async ({ app, model }) => {
    const reply = app.details.getByRole("group", { name: "New reply" });
    model.script("It is on its way.");
    await app.button("Run replay").click();
    await expect(reply).toBeVisible();
    await app.button("Run replay").click();
    await expect(app.details.getByRole("alert")).toContainText("the script has ended");
    await expect(reply).toBeHidden();
    await expect(app.details.getByRole("alert")).toBeInViewport();
  });

  test("one that hangs can be cancelled, and run again", async ({ app, model }) => {
    model.hold();
    model.script("It is on its way.");
    await app.button("Run replay").click();
    await expect.poll(() => model.requests.length).toBe(3);
    await app.button("Cancel", app.details).click();
    await expect(app.button("Cancel", app.details)).toBeHidden();
    await app.button("Run replay").click();
    await expect(app.details.getByRole("group", { name: "New reply" })).toContainText("It is on its way.");
  });
});

test("a traced call goes to its own model, with a note on what differs", async ({ app, model, server }) => {
  const messages = [{ role: "user", content: "Sign in with [redacted]" }];
  await server.send(...turn("traced", {}, { kind: "llm", model: "gpt-4.1", input: { messages } }));
  model.script("I cannot.");
  await app.open("/traces?turn=traced&span=s0");
  await app.button("Replay").click();
  await expect(app.details.getByLabel("Model")).toHaveValue(/gpt-4\.1$/);
  await app.button("Run replay").click();
  await expect(app.details.getByRole("group", { name: "New reply" })).toContainText("I cannot.");
  await expect(app.details.getByText("where the original had a secret")).toBeInViewport();
  expect(model.requests[0].model).toBe("gpt-4.1");
});
