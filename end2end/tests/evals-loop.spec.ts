import { helperAgent, helperConfig, refund } from "../support/data";
import { download } from "../support/downloads";
import { expect, test } from "../support/fixtures";

test.use({ serverOptions: helperAgent() });

const TRIES = 5;

test("a bad answer becomes a test, and a changed prompt shows what got better, what got worse and where", async ({ app, model, page, server }) => {
  const saveNewestTurn = async () => {
    await app.link("Traces").click();
    await app.rows.first().click();
    await app.button("More").click();
    return String((await download(app.button("Save turn as test"))).bytes);
  };
  const run = async (where: string, amount: number, ...options: string[]) => {
    model.script(...Array<string>(TRIES).fill(where));
    for (let at = 0; at < TRIES; at++) model.script(refund(amount), "Refunded twenty dollars.");
    return server.cli("test", "--repeat", String(TRIES), "--jobs", "1", ...options, "lamp.toml", "refund.toml");
  };

  model.script(refund(20), "Refunded twenty dollars.", "No idea.");
  await app.open("/?conversation=good");
  await app.ask("Refund 20 dollars");
  server.write("refund.toml", await saveNewestTurn());

  await app.open("/?conversation=bad");
  await app.ask("Where is my lamp?");
  await app.button("Bad answer").click();
  await app.chat.getByRole("textbox", { name: "Comment" }).fill("It should name the depot");
  await app.button("Save comment").click();
  await expect(app.button("It should name the depot")).toBeVisible();
  const saved = await saveNewestTurn();
  expect(saved).toContain("It should name the depot");
  expect(saved).toContain("answer_contains = []");
  server.write("lamp.toml", saved.replace("answer_contains = []", 'answer_contains = ["depot"]'));

  const before = await run("No idea.", 20, "--label", "before");
  expect(before.code, before.output).toBe(1);

  server.write("agent-steps.toml", helperConfig().replace("You help with orders.", "Parcels wait at the depot. Count in cents."));
  const after = await run("It is at the depot.", 2000, "--label", "after", "--baseline", "before");
  expect(after.code, after.output).toBe(1);
  expect(model.requests.at(-1)?.messages[0].content).toContain("Count in cents.");

  await app.open(/http:\S+\/evals\?run=\S+/.exec(after.output)![0]);
  const grid = page.getByRole("group", { name: "Cases by run" });
  await expect(grid.getByRole("columnheader")).toHaveText([/Case/, /after.*50% passed \(5 of 10\).*\$/, /before.*baseline.*50% passed/]);
  await expect(grid.getByRole("rowheader")).toHaveText(["refund", "lamp"]);
  const cells = (name: string) => grid.locator(`[data-case=${name}] td`);
  await expect(cells("refund")).toHaveText([/^0 of 5\s*worse/, /^5 of 5/]);
  await expect(cells("lamp")).toHaveText([/^5 of 5\s*better/, /^0 of 5/]);

  await app.link("Compare", cells("refund").first()).click();
  const first = app.region("Comparison").locator(".pair", { hasText: "First divergence" });
  await expect(first.locator(".kind")).toHaveCount(2);
  await expect(first.locator("ins", { hasText: "cents" })).toBeVisible();
  await first.getByRole("link").last().click();
  await expect(app.details).toContainText("Count in cents.");
  await expect(app.details).toContainText("2000");

  await app.link("Traces").click();
  await expect(app.rows).toHaveText([/Where is my lamp/, /Refund 20 dollars/]);
  expect(server.read("runs.jsonl")).toBe('{"amount":20}\n');
});
