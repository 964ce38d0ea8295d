import type { App } from "./app";
import { helperAgent, lookup } from "./data";
import type { Model } from "./model";
import type { ServerOptions } from "./server";

const config = `
[teams.crew]
model = "openai:gpt-4o"
members = ["finder", "scorer"]
inspectors = ["Has contacts."]

[agents.finder]
model = "openai:gpt-4o"
instructions = "Find companies."
tools = ["lookup", "refund"]

[agents.scorer]
model = "openai:gpt-4o"
instructions = "Score companies."

[tools.lookup]
command = ["echo", "Acme"]

[tools.refund]
command = [${JSON.stringify(process.execPath)}, "refund.cjs"]
approve = true
`;

/** A team on the scripted model, in which `scorer` works on what `finder` gives. */
export const crewTeam: ServerOptions = { files: { ...helperAgent().files, "agent-steps.toml": config } };

const tasks = [
  { task: "Find", worker: "finder", expected_outcome: "A list" },
  { task: "Score", worker: "scorer", expected_outcome: "Ranks", depends_on: [1] },
];

/** Plays the team's roles, and leaves its members to the script. The inspector sends back one result for each objection. */
export function playRoles(model: Model, ...objections: string[]) {
  model.rule = ({ messages }) => {
    const role = /^You are the (\w+) of a team/.exec(messages[0].content ?? "")?.[1];
    switch (role) {
      case undefined:
        return undefined;
      case "mentalist":
        return JSON.stringify({ thought: "Two steps.", tasks });
      case "orchestrator": {
        const board = JSON.parse(messages[1].content ?? "") as { tasks: { number: number; ready: boolean }[] };
        const assignments = board.tasks.filter((task) => task.ready).map((task) => ({ task: task.number }));
        return JSON.stringify({ thought: "Next.", assignments });
      }
      case "inspector": {
        const feedback = objections.shift();
        return JSON.stringify({ thought: "Checked.", approved: !feedback, feedback });
      }
      default:
        return "Here are the leads.";
    }
  };
}

export async function openCrew(app: App) {
  await app.open();
  await app.select("Agent").selectOption("crew");
}

/** A whole turn of the team, whose first result is sent back. */
export async function askCrew(app: App, model: Model) {
  playRoles(model, "Add a contact address for every company.");
  model.script(lookup, "Acme", "Acme, sales@example.com", "Acme is first");
  await openCrew(app);
  await app.ask("Get leads");
}
