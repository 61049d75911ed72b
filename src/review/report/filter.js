// Shows the rows that have every word typed, and gives an opened sandbox its files. It moves and copies nodes, and
// never parses text as markup.
"use strict";
const ROWS_SHOWN = Number(document.body.dataset.rowsShown);
const OPENED_AT_MOST = 5;
const input = document.getElementById("filter");
const all = (root, selector) => Array.from(root.querySelectorAll(selector));
const fileRows = all(document, "#files tbody tr");
const sections = all(document, "search ~ section").map((node) => ({
  node,
  rows: all(node, node.id === "sandboxes" ? "details" : "tbody tr"),
  limit: ROWS_SHOWN,
}));
let words = [];
let timer;

function remembered(work) {
  const known = new Map();
  return (node) => known.get(node) ?? known.set(node, work(node)).get(node);
}

const textOf = remembered((node) => Array.from(node.childNodes, (part) => part.textContent).join(" ").toLowerCase());
const nameOf = remembered((sandbox) => textOf(sandbox.querySelector(".name")));
const filesOf = remembered((sandbox) => JSON.parse(sandbox.dataset.files).map((row) => fileRows[row]));
const ownRowsOf = remembered((sandbox) => all(sandbox, ".card:not(.fetched) tbody tr"));
const having = (wanted) => (row) => wanted.every((word) => textOf(row).includes(word));
// A word that a sandbox's name or labels lack must be in one of its rows.
const unmet = (sandbox) => words.filter((word) => !nameOf(sandbox).includes(word));

function sandboxMatches(sandbox) {
  const wanted = unmet(sandbox);
  return wanted.length === 0 || ownRowsOf(sandbox).some(having(wanted)) || filesOf(sandbox).some(having(wanted));
}

function fill(sandbox) {
  const matches = having(unmet(sandbox));
  for (const row of ownRowsOf(sandbox)) {
    row.hidden = !matches(row);
    row.closest(".card").hidden = !all(row.parentElement, "tr").some(matches);
  }
  sandbox.querySelector(".fetched")?.remove();
  const files = filesOf(sandbox).filter(matches);
  if (files.length === 0) return;
  const card = Object.assign(document.createElement("div"), { className: "card fetched" });
  const table = card.appendChild(document.createElement("table"));
  table.append(document.querySelector("#files thead").cloneNode(true));
  table.createTBody().append(...files.map((row) => Object.assign(row.cloneNode(true), { hidden: false })));
  // The last column counts every sandbox's requests.
  for (const row of table.rows) row.lastChild.remove();
  sandbox.querySelector(".inside").append(card);
}

function show(section) {
  const found = section.rows.filter(section.node.id === "sandboxes" ? sandboxMatches : having(words));
  const shown = new Set(found.slice(0, section.limit));
  for (const row of section.rows) if (row.hidden === shown.has(row)) row.hidden = !row.hidden;
  section.node.hidden = words.length > 0 && found.length === 0;
  for (const button of all(section.node, ".more")) {
    button.hidden = found.length <= section.limit;
    button.textContent = `Show all ${found.length.toLocaleString("en")}`;
  }
  return found;
}

function filter() {
  words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const section of sections) section.limit = ROWS_SHOWN;
  const [sandboxes, ...others] = sections.map(show);
  for (const sandbox of all(document, "details[open]")) sandbox.open = false;
  for (const sandbox of sandboxes.length <= OPENED_AT_MOST ? sandboxes : []) {
    sandbox.open = true;
    fill(sandbox);
  }
  const caveat = document.querySelector(".partial") ? " Some lists are cut short." : "";
  const counts = `Sandboxes: ${sandboxes.length}. Other rows: ${others.flat().length}.${caveat}`;
  document.getElementById("matches").value = words.length > 0 ? counts : "";
}

input.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(filter, 100);
});
document.addEventListener("toggle", ({ target }) => target.open && fill(target), true);
for (const section of sections) {
  section.node.querySelector(".more")?.addEventListener("click", () => {
    section.limit = Infinity;
    show(section);
  });
}
// An approval that is linked to may be past the rows shown, or left out by the filter.
document.addEventListener("click", ({ target }) => {
  const row = target.hash && document.getElementById(target.hash.slice(1))?.closest("tr");
  if (row) row.hidden = row.closest("section").hidden = false;
});
all(document, "details[open]").forEach(fill);
input.parentElement.hidden = false;
