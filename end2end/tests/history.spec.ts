import { during, turn } from "../support/data";
import { expect, test } from "../support/fixtures";

/** The turns `m{from}` up to `m{to}` of the conversation `c1`, oldest first. */
const turns = (from: number, to: number) =>
  Array.from({ length: to - from + 1 }, (_, at) => turn(`m${from + at}`, during(from + at, from + at + 1))).flat();

test("a link to an early turn of a long conversation shows that turn", async ({ app, server }) => {
  await server.send(...turns(1, 70));
  await app.open("/?turn=m25");
  await expect(app.steps.locator(".marked[data-turn=m25]")).toBeInViewport({ timeout: 30_000 });
  await expect(app.chat.getByText("m25", { exact: true })).toBeInViewport();
  await expect(app.turns).toHaveCount(60);
});

test("loading earlier turns keeps the reader's place", async ({ app, server }) => {
  await server.send(...turns(1, 60));
  await app.open("/?conversation=c1");
  await expect(app.turns).toHaveCount(30);
  await app.button("Load earlier turns").click();
  await expect(app.turns).toHaveCount(60);
  await expect(app.steps.locator("[data-turn=m31]")).toBeInViewport();
  await expect(app.button("Load earlier turns")).toBeHidden();
});

test("more than a page of turns that came while offline leaves no gap", async ({ app, context, server }) => {
  await server.send(...turns(1, 3));
  await app.open("/?conversation=c1");
  await expect(app.turns).toHaveCount(3);
  await context.setOffline(true);
  await server.kill();
  await server.start();
  await server.send(...turns(4, 43));
  await context.setOffline(false);
  await app.button("Load earlier turns").click();
  await expect(app.turns).toHaveCount(43);
});

test("following the newest outlasts a deletion and a clock that is ahead", async ({ app, page, server }) => {
  await server.send(...turn("old", { output: "Old", ...during(0, 1) }));
  await server.send(...turn("new", { output: "New", conversation_id: "c2", ...during(5, 6) }));
  await app.open("/?follow=newest");
  await expect(app.answers).toHaveText(["New"]);
  await page.request.delete(`${server.url}/api/v1/conversations/c2`);
  await expect(app.answers).toHaveText(["Old"]);
  await server.send(...turn("ahead", { output: "Ahead", conversation_id: "c3", ...during(7200, 7201) }));
  await expect(app.answers).toHaveText(["Ahead"]);
  await server.send(...turn("now", { output: "Now", conversation_id: "c4" }));
  await expect(app.answers).toHaveText(["Now"]);
});

test("deleting another conversation leaves the list where it is", async ({ app, page, server }) => {
  await server.send(...turns(1, 100), ...turn("other", { conversation_id: "c2", ...during(200, 201) }));
  await app.withStream(() => app.open("/traces"));
  await app.button("Load more").click();
  await expect(app.rows).toHaveCount(100);
  const row = app.region("Turns").locator("[data-turn=m20]");
  await row.scrollIntoViewIfNeeded();
  await page.request.delete(`${server.url}/api/v1/conversations/c2`);
  await expect(app.region("Turns").locator("[data-turn=other]")).toHaveCount(0);
  await expect(row).toBeInViewport();
});

test("a link to a step of a long turn ends with that step on the screen", async ({ app, server }) => {
  const steps = Array.from({ length: 600 }, (_, at) => ({ output: "done", ...during(at, at + 1) }));
  await server.send(...turn("t1", during(0, 600), ...steps));
  await app.open("/traces?turn=t1&span=s500");
  await expect(app.steps.locator(".card.selected")).toBeAttached({ timeout: 30_000 });
  for (let round = 0; round < 6; round++) await app.settle();
  await expect(app.steps.locator(".card.selected")).toBeInViewport({ ratio: 1 });
});

test("a link that is opened before its turn begins shows the turn when it does", async ({ app, server }) => {
  await app.open("/traces?turn=later");
  await expect(app.steps).toContainText(/no turn/i);
  await expect(app.connection).toHaveText("Live");
  await server.send(...turn("later", {}, { name: "findParcel" }));
  await expect(app.cards("tool")).toContainText("findParcel");
});

test("the chat of a long conversation offers its earlier messages", async ({ app, server }) => {
  await server.send(...turns(1, 35));
  await app.open("/?conversation=c1");
  await expect(app.questions).toHaveCount(30);
  await app.button("Show earlier messages").click();
  await expect(app.questions).toHaveCount(35);
  await expect(app.chat.getByText("m6", { exact: true })).toBeInViewport();
  await expect(app.button("Show earlier messages")).toBeHidden();
  await expect(app.page.locator(".conversation-total")).toContainText("35 turns");
});

test("History goes past fifty conversations, and names each by its first message", async ({ app, server }) => {
  const entries = app.chat.locator(".popover .entry .name");
  await server.api("conversations/first/messages?wait=true", { text: "Hello" });
  await server.api("conversations/first/messages?wait=true", { text: "Thanks" });
  await Promise.all(Array.from({ length: 51 }, (_, at) => server.api(`conversations/c${at}/messages?wait=true`, { text: "Thanks" })));
  await app.open();
  await app.button("History").click();
  await expect(entries).toHaveCount(50);
  await app.button("Show older conversations").click();
  await expect(entries).toHaveCount(52);
  await expect(entries.last()).toHaveText("Hello");
  await expect(entries.nth(49)).toBeInViewport();
});

test("a link to Chat opens its step, with the raw spans", async ({ app, page, server }) => {
  await server.send(...turn("t1", during(0, 1), { name: "findParcel", output: "At the depot" }), ...turns(2, 20));
  await app.open("/?turn=t1&span=s0&raw=true");
  await expect(app.turns).toHaveCount(20);
  await app.reload();
  await expect(app.details).toContainText("At the depot");
  await expect(app.steps.locator(".card.selected")).toBeInViewport();
  await expect(page.getByLabel("Raw spans")).toBeChecked();
});
