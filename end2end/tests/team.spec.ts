import { during, refund, turn } from "../support/data";
import { expect, test } from "../support/fixtures";
import { askCrew, crewTeam, openCrew, playRoles } from "../support/team";

test("the first screen of a team's turn says who did what, what was sent back and why, and the cost", async ({ app }) => {
  const tasks = app.steps.getByRole("list", { name: "Tasks" }).getByRole("listitem");
  const expectMap = async () => {
    await expect(tasks).toHaveText([
      /1\. Find EdTech companies\s*\$0\.\d{4}\s*lead_finder/,
      /2\. Score and rank the leads\s*\$0\.\d{4}\s*lead_analyzer after task 1/,
    ]);
    await expect(tasks.first().locator(".outcome")).toHaveText([
      "Try 1 by lead_finder sent back: Add a contact address for every company.",
      "Try 2 by lead_finder approved",
    ]);
    for (const part of [tasks.first(), tasks.last(), app.steps.getByText(/^Whole team: .*\$0\.\d{4}/)]) {
      await expect(part).toBeInViewport({ ratio: 1 });
    }
  };
  await app.open();
  await app.select("Agent").selectOption("leads");
  await app.chat.getByRole("button", { name: /EdTech/ }).first().click();
  // The demo takes its time, so that it can be watched.
  await expect(app.turns).toHaveAttribute("data-status", "ok", { timeout: 60_000 });
  await expectMap();
  await app.reload();
  await expectMap();

  await test.step("a review names its task and member, and one that sends back looks unlike the others", async () => {
    const sentBack = app.cards("review").and(app.steps.locator(".sent-back"));
    const approved = app.cards("review").filter({ hasText: "Approved." }).last();
    await expect(sentBack).toHaveText([/task 1, by lead_finder.*Sent back\. Add a contact address/s]);
    await expect(sentBack.getByRole("img", { name: "sent back" })).toBeVisible();
    await expect(approved).toContainText("task 2, by lead_analyzer");
    const look = (card: Element) => [card, card.firstElementChild!].map((it) => getComputedStyle(it).backgroundColor);
    expect(await sentBack.evaluate(look)).not.toEqual(await approved.evaluate(look));
    await sentBack.locator(".main").click();
    await expect(app.details.getByRole("img", { name: "sent back" })).toBeVisible();
    await app.button("Close details").click();
  });

  await test.step("a task opens its steps, and Expand All opens the rest", async () => {
    await expect(app.cards("tool")).toHaveCount(0);
    await app.button("2. Score and rank the leads").press("Enter");
    await expect(app.cards("tool")).toHaveText([/scoreCompanies/]);
    await expect(app.cards("tool")).toBeInViewport();
    await expect(app.steps.locator(":focus")).toContainText("lead_analyzer");
    await app.button("Expand All").click();
    await expect(app.cards("tool")).toHaveCount(3);
  });

  await app.button("Execution stats").click();
  await expect(app.steps.getByText("API calls").first()).toBeInViewport();
  await expect(app.steps.getByRole("table", { name: "By agent" })).toContainText(/inspector.*lead_finder.*mentalist/s);
});

test("another sender's team shows its map, its reviews and a step that failed", async ({ app, server }) => {
  const steps = [
    { kind: "plan", name: "mentalist", output: [{ task: "Find leads", worker: "finder", status: "done" }] },
    { kind: "agent", name: "finder", output: "Acme" },
    { name: "search", parent_id: "s1", status: "error", error: "The directory is down" },
    { kind: "review", name: "inspector", output: "The contacts are missing." },
  ];
  await server.send(...turn("t1", during(0, 4), ...steps.map((step, at) => ({ ...step, ...during(at, at + 1) }))));
  await app.open("/?conversation=c1");
  await expect(app.steps.getByRole("list", { name: "Tasks" })).toContainText(/1\. Find leads.*The contacts are missing/s);
  await expect(app.cards("review")).toContainText(/task 1, by finder.*The contacts are missing/s);
  await expect(app.cards("agent")).toContainText(/The directory is down|1 failed step/);
});

test.describe("on the scripted model", () => {
  test.use({ serverOptions: crewTeam });

  test("Show hides the members' steps or all but the content, and a link keeps the choice", async ({ app, model, page }) => {
    await askCrew(app, model);
    await app.button("Expand All").click();
    await expect(app.cards("tool")).toHaveCount(1);
    await app.select("Show").selectOption("Hide members");
    await expect(app.cards("tool")).toHaveCount(0);
    await expect(app.cards("plan")).toBeVisible();
    await app.select("Show").selectOption("Content only");
    await app.reload();
    await expect(app.select("Show")).toHaveValue("content");
    await expect(app.steps.locator(".card")).toHaveText([/Here are the leads/]);
    await page.goBack();
    await app.button("1. Find").click();
    await expect(app.select("Show")).toHaveValue("");
    await expect(app.cards("tool").first()).toContainText("lookup");
  });

  test("the map and the chat follow the team while it works", async ({ app, model }) => {
    const [find, score] = [0, 1].map((at) => app.steps.locator("[data-task]").nth(at));
    playRoles(model, "Add contacts.");
    const [first, second, scoring] = [model.hold(), model.hold(), model.hold()];
    await openCrew(app);
    await app.send("Get leads");
    await expect(app.progress).toContainText("finder is working");
    await expect(find).toHaveAttribute("data-task", "running");
    await expect(score).toHaveAttribute("data-task", "pending");
    await expect(app.button("2. Score")).toBeDisabled();

    first.end("Acme");
    await expect(find).toContainText("Try 1 by finder sent back: Add contacts.");
    await expect(find).toContainText("2 tries");
    second.end("Acme, sales@example.com");
    await expect(app.progress).toContainText("scorer is working");
    await expect(find).toHaveAttribute("data-task", "ok");
    await expect(score).toHaveAttribute("data-task", "running");
    await expect(score).toBeInViewport();

    scoring.end("Acme is first");
    await expect(app.answers).toHaveText(["Here are the leads."]);
    await expect(score).toHaveAttribute("data-task", "ok");
    await expect(app.progress).toBeHidden();
  });

  test("a member's call that waits is in view, and a stopped task is no error", async ({ app, model }) => {
    const find = app.steps.locator("[data-task]").first();
    playRoles(model);
    model.script(refund(5));
    model.hold();
    await openCrew(app);
    await app.send("Get leads");
    await expect(find).toContainText("Try 1 by finder waits for a decision");
    await expect(app.button("Approve", app.steps)).toBeInViewport();
    await app.button("Approve", app.steps).click();
    await expect.poll(() => model.requests.at(-1)?.messages.at(-1)?.role).toBe("tool");
    await app.button("Stop").click();
    await expect(find).toHaveAttribute("data-task", "cancelled");
    await expect(app.steps.locator("[data-mark=error], [data-mark=running]")).toHaveCount(0);
  });

  test("a member that fails says why on the map", async ({ app, model }) => {
    playRoles(model);
    await openCrew(app);
    await app.ask("Get leads");
    await expect(app.steps.locator(".outcome").first()).toHaveText(/Try 1 by finder failed: .*the script has ended/);
    await expect(app.steps.locator("[data-task]").first()).toHaveAttribute("data-task", "error");
  });
});
