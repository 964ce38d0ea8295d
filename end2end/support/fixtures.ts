import { test as base, expect } from "@playwright/test";
import { Server, type ServerOptions } from "./server";

interface Fixtures {
  serverOptions: ServerOptions;
  server: Server;
}

export const test = base.extend<Fixtures>({
  serverOptions: [{}, { option: true }],

  server: async ({ serverOptions }, use, testInfo) => {
    const server = new Server(testInfo.outputPath("server"), serverOptions);
    await server.start();
    await use(server);
    await server.kill();
    expect(server.log).not.toContain("panicked at");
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
