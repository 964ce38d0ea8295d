import { App } from "../support/app";
import { clerkAgent, lookup, shop } from "../support/data";
import { expect, test } from "../support/fixtures";
import { Server } from "../support/server";

const token = "a-token-for-the-browser-tests";
test.use({ serverOptions: { env: { AGENT_STEPS_TOKEN: token } } });

test("the token signs in, and leads on to the page that was asked for", async ({ app, context, page, server }) => {
  const signIn = async (text: string) => {
    await page.getByLabel("Token", { exact: true }).fill(text);
    await app.button("Sign in").click();
  };
  await server.send(...shop);
  await page.goto("/traces?turn=lamp&span=s1");
  await signIn("wrong");
  await expect(page.getByRole("alert")).toContainText(/token/i);
  await signIn(token);
  await expect(app.details).toContainText("zeppelin");

  await app.link("Chat").click();
  await app.ask("Thanks");
  await expect(app.answers).toHaveText("You are welcome!");
  expect(await page.evaluate(() => document.cookie)).toBe("");

  await context.clearCookies();
  await expect(app.button("Sign in")).toBeVisible();
});

test("signing in to a second server on the host, and out of it, leaves the first alone", async ({ app, page, server }, testInfo) => {
  const second = new Server(testInfo.outputPath("second"), { env: { AGENT_STEPS_TOKEN: `other-${token}` } });
  await second.start();
  try {
    for (const [url, text] of [
      [server.url, token],
      [second.url, `other-${token}`],
    ]) {
      await page.goto(`${url}/signin`);
      await page.getByLabel("Token", { exact: true }).fill(text);
      await page.keyboard.press("Enter");
      await app.ready();
    }
    await app.button("Sign out").click();
    await expect(app.button("Sign in")).toBeVisible();
    await page.goto(`${second.url}/traces`);
    await expect(app.button("Sign in")).toBeVisible();
    await app.open(`${server.url}/signin`);
    await expect(app.message).toBeVisible();
  } finally {
    await second.kill();
  }
});

test.describe("with an agent that keeps state", () => {
  test.use({ serverOptions: { ...clerkAgent, env: { AGENT_STEPS_TOKEN: token } } });

  test("a message that is sent before the server's first answer has its user", async ({ app, model, page, server }) => {
    // Only the page's first check goes unanswered.
    await page.route("**/ui/roster", () => undefined, { times: 1 });
    await page.goto(server.url);
    await page.getByLabel("Token", { exact: true }).fill(token);
    await app.button("Sign in").click();
    await expect(page.locator("body[data-hydrated] main")).toBeAttached({ timeout: 60_000 });
    model.script("Hello.");
    await app.ask("Hello");
    const listed = await page.request.get(`${server.url}/api/v1/turns`);
    expect(await listed.json()).toMatchObject({ turns: [{ user_id: expect.any(String) }] });
  });

  test("each browser is its own user", async ({ app, browser, model, server }) => {
    const other = new App(await browser.newPage());
    for (const each of [app, other]) {
      await each.page.goto(server.url);
      await each.page.getByLabel("Token", { exact: true }).fill(token);
      await each.button("Sign in").click();
      await expect(each.message).toBeVisible();
      await each.ready();
    }
    server.write("result.json", JSON.stringify({ result: "Saved", state: { user: { address: "12 Elm Street" } } }));
    model.script(lookup, "Saved.", "I do not know.", "On Elm Street.");
    await app.ask("Save my address");
    await other.ask("Where do I live?");
    expect(model.requests[2].messages[0].content).not.toContain("12 Elm Street");
    await other.page.close();

    await app.open();
    await app.button("New").click();
    await app.ask("Where do I live?");
    expect(model.requests[3].messages[0].content).toContain("12 Elm Street");
  });
});
