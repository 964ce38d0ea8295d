import { addFilter, column, followFigure, listCount, problem, table } from "../support/figures";
import { expect, test } from "../support/fixtures";
import { sendWeek } from "../support/week";

test("three bugs that threw nothing are found among 20,000 turns, with their releases and users", async ({ app, page, server }) => {
  test.slow();
  await test.step("a week arrives", async () => {
    await sendWeek(server, 20_000);
    const lost = async () => (await server.api<{ total: number }>("turns?flag=prompt_lost&limit=1")).total;
    await expect.poll(lost, { timeout: 180_000, intervals: [500] }).toBe(300);
  });
  const groupBy = (key: string) => page.getByRole("combobox", { name: "Group by" }).selectOption(`By ${key}`);
  const sorted = async (cells: ReturnType<typeof column>) => (await cells.allTextContents()).sort();

  await app.open("/insights");
  await expect(page.locator(".tile .figure").first()).toHaveText("20,000");
  await expect(page.locator(".tile", { hasText: "Failed turns" }).locator(".figure")).toHaveText("0");
  await expect(app.region("Problems").getByRole("listitem")).toHaveCount(2);

  await test.step("an error inside a result", async () => {
    const stock = problem(app, "findStock: error in the result");
    await expect(stock).toContainText("in release 1.3");
    await expect(stock.locator(".who a")).toHaveText(["1 user", "u5"]);
    await followFigure(app, stock.locator(".how-many"), 200);
    await app.rows.first().click();
    await app.button("Error in the result", app.steps).click();
    await expect(app.details).toContainText("upstream timeout");
    await page.goto("/insights");
  });

  await test.step("a lost system prompt", async () => {
    const lost = problem(app, "System prompt lost");
    await expect(lost).toContainText("in release 1.4");
    await expect(lost.locator(".how-many")).toHaveText("300 turns");
    await app.link("3 users", lost).click();
    const users = table(page, "By user");
    await expect.poll(() => sorted(column(users, 1))).toEqual(["u6", "u7", "u8"]);
    await expect(column(users, 2)).toHaveText(["100", "100", "100"]);
    await followFigure(app, column(users, 2).first().getByRole("link"), 100);
    await expect(app.rows.locator(".release")).toHaveText(Array<string>(100).fill("1.4"));
    await expect(app.rows.first()).toContainText("System prompt lost");
  });

  await test.step("a wrong argument", async () => {
    await app.link("Traces").click();
    await addFilter(app, "tool", "refund");
    await addFilter(app, "input.amount", ">1000");
    await expect(listCount(app)).toHaveText("600 turns");
    await app.link("Insights").click();
    await groupBy("release");
    await expect.poll(() => sorted(column(table(page, "By release"), 1))).toEqual(["1.2", "1.3", "1.4"]);
    await groupBy("user");
    await expect.poll(() => sorted(column(table(page, "By user"), 1))).toEqual(["u24", "u4"]);
    await page.goBack();
    const first = table(page, "By release").getByRole("row", { name: /^1\.2 / });
    await followFigure(app, first.getByRole("link").nth(1), 200);
    await app.rows.first().click();
    await expect(app.steps).toContainText("Refund 25 dollars");
    await expect(app.cards("tool")).toContainText("2500");
  });
});
