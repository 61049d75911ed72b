// Hides the rows that lack one of the words typed. It only reads text, and never writes markup.
"use strict";
const OPEN_AT_MOST = 10;
const input = document.getElementById("filter");
const textOf = (element) => Array.from(element.children, (part) => part.textContent).join(" ").toLowerCase();
const index = (root, selector) => Array.from(root.querySelectorAll(selector), (row) => ({ row, text: textOf(row) }));
let rows, sandboxes, timer;

function filter() {
  rows ??= index(document, "section > .card > table > tbody > tr");
  sandboxes ??= Array.from(document.querySelectorAll("details"), (details) => ({
    details,
    name: details.querySelector(".name").textContent.toLowerCase(),
    inner: index(details, "tbody > tr"),
  }));
  const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
  const show = (list, wanted) =>
    list.filter(({ row, text }) => !(row.hidden = !wanted.every((word) => text.includes(word)))).length;
  const otherRows = show(rows, words);
  let found = 0;
  for (const { details, name, inner } of sandboxes) {
    const unmet = words.filter((word) => !name.includes(word));
    details.hidden = show(inner, unmet) === 0 && unmet.length > 0;
    details.open = !details.hidden && ++found <= OPEN_AT_MOST && words.length > 0;
  }
  const caveat = document.querySelector(".partial") ? ", of what is on this page" : "";
  document.getElementById("matches").value = words.length ? `Sandboxes: ${found}. Other rows: ${otherRows}${caveat}.` : "";
}

input.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(filter, 100);
});
input.parentElement.hidden = false;
