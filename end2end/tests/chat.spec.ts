import { during, turn } from "../support/data";
import { expect, test } from "../support/fixtures";

test("a message shows its steps, their details, and the conversation's traces", async ({ app, page, server }) => {
  await server.api("conversations/other/messages", { text: "Thanks" });
  await app.open();
  await expect(app.chat).toContainText("Demo model.");
  await app.message.fill("Help me with order #123");
  await app.button("Send").click();

  await expect(app.turns).toHaveAttribute("data-status", "ok");
  await expect(app.message).toHaveValue("");
  await expect(app.answers).toContainText("It was shipped yesterday");
  await expect(app.answers.locator("strong")).toHaveText("#123");
  await expect(app.cards("iteration")).toHaveText([/Iteration 1.*continued/s, /Iteration 2.*message_sent/s]);
  await expect(app.cards("tool")).toContainText('{orderId: "123"}');
  await expect(app.cards("state")).toContainText("lastOrderId");
  await expect(app.turns).toContainText(/Total: 2 iterations, \$\d\.\d{4}, /);

  await app.inspect("tool");
  await expect(app.details.getByRole("heading", { name: "lookupOrder" })).toBeVisible();
  await expect(app.details).toContainText('carrier: "DHL"');
  await app.inspect("llm");
  await expect(app.details.locator("[data-role=user]")).toContainText("Help me with order #123");
  await expect(app.details).toContainText(/\d+ tools offered/);

  const conversation = new URL(page.url()).searchParams.get("conversation");
  await app.link("Open conversation traces").click();
  await expect(page).toHaveURL(`/traces?conversation=${conversation}`);
  await expect(app.rows).toHaveText([/Help me with order #123/]);
  await app.rows.click();
  await expect(app.cards("tool")).toContainText("lookupOrder");
});

test("the offered prompts show every kind of card between them", async ({ app, page }) => {
  const expected: [RegExp, string[]][] = [
    [/Help me with order #123/, ["handler", "iteration", "llm", "tool", "state", "message"]],
    [/return it/, ["knowledge", "message"]],
    [/Compare/, ["tool", "message"]],
    [/#999/, ["tool", "message"]],
    [/Track/, ["tool", "message"]],
    [/Refund/, ["tool"]],
    [/Think/, ["reasoning", "tool"]],
    [/Call me/, ["state", "message"]],
    [/chart/, ["tool", "message"]],
    [/order\.shipped/, ["trigger", "tool", "message"]],
  ];
  const prompts = page.locator(".welcome").getByRole("button");
  await app.open();
  await expect(prompts).toHaveCount(expected.length);
  for (const [prompt, kinds] of expected) {
    await prompts.filter({ hasText: prompt }).click();
    for (const kind of kinds) await expect(app.cards(kind).first(), `${prompt.source}: ${kind}`).toBeVisible();
    // The next prompt is ignored until the server has replied to this one.
    await expect(page).toHaveURL(/conversation=/);
    await app.button("New").click();
    await expect(app.turns).toHaveCount(0);
  }
});

// The demo's own `trackParcel` ends after a few seconds, whether or not Stop has been pressed by then.
// The demo model needs the other two tools to follow its rule for parcels.
const slowCarrier = `
[agents.support]
model = "demo"
tools = ["lookupOrder", "notifyCustomer", "trackParcel"]

[tools.lookupOrder]
command = ["true"]

[tools.notifyCustomer]
command = ["true"]

[tools.trackParcel]
command = ["sleep", "120"]
`;

test.describe(() => {
  test.use({ serverOptions: { files: { "agent-steps.toml": slowCarrier } } });

  test("a slow tool is seen running, and Stop cancels it", async ({ app }) => {
    await app.open();
    await app.send("Track the parcel of order #123");
    const tool = app.cards("tool").filter({ hasText: "trackParcel" });
    await expect(tool).toHaveAttribute("data-status", "running");
    await app.button("Stop").click();
    await expect(tool).toHaveAttribute("data-status", "cancelled");
    await expect(app.chat).toContainText("Stopped.");
    await app.ask("Thanks");
    await expect(app.answers.last()).toHaveText("You are welcome!");
  });
});

test("New starts afresh, and History leads back", async ({ app }) => {
  await app.open();
  await app.ask("Hello");
  await app.button("New").click();
  await expect(app.steps).toContainText("No steps yet");
  await app.ask("Thanks");
  await expect(app.answers).toHaveText(["You are welcome!"]);
  await app.button("History").click();
  await app.chat.getByRole("link", { name: /^Hello/ }).click();
  await expect(app.answers).toHaveText([/^Hello!/]);
});

test("clicking an answer selects and opens its turn", async ({ app }) => {
  await app.open();
  await app.ask("Hello");
  await app.ask("Thanks");
  await app.button("Collapse All").click();
  await app.answers.first().click();
  await expect(app.turns.first()).toHaveClass(/marked/);
  await expect(app.turns.first()).toContainText("Total:");
  await expect(app.turns.last()).not.toContainText("Total:");
});

test("a message that cannot be sent says why and stays a draft", async ({ app, server }) => {
  const problem = app.chat.getByRole("alert");
  await app.open();
  await app.submit("  ");
  await expect(problem).toContainText("The message is empty");
  await server.kill();
  await app.submit("Thanks");
  await expect(problem).toContainText("The server cannot be reached");
  await expect(app.message).toHaveValue("Thanks");
  await server.start();
  await app.button("Send").click();
  await expect(app.answers).toHaveText(["You are welcome!"]);
  await expect(problem).toBeHidden();
});

test("a trigger is fired with an edited payload", async ({ app, page }) => {
  const payload = page.getByLabel("Payload of order.shipped");
  await app.open();
  await app.button("Trigger").click();
  await payload.fill("{");
  await app.button("Fire order.shipped").click();
  await expect(app.chat.getByRole("alert")).toContainText("not valid JSON");
  await payload.fill('{"orderId": "789"}');
  await app.button("Fire order.shipped").click();
  await expect(app.answers.first()).toContainText("I cannot announce order #789 as on its way");
});

test("a tool's image shows in the chat", async ({ app }) => {
  await app.open();
  await app.ask("Draw a chart of my orders");
  const image = app.chat.getByRole("img", { name: "Image from drawChart" });
  await expect.poll(() => image.evaluate((it: HTMLImageElement) => it.naturalWidth)).toBeGreaterThan(0);
});

test("a long conversation opens at its end, and loads earlier turns on request", async ({ app, server }) => {
  await server.send(...Array.from({ length: 60 }, (_, at) => turn(`turn${at}`, during(at, at + 1))).flat());
  await app.open("/?conversation=c1");
  await expect(app.turns.last()).toContainText("turn59");
  await expect(app.turns.last()).toBeInViewport();
  const shown = await app.turns.count();
  await app.button("Load earlier turns").click();
  await expect.poll(() => app.turns.count()).toBeGreaterThan(shown);
  await expect(app.steps.locator(`[data-turn=turn${59 - shown}]`)).toBeAttached();
});
