import { expectAccessible } from "../support/axe";
import { pixel, shop } from "../support/data";
import { expect, test } from "../support/fixtures";
import { askCrew, crewTeam } from "../support/team";

// Contrast cannot be judged while a card fades in.
test.use({ reducedMotion: "reduce" });

test("Chat passes axe in both themes", async ({ app, page, server }) => {
  await page.setViewportSize({ width: 1440, height: 2400 });
  await app.open("/?conversation=c1");
  await expect(app.button("Help me with order #123")).toBeVisible();
  await expectAccessible(page, "empty");
  for (const text of ["Think: cancel order #456?", "Where is order #999?", "Can I return it?", "Refund order #789"]) {
    await server.api("conversations/c1/messages?wait=true", { text });
  }
  await expect(app.button("Approve", app.steps)).toBeVisible();
  await app.inspect("llm");
  await expect(app.details).toContainText("tools offered");
  await expectAccessible(page, "with steps");
});

test.describe(() => {
  test.use({ serverOptions: crewTeam });

  test("a team's map, its stats and the chat's forms pass axe in both themes", async ({ app, model, page }) => {
    await page.setViewportSize({ width: 1440, height: 2400 });
    await askCrew(app, model);
    await app.select("Debug level").selectOption("1");
    await app.button("2. Score").click();
    await app.button("Execution stats").click();
    await page.getByLabel("Attach an image").setInputFiles(pixel);
    await app.button("Bad answer").click();
    await app.button("Edit", app.chat).click();
    await app.button("State", app.chat).click();
    await app.button("Edit the user state").click();
    for (const shown of [".verbose", ".sheet", ".attached img", ".one-line"]) await expect(page.locator(shown).first()).toBeVisible();
    await expectAccessible(page, "a team");
  });
});

test("an open menu passes axe in both themes", async ({ app, page, server }) => {
  await server.send(...shop);
  await app.open();
  await app.button("History").click();
  await expect(page.getByRole("link", { name: /Where is my lamp/ })).toBeVisible();
  await expectAccessible(page, "History");
});

test.describe(() => {
  test.use({ serverOptions: { env: { AGENT_STEPS_TOKEN: "a-token-for-the-browser-tests" } } });

  test("signing in passes axe in both themes", async ({ app, page }) => {
    await page.goto("/");
    await expect(app.button("Sign in")).toBeVisible();
    await expectAccessible(page, "signing in");
  });
});

for (const [name, url, text] of [
  ["a turn's cards", "/traces?conversation=c1&turn=invoice&span=s1", "Copy"],
  ["the waterfall", "/traces?turn=lamp&span=s1&view=waterfall", "zeppelin"],
  ["the stats", "/traces?turn=lamp&view=stats", "Slowest step"],
  ["the event log", "/traces?turn=lamp&view=audit", "Download as JSON"],
  ["a comparison", "/traces?turn=lamp&compare=invoice", "First divergence"],
  ["Insights", "/insights", "Problems"],
  ["Connect", "/connect", "Received"],
]) {
  test(`axe passes ${name} in both themes`, async ({ app, page, server }) => {
    await server.send(...shop);
    await app.open(url);
    await expect(page.getByRole("main")).toContainText(text);
    await expect(page.locator(".notice")).toHaveCount(0);
    await expectAccessible(page, name);
  });
}

test("every page fits a width of 400 px", async ({ app, page }) => {
  const expectFit = async () => expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(400);
  await page.setViewportSize({ width: 400, height: 780 });
  await app.open();
  await app.ask("Compare orders #123 and #456");
  await app.inspect("tool");
  await expectFit();
  await app.button("Close details").click();
  for (const [name, text] of [
    ["Traces", "Compare orders"],
    ["Insights", "Problems"],
    ["Connect", "Arrivals"],
  ]) {
    await app.link(name).click();
    await expect(page.getByRole("main")).toContainText(text);
    await expectFit();
  }
});
