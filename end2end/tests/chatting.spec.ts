import { helperAgent, helperConfig, pixel } from "../support/data";
import { expect, test } from "../support/fixtures";

test.use({ serverOptions: helperAgent() });
test.beforeEach(({ app }) => app.open());

test("an image is attached, pasted or dropped, and reaches the model", async ({ app, model, page }) => {
  const attached = app.chat.getByRole("button", { name: /^Remove image/ });
  const base64 = pixel.buffer.toString("base64");
  await page.getByLabel("Attach an image").setInputFiles([pixel, { ...pixel, name: "notes.pdf", mimeType: "application/pdf" }]);
  await expect(app.chat.getByRole("alert")).toContainText('"notes.pdf" was not attached');
  await expect(attached).toHaveCount(1);

  const dataTransfer = await page.evaluateHandle(async (bytes) => {
    const file = new File([new Uint8Array(bytes)], "pixel.png", { type: "image/png" });
    await navigator.clipboard.write([new ClipboardItem({ "image/png": file })]);
    const transfer = new DataTransfer();
    transfer.items.add(file);
    return transfer;
  }, [...pixel.buffer]);
  await app.message.press("ControlOrMeta+v");
  await expect(attached).toHaveCount(2);
  await app.message.dispatchEvent("drop", { dataTransfer });
  await expect(attached).toHaveCount(3);
  await attached.first().dblclick();
  await expect(attached).toHaveCount(2);

  model.script("A red dot.", "A dot.");
  await app.ask("What is this?");
  await expect(attached).toHaveCount(0);
  expect(JSON.stringify(model.requests[0].messages)).toContain(`data:image/png;base64,${base64}`);
  await app.reload();
  const widths = () => app.chat.locator(".sent-images img").evaluateAll((all: HTMLImageElement[]) => all.map((it) => it.naturalWidth));
  await expect.poll(widths).toEqual([1, 1]);

  await app.button("Retry").click();
  await expect(app.answers).toHaveText(["A dot."]);
  expect(model.requests[1].messages).toEqual(model.requests[0].messages);
});

test("Retry sends a failed message again, and forks an answered one", async ({ app, model }) => {
  await app.ask("Hi");
  await expect(app.chat).toContainText("the script has ended");
  model.script("**Hello.**", "Good day.");
  await app.message.fill("Hi there, a draft");
  await app.button("Retry").dblclick();
  await expect(app.answers).toHaveText(["Hello."]);
  await expect(app.turns).toHaveCount(2);
  await expect(app.message).toHaveValue("Hi there, a draft");
  await app.button("Copy the answer").click();
  await app.expectClipboard(/^\*\*Hello\.\*\*$/);

  await app.button("Retry").last().dblclick();
  await expect(app.answers).toHaveText(["Good day."]);
  await app.link("Open the original").click();
  await expect(app.answers).toHaveText(["Hello."]);
  await expect(app.steps.getByRole("link", { name: /^Open fork/ })).toHaveCount(1);
});

test("an edited message makes a fork with what was said before it", async ({ app, model, page }) => {
  const edit = app.button("Edit", app.chat).nth(1);
  const text = page.getByLabel("Edited text");
  model.script("One.", "Two.", "Three.", "Deux.");
  for (const question of ["First", "Second", "Third"]) await app.ask(question);
  await edit.press("Enter");
  await expect(text).toBeFocused();
  await expect(text).toHaveValue("Second");
  await page.keyboard.press("Escape");
  await expect(edit).toBeFocused();

  await page.keyboard.press("Enter");
  await text.fill("Second, in French");
  await page.keyboard.press("Control+Enter");
  await expect(app.answers).toHaveText(["Deux."]);
  await expect(app.questions).toHaveText(["First", "Second, in French"]);
  expect(model.requests[3].messages.slice(1).map((it) => it.content)).toEqual(["First", "One.", "Second, in French"]);
  await expect(app.message).toBeFocused();
  await page.goBack();
  await expect(app.answers).toHaveText(["One.", "Two.", "Three."]);
});

test("a visit to Traces keeps the conversation, the open step and the draft", async ({ app, model }) => {
  model.script("Hello.");
  await app.ask("Hi");
  await app.inspect("llm");
  await app.message.fill("Half a thought");
  await app.link("Traces").click();
  await expect(app.rows).toHaveCount(1);
  await app.link("Chat").click();
  await expect(app.answers).toHaveText(["Hello."]);
  await expect(app.details).toContainText("You help with orders.");
  await expect(app.message).toHaveValue("Half a thought");
});

test("a very long answer is whole on request after a reload", async ({ app, model }) => {
  model.script(`${"Some words. ".repeat(28_000)}\n\nThe end.`);
  await app.ask("Tell me everything");
  await app.reload();
  await app.button("Show all 336.0 kB").click();
  await expect(app.answers.locator("p").last()).toHaveText("The end.");
  await app.button("Copy the answer").click();
  await expect.poll(() => app.page.evaluate(async () => (await navigator.clipboard.readText()).length)).toBe(336_010);
});

test("a refusal goes when it stops being true", async ({ app, model, server }) => {
  const problem = app.chat.getByRole("alert");
  const reply = model.hold();
  await app.send("Hi");
  await expect(app.button("Stop")).toBeVisible();
  await app.submit("Hurry");
  await expect(problem).toContainText("busy");
  reply.end("Hello.");
  await expect(problem).toBeHidden();

  await server.kill();
  await app.button("Send").click();
  await expect(problem).toContainText("The server cannot be reached");
  await server.start();
  await expect(problem).toBeHidden();
  await expect(app.message).toHaveValue("Hurry");
});

test("an agent that is renamed in mid-conversation is named, and no other takes over unasked", async ({ app, model, server }) => {
  const banner = app.chat.getByText("This conversation was with helper, which is not in the configuration.");
  model.script("Hello.", "Still here.");
  await app.ask("Hi");
  server.write("agent-steps.toml", helperConfig().replace("agents.helper", "agents.assistant"));
  await expect(banner).toBeVisible();
  await app.submit("Are you there?");
  await expect(app.chat.locator(".problem")).toContainText("helper");
  await app.select("Agent").selectOption("assistant");
  await expect(banner).toBeHidden();
  await app.ask("Are you there?");
  await expect(app.answers).toHaveText(["Hello.", "Still here."]);
});
