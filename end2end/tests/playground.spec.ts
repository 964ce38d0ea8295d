import { questions, stockTool } from "../support/answered";
import { expect, test } from "../support/fixtures";

test.beforeEach(async ({ app, server }) => {
  await server.send(...questions);
  await app.open("/traces?turn=price&span=s0");
  await app.openPlayground();
});

test("the model is sent the messages, tools and settings as they were edited", async ({ app, model, page, server }) => {
  const field = (label: string) => app.details.getByLabel(label, { exact: true });
  const reply = (name: string) => app.details.getByRole("group", { name });
  await expect(field("1. system")).toHaveValue("You sell lamps.");
  expect((await app.details.boundingBox())!.width).toBeGreaterThan(1400);
  model.script("Forty, as before.");
  await app.button("Run replay").click();
  await expect(reply("New reply")).toContainText("Forty, as before.");
  expect(model.requests[0]).toMatchObject({ model: "gpt-4o-mini", tools: [{ function: stockTool }] });

  await field("1. system").fill("You sell chairs.");
  await app.button("Remove message 2").click();
  for (const text of ["And a stool?", "Welcome."]) {
    await app.button("Add a message").click();
    await expect(app.details.locator("textarea:focus")).toHaveValue("");
    await page.keyboard.type(text);
  }
  await field("Role of message 3").selectOption("assistant");
  await app.button("Move up message 3").click();
  await app.button("Remove the tool findStock").click();
  await app.button("Add a tool").click();
  await expect(field("Tool name")).toBeFocused();
  await field("Tool name").pressSequentially("findPrice");
  await field("Description").fill("Prices an item");
  await field("Model").fill("openai:gpt-4.1");
  await field("Temperature").fill("0.3");
  await field("Most output tokens").fill("77");
  await field("Extra settings, as JSON").fill('{"seed": 7}');
  model.script({ tool: "findPrice", arguments: { item: "stool" } });
  await page.keyboard.press("Control+Enter");

  await expect(reply("New reply")).toContainText(/findPrice.*stool/s);
  await expect(reply("Original reply")).toContainText("Forty dollars.");
  const sent = model.requests[1];
  expect(sent.messages).toEqual([
    { role: "system", content: "You sell chairs." },
    { role: "assistant", content: "Welcome." },
    { role: "user", content: "And a stool?" },
  ]);
  expect(sent).toMatchObject({ model: "gpt-4.1", temperature: 0.3, seed: 7, tools: [{ function: { name: "findPrice", description: "Prices an item" } }] });
  expect(JSON.stringify(sent)).toMatch(/"max_(completion_)?tokens":77/);
  // The replies scroll into view a frame after they show, which must not fall between the two measurements.
  await app.settle();
  const [original, fresh] = [(await reply("Original reply").boundingBox())!, (await reply("New reply").boundingBox())!];
  expect(fresh.y).toBe(original.y);
  expect(fresh.x).toBeGreaterThanOrEqual(original.x + original.width);
  expect((await server.api<{ total: number }>("turns?tests=true")).total).toBe(3);
});

test("a field that cannot be read is named and nothing is sent, and closing goes back to the step", async ({ app, model, page }) => {
  for (const [label, text, complaint] of [
    ["Temperature", "warm", "temperature must be a number"],
    ["Most output tokens", "1.5", "whole number"],
    ["Extra settings, as JSON", "{seed", "cannot be read as JSON"],
  ]) {
    await app.details.getByLabel(label).fill(text);
    await app.button("Run replay").click();
    await expect(app.details.getByRole("alert")).toContainText(complaint);
    await app.details.getByLabel(label).clear();
  }
  expect(model.requests).toEqual([]);
  await app.reload();
  await expect(app.button("Run replay")).toBeVisible();
  await app.button("Close the playground").click();
  await expect(app.button("Replay")).toBeVisible();
  await expect(page).toHaveURL("/traces?turn=price&span=s0");
});

test("an edited prompt runs over the chosen turns of an outside sender, and is judged", async ({ app, model, page }) => {
  await app.details.getByLabel("1. system").fill("Answer in French.");
  await app.link("Try this prompt on many turns").click();
  const form = app.region("Try a prompt");
  await expect(form.getByLabel(/^System prompt/)).toHaveValue("Answer in French.");
  await app.button("Run on 3 listed turns").click();
  await expect(form.getByRole("alert")).toContainText("Give the run a label");

  await page.getByLabel("Select Is it red?").check();
  await form.getByLabel("Label of the run").fill("french");
  await form.getByLabel(/^What a judge/).fill("It is in French.");
  await form.getByLabel("Model that judges").fill("openai:gpt-4o-mini");
  model.script("Elle est verte.", JSON.stringify({ reason: "The words are French.", pass: true }));
  await app.button("Run on 1 selected turn").dblclick();

  const grid = page.getByRole("group", { name: "Cases by run" });
  await expect(grid.getByRole("row")).toHaveText([/french.*100% passed.*judges/, /Is it red\?\s*1 of 1/]);
  await expect(page.getByRole("main")).toContainText("Answer in French.");
  expect(model.requests).toHaveLength(2);
  expect(model.requests[0].messages.map((it) => it.content)).toEqual(["Answer in French.", "Is it red?"]);
  await app.link("1 of 1").click();
  await expect(app.steps.getByRole("list", { name: "Scores" })).toContainText("The words are French.");
  await page.goBack();
  await app.link("Compare").click();
  await expect(app.region("Comparison").locator('.label:text-is("Answer") + pre')).toHaveText(["It is green.", "Elle est verte."]);
});
