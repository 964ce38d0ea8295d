import { test as base, expect } from "@playwright/test";
import { App } from "./app";
import { Model } from "./model";
import { Proxy } from "./proxy";
import { Server, type ServerOptions } from "./server";

interface Fixtures {
  serverOptions: ServerOptions;
  model: Model;
  server: Server;
  dropper: Proxy;
  app: App;
}

export const test = base.extend<Fixtures>({
  serverOptions: [{}, { option: true }],

  model: async ({}, use) => {
    const model = new Model();
    await model.start();
    await use(model);
    model.close();
  },

  server: async ({ serverOptions, model }, use, testInfo) => {
    const env = { ...model.env, ...serverOptions.env };
    const server = new Server(testInfo.outputPath("server"), { ...serverOptions, env });
    await server.start();
    await use(server);
    await server.kill();
    expect(server.log).not.toContain("panicked at");
  },

  // Playwright keeps the name `proxy` for an option of its own.
  dropper: async ({ server }, use) => {
    const proxy = new Proxy(server.url);
    await proxy.start();
    await use(proxy);
    proxy.close();
  },

  app: async ({ page }, use) => {
    await use(new App(page));
  },

  baseURL: async ({ server }, use) => {
    await use(server.url);
  },

  context: async ({ context }, use) => {
    const errors: string[] = [];
    context.on("weberror", (event) => errors.push(event.error().stack ?? event.error().message));
    context.on("console", (message) => {
      if (/panicked at|Content Security Policy/.test(message.text())) errors.push(message.text().slice(0, 600));
    });
    await use(context);
    expect(errors, "errors in the page").toEqual([]);
  },
});

export { expect };
