import { answered, questions } from "../support/answered";
import { helperAgent } from "../support/data";
import { listCount } from "../support/figures";
import { expect, test } from "../support/fixtures";
import type { Server } from "../support/server";

interface Listed {
  turns: { id: string; scores?: { name: string; value?: unknown; comment?: string }[] }[];
}

/** Every stored score, as "turn name value comment", with the newest turn first. */
async function stored(server: Server) {
  const { turns } = await server.api<Listed>("turns");
  return turns.flatMap(({ id, scores = [] }) => scores.map((it) => [id, it.name, it.value, it.comment].join(" ").trim()));
}

test.describe(() => {
  test.use({ serverOptions: helperAgent() });

  test("a thumb and its comment outlast a reload, a double click gives one, and a later click takes it back", async ({ app, model, server }) => {
    const [good, bad] = [app.button("Good answer"), app.button("Bad answer")];
    model.script("No idea.");
    await app.open();
    await app.ask("Where is my lamp?");
    await app.doubleClick(bad, () => expect(bad).toHaveAttribute("aria-pressed", "true"), bad);
    await app.chat.getByRole("textbox", { name: "Comment" }).fill("It did not look");
    await app.page.keyboard.press("Enter");
    await expect(app.button("It did not look")).toBeVisible();

    await app.reload();
    await expect(bad).toHaveAttribute("aria-pressed", "true");
    await expect(app.button("It did not look")).toBeVisible();
    expect(await stored(server)).toEqual([expect.stringMatching(/ helpful 0 It did not look$/)]);

    await good.click();
    await expect(good).toHaveAttribute("aria-pressed", "true");
    await expect(bad).toHaveAttribute("aria-pressed", "false");
    expect(await stored(server)).toEqual([expect.stringMatching(/ helpful 1/)]);
    await good.click();
    await expect(good).toHaveAttribute("aria-pressed", "false");
    expect(await stored(server)).toEqual([]);
  });
});

test("a turn and a step take scores and notes, which show at once and can be removed", async ({ app, page, server }) => {
  const score = async (what: string, fields: Record<string, string>) => {
    await app.button(what).click();
    const form = page.getByRole("form", { name: what });
    // The form takes the focus a frame after it shows, which would divert text that is meant for another field.
    await expect(form.getByLabel("Name")).toBeFocused();
    for (const [label, text] of Object.entries(fields)) await form.getByLabel(label).fill(text);
    await app.button("Save score", form).click();
    await expect(form).toBeHidden();
    await expect(app.button(what)).toBeFocused();
  };
  const ofTurn = app.steps.getByRole("list", { name: "Scores" }).getByRole("listitem");
  const ofStep = app.details.getByRole("list", { name: "Scores" }).getByRole("listitem");
  await server.send(...questions);
  await app.open("/traces?turn=price");
  await score("Score this turn", { Name: "correct", Value: "0.5" });
  await expect(app.rows.first()).toContainText("correct: 0.5");
  await score("Score this turn", { Value: "0.75" });
  await expect(ofTurn).toHaveText([/correct: 0.75\s*you/]);

  await app.inspect("llm");
  await score("Score this step", { Comment: "The price is <b>old</b>" });
  await expect(ofStep).toHaveText([/note.*The price is <b>old<\/b>/]);
  await expect(app.cards("llm").locator(".signs")).toHaveText("note");
  await score("Score this step", { Comment: "It names no currency" });
  await expect(ofStep, "a second note stands beside the first").toHaveCount(2);

  await server.api("turns/price/scores", { name: "tone", value: "curt", author: "linter" });
  await expect(ofTurn.last()).toContainText(/tone: curt\s*linter/);
  await app.button("Close details").click();
  await app.link("on a step").first().click();
  await expect(ofStep.first()).toBeVisible();
  await app.button("Remove the score correct: 0.75").click();
  await expect(ofTurn.filter({ hasText: "correct" })).toHaveCount(0);
  expect((await stored(server)).join()).not.toContain("correct");
});

test("the unscored turns of a filter are reviewed by keyboard", async ({ app, page, server }) => {
  const review = page.getByRole("group", { name: "Review" });
  const press = async (key: string, opened: string) => {
    await page.keyboard.press(key);
    await expect(app.steps).toContainText(opened);
  };
  await server.send(...questions, ...answered("seen", "Hello", "Hi.", 30), ...answered("other", "Hello", "Hi.", 40, { project: "desk" }));
  await server.api("turns/seen/scores", { name: "helpful", value: 1 });
  await app.open("/traces?project=shop");
  await app.button("Review").press("Enter");
  await expect(review).toContainText("3 turns with no score");
  await expect(app.steps).toContainText("What does it cost?");
  await press("n", "Is it red?");
  await press("p", "What does it cost?");
  await press("g", "Is it red?");
  await expect(review).toContainText("2 turns with no score");

  await page.keyboard.press("c");
  await page.keyboard.type("bad: gone, not green");
  await page.keyboard.press("Enter");
  await press("b", "How tall is it?");
  await expect(review.getByLabel("Comment")).toHaveValue("");
  await page.keyboard.press("g");
  await expect(review).toContainText("Every turn here has a score");
  expect(await stored(server)).toEqual(["seen helpful 1", "price helpful 1", "colour helpful 0 bad: gone, not green", "size helpful 1"]);

  await app.button("End the review").click();
  await expect(listCount(app)).toHaveText("4 turns");
  await app.open("/traces?score.helpful=0");
  await expect(app.rows).toHaveText([/Is it red.*helpful: no/]);
});
