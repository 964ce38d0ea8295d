import { during, turn } from "../support/data";
import { expect, test } from "../support/fixtures";

test("a remote image makes no request", async ({ app, model, page, server }) => {
  // The model's address serves as another site that is known to be ours.
  const image = `${model.env.OPENAI_BASE_URL}/pixel.png`;
  const text = `![secret](${image})\n\n<img src="${image}">`;
  const elsewhere: string[] = [];
  page.on("request", (request) => request.url().startsWith(server.url) || elsewhere.push(request.url()));
  await server.send(...turn("t1", {}, { kind: "message", output: text }, { kind: "knowledge", output: text }, { output: text }));
  await app.open("/?conversation=c1");
  await app.inspect("tool");
  for (const place of [app.answers, app.cards("knowledge"), app.details]) {
    await expect(app.link("Open image: secret", place)).toHaveAttribute("href", image);
  }
  await app.settle();
  await expect(page.locator("img")).toHaveCount(0);
  expect(elsewhere).toEqual([]);
});

test("markup in any text is readable, runs nothing and keeps the layout", async ({ app, page, server }) => {
  const markup = '</script><img src=x onerror="document.title=1"><b>bold</b>';
  const text = `${markup} [link](javascript:document.title=1) ${"w".repeat(400)}`;
  await server.send(
    ...turn(
      "t1",
      { input: text, status: "error", error: text, project: markup },
      { name: markup, input: { [markup]: text }, status: "error", error: text },
      { kind: "message", output: text },
    ),
  );
  const search = `/traces?q=${encodeURIComponent(markup)}`;
  for (const url of ["/?conversation=c1", "/traces?turn=t1&span=s0", "/traces?turn=t1&view=stats", search, "/insights", "/connect"]) {
    await app.open(url);
    await expect(page.getByRole("main"), url).toContainText(markup);
    await expect(page.locator("main :is(img, b, script, [href^=javascript])"), url).toHaveCount(0);
    await expect(page).toHaveTitle(/agent-steps/);
    const overflowing = await page
      .locator("html, .scroll")
      .evaluateAll((all) => all.filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.outerHTML.slice(0, 80)));
    expect.soft(overflowing, url).toEqual([]);
  }
});

test("a big integer keeps every digit, and a string of digits stays a string", async ({ app, server }) => {
  const output = '{"id":12345678901234567891,"code":"007"}';
  await server.api("spans", JSON.stringify({ spans: turn("t1", {}, { output: "?" }) }).replace('"?"', output));
  await app.open("/traces?turn=t1&span=s0");
  for (const place of [app.cards("tool"), app.details]) {
    await expect(place).toContainText("id: 12345678901234567891");
    await expect(place).toContainText('code: "007"');
  }
  await app.button("Copy output").click();
  await app.expectClipboard('"id": 12345678901234567891,\n  "code": "007"');
});

test("a huge payload shows a preview and its size, and loads on request", async ({ app, page, server }) => {
  const output = { blob: "QUJD".repeat(750_000), numbers: Array.from({ length: 100_000 }, (_, at) => at) };
  await server.send(...turn("t1", {}, { output }));
  const loads: string[] = [];
  page.on("request", (request) => request.url().includes("/spans/") && loads.push(request.url()));
  await app.open("/traces?turn=t1&span=s0");
  await expect(app.cards("tool")).toContainText(/3\.\d MB/);
  const load = app.details.getByRole("button", { name: /^Load all 3\.\d MB/ });
  await expect(load).toBeVisible();
  expect(loads).toEqual([]);

  await load.click();
  await app.details.getByRole("button", { name: /^numbers/ }).click({ timeout: 60_000 });
  await expect(app.details.locator(".number")).toHaveCount(100);
  await app.details.getByRole("button", { name: /left\)$/ }).click();
  await expect(app.details.locator(".number")).toHaveCount(200);
  expect((await page.locator("main").innerText()).length).toBeLessThan(20_000);
});

test("a turn of 10,000 spans is windowed, and its last one can be reached", async ({ app, page, server }) => {
  test.slow();
  const steps = Array.from({ length: 9_999 }, (_, at) => during(at / 10, (at + 1) / 10));
  await server.send(...turn("t1", during(0, 1000), ...steps));
  const area = app.steps.getByRole("group", { name: "Steps" });
  const step = (at: number) => app.steps.getByText(`step${at}`, { exact: true });
  await app.open("/traces?turn=t1");
  await expect(step(0)).toBeVisible({ timeout: 90_000 });
  for (const view of ["Cards", "Waterfall"]) {
    await app.button(view).click();
    await expect(app.button(view)).toHaveAttribute("aria-pressed", "true");
    // Heights are guesses until the rows are built, so the end moves.
    await expect(async () => {
      await area.evaluate((it) => it.scrollTo(0, it.scrollHeight));
      await expect(step(9_998)).toBeInViewport({ timeout: 500 });
    }).toPass({ timeout: 60_000 });
    expect(await app.cards("tool").count()).toBeLessThan(300);
  }
  await page.getByRole("searchbox", { name: "Search within the turn" }).fill("step5000");
  await expect(step(5000)).toBeInViewport({ timeout: 60_000 });
});

test.describe("in a zone where it is already tomorrow", () => {
  test.use({ timezoneId: "Asia/Kolkata" });

  test("every view uses that zone and names it, and date filters agree", async ({ app, page, server }) => {
    const at = (time: string) => ({ started_at: `2025-03-01T${time}:00Z`, ended_at: `2025-03-01T${time}:01Z` });
    await server.send(...turn("before", at("18:25")), ...turn("after", at("18:35")));
    await app.open("/traces");
    await expect(app.region("Turns")).toContainText("Started (UTC+05:30)");
    await expect(app.rows.locator("time")).toHaveText(["2025-03-02 00:05", "2025-03-01 23:55"]);
    await app.button("Filters").click();
    await page.getByLabel("From (UTC+05:30)").fill("2025-03-02");
    await expect(app.rows).toHaveText([/after/]);

    await app.open("/traces?turn=after&span=root&view=audit");
    for (const place of [app.steps, app.details]) await expect(place).toContainText("2025-03-02 00:05:00.000 UTC+05:30");
    await app.open("/insights");
    await expect(page.getByRole("main")).toContainText("Times are in UTC+05:30");
  });
});
