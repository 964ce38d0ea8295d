import { distanceFromBottom, scrollTop } from "../support/app";
import { helperAgent, turn } from "../support/data";
import { expect, test } from "../support/fixtures";

test.use({ serverOptions: helperAgent() });

test("the steps are followed only while the reader is at the bottom", async ({ app, page, server }) => {
  const area = app.steps.getByRole("group", { name: "Steps" });
  const grow = async (count: number) => {
    await server.send(...turn("t1", { status: "running" }, ...Array<object>(count).fill({ output: "done" })));
    await expect(app.cards("tool")).toHaveCount(count);
    await app.settle();
  };
  await app.open("/?conversation=c1");
  server.keepAlive("t1");
  await grow(25);
  await expect(app.cards("tool").last()).toBeInViewport();

  await area.hover();
  await page.mouse.wheel(0, -10_000);
  await expect.poll(() => scrollTop(area)).toBe(0);
  await grow(30);
  expect(await scrollTop(area)).toBe(0);
  await expect(app.button("Jump to latest", app.steps)).toBeVisible();

  await page.mouse.wheel(0, 10_000);
  await expect(app.button("Jump to latest", app.steps)).toBeHidden();
  await grow(40);
  await expect(app.cards("tool").last()).toBeInViewport();
});

test("position and selection stay while an answer streams", async ({ app, model, page }) => {
  const area = app.chat.getByRole("group", { name: "Transcript" });
  const selection = () => page.evaluate(() => getSelection()?.toString());
  const reply = model.hold();
  await app.open();
  await app.send("Hi");
  reply.write("Marmalade");
  await app.answers.getByText("Marmalade").dblclick({ position: { x: 10, y: 8 } });
  reply.write(` is orange.${"\n\nMore text.".repeat(60)}`);
  await expect(app.answers.locator("p")).toHaveCount(61);
  await app.settle();
  expect(await selection()).toBe("Marmalade");
  expect(await scrollTop(area)).toBe(0);

  reply.end("\n\nThe end.");
  await expect(app.turns).toHaveAttribute("data-status", "ok");
  await expect(app.answers).toContainText("The end.");
  await app.settle();
  expect(await selection()).toBe("Marmalade");
  expect(await scrollTop(area)).toBe(0);
});

test("Jump to latest resumes following a streaming answer", async ({ app, model, page }) => {
  const area = app.chat.getByRole("group", { name: "Transcript" });
  const reply = model.hold();
  await app.open();
  await app.send("Hi");
  reply.write("Text.\n\n".repeat(60));
  await expect(app.answers.locator("p").nth(59)).toBeInViewport();
  await area.hover();
  await page.mouse.wheel(0, -10_000);
  await expect.poll(() => scrollTop(area)).toBe(0);
  await app.button("Jump to latest", app.chat).click();
  reply.end(`${"More.\n\n".repeat(30)}The end.`);
  await expect(app.answers.getByText("The end.")).toBeInViewport();
  await expect.poll(() => distanceFromBottom(area)).toBeLessThan(2);
});

test("a selection in a card stays while its turn goes on", async ({ app, page, server }) => {
  const done = { output: "Marmalade" };
  server.keepAlive("t1");
  await server.send(...turn("t1", { status: "running" }, done));
  await app.open("/?conversation=c1");
  await app.steps.getByText("Marmalade").selectText();
  await server.send(...turn("t1", {}, done, ...Array<object>(20).fill({})));
  await expect(app.cards("tool")).toHaveCount(21);
  await app.settle();
  expect(await page.evaluate(() => getSelection()?.toString())).toBe("Marmalade");
  await expect(app.cards("tool").first()).toBeInViewport();
});

test("a long answer keeps its text and its selection when it ends", async ({ app, model, page }) => {
  const reply = model.hold();
  await app.open();
  await app.send("Hi");
  reply.write(`${"Some words. ".repeat(500)}\n\nMarmalade`);
  await app.answers.getByText("Marmalade").selectText();
  reply.end("\n\nThe end.");
  await expect(app.turns).toHaveAttribute("data-status", "ok");
  await expect(app.answers).toContainText("The end.");
  await app.settle();
  expect(await page.evaluate(() => getSelection()?.toString())).toBe("Marmalade");
});
