import path from "node:path";
import { expect, test } from "../support/fixtures";
import { repository } from "../support/server";

/** A program on the `openai` package, whose tools log each real run in `runs.jsonl`. */
const program = [
  path.join(repository, ".venv/bin/python"),
  path.join(repository, "tests/peers/programs/openai_chat.py"),
  ...["--model", "gpt-4o-mini"],
];
const files = { "runs.jsonl": "", "status.txt": "shipped", "question.txt": "Refund order 123" };
const refund = (amount: number) => ({ tool: "refund_order", arguments: { order_id: "123", amount } });
const startUp = { timeout: 60_000 };

test.describe("a program that is an agent", () => {
  const config = `[agents.shop]\ncommand = ${JSON.stringify(program)}\n`;
  test.use({ serverOptions: { files: { ...files, "agent-steps.toml": config } } });

  test("is stepped through, edited, forked and kept as an offline test", async ({ app, model, page, server }) => {
    const tool = app.cards("tool");
    model.script(refund(500), "Refunded 5 euros.", "The bank declined.");
    await app.open();
    await app.chat.getByLabel("Step mode").check();
    await app.send("Refund order 123");
    await expect(tool).toHaveAttribute("data-status", "paused", startUp);
    expect(server.read("runs.jsonl")).toBe("");

    await app.button("Edit arguments", tool).click();
    await tool.getByLabel("Arguments").fill('{"order_id": "123", "amount": 5}');
    await app.button("Approve", tool).click();
    await expect(app.turns).toHaveAttribute("data-status", "ok");
    await expect(app.answers).toHaveText("Refunded 5 euros.");
    expect(server.read("runs.jsonl")).toBe('["refund_order", "123", 5]\n');

    await app.inspect("tool");
    await app.button("Edit result and fork").click();
    await expect(app.details.getByRole("group", { name: "Fork" })).toContainText("refund_order");
    await app.details.getByLabel("Result").fill("Declined");
    await app.button("Fork").click();
    await expect(app.answers).toHaveText("The bank declined.", startUp);
    await expect(app.turns).toHaveAttribute("data-status", "ok");
    expect(model.requests).toHaveLength(3);
    expect(model.requests[2].messages.at(-1)?.content).toContain("Declined");

    await app.inspect("handler");
    const download = page.waitForEvent("download");
    await app.button("Save turn as test").click();
    await (await download).saveAs(path.join(server.directory, "saved.toml"));
    await server.kill();
    const result = await server.cli("test", "--offline", "saved.toml");
    expect(result.code, result.output).toBe(0);
    expect(result.output).toContain("1 passed, 0 failed");
    expect(model.requests).toHaveLength(3);
  });
});

test.describe("a program under `run`", () => {
  test.use({ serverOptions: { files } });

  test("is watched, given a result and forked as a trace", async ({ app, model, server }) => {
    const tool = app.cards("tool");
    model.script(refund(500), "Refunded.", "The bank declined.");
    await app.open("/?follow=newest");
    const withQuestion = ["sh", "-c", 'exec "$@" < question.txt', "sh", ...program];
    const run = server.cli("run", "--url", server.url, "--step", "--", ...withQuestion);
    await expect(tool).toHaveAttribute("data-status", "paused", startUp);
    await expect(app.chat.locator(".question")).toHaveText("Refund order 123");

    await app.button("Give result", tool).click();
    await tool.getByLabel("Result").fill('{"refunded": true}');
    await app.button("Use this result", tool).click();
    await expect(app.answers).toHaveText("Refunded.");
    const { code, output } = await run;
    expect(code, output).toBe(0);
    expect(output).toContain("Refunded.");

    await app.openFork("tool");
    await app.details.getByLabel("Result").fill('{"refunded": false}');
    await app.button("Fork").click();
    await expect(app.answers).toHaveText("The bank declined.");
    expect(model.requests).toHaveLength(3);
    expect(model.requests[2].messages.at(-1)?.content).toContain('{"refunded":false}');
    expect(server.read("runs.jsonl")).toBe("");
  });
});
