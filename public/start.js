import init, { start } from "./pkg/app.js";

await init({ module_or_path: new URL("pkg/app_bg.wasm", import.meta.url) });
document.body.replaceChildren();
start();
