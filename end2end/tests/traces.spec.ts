import { readFileSync } from "node:fs";
import { during, shop, turn } from "../support/data";
import { expect, test } from "../support/fixtures";

test.beforeEach(({ server }) => server.send(...shop));

test("a turn is found by a word, in any script, with the match shown", async ({ app, page }) => {
  const search = page.getByRole("searchbox", { name: "Search", exact: true });
  await app.open("/traces");
  await expect(app.rows).toHaveText([/退款/, /invoice/, /lamp/]);
  for (const [word, id] of [
    ["zeppelin", "lamp"],
    ["退款", "refund"],
    ["mailbox", "invoice"],
  ]) {
    await search.fill(word);
    await expect(app.rows.locator("mark")).toHaveText([word]);
    await expect(app.rows).toHaveAttribute("data-turn", id);
  }
  await app.reload();
  await expect(search).toHaveValue("mailbox");
  await expect(app.rows).toHaveAttribute("data-turn", "invoice");
  await search.fill('"unheard AND (of*');
  await expect(app.region("Turns")).toContainText("No turn matches");
  await app.link("clear the filters").click();
  await expect(app.rows).toHaveCount(3);
  await expect(search).toHaveValue("");
});

test("turns are filtered, sorted and grouped, and Back undoes it", async ({ app, page }) => {
  await app.open("/traces");
  await page.getByRole("combobox", { name: "Status" }).selectOption("error");
  await expect(app.rows).toHaveText([/invoice/]);
  await page.goBack();
  await expect(app.rows).toHaveCount(3);

  await app.button("Filters").click();
  await page.getByLabel("Tool", { exact: true }).fill("findParcel");
  await page.keyboard.press("Enter");
  await expect(app.rows).toHaveText([/lamp/]);
  await expect(page).toHaveURL("/traces?tool=findParcel");
  await page.keyboard.press("Escape");
  await app.button("Remove the filter tool: findParcel").click();

  await page.getByRole("combobox", { name: "Sort" }).selectOption("Slowest first");
  await expect(app.rows).toHaveText([/lamp/, /invoice/, /退款/]);
  await page.getByLabel("Group by conversation").check();
  await expect(app.region("Turns").locator(".group")).toHaveText([/c1.*2 turns/, /c2.*1 turn/]);
});

test("a link brings back the filter, the turn, the view and the step", async ({ app, page }) => {
  await app.open("/traces?project=shop");
  await app.rows.first().press("j");
  await page.keyboard.press("Enter");
  await app.button("Waterfall").click();
  await app.steps.getByRole("button", { name: /findParcel/ }).click();
  await expect(app.details).toBeVisible();

  await app.open(page.url());
  await expect(app.details).toContainText("zeppelin");
  await expect(app.button("Waterfall")).toHaveAttribute("aria-pressed", "true");
  await expect(app.rows).toHaveCount(2);
});

test("new turns wait while the list is being read", async ({ app, page, server }) => {
  await app.open("/traces");
  await expect(app.rows).toHaveCount(3);
  await server.send(...turn("unprompted"));
  await expect(app.rows.first()).toContainText("unprompted");

  const read = app.rows.filter({ hasText: "invoice" });
  await read.hover();
  const place = await read.boundingBox();
  await server.send(...turn("later"));
  await expect(app.button("Show 1 new turn")).toBeVisible();
  expect(await read.boundingBox()).toEqual(place);
  await page.mouse.move(0, 0);
  await expect(app.rows.first()).toContainText("later");
});

test("a scrolled list keeps its place, and loads older turns on request", async ({ app, server }) => {
  await server.send(...Array.from({ length: 60 }, (_, at) => turn(`filler${at}`, during(100 + at, 101 + at))).flat());
  await app.open("/traces");
  await app.button("Load more").press("Enter");
  await expect(app.rows).toHaveCount(63);
  await app.rows.last().focus();
  await app.settle();
  const place = await app.rows.last().boundingBox();
  await server.send(...turn("later"));
  await expect(app.button("Show 1 new turn")).toBeVisible();
  expect(await app.rows.last().boundingBox()).toEqual(place);
  await app.button("Show 1 new turn").click();
  await expect(app.rows.filter({ hasText: "later" })).toBeInViewport();
});

test("an open turn keeps updating while it runs", async ({ app, server }) => {
  server.keepAlive("live");
  await server.send(...turn("live", { status: "running" }, { status: "running" }));
  await app.open("/traces?turn=live&span=s0");
  await expect(app.cards("tool")).toHaveAttribute("data-status", "running");
  await server.send(...turn("live", {}, { output: "finished at last" }));
  await expect(app.details).toContainText("finished at last");
  await expect(app.rows.first()).toHaveAttribute("data-status", "ok");
});

test("the waterfall shows parallel work and the wait for the first token", async ({ app }) => {
  await app.open("/traces?turn=lamp&view=waterfall");
  const box = async (lane: string, part = ".span-bar") =>
    (await app.steps.locator(".lane", { hasText: lane }).locator(part).boundingBox())!;
  const whole = await box("onMessage");
  const seconds = ({ x, width }: typeof whole) => [x - whole.x, width].map((it) => Math.round((100 * it) / whole.width) / 10);
  expect(seconds(await box("findParcel"))).toEqual([2, 6]);
  expect(seconds(await box("findStock"))).toEqual([2, 3]);
  expect(seconds(await box("gpt-4o-mini", ".first-token"))).toEqual([0, 0.5]);
});

test("First failure goes to the step that caused it", async ({ app, page }) => {
  await app.open("/traces?turn=invoice");
  await app.button("Collapse All").click();
  await page.getByRole("button", { name: /^First failure/ }).click();
  await expect(app.details).toContainText("The mailbox is full");
  await expect(app.steps.locator(".selected")).toContainText("sendMail");
});

