import type { Page } from "@playwright/test";
import { App } from "../support/app";
import { expectAccessible } from "../support/axe";
import { expect, test } from "../support/fixtures";
import type { Server } from "../support/server";

const token = "a-token-for-the-browser-tests";
test.use({ serverOptions: { env: { AGENT_STEPS_TOKEN: token } }, reducedMotion: "reduce" });

const field = (page: Page, name: string) => page.getByLabel(name, { exact: true });
const newKey = (page: Page) => page.locator("code.new-key");
const rows = (page: Page) => page.getByRole("table", { name: "Keys" }).locator("tbody tr");

async function signIn(app: App, url: string, key: string) {
  await app.page.goto(url);
  await field(app.page, "Token").fill(key);
  await app.button("Sign in").click();
  await expect(app.button("Sign out")).toBeVisible();
  await app.ready();
}

async function makeKey(server: Server, name: string, role: string, project?: string) {
  return (await server.api<{ key: string }>("keys", { name, role, project })).key;
}

async function namesInForce(server: Server) {
  const { keys } = await server.api<{ keys: { name: string; revoked_at: string | null }[] }>("keys");
  return keys.filter((key) => !key.revoked_at).map((key) => key.name);
}

const turnIn = (project: string, id = project) => ({
  turn_id: id,
  id: "root",
  kind: "handler",
  status: "ok",
  project,
  conversation_id: "c1",
  input: `Asked in ${id}`,
  output: `Answered in ${id}`,
});

test("a key is made once on a double click, works, and is not shown after a reload", async ({ app, page, server }) => {
  await signIn(app, "/", token);
  await app.link("Keys").click();
  await field(page, "Name").fill("shop-ci");
  await field(page, "Role").selectOption("read");
  await field(page, "Project").fill("shop");
  await app.button("Create key").dblclick();
  await expect(newKey(page)).toHaveText(/^ask_\w+$/);
  await expect(rows(page)).toHaveText([/shop-ci.*read.*shop/is]);
  await expect(page.getByRole("alert")).toBeHidden();

  const key = await newKey(page).innerText();
  await page.getByRole("button", { name: /^Copy/ }).click();
  await app.expectClipboard(key);
  await server.send(turnIn("shop"), turnIn("bank"));
  const counts = await fetch(`${server.url}/api/v1/stats`, { headers: { authorization: `Bearer ${key}` } });
  expect(await counts.json()).toEqual({ turns: 1, spans: 1 });
  await expectAccessible(page, "with a new key");

  await app.reload();
  await expect(rows(page)).toHaveCount(1);
  await expect(newKey(page)).toBeHidden();
  expect(await page.content()).not.toContain(key);
});

test("a name that is taken is refused in words, and the form keeps what was typed", async ({ app, page, server }) => {
  await makeKey(server, "ann", "full");
  await signIn(app, "/keys", token);
  await field(page, "Name").fill("ann");
  await field(page, "Project").fill("shop");
  await app.button("Create key").click();
  await expect(page.getByRole("alert")).toContainText("ann");
  await expect(field(page, "Project")).toHaveValue("shop");

  await field(page, "Name").fill("ann/2 <b>");
  await app.button("Create key").click();
  await expect(page.getByRole("alert")).toBeHidden();
  await app.button("Revoke", rows(page).filter({ hasText: "ann/2 <b>" })).click();
  await app.button("Revoke for good").click();
  await expect.poll(() => namesInForce(server)).toEqual(["ann"]);
});

test("the keyboard alone makes and revokes a key", async ({ app, page, server }) => {
  await signIn(app, "/keys", token);
  await field(page, "Name").focus();
  await page.keyboard.type("ann");
  await page.keyboard.press("Tab");
  await page.keyboard.type("f");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await expect(rows(page)).toHaveText([/ann.*full.*all projects/is]);

  await app.button("Revoke").focus();
  await page.keyboard.press("Enter");
  await expect(app.button("Revoke for good")).toBeVisible();
  await page.keyboard.press("Escape");
  await expect(app.button("Revoke for good")).toBeHidden();
  await expect(app.button("Revoke")).toBeFocused();
  for (const key of ["Enter", "Tab"]) await page.keyboard.press(key);
  await expect(app.button("Revoke for good")).toBeFocused();
  await page.keyboard.press("Enter");
  await expect(rows(page)).toHaveText([/revoked/i]);
  expect(await namesInForce(server)).toEqual([]);
});

