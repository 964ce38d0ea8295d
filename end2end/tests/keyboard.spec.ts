import { helperAgent } from "../support/data";
import { expect, test } from "../support/fixtures";

test.use({ serverOptions: helperAgent() });

test("a turn can be sent and read with the keyboard alone", async ({ app, model, page }) => {
  const { keyboard } = page;
  const tabTo = async (selector: string) => {
    const focused = page.locator(`${selector}:focus`);
    for (let presses = 0; presses < 30 && !(await focused.count()); presses++) await keyboard.press("Tab");
    await expect(focused).toBeVisible();
  };
  model.script({ tool: "refund", arguments: { amount: 5 } }, "Done.");
  await app.open();
  await tabTo("textarea");
  await keyboard.type("One");
  await keyboard.press("Shift+Enter");
  await keyboard.type("two");
  await keyboard.press("Enter");
  await expect(app.turns).toHaveAttribute("data-status", "ok");
  expect(model.requests[0].messages.at(-1)?.content).toBe("One\ntwo");

  const tool = app.cards("tool").locator(".main");
  await tabTo(".turn .stop");
  for (const key of ["ArrowDown", "j", "j", "j", "j", "k"]) await keyboard.press(key);
  await expect(tool).toBeFocused();
  await keyboard.press("ArrowLeft");
  await expect(app.cards("tool")).not.toContainText("refunded");
  await keyboard.press("ArrowRight");
  await expect(app.cards("tool")).toContainText("refunded");
  await keyboard.press("Enter");
  await expect(app.details).toContainText("refunded: 5");
  await tabTo("[aria-label='Close details']");
  await keyboard.press("Escape");
  await expect(app.details).toBeHidden();
  await expect(tool).toBeFocused();
});

for (const order of ["after", "before"]) {
  test(`Enter sends nothing when a composition ends just ${order} it`, async ({ app, model }) => {
    model.script("Yes");
    await app.open();
    await app.message.fill("你好");
    await app.message.evaluate((field, isComposing) => {
      const key = (type: string) => new KeyboardEvent(type, { key: "Enter", isComposing, bubbles: true });
      const end = new CompositionEvent("compositionend", { bubbles: true });
      const events = isComposing ? [key("keydown"), end] : [end, key("keydown")];
      // The page goes by the time between the events, so they all get the same.
      const value = end.timeStamp;
      for (const event of [...events, key("keyup")]) field.dispatchEvent(Object.defineProperty(event, "timeStamp", { value }));
    }, order === "after");
    await app.page.keyboard.insertText("吗");
    await app.message.press("Enter");
    await expect(app.answers).toHaveText("Yes");
    await expect(app.chat.locator(".question")).toHaveText(["你好吗"]);
  });
}

test("focus stays in the composer after Send and Stop are pressed by key", async ({ app, model, page }) => {
  const focused = page.locator(".composer :focus");
  model.hold();
  await app.open();
  await app.message.fill("Hi");
  await app.button("Send").press("Enter");
  await expect(app.button("Stop")).toBeVisible();
  await expect(focused).toBeVisible();
  await app.button("Stop").press("Enter");
  await expect(app.button("Send")).toBeVisible();
  await expect(focused).toBeVisible();
});
