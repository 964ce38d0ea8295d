import { answered } from "../support/answered";
import { during, shop, turn } from "../support/data";
import { download } from "../support/downloads";
import { addFilter, listCount, table } from "../support/figures";
import { expect, test } from "../support/fixtures";
import { sendWeek } from "../support/week";

const labels = { release: "2.0", user_id: "u1", tags: ["beta"], metadata: { plan: "pro" } };

test("labels are columns, links to the turns that share them, and suggestions", async ({ app, page, server }) => {
  await server.send(
    ...answered("new", "Is it red?", "No.", 10, labels),
    ...answered("old", "Is it blue?", "Yes.", 0, { release: "1.0", user_id: "u2", metadata: { plan: "free" } }),
  );
  await app.open("/traces");
  await expect(app.rows.first().locator(".label-cell:visible")).toHaveText(["2.0", "u1", /^\w{8}$/, /beta.*plan: pro|plan: pro.*beta/]);
  for (const name of ["release 2.0", "user u1", "tag beta", "plan pro"]) {
    await app.rows.first().click();
    await app.link(name, page.getByRole("group", { name: "Labels" })).click();
    await expect(app.rows).toHaveText([/Is it red/]);
    await app.button(`Remove the filter ${name.replace("plan", "meta.plan").replace(" ", ": ")}`).click();
    await expect(app.rows).toHaveCount(2);
  }

  const suggested = (label: string) =>
    page.getByLabel(label, { exact: true }).evaluate((input: HTMLInputElement) => [...input.list!.options].map((it) => it.value));
  await app.button("Filters").click();
  await expect.poll(() => suggested("Key")).toEqual(expect.arrayContaining(["meta.plan", "tag", "release", "input."]));
  expect(await suggested("Release")).toEqual(["1.0", "2.0"]);
  await page.getByLabel("Key", { exact: true }).fill("meta.plan");
  await expect.poll(() => suggested("Value")).toEqual(["free", "pro"]);
  await page.getByLabel("Key", { exact: true }).fill("plan");
  await page.getByLabel("Value", { exact: true }).fill("free");
  await app.button("Add filter").click();
  await expect(page.getByRole("alert")).toContainText("Try meta.plan");
  await page.keyboard.press("Escape");
  await addFilter(app, "meta.plan", "free");
  await expect(app.rows).toHaveText([/Is it blue/]);
});

test("the search box takes phrases and words to leave out, and a value leads to the turns that have it", async ({ app, page, server }) => {
  const ordered = (id: string, input: string, size: string, at: number) =>
    turn(id, { input, ...during(at, at + at) }, { name: "order", input: { item: { size } }, output: { items: [{ left: at }] } });
  await server.send(...ordered("a", "a red lamp", "<5", 3), ...ordered("b", "the lamp is red", "4", 2), ...ordered("c", "one red lamp shade", "<5", 1));
  const expectIds = (ids: string) =>
    expect.poll(() => app.rows.evaluateAll((rows) => rows.map((row) => row.dataset.turn).join(""))).toBe(ids);
  const search = page.getByRole("searchbox", { name: "Search", exact: true });
  await app.open("/traces");
  for (const [text, ids] of [
    ['"red lamp"', "ac"],
    ["lamp -shade", "ab"],
    ['lamp -"red lamp"', "b"],
    ['"red lamp" -shade', "a"],
  ]) {
    await search.fill(text);
    await expectIds(ids);
  }
  await app.reload();
  await expect(search).toHaveValue('"red lamp" -shade');

  await app.rows.click();
  await app.inspect("tool");
  await app.link('"<5"', app.details).click();
  await expectIds("ac");
  await addFilter(app, "duration_ms", "<2000");
  await expectIds("c");
  await app.rows.click();
  await app.inspect("tool");
  await app.details.getByRole("button", { name: /1 key/ }).click();
  await app.link("1", app.details).click();
  await expect(page).toHaveURL("/traces?tool=order&output.items.left=1");
  await expectIds("c");
});

test("a long search shows its progress, and can be cancelled and tried again", async ({ app, page, server }) => {
  await server.send(...shop);
  // The request is held on its way, so the search lasts as long as the test needs.
  await page.route(/\/api\/v1\/turns\?.*phrase=/, () => undefined);
  await app.open("/traces?phrase=my+lamp");
  await expect(page.getByRole("progressbar", { name: "Search progress" })).toBeVisible();
  const dropped = page.waitForEvent("requestfailed", (request) => request.url().includes("phrase="));
  await app.button("Cancel the search").click();
  await dropped;
  await expect(app.region("Turns")).toContainText("You cancelled this search.");
  await expect(page.getByRole("progressbar")).toBeHidden();
  await page.unrouteAll();
  await app.button("Try again").click();
  await expect(app.rows).toHaveText([/lamp/]);
});

test("a prompt's version shows when it came and what changed, and a flag is on its step", async ({ app, page, server }) => {
  const fact = (name: string) => page.locator(`dt:text-is("${name}") + dd`);
  await sendWeek(server, 200);
  await app.open("/traces?turn=t165");
  await expect(app.cards("tool").locator(".flag")).toHaveText("Error in the result");

  await app.open("/traces?turn=t198");
  await page.getByRole("group", { name: "Labels" }).getByRole("link", { name: /^prompt/ }).click();
  const version = app.region("Prompt version");
  await expect(fact("First release")).toHaveText("1.1");
  await expect(fact("Used in")).toHaveText("45 turns");
  await expect(listCount(app)).toHaveText("45 turns");
  await expect(version.locator("del")).toHaveText([/brief/]);
  await expect(version.locator("ins")).toHaveText([/thorough/]);
  await app.link("Set their figures side by side").click();
  await expect(table(page, "By prompt")).toBeVisible();
  await expect(app.region("Side by side").getByRole("row", { name: /^Turns/ }).getByRole("link")).toHaveText(["12", "45"]);
});

test("a turn exports as Markdown and as a page that needs nothing else, and CSV has the labels", async ({ app, context, page, server }) => {
  const answer = '<img src="/nothing"> and <script>document.title = "ran"</script>';
  await server.send(...answered("new", "Is it red?", answer, 10, labels), ...shop);
  const exported = async (menu: string, name: RegExp) => {
    await app.button(menu).click();
    return String((await download(page.getByRole("link", { name }))).bytes);
  };
  await app.open("/traces?release=2.0&turn=new");
  expect(await exported("Export", /^CSV/)).toMatch(/release,tags,metadata.*\r?\n.*2\.0,.*beta.*pro/);
  expect(await exported("More", /^Markdown/)).toContain("Is it red?");

  const html = await exported("More", /^HTML/);
  const colleague = await context.newPage();
  await colleague.setContent(html);
  await expect(colleague.locator("body")).toContainText(answer);
  await expect(colleague.locator("body")).not.toContainText("invoice");
  await expect(colleague.locator("script, img, link[href]")).toHaveCount(0);
});
