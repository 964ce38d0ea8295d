import { expect, type Locator, type Page } from "@playwright/test";
import type { App } from "./app";

/** How many turns the list on the Traces page says that it has. */
export const listCount = (app: App) => app.region("Turns").locator(".toolbar .count");

export const table = (page: Page, name: string) => page.getByRole("table", { name, exact: true });

/** The cells of one column, counted from 1. */
export const column = (within: Locator, number: number) => within.locator(`tbody td:nth-child(${number})`);

export const problem = (app: App, title: string) => app.region("Problems").getByRole("listitem").filter({ hasText: title });

/** Follows a figure of Insights. The list must both say and have `turns`, as the figure does. */
export async function followFigure(app: App, figure: Locator, turns: number) {
  const written = turns.toLocaleString("en-US");
  await expect(figure).toHaveText(new RegExp(`^${written}( |$)`));
  await figure.click();
  await expect(listCount(app)).toHaveText(`${written} ${turns === 1 ? "turn" : "turns"}`);
  for (let shown = 50; shown < turns; shown += 50) {
    await expect(app.rows).toHaveCount(shown);
    await app.button("Load more").press("Enter");
  }
  await expect(app.rows).toHaveCount(turns);
  await expect(app.button("Load more")).toBeHidden();
}

/** Adds a filter by its key, in the Filters menu. */
export async function addFilter(app: App, key: string, value: string) {
  await app.button("Filters").click();
  await app.page.getByLabel("Key", { exact: true }).fill(key);
  await app.page.getByLabel("Value", { exact: true }).fill(value);
  await app.button("Add filter").click();
  await app.page.keyboard.press("Escape");
}
