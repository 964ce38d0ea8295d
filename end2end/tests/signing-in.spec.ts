import { shop } from "../support/data";
import { expect, test } from "../support/fixtures";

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
