import { helperAgent, refund } from "../support/data";
import { expect, test } from "../support/fixtures";

test.use({ serverOptions: helperAgent(true) });

test("every page counts the calls that wait in its header and title, and leads to them", async ({ app, model, page, server }) => {
  const header = page.getByRole("banner");
  model.script(refund(5), refund(6), "Six refunded.", "Five refunded.");
  await app.open("/connect");
  await server.api("conversations/c1/messages?wait=true", { text: "Refund five" });
  await expect(app.link("1 waiting", header)).toBeVisible();
  await server.api("conversations/c2/messages?wait=true", { text: "Refund six" });
  for (const name of ["Chat", "Traces", "Insights", "Evals", "Connect"]) {
    await app.link(name, header).click();
    await expect(page).toHaveTitle(new RegExp(`^\\(2\\) ${name}`));
    await expect(app.button("2 waiting", header)).toBeVisible();
  }

  await app.reload();
  await app.button("2 waiting").press("Enter");
  await header.getByRole("link", { name: /Refund six/ }).press("Enter");
  await app.button("Approve", app.chat).click();
  await expect(app.answers).toHaveText(["Six refunded."]);
  await expect(page).toHaveTitle(/^\(1\) Chat/);
  await app.link("1 waiting").click();
  await expect(app.questions).toHaveText(["Refund five"]);
  await app.link("1 waiting").click();
  await app.button("Approve", app.chat).click();
  await expect(app.answers).toHaveText(["Five refunded."]);
  await expect(page).toHaveTitle(/^Chat/);
  await expect(header).not.toContainText("waiting");
});
