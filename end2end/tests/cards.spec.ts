import { turn } from "../support/data";
import { expect, test } from "../support/fixtures";

test("a message is clamped at 300 whole characters, with its markdown intact", async ({ app, server }) => {
  const kept = `${"a".repeat(299)}👍🏽`;
  await server.send(...turn("t1", {}, { kind: "message", output: `**${kept}tail** end` }));
  await app.open("/?conversation=c1");
  const text = app.cards("message").locator(".markdown");
  await expect(text.locator("strong")).toHaveText(`${kept}…`);
  await app.button("Show more", app.steps).click();
  await expect(text).toHaveText(`${kept}tail end`);
  await app.button("Show less").click();
  await expect(text).toHaveText(`${kept}…`);
});

test("a state card shows the changed keys, or the full state", async ({ app, server }) => {
  const state = (step: number) => ({ step, language: "en" });
  await server.send(...turn("t1", {}, { kind: "state", input: state(1), output: state(2) }));
  await app.open("/?conversation=c1");
  const card = app.cards("state");
  await expect(card.locator(".before .entry")).toHaveText(["step: 1"]);
  await expect(card.locator(".after .entry")).toHaveText(["step: 2"]);
  await app.button("Full state").click();
  await expect(card.locator(".after")).toContainText('language: "en"');
  await app.button("Changed keys").click();
  await expect(card).not.toContainText("language");
});

test("cards fold one at a time or all at once, and later turns start open", async ({ app, server }) => {
  await server.send(...turn("t1", {}, { output: "first result" }, { output: "second result" }));
  await app.open("/?conversation=c1");
  const results = app.steps.locator(".result");
  await app.button("Collapse Tool step0").click();
  await expect(results).toHaveText(["second result"]);
  await app.button("Collapse All").click();
  await expect(app.steps.locator("[data-kind]")).toHaveCount(0);
  await server.send(...turn("t2", {}, { output: "third result" }));
  await expect(results).toHaveText(["third result"]);
  await app.button("Expand All").click();
  await expect(results).toHaveText(["first result", "second result", "third result"]);
});

test("the detail panel is resized by dragging or by keys, and keeps its width", async ({ app, page, server }) => {
  await server.send(...turn("t1", {}, {}));
  await app.open("/?conversation=c1");
  await app.inspect("tool");
  const width = async () => Math.round((await app.details.boundingBox())!.width);
  const handle = page.getByRole("separator", { name: "Resize details" });
  await handle.hover();
  const [before, box] = [await width(), (await handle.boundingBox())!];
  await page.mouse.down();
  await page.mouse.move(box.x + box.width / 2 - 100, box.y + 100, { steps: 3 });
  await page.mouse.up();
  await expect.poll(width).toBe(before + 100);
  await handle.press("ArrowRight");
  await expect.poll(width).toBe(before + 68);
  await app.reload();
  await app.inspect("tool");
  await expect.poll(width).toBe(before + 68);
});

test("ids, tokens and errors can be copied", async ({ app, server }) => {
  const id = "a-turn-id-that-is-shortened-on-the-page";
  const call = { kind: "llm", status: "error", error: "Rate limited", usage: { input_tokens: 1234, output_tokens: 56 } };
  await server.send(...turn(id, {}, call));
  await app.open("/?conversation=c1");
  await app.inspect("llm");
  const copies = { "span id": "s0", "turn id": id, "input tokens": "1234", "output tokens": "56", error: "Rate limited" };
  for (const [what, text] of Object.entries(copies)) {
    await app.button(`Copy ${what}`).click();
    await app.expectClipboard(new RegExp(`^${text}$`));
  }
});

test("a step whose parent is missing shows the gap, and is adopted later", async ({ app, server }) => {
  const [root, child] = turn("t1", {}, { conversation_id: "c1" });
  await app.open("/?conversation=c1");
  await server.send(child);
  await expect(app.cards("tool")).toBeVisible();
  await server.send(root);
  await expect(app.cards("handler").locator("[data-kind=tool]")).toBeVisible();
  await expect(app.steps).not.toContainText("never arrived");
  await server.send({ ...child, id: "orphan", parent_id: "lost" });
  await expect(app.steps).toContainText("The parent of these steps never arrived.");
});

test("figures that are unknown are left out", async ({ app, page, server }) => {
  const call = { kind: "llm", parent_id: "s0" };
  await server.send(...turn("t1", { output: "Done" }, { kind: "iteration" }, call, { ...call, usage: { input_tokens: 7 } }));
  await app.open("/?conversation=c1");
  await app.inspect("llm");
  await expect(app.turns).toContainText("Total: 1 iteration");
  await expect(page.locator(".conversation-total")).toContainText("1 turn");
  expect(await page.getByRole("main").innerText()).not.toContain("–");
});

test("Collapse All leaves no Jump to latest when nothing is left to scroll", async ({ app, page, server }) => {
  const steps = Array<object>(12).fill({ output: "done" });
  await server.send(...turn("t1", {}, ...steps), ...turn("t2", {}, ...steps));
  await app.open("/?conversation=c1");
  await app.cards("tool").nth(23).hover();
  await page.mouse.wheel(0, -300);
  await expect(app.button("Jump to latest", app.steps)).toBeVisible();
  await app.button("Collapse All").click();
  await expect(app.button("Jump to latest", app.steps)).toBeHidden();
});
