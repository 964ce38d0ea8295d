import { shop } from "../support/data";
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
    let fail = () => {};
    const failing = new Promise<void>((resolve) => (fail = resolve));
    await page.route(
      ({ pathname }) => pathname === route,
      (request) => failing.then(() => request.abort()),
    );
    await app.reload();
    await expect(notice).toContainText(loading);
    fail();
    await expect(notice).toContainText("The server cannot be reached");
    await page.unrouteAll({ behavior: "wait" });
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
