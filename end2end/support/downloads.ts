import { readFileSync } from "node:fs";
import { inflateRawSync } from "node:zlib";
import type { Locator } from "@playwright/test";

/** Clicks a control, and gives the file that it downloads. */
export async function download(control: Locator) {
  const started = control.page().waitForEvent("download");
  await control.click();
  const file = await started;
  return { name: file.suggestedFilename(), bytes: readFileSync(await file.path()) };
}

/** The text files of a zip archive, by name. */
export function unzip(archive: Buffer) {
  const files: Record<string, string> = {};
  const end = archive.lastIndexOf("PK\x05\x06");
  let entry = archive.readUInt32LE(end + 16);
  while (entry < end) {
    const [nameLength, extraLength, commentLength] = [28, 30, 32].map((at) => archive.readUInt16LE(entry + at));
    const header = archive.readUInt32LE(entry + 42);
    const start = header + 30 + archive.readUInt16LE(header + 26) + archive.readUInt16LE(header + 28);
    const data = archive.subarray(start, start + archive.readUInt32LE(entry + 20));
    const isDeflated = archive.readUInt16LE(entry + 10) === 8;
    files[archive.toString("utf8", entry + 46, entry + 46 + nameLength)] = String(isDeflated ? inflateRawSync(data) : data);
    entry += 46 + nameLength + extraLength + commentLength;
  }
  return files;
}
