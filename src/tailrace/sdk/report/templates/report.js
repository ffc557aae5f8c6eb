// Draws a report's charts, sorts and searches its tables, and talks to the page that embeds it.
"use strict";

const root = document.documentElement;
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

// The theme comes from the embedding page, or from `?theme=`, or else from the system.

const system = matchMedia("(prefers-color-scheme: dark)");
let chosenTheme = new URLSearchParams(location.search).get("theme");

function applyTheme() {
  root.classList.toggle("dark", chosenTheme === "dark" || (chosenTheme !== "light" && system.matches));
  drawCharts();
}

// Charts.

function chartConfig(isNarrow) {
  const colour = (name) => getComputedStyle(root).getPropertyValue(`--${name}`);
  const [ink, quiet, line] = ["ink", "quiet", "line"].map(colour);
  const text = { labelColor: quiet, titleColor: quiet, labelFontSize: 11, labelLimit: isNarrow ? 110 : 200 };
  return {
    background: "transparent",
    font: "system-ui, sans-serif",
    view: { stroke: null },
    mark: { color: colour("mark"), tooltip: true },
    // A line has one tooltip for its whole length, and so gets an unseen point for each value.
    line: { point: { opacity: 0, size: 100 } },
    text: { color: ink },
    rule: { color: quiet },
    title: { color: ink, subtitleColor: quiet },
    axisQuantitative: { labelSeparation: 6 },
    axis: { ...text, gridColor: line, domainColor: line, tickColor: line },
    legend: { ...text, symbolOpacity: 1, ...(isNarrow && { orient: "bottom", columns: 2 }) },
    header: text,
  };
}

// A single or layered chart fills its card. If it states a width, that is the least that it needs.
function fitted(spec, width) {
  const isFaceted = ["row", "column", "facet"].some((channel) => spec.encoding?.[channel]);
  if (isFaceted || !(spec.mark || spec.layer)) return spec;
  const autosize = { type: "fit-x", contains: "padding" };
  return { height: 260, ...spec, autosize, width: Math.max(width, Number(spec.width) || 0) };
}

const drawings = new Map();

async function draw(element) {
  const [width, isDark] = [element.clientWidth, root.classList.contains("dark")];
  const last = drawings.get(element);
  if (!width || (last?.width === width && last.isDark === isDark)) return;
  const drawing = { width, isDark };
  drawings.set(element, drawing);
  try {
    const canvas = make("div");
    drawing.result = await vegaEmbed(canvas, fitted(JSON.parse(element.dataset.spec), width), {
      mode: "vega-lite",
      renderer: "svg",
      actions: false,
      ast: true, // Expressions are interpreted, since the page's policy forbids `eval`.
      config: chartConfig(width < 400),
      tooltip: { theme: isDark ? "dark" : "light" },
    });
    element.replaceChildren(canvas);
    last?.result?.finalize();
  } catch (error) {
    element.replaceChildren(make("p", { className: "warnings", textContent: `This chart cannot be drawn: ${error.message}` }));
  }
}

let lastDrawing = Promise.resolve();

function drawCharts() {
  if (!window.vegaEmbed) return;
  for (const element of document.querySelectorAll(".chart")) lastDrawing = lastDrawing.then(() => draw(element));
}

async function loadLibrary(gzip) {
  const compressed = new Blob([Uint8Array.from(atob(gzip), (character) => character.charCodeAt(0))]);
  const code = await new Response(compressed.stream().pipeThrough(new DecompressionStream("gzip"))).text();
  document.head.append(make("script", { textContent: code }));
}

// Tables.

const SEARCH_FROM_ROWS = 11;
const SCALES = { "": 1, "%": 1, ms: 1e-3, s: 1, B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40 };
const alphabet = new Intl.Collator(undefined, { numeric: true });

// A number, also for text such as "1.5 GiB". Otherwise the text, or null for an empty cell.
function sortKey({ dataset, textContent }) {
  if (dataset.number) return Number.isFinite(Number(dataset.number)) ? Number(dataset.number) : null;
  const [, digits, unit] = textContent.match(/^([-+]?\d[\d,]*(?:\.\d+)?) ?(\S*)$/) ?? [];
  return Object.hasOwn(SCALES, unit) ? digits.replaceAll(",", "") * SCALES[unit] : textContent || null;
}

function sortBy(table, head) {
  const isDescending = head.ariaSort ? head.ariaSort === "ascending" : head.classList.contains("number");
  for (const other of head.parentElement.cells) other.ariaSort = null;
  head.ariaSort = isDescending ? "descending" : "ascending";
  // Numbers come before text, and empty cells last, in either direction.
  const kind = (key) => (key === null ? 2 : typeof key === "string" ? 1 : 0);
  const compare = (a, b) => (kind(a) ? alphabet.compare(a, b) : a - b) * (isDescending ? -1 : 1);
  const body = table.tBodies[0];
  const keyed = [...body.rows].map((row) => ({ row, key: sortKey(row.cells[head.cellIndex]) }));
  keyed.sort((a, b) => kind(a.key) - kind(b.key) || compare(a.key, b.key));
  body.replaceChildren(...keyed.map(({ row }) => row));
}

function addSearch(table) {
  const header = table.closest("section").querySelector("header");
  const rows = [...table.tBodies[0].rows];
  const cellText = (cell) => `${cell.textContent} ${cell.dataset.number ?? ""}`;
  const texts = rows.map((row) => [...row.cells].map(cellText).join(" ").toLowerCase());
  const total = `${rows.length.toLocaleString("en")} rows`;
  const count = make("span", { className: "quiet", role: "status", textContent: total });
  const field = make("input", { type: "search", placeholder: "Search", ariaLabel: `Search ${header.textContent}` });
  field.addEventListener("input", () => {
    const words = field.value.toLowerCase().split(/\s+/);
    rows.forEach((row, index) => (row.hidden = !words.every((word) => texts[index].includes(word))));
    const found = rows.filter((row) => !row.hidden).length;
    count.textContent = field.value ? `${found.toLocaleString("en")} of ${total}` : total;
  });
  header.append(count, field);
}

function enhance(table) {
  const rows = [...table.tBodies[0].rows];
  if (rows.length >= SEARCH_FROM_ROWS) addSearch(table);
  for (const head of table.tHead.rows[0].cells) {
    const cells = rows.map((row) => row.cells[head.cellIndex]).filter((cell) => cell.textContent);
    if (cells.some((cell) => cell.dataset.number) || cells.every((cell) => typeof sortKey(cell) === "number")) {
      for (const cell of [head, ...cells]) cell.classList.add("number");
    }
    if (rows.length < 2) continue;
    head.replaceChildren(make("button", { textContent: head.textContent, onclick: () => sortBy(table, head) }));
  }
}

// Start.

applyTheme();
system.addEventListener("change", applyTheme);
addEventListener("message", ({ source, data }) => {
  if (source !== parent || data?.tailrace !== "theme") return;
  chosenTheme = data.theme;
  applyTheme();
});
addEventListener("DOMContentLoaded", async () => {
  document.querySelectorAll("table").forEach(enhance);
  const main = document.querySelector("main");
  new ResizeObserver(() => {
    // The embedding page is of another origin, and cannot measure this one.
    parent.postMessage({ tailrace: "report-height", height: Math.ceil(main.getBoundingClientRect().height) }, "*");
    drawCharts();
  }).observe(main);
  const library = document.getElementById("library");
  if (library) await loadLibrary(library.dataset.gzip).then(drawCharts);
});
