import { questions } from "../support/answered";
import { helperAgent, turn } from "../support/data";
import { download, unzip } from "../support/downloads";
import { column, listCount, table } from "../support/figures";
import { expect, test } from "../support/fixtures";

test.use({ serverOptions: helperAgent() });

test("a run fills in while it goes, is set against another, and is deleted with its turns", async ({ app, model, page, server }) => {
  const grid = page.getByRole("group", { name: "Cases by run" });
  const cells = grid.locator("[data-case=hello] td");
  const run = (label: string) => server.cli("test", "--repeat", "2", "--jobs", "1", "--label", label, "hello.toml");
  server.write("hello.toml", 'agent = "helper"\nmessage = "Hi"\n\n[expect]\nanswer_contains = ["Hello"]\n');
  await app.open("/evals");
  await expect(page.getByRole("main")).toContainText("No runs yet");

  const [first, second] = [model.hold(), model.hold()];
  const running = run("first");
  await expect(cells).toHaveText(["waiting"]);
  first.end("Hello.");
  await expect(cells).toHaveText([/^1 of 1/]);
  await expect(grid.getByRole("progressbar")).toHaveAttribute("value", "0.5");
  second.end("Go away.");
  await expect(cells).toHaveText([/^1 of 2/]);
  await expect(grid.getByRole("progressbar")).toBeHidden();
  expect((await running).code).toBe(1);

  await grid.getByRole("link", { name: /^Try 2: failed/ }).click();
  await expect(app.steps).toContainText("Go away.");
  await expect(app.steps.getByRole("list", { name: "Scores" }), "why it failed").toContainText("Hello");
  await app.link("test run first").click();

  model.script("Hello.", "Hello.");
  await run("second");
  await app.link("second", table(page, "All runs")).click();
  await expect(cells).toHaveText([/^2 of 2/, /^1 of 2/]);
  await page.getByRole("combobox", { name: "Baseline" }).selectOption({ index: 1 });
  await expect(grid.getByRole("columnheader")).toHaveText([/Case/, /second\s*No difference beyond noise/, /first\s*baseline/]);

  await app.button("Delete run").click();
  await app.button("Delete for good").click();
  await expect(column(table(page, "All runs"), 1)).toHaveText([/first/]);
  await expect(page.getByRole("alert")).toBeHidden();
  await app.link("Traces").click();
  await app.button("Filters").click();
  await expect(app.rows).toHaveCount(0);
  await page.getByLabel("Also the turns of test runs").check();
  await expect(listCount(app)).toHaveText("2 turns");

  await app.open("/evals?run=second");
  await expect(page.getByRole("alert")).toContainText("There is no run second");
  await app.link("Go to the newest run").click();
  await expect(cells).toHaveText([/^1 of 2/]);
});

test("the ticked turns, or else all of the filter, are saved as tests that pass", async ({ app, model, page, server }) => {
  await server.send(...questions, ...turn("stopped", { status: "cancelled", project: "shop" }), ...turn("elsewhere"));
  await app.open("/traces?project=shop");
  const all = unzip((await download(app.button("Save as tests"))).bytes);
  await expect(app.region("Turns")).toContainText(/Saved 3 tests in tests.zip. Left out 1.*cut short/);
  expect(Object.keys(all).map((name) => name.split(".").at(-1)).sort()).toEqual(["toml", "toml", "toml", "txt"]);

  const everything = page.getByLabel("Select all listed turns");
  await everything.check();
  await expect(listCount(app)).toHaveText("4 selected");
  await everything.uncheck();
  await page.getByLabel("Select Is it red?").check();
  await expect(listCount(app)).toHaveText("1 selected");
  const chosen = await download(app.button("Save as tests"));
  expect(chosen.name).toBe("tests.zip");
  const files = Object.values(unzip(chosen.bytes));
  expect(files).toEqual([expect.stringContaining("Is it red?")]);

  server.write("colour.toml", files[0]);
  model.script("It is green.");
  const { code, output } = await server.cli("test", "--agent", "helper", "colour.toml");
  expect(code, output).toBe(0);

  await page.getByRole("searchbox", { name: "Search", exact: true }).fill("tall");
  await expect(listCount(app), "no turn stays ticked unseen").toHaveText("1 turn");
});