test("a search within a turn steps through its matches", async ({ app, page }) => {
  await app.open("/traces?turn=lamp");
  await expect(app.turns).toBeVisible();
  const search = page.getByRole("searchbox", { name: "Search within the turn" });
  await search.fill("depot");
  await expect(app.steps).toContainText("1 of 3");
  await expect(app.details.getByRole("heading", { level: 2 })).toHaveText("onMessage");
  await search.press("Enter");
  await expect(app.steps).toContainText("2 of 3");
  await expect(app.details.getByRole("heading", { level: 2 })).toHaveText(/^find/);
  await search.fill("unheard");
  await expect(app.steps).toContainText("No match");
});

test("a turn and a conversation have stats, and a turn has an audit log", async ({ app, page }) => {
  const fact = (name: string) => page.locator(`dt:text-is("${name}") + dd`);
  await app.open("/traces?conversation=c1&turn=lamp");
  await app.button("Stats").click();
  await expect(fact("Runtime")).toHaveText(/^10(\.0+)?s$/);
  await expect(fact("Cost")).toHaveText("$0.2500");
  await expect(fact("Slowest step")).toContainText("findParcel");
  await expect(page.getByRole("table", { name: "By tool" }).getByRole("row")).toHaveCount(3);

  await app.button("Audit log").click();
  const events = page.getByRole("table", { name: "Events" }).getByRole("row", { name: /findParcel/ });
  await expect(events).toHaveText([/started/, /ended|completed|finished/]);

  await app.link("Conversation stats").click();
  await expect(fact("Turns")).toHaveText("2");
  await expect(fact("Runtime")).toHaveText(/^13(\.0+)?s$/);
});

test("any two turns can be compared", async ({ app }) => {
  await app.open("/traces?turn=lamp");
  await app.button("Compare").click();
  await app.rows.filter({ hasText: "invoice" }).click();
  await expect(app.region("Comparison")).toContainText("First divergence");
  await expect(app.region("Comparison").getByRole("row", { name: /^Time/ })).toContainText(/−7(\.0+)?s/);
});

test("a comparison shows different histories, and each turn's error", async ({ app, server }) => {
  const failed = (id: string, earlier: string, error: string) => {
    const messages = [
      { role: "user", content: earlier },
      { role: "assistant", content: "Noted." },
      { role: "user", content: "Send it" },
    ];
    return turn(id, { input: "Send it", status: "error", error }, { kind: "llm", input: { messages } });
  };
  await server.send(...failed("ada", "I am Ada", "No address"), ...failed("bob", "I am Bob", "Out of stamps"));
  await app.open("/traces?turn=ada&compare=bob");
  const sides = (label: string) => app.region("Comparison").locator(`.label:text-is("${label}") + pre`);
  await expect(sides("Earlier messages")).toHaveText([/I am Ada/, /I am Bob/]);
  await expect(sides("Error")).toHaveText(["No address", "Out of stamps"]);
});

test("an export holds the filtered turns only", async ({ app, page }) => {
  await app.open("/traces?status=error");
  await app.button("Export").click();
  const download = page.waitForEvent("download");
  await page.getByRole("link", { name: /^CSV/ }).click();
  const lines = readFileSync(await (await download).path(), "utf8").trim().split("\n");
  expect(lines.slice(1)).toEqual([expect.stringContaining("Send the invoice")]);
});

test("a deleted conversation is gone from the list and from search", async ({ app }) => {
  await app.open("/traces?conversation=c1");
  await app.button("Delete conversation").click();
  await app.button("Delete for good").click();
  await expect(app.rows).toHaveText([/退款/]);
  await app.open("/traces?q=zeppelin");
  await expect(app.region("Turns")).toContainText("No turn matches");
});

test("a figure in Insights links to its turns", async ({ app, page }) => {
  await app.open("/insights?project=shop");
  await expect(page.locator(".tile", { hasText: "Cost" }).locator(".figure")).toHaveText("$0.2500");
  const figures: [RegExp, RegExp[]][] = [
    [/^Turns\s*2$/, [/invoice/, /lamp/]],
    [/^Failed turns\s*1/, [/invoice/]],
    [/mailbox is full/, [/invoice/]],
    [/^findParcel$/, [/lamp/]],
  ];
  for (const [name, rows] of figures) {
    await page.getByRole("link", { name }).click();
    await expect(app.rows).toHaveText(rows);
    await page.goBack();
  }
  await page.getByRole("link", { name: /: cost \$0\.25$/ }).click();
  await expect(page).toHaveURL(/from=.*to=/);
  await expect(app.rows.first()).toContainText("lamp");
});

test("a list loses a turn that left it before the stream opened", async ({ app, page, server }) => {
  server.keepAlive("busy");
  await server.send(...turn("busy", { status: "running" }));
  let openStream = () => {};
  const opening = new Promise<void>((resolve) => (openStream = resolve));
  await page.route("**/api/v1/events?*", (request) => opening.then(() => request.continue()));
  await app.open("/traces?status=running");
  await expect(app.rows).toHaveText([/busy/]);
  await server.send(...turn("busy"));
  openStream();
  await expect(app.rows).toHaveCount(0);
});

test("a list of running turns loses a turn when it ends", async ({ app, server }) => {
  server.keepAlive("busy");
  await server.send(...turn("busy", { status: "running" }));
  await app.open("/traces?status=running");
  await expect(app.rows).toHaveText([/busy/]);
  await server.send(...turn("busy"));
  await expect(app.rows).toHaveCount(0);
});
