import type { Locator, Page } from "@playwright/test";
import { shop } from "../support/data";
import { expect, test } from "../support/fixtures";
import { askCrew, crewTeam } from "../support/team";

test.use({ reducedMotion: "reduce" });

const height = async (it: Locator) => (await it.boundingBox())!.height;

async function expectAllInView(controls: Locator) {
  await expect(controls.first()).toBeVisible();
  for (const control of await controls.all()) await expect(control).toBeInViewport({ ratio: 0.99 });
}

const controlsOf = (page: Page, selector: string) => page.locator(selector).locator("a:visible, button:visible, select:visible");

for (const viewport of [
  { width: 667, height: 375 },
  { width: 390, height: 720 },
  { width: 320, height: 568 },
]) {
  test(`Chat can be used at ${viewport.width}×${viewport.height}`, async ({ app, page }) => {
    await page.setViewportSize(viewport);
    await app.open();
    await expect(app.button("Help me with order #123")).toBeInViewport();
    await app.send("Refund order #789");
    await expect(app.link("1 waiting")).toBeVisible();
    expect(await height(app.chat.getByRole("group", { name: "Transcript" }))).toBeGreaterThan(80);
    await expectAllInView(controlsOf(page, ".top, .bar, .composer"));
    await expect(app.button("Approve", app.chat)).toBeInViewport();

    for (const name of [/^History/, /^Trigger/, /^User/, /^State/]) {
      const button = app.chat.getByRole("button", { name });
      await button.click();
      await expect(page.locator(".popover"), name.source).toBeInViewport({ ratio: 0.99 });
      await page.keyboard.press("Escape");
      await expect(page.locator(".popover")).toBeHidden();
      await expect(button).toBeFocused();
    }
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(viewport.width);
  });
}

test.describe(() => {
  test.use({ serverOptions: crewTeam });

  test("a phone shows a team's whole map once the chat is hidden", async ({ app, model, page }) => {
    await page.setViewportSize({ width: 390, height: 720 });
    await askCrew(app, model);
    await app.button("Hide the chat").click();
    await expect(app.chat).toBeHidden();
    await expectAllInView(app.steps.locator("[data-task], .team-total"));
    await app.button("Show the chat").click();
    await expect(app.message).toBeVisible();
  });
});

test("details that cover the page take the focus, and Back closes them", async ({ app, page, server }) => {
  const card = app.cards("tool").locator(".main").first();
  await server.send(...shop);
  await page.setViewportSize({ width: 390, height: 720 });
  await app.open("/?conversation=c1");
  await card.press("Enter");
  await expect(app.button("Close details")).toBeFocused();
  await expect(app.message).toBeHidden();
  await page.keyboard.press("Shift+Tab");
  await expect(page.locator(".top :focus"), "a control under the details").toHaveCount(0);
  await page.goBack();
  await expect(app.details).toBeHidden();
  await expect(page).toHaveURL("/?conversation=c1");
  await expect(card).toBeFocused();
});

test("the waterfall's names can be read at 320 px, and Escape in Export keeps the focus", async ({ app, page, server }) => {
  await server.send(...shop);
  await page.setViewportSize({ width: 320, height: 568 });
  await app.open("/traces");
  await app.button("Export").press("Enter");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Escape");
  await expect(app.button("Export")).toBeFocused();

  await app.open("/traces?turn=lamp&view=waterfall");
  const name = app.steps.getByText("findParcel", { exact: true });
  expect((await name.boundingBox())!.width).toBeGreaterThan(50);
});
