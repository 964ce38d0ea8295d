import { answered, questions } from "../support/answered";
import { during, shop, turn } from "../support/data";
import { column, followFigure, listCount, problem, table } from "../support/figures";
import { expect, test } from "../support/fixtures";
import { sendWeek } from "../support/week";

test("groups and periods stand side by side, and each count leads to its turns", async ({ app, page, server }) => {
  const sides = app.region("Side by side");
  const measure = (name: RegExp) => sides.getByRole("row", { name });
  await sendWeek(server, 200);
  await expect.poll(async () => (await server.api<{ total: number }>("turns?has=flag")).total).toBe(5);
  await app.open("/insights?project=shop");
  await page.getByRole("combobox", { name: "Group by" }).selectOption("By release");
  const releases = table(page, "By release");
  await expect(column(releases, 2)).toHaveText(Array<string>(5).fill("40"));
  await sides.getByLabel("First side").selectOption("release: 1.2");
  await sides.getByLabel("Second side").selectOption("release: 1.4");
  await expect(measure(/^System prompt lost/).getByRole("cell")).toHaveText([/lost/, /^0 /, /^3 /]);

  for (const [figure, turns] of [
    [releases.getByRole("row", { name: /^1\.4 / }).getByRole("link", { name: /%/ }), 4],
    [measure(/^System prompt lost/).getByRole("link"), 3],
    [measure(/^Turns/).getByRole("link").first(), 40],
    [page.locator(".tile", { hasText: "Flagged turns" }).locator(".figure"), 5],
    [table(page, "Tools").getByRole("row", { name: /^refund/ }).getByRole("link").last(), 20],
  ] as const) {
    await followFigure(app, figure, turns);
    await page.goBack();
  }

  await sides.getByLabel("First side").selectOption("The 7 days before");
  await sides.getByLabel("Second side").selectOption("Last 7 days");
  await expect(measure(/^Turns/).getByRole("cell")).toHaveText(["Turns", "0", "200"]);
  await expect(sides).not.toContainText(/NaN|inf/);
});

test("a column sorts over all rows, and a tool's failures are exactly its own", async ({ app, page, server }) => {
  const common = Array.from({ length: 60 }, (_, at) => ({ name: `tool${at}`, ...during(0, 2) }));
  const failure = { status: "error", error: "It broke" };
  await server.send(
    ...turn("one", during(0, 2), ...common, { name: "rare", ...failure, ...during(0, 1) }),
    ...turn("two", during(0, 2), ...common),
    ...turn("three", { ...failure, ...during(0, 2) }, ...common),
  );
  await app.open("/insights");
  const tools = table(page, "Tools");
  await expect(column(tools, 1)).toHaveCount(50);
  await expect(app.link("rare", tools)).toBeHidden();
  await app.button("Turns it failed in", tools).click();
  await expect(column(tools, 1).first()).toHaveText("rare");
  await expect(column(tools, 4).getByRole("link")).toHaveCount(1);
  await app.button("Show all 61").click();
  await expect(column(tools, 1)).toHaveCount(61);
  await followFigure(app, column(tools, 4).getByRole("link"), 1);
  await expect(app.rows).toHaveAttribute("data-turn", "one");
  await page.goBack();
  await followFigure(app, problem(app, "rare").locator(".how-many"), 1);
});

test("scores have a table and a chart, which lead to their turns", async ({ app, page, server }) => {
  await server.send(...questions, ...answered("unscored", "Hello", "Hi."));
  for (const [id, value] of Object.entries({ size: 1, colour: 0, price: 1 })) {
    await server.api(`turns/${id}/scores`, { name: "helpful", value });
  }
  await app.open("/insights");
  const scores = table(page, "Scores");
  await expect(scores.locator("tbody tr").first().getByRole("cell")).toHaveText(["helpful", "3", "100%", "0.67"]);
  await followFigure(app, scores.getByRole("row", { name: /^helpful = 0/ }).getByRole("link").last(), 1);
  await expect(app.rows).toHaveAttribute("data-turn", "colour");
  await page.goBack();
  await page.locator("figure", { hasText: "Score: helpful" }).getByRole("link").last().click();
  await expect(app.rows.first()).toHaveAttribute("data-turn", "price");
  await expect(app.rows.filter({ hasText: "Hello" })).toHaveCount(0);
});

test("filters carry over from Traces and back, and the axes have ticks that fit the turns shown", async ({ app, page, server }) => {
  await sendWeek(server, 200);
  await server.send(...turn("ancient", { project: "archive", started_at: "2020-01-01T00:00:00Z", ended_at: "2020-01-01T00:00:01Z" }));
  await app.open("/traces?project=shop&turn=t0");
  await app.link("Insights").click();
  await expect(page).toHaveURL("/insights?project=shop");
  const chart = page.locator("figure", { hasText: /^Turns/ });
  await expect(chart.locator(".scale.up span").last()).toHaveText("0");
  for (const axis of ["up", "along"]) {
    const ticks = await chart.locator(`.scale.${axis} span`).allTextContents();
    expect(new Set(ticks).size, ticks.join()).toBeGreaterThan(2);
  }
  expect(await chart.getByRole("link").count()).toBeGreaterThan(4);

  const bar = chart.getByRole("link").nth(1);
  const turns = /turns (\d+)$/.exec((await bar.getAttribute("aria-label"))!)![1];
  await bar.click();
  await expect(listCount(app)).toHaveText(`${turns} turns`);
  await page.goBack();
  await app.link("Traces").click();
  await expect(page).toHaveURL("/traces?project=shop");
});

test("simulated costs are not added to real ones", async ({ app, page, server }) => {
  const cost = page.locator(".tile", { hasText: "Cost" });
  await server.api("conversations/demo/messages?wait=true", { text: "Where is order #123?" });
  await app.open("/insights");
  await expect(cost).toContainText("simulated");
  await server.send(...shop);
  await app.button("Refresh").click();
  await expect(cost.locator(".figure")).toHaveText("$0.2500");
});