test("a double click revokes one key and no other, and only once it is confirmed", async ({ app, page, server }) => {
  for (const name of ["ann", "bob", "cat"]) await makeKey(server, name, "read");
  await signIn(app, "/keys", token);
  const bob = rows(page).filter({ hasText: "bob" });
  await app.button("Revoke", bob).dblclick();
  await app.reload();
  expect(await namesInForce(server)).toHaveLength(3);

  await app.button("Revoke", bob).click();
  await app.button("Revoke for good").dblclick();
  await expect(bob).toContainText(/revoked/i);
  await expect(page.getByRole("alert")).toBeHidden();
  expect((await namesInForce(server)).sort()).toEqual(["ann", "cat"]);
});

test("a project's key shows its name and only its project, until it is revoked", async ({ app, browser, page, server }) => {
  await server.send(turnIn("shop"), turnIn("bank"));
  await signIn(app, "/", await makeKey(server, "ann", "read", "shop"));
  await expect(page).toHaveURL(/\/traces/);
  await expect(page.getByRole("banner")).toContainText(/ann.*shop/s);
  await expect(app.link("Keys")).toBeHidden();
  await expect(app.rows).toHaveText([/Asked in shop/]);

  await app.open("/?conversation=c1");
  await server.send(turnIn("bank", "bank-2"), turnIn("shop", "shop-2"));
  await expect(app.questions).toHaveText([/Asked in shop/, /Asked in shop-2/]);
  await expectAccessible(page, "Chat with a read key");
  await app.inspect("handler");
  await expect(app.details.getByRole("button", { name: "Close details" })).toBeVisible();
  await expect(app.details.locator(".actions")).toBeAttached();
  await expect(page.getByRole("button", { name: /Good answer|Score this|fork|Replay/i })).toHaveCount(0);
  for (const url of ["/insights", "/evals", "/connect"]) {
    await app.open(url);
    await expect(page.getByRole("heading", { level: 1 })).toBeAttached();
    await expect(page.getByRole("alert")).toBeHidden();
  }
  await app.open("/keys");
  await expect(page.getByRole("main")).toContainText("all projects");
  await expect(app.button("Create key")).toBeHidden();

  await app.open("/traces");
  await expect(app.rows).toHaveCount(2);
  const admin = new App(await browser.newPage());
  await signIn(admin, `${server.url}/keys`, token);
  await admin.button("Revoke").click();
  await admin.button("Revoke for good").click();
  await expect(app.button("Sign in")).toBeVisible();
  await admin.page.close();
});

test("on a phone, the page fits and a key's menu opens beside its row", async ({ app, page, server }) => {
  await page.setViewportSize({ width: 390, height: 900 });
  for (const name of ["x".repeat(100), "bob", "cat", "dan"]) await makeKey(server, name, "read", "customer-support-assistant");
  await signIn(app, "/keys", token);
  const revoke = app.button("Revoke").first();
  await revoke.click();
  const [button, menu] = [await revoke.boundingBox(), await page.locator(".popover").boundingBox()];
  expect(button!.height).toBeLessThan(32);
  expect(menu!.y - button!.y).toBeLessThan(40);
  await expect(app.button("Revoke for good")).toBeInViewport({ ratio: 1 });
  expect(await page.getByRole("main").evaluate((it) => it.scrollWidth - it.clientWidth)).toBe(0);
});

test("a send key does not sign in", async ({ app, page, server }) => {
  await page.goto("/");
  await field(page, "Token").fill(await makeKey(server, "collector", "send"));
  await app.button("Sign in").click();
  await expect(page.getByRole("alert")).toBeVisible();
  await expect(field(page, "Token")).toBeVisible();
});

test.describe("on a server with no token", () => {
  test.use({ serverOptions: {} });

  test("the page says how to make the first key, which then closes the page", async ({ app, page, server }) => {
    await app.open("/keys");
    await expect(page.getByRole("main")).toContainText("agent-steps keys create admin --role full");
    await expect(app.button("Create key")).toBeHidden();
    const { output } = await server.cli("keys", "create", "admin", "--role", "full");
    await field(page, "Token").fill(/ask_\w+/.exec(output)![0]);
    await app.button("Sign in").click();
    await expect(rows(page)).toHaveText([/admin/]);
    await expect(app.button("Create key")).toBeVisible();
  });
});
