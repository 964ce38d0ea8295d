import type { App } from "../support/app";
import { clerkAgent, lookup } from "../support/data";
import { expect, test } from "../support/fixtures";

test.use({ serverOptions: clerkAgent });

const scope = (app: App, name: string) => app.page.getByRole("group", { name: `${name} state` });

test("the state is read, edited and reset, and each change is in the audit log", async ({ app, model, page, server }) => {
  const user = scope(app, "user");
  const typed = page.getByLabel("The user state, as JSON");
  server.write("result.json", JSON.stringify({ result: "Saved", state: { user: { town: "Lyon" } } }));
  model.script(lookup, "Saved.", "In Porto.");
  await app.open();
  await app.ask("Save my town");
  await app.button("State", app.chat).click();
  await expect(user).toContainText(/The model may write here.*town: "Lyon"/s);
  await expect(scope(app, "bot")).toContainText("The model may not write here");

  await app.button("Edit the user state").press("Enter");
  await expect(typed).toBeFocused();
  await typed.fill("[]");
  await app.button("Save state").click();
  await expect(user.getByRole("alert")).toContainText("must be a JSON object");
  await typed.fill('{"town": "Porto"}');
  await app.button("Save state").dblclick();
  await expect(user).toContainText('town: "Porto"');
  await expect(app.turns).toHaveText([/Save my town/, /A person edited the user state.*Lyon.*Porto/s]);
  // Escape reaches the menu only once the focus is back in it.
  await expect(app.button("Edit the user state")).toBeFocused();
  await page.keyboard.press("Escape");
  await expect(app.button("State", app.chat)).toBeFocused();
  await app.ask("Where do I live?");
  expect(model.requests[2].messages[0].content).toContain("Porto");

  await app.reload();
  await app.button("State", app.chat).click();
  await app.button("Reset the user state").dblclick();
  await expect(user).toContainText("Porto");
  await app.button("Remove every key").click();
  await expect(user).not.toContainText("Porto");
  await expect(app.turns.last()).toContainText("A person reset the user state");

  await app.open(`/traces?view=audit&turn=${await app.turns.nth(1).getAttribute("data-turn")}`);
  await expect(page.getByRole("table", { name: "Events" })).toContainText(/A person edited the user state.*Porto/s);
});

test("each chosen user has their own state, which can be set before the first message", async ({ app, model, page }) => {
  const chooseUser = async (id: string) => {
    await app.chat.getByRole("button", { name: /^User/ }).click();
    await page.getByLabel("User id").fill(id);
    await page.keyboard.press("Enter");
    await expect(app.button(`User: ${id}`)).toBeVisible();
    await expect(app.turns).toHaveCount(0);
    await expect(app.message).toBeFocused();
  };
  model.rule = ({ messages }) => (messages[0].content?.includes("Porto") ? "In Porto." : "I do not know.");
  await app.open();
  await chooseUser("user-1");
  await app.button("State", app.chat).click();
  await app.button("Edit the user state").click();
  await page.getByLabel("The user state, as JSON").fill('{"town": "Porto"}');
  await app.button("Save state").click();
  await expect(app.turns).toHaveCount(1);

  await chooseUser("user-2");
  await app.ask("Where do I live?");
  await expect(app.answers).toHaveText(["I do not know."]);
  await chooseUser("user-1");
  await app.reload();
  await app.ask("Where do I live?");
  await expect(app.answers).toHaveText(["In Porto."]);
});
