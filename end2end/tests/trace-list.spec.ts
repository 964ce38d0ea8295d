import { scrollTop } from "../support/app";
import { during, shop, turn } from "../support/data";
import { listCount } from "../support/figures";
import { expect, test } from "../support/fixtures";

const fillers = (count: number, first: number, root: object = {}) =>
  Array.from({ length: count }, (_, at) => turn(`filler${first + at}`, { ...during(first + at, first + at + 1), ...root })).flat();

test("counts are true beyond the rows shown, and a new order or search starts at the top", async ({ app, page, server }) => {
  const area = app.region("Turns").locator(".scroll");
  await server.send(...fillers(70, 0, { output: "padding" }));
  await app.open("/traces?group=true");
  await expect(listCount(app)).toHaveText("70 turns");
  await expect(app.region("Turns").locator(".group")).toHaveText(/c1\s*70 turns/);

  await app.rows.last().scrollIntoViewIfNeeded();
  await app.settle();
  await server.send(...fillers(200, 100, { conversation_id: "c2" }));
  await app.button("Show 200 new turns").click();
  await expect(listCount(app)).toHaveText("270 turns");

  for (const change of [
    () => page.getByRole("combobox", { name: "Sort" }).selectOption("Slowest first"),
    () => page.getByRole("searchbox", { name: "Search", exact: true }).fill("padding"),
  ]) {
    await area.evaluate((it) => it.scrollTo(0, 600));
    await change();
    await expect.poll(() => scrollTop(area)).toBe(0);
  }
  await expect(listCount(app)).toHaveText("70 turns");
  await expect(app.rows.first()).toBeInViewport();
});

test("the narrow rows beside an open turn name their projects", async ({ app, server }) => {
  await server.send(...shop);
  await app.open("/traces?turn=lamp&span=s1");
  const sources = app.rows.locator(".agent:visible");
  await expect(sources).toHaveText(["desk", "shop", "shop"]);
  expect(await sources.evaluateAll((all) => all.filter((it) => it.scrollWidth > it.clientWidth).length)).toBe(0);
});

test("Find in turn shows a word deep in a result, a title and two words, and a link keeps it", async ({ app, page, server }) => {
  const output = `${"filler text ".repeat(7000)}the zeppelin has landed`;
  await server.send(...turn("long", {}, { name: "readLog", output }, { name: "sendMail", input: { to: "depot", subject: "late parcel" } }));
  const find = page.getByRole("searchbox", { name: "Search within the turn" });
  const marks = app.details.getByRole("list", { name: "Matches" }).locator("mark");
  await app.open("/traces?turn=long");
  await expect(app.turns).toBeVisible();
  for (const [text, step, found] of [
    ["zeppelin", "readLog", ["zeppelin"]],
    ["sendmail", "sendMail", ["sendMail"]],
    ["parcel depot", "sendMail", ["depot", "parcel"]],
  ] as const) {
    await find.fill(text);
    await expect.poll(async () => [...new Set(await marks.allTextContents())].sort()).toEqual(found);
    await expect(marks.first()).toBeInViewport();
    await expect(app.details.getByRole("heading", { level: 2 })).toHaveText(step);
    await expect(app.steps).toContainText("1 of 1");
  }

  await page.getByLabel("Raw spans").check();
  await expect(page).toHaveURL(/raw=true/);
  await app.open(page.url());
  await expect(page.getByLabel("Raw spans")).toBeChecked();
  await expect(find).toHaveValue("parcel depot");
  await expect(marks.first()).toBeInViewport();
});

test.describe(() => {
  test.use({ timezoneId: "Asia/Tokyo" });

  test("a date with no time under Until takes in the whole of that day", async ({ app, page, server }) => {
    const at = (time: string) => ({ started_at: time, ended_at: time });
    await server.send(...turn("evening", at("2024-03-05T23:30:00+09:00")), ...turn("morning", at("2024-03-06T00:00:00+09:00")));
    await app.open("/traces");
    await app.button("Filters").click();
    await page.getByLabel(/^Until/).fill("2024-03-05");
    await expect(app.rows).toHaveText([/evening/]);
    await expect(page.getByRole("combobox", { name: "Time range" })).toHaveValue("custom");
    await app.reload();
    await app.button("Filters").click();
    await expect(page.getByLabel(/^Until/)).toHaveValue("2024-03-05");
  });
});

test("a link with an invalid or unknown filter says so, and exports nothing", async ({ app, page, server }) => {
  await server.send(...shop);
  for (const [filter, complaint] of [
    ["from=yesterday", "This link is broken"],
    ["relaese=1", "no such filter"],
  ]) {
    await app.open(`/traces?project=shop&${filter}`);
    await expect(page.getByRole("main")).toContainText(complaint);
    await app.button("Export").click();
    await expect(page.getByRole("alert").filter({ hasText: "Nothing is exported" })).toBeVisible();
    await expect(page.getByRole("link", { name: /^CSV/ })).toBeHidden();
  }
});

test("a stale turn has a filter and no green tick, and leaves the list when it recovers", async ({ app, page, server }) => {
  const spans = (status: string) => turn("silent", { status }, { kind: "llm" }, { status });
  await server.send(...shop, ...spans("running"));
  await app.open("/traces");
  await page.getByRole("combobox", { name: "Status" }).selectOption("stale");
  await expect(app.rows).toHaveText([/silent/]);
  await app.rows.click();
  await expect(app.cards("iteration").getByRole("img").first()).toHaveAccessibleName("stale");

  await page.getByRole("combobox", { name: "Status" }).selectOption("error");
  await page.mouse.move(0, 0);
  await expect(app.rows).toHaveText([/silent/, /invoice/]);
  await server.send(...spans("ok"));
  await expect(app.rows).toHaveText([/invoice/]);
  await expect(listCount(app)).toHaveText("1 turn");
});
