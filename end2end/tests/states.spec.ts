import { shop, turn } from "../support/data";
import { expect, test } from "../support/fixtures";

for (const [name, url, route, loading] of [
  ["Traces", "/traces", "/api/v1/turns", "Loading turns"],
  ["Insights", "/insights", "/api/v1/insights", "Adding up the turns"],
]) {
  test(`${name} says what to do when it is empty, loading or failing`, async ({ app, page, server }) => {
    const notice = page.locator(".notice");
    await app.open(url);
    await expect(notice).toContainText("No turns yet");
    await expect(app.link("connect your own", notice)).toHaveAttribute("href", "/connect");

    await server.send(...shop);
    let isDown = true;
    let fail = () => {};
    const failing = new Promise<void>((resolve) => (fail = resolve));
    await page.route(
      ({ pathname }) => pathname === route,
      (request) => (isDown ? failing.then(() => request.abort()) : request.continue()),
    );
    // Once its stream opens, the page would load again before the button is pressed.
    await page.route("**/api/v1/events?*", () => {});
    await app.reload();
    await expect(notice).toContainText(loading);
    // So it would at its first sign of the server. The next check starts only once that has been taken in.
    await page.waitForRequest("**/ui/roster*");
    fail();
    await expect(notice).toContainText("The server cannot be reached");
    isDown = false;
    await app.button("Try again").click();
    await expect(notice).toBeHidden();
  });
}

test("a link to a missing turn or with a bad filter says so", async ({ app }) => {
  await app.open("/traces?turn=nowhere");
  await expect(app.steps).toContainText(/no turn.*nowhere/i);
  await app.open("/traces?status=bogus");
  await expect(app.region("Turns")).toContainText("This link is broken");
  await app.link("Clear the filters").click();
  await expect(app.region("Turns")).toContainText("No turns yet");
});

test("a turn's id stays text in the page that preloads it", async ({ app, page, server }) => {
  const id = `"><meta name="injected"> &known=x 订单`;
  await server.send(...turn(id, {}, { name: "findParcel" }));
  await app.open(`/traces?turn=${encodeURIComponent(id)}`);
  await expect(app.cards("tool")).toContainText("findParcel");
  await expect(page.locator("meta[name=injected]")).toHaveCount(0);
});

test("a step that comes between loading a turn and opening the stream is shown", async ({ app, page, server }) => {
  await server.send(...turn("t1", {}, { name: "early" }));
  let open = () => {};
  const opening = new Promise<void>((resolve) => (open = resolve));
  await page.route("**/api/v1/events?*", (request) => opening.then(() => request.continue()));
  await app.open("/traces?turn=t1");
  await expect(app.cards("tool")).toHaveText([/early/]);
  await server.send(...turn("t1", {}, { name: "early" }, { name: "late" }));
  open();
  await expect(app.cards("tool")).toHaveText([/early/, /late/]);
});

test("a busy turn's log shows even if each answer comes after the turn has changed", async ({ app, page, server }) => {
  const steps: object[] = [{}];
  await server.send(...turn("t1", {}, ...steps));
  await page.route("**/audit", async (request) => {
    // The timer is the slow server under test.
    for (let change = 0; change < 6; change++) {
      steps.push({});
      await server.send(...turn("t1", {}, ...steps));
      await new Promise((resolve) => setTimeout(resolve, 200));
    }
    await request.continue();
  });
  await app.open("/traces?turn=t1&view=audit");
  await expect(page.getByRole("table", { name: "Events" })).toContainText("step0");
  await page.unrouteAll({ behavior: "wait" });
});

test("a link to turns with no failed step says so", async ({ app, server }) => {
  await server.send(...shop);
  await app.open("/traces?failed=false");
  await expect(app.rows).toHaveCount(2);
  await expect(app.button("Remove the filter with no failed step")).toBeVisible();
});

test("Chat starts without the other pages' code, and a page that cannot be fetched says so", async ({ app, page }) => {
  const fetched: string[] = [];
  page.on("request", (request) => fetched.push(request.url()));
  await app.open("/");
  await expect(app.steps).toContainText("No steps yet");
  expect(fetched.filter((url) => url.endsWith(".wasm"))).toHaveLength(1);

  await page.route("**/*.wasm", (request) => request.abort());
  await app.link("Insights").click();
  await expect(page.locator(".notice")).toContainText("could not be fetched");
  await page.unroute("**/*.wasm");
  await app.button("Reload").click();
  await expect(page.locator(".notice")).toContainText("No turns yet");
});
