import init, { start } from "./pkg/app.js";

await init();
document.body.replaceChildren();
start();
