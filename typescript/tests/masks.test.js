import assert from "node:assert/strict";
import test from "node:test";

import { unmask } from "../dist/masks.js";

const MASK = "[redacted]";
const ROWS = [
  { id: 1, key: "a" },
  { id: 2, key: "b" },
];
const SHOWN_ROWS = ROWS.map((row) => ({ ...row, key: MASK }));

test("a mask left in an edit becomes the original value", () => {
  for (const [original, shown, edited, expected] of [
    ["s3cret", MASK, MASK, "s3cret"],
    [4111111111111111, MASK, MASK, 4111111111111111],
    ["s3cret", MASK, "typed", "typed"],
    ["use sk-abc now", `use sk-${MASK} now`, `try sk-${MASK} later`, "try sk-abc later"],
    ["/a?key=$&b&page=1", `/a?key=${MASK}&page=1`, `/a?key=${MASK}&page=2`, "/a?key=$&b&page=2"],
    ["key=a&sig=b", `key=${MASK}&sig=${MASK}`, `sig=${MASK}&key=${MASK}`, "sig=b&key=a"],
    [["a", "b"], [MASK, MASK], [MASK, "c"], ["a", "c"]],
    [ROWS, SHOWN_ROWS, SHOWN_ROWS.slice(1), ROWS.slice(1)],
    [ROWS, SHOWN_ROWS, [SHOWN_ROWS[0], { id: 3, key: MASK }], [ROWS[0], { id: 3, key: "b" }]],
    [`a ${MASK} file`, `a ${MASK} file`, `a ${MASK} page`, `a ${MASK} page`],
  ]) {
    assert.deepEqual(unmask(edited, shown, original), expected);
  }
});

test("a mask of unclear meaning is refused", () => {
  for (const [original, shown, edited] of [
    [{ a: "s3cret" }, { a: MASK }, { b: MASK }],
    [["a", "b"], [MASK, MASK], [MASK]],
    ["sk-a or sk-b", `sk-${MASK} or sk-${MASK}`, `only sk-${MASK}`],
  ]) {
    assert.throws(() => unmask(edited, shown, original), /unclear/);
  }
});
