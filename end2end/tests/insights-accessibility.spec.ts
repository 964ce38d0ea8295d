import { questions } from "../support/answered";
import { expectAccessible } from "../support/axe";
import { shop } from "../support/data";
import { table } from "../support/figures";
import { expect, test } from "../support/fixtures";
import { sendWeek } from "../support/week";

// Contrast cannot be judged while a card fades in, or outside the window.
test.use({ reducedMotion: "reduce", viewport: { width: 1440, height: 2400 } });

test("Insights with problems, groups, sides and scores passes axe in both themes", async ({ app, page, server }) => {
  await sendWeek(server, 200);
  await server.send(...shop);
  await server.api("turns/lamp/scores", { name: "helpful", value: 1 });
  await app.open("/insights?group_by=release&first=release%3D1.2&second=release%3D1.4");
  await expect(page.getByRole("group", { name: "Both sides" })).toBeVisible();
  await expect(table(page, "Scores")).toBeVisible();
  await expectAccessible(page, "Insights");
});

test("Review, the playground, trying a prompt and Evals pass axe in both themes", async ({ app, model, page, server }) => {
  await server.send(...questions);
  await server.api("turns/price/scores", { name: "tone", value: "curt", comment: "Too short" });
  await app.open("/traces?review=helpful");
  await app.button("Score this turn").click();
  await expectAccessible(page, "Review");

  await app.open("/traces?turn=price&span=s0&replay=true");
  model.script("Forty.");
  await app.button("Add a tool").click();
  await page.getByLabel("Tool name").last().fill("findPrice");
  await app.button("Run replay").click();
  await expect(page.getByRole("group", { name: "New reply" })).toBeVisible();
  await expectAccessible(page, "the playground");

  await app.link("Try this prompt on many turns").click();
  await page.getByLabel("Label of the run").fill("plain");
  await expect(app.button("Run on 3 listed turns")).toBeVisible();
  await expectAccessible(page, "trying a prompt");

  // One try passes, one is still under way, and one finds the script at its end.
  model.script("One.");
  model.hold();
  await app.button("Run on 3 listed turns").click();
  await expect(page.locator(".try")).toHaveCount(2);
  await expectAccessible(page, "Evals");
});
