import { expect, type Locator, type Page } from "@playwright/test";

/** The parts of the pages that many tests use. */
export class App {
  readonly message: Locator;
  readonly chat: Locator;
  readonly steps: Locator;
  readonly details: Locator;
  readonly answers: Locator;
  readonly questions: Locator;
  /** The line in the chat that says what the turn is doing. */
  readonly progress: Locator;
  readonly turns: Locator;
  /** Of the list on the Traces page. */
  readonly rows: Locator;
  readonly connection: Locator;

  constructor(readonly page: Page) {
    this.message = page.getByRole("textbox", { name: "Message", exact: true });
    this.chat = this.region("Chat");
    this.steps = this.region("Agent Steps");
    this.details = this.region("Step details");
    this.answers = this.chat.locator(".answer:visible");
    this.questions = this.chat.locator(".question");
    this.progress = this.chat.locator(".progress");
    this.turns = this.steps.locator(".turn");
    this.rows = this.region("Turns").locator("[data-turn]");
    this.connection = page.locator("[data-link]");
  }

  async open(url = "/") {
    await this.page.goto(url);
    await this.ready();
  }

  async reload() {
    await this.page.reload();
    await this.ready();
  }

  async ready() {
    // A page's own code comes after that of the frame.
    await expect(this.page.locator("body[data-hydrated] main")).toBeAttached({ timeout: 60_000 });
    // Until the server's first answer, the page knows neither the agents nor whom a message is from.
    await expect(this.connection).not.toHaveAttribute("data-link", "Connecting");
  }

  /** Does something that opens an event stream, and waits for it. */
  async withStream(action: () => Promise<void>) {
    await Promise.all([this.page.waitForResponse("**/api/v1/events?*", { timeout: 60_000 }), action()]);
  }

  region(name: string) {
    return this.page.getByRole("region", { name, exact: true });
  }

  button(name: string, within: Locator | Page = this.page) {
    return within.getByRole("button", { name, exact: true });
  }

  link(name: string, within: Locator | Page = this.page) {
    return within.getByRole("link", { name, exact: true });
  }

  select(name: string) {
    return this.page.getByRole("combobox", { name, exact: true });
  }

  cards(kind: string) {
    return this.steps.locator(`[data-kind=${kind}]`);
  }

  /** Opens the first card of a kind in the detail panel. */
  async inspect(kind: string) {
    await this.cards(kind).locator(".main").first().click();
    await expect(this.details.locator(".actions").first()).toBeAttached();
    await expect(this.details).toBeVisible();
  }

  /** Sends a message that may be refused. */
  async submit(text: string) {
    await this.message.fill(text);
    await this.message.press("Enter");
  }

  /** The turn's events can overtake the server's reply, and only that reply sets the URL and allows the next message. */
  async send(text: string) {
    await this.submit(text);
    await expect(this.message).toHaveValue("");
    await expect(this.page).toHaveURL(/conversation=/);
  }

  /** Sends, and waits for the turn to end. */
  async ask(text: string) {
    const totals = this.chat.locator(".totals");
    const before = await totals.count();
    await this.send(text);
    await expect(totals).toHaveCount(before + 1);
  }

  /** Opens the fork form on the first card of a kind. */
  async openFork(kind: string) {
    await this.inspect(kind);
    await this.openForkForm();
  }

  /** The form takes the focus a frame after it shows, which would divert text that is meant for another field. */
  async openForkForm() {
    await this.details.getByRole("button", { name: /^(Edit result and fork|Fork from here)$/ }).click();
    await expect(this.button("Fork")).toBeVisible();
    await expect(this.details.getByRole("group", { name: "Fork" }).locator(":focus")).toBeVisible();
  }

  /** The playground, too, takes the focus a frame after it shows. */
  async openPlayground() {
    await this.button("Replay").click();
    await expect(this.button("Close the playground")).toBeFocused();
  }

  /** One click of a series, wherever the pointer is: 2 is the second of a double click. */
  async clickInPlace(clickCount: number) {
    await this.page.mouse.down({ clickCount });
    await this.page.mouse.up({ clickCount });
    await this.settle();
  }

  /** A double click that is slower than the page: `next` has taken the place of `control` by the second click. */
  async doubleClick(control: Locator, changed: () => Promise<void>, next: Locator) {
    await control.hover();
    await this.clickInPlace(1);
    await changed();
    await expect(next.and(this.page.locator(":hover")), "the control under the pointer").toBeVisible();
    await this.clickInPlace(2);
  }

  async expectClipboard(expected: string | RegExp) {
    await expect.poll(() => this.page.evaluate(() => navigator.clipboard.readText())).toMatch(expected);
  }

  /** Waits until what has happened so far is laid out and drawn. */
  async settle() {
    await this.page.evaluate(async () => {
      for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
    });
  }
}

export const scrollTop = (area: Locator) => area.evaluate((it) => it.scrollTop);
export const distanceFromBottom = (area: Locator) =>
  area.evaluate((it) => it.scrollHeight - it.clientHeight - it.scrollTop);
