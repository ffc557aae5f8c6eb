// Keeps each element with `data-live` up to date, and with it the one that its `data-also` names.
"use strict";

// What the reader or this script has set, and the server knows nothing of.
const KEPT_ATTRIBUTES = new Set(["open", "style", "data-chosen", "aria-busy"]);

const watched = new WeakSet();

// Changes only what differs, so that focus, scrolling, selected text and the report stay as they are.
function update(node, fresh, isWithin = false) {
  if (node.nodeName !== fresh.nodeName || node.id !== fresh.id) return node.replaceWith(fresh);
  if (node.isEqualNode(fresh) || (isWithin && watched.has(node))) return;
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.nodeValue = fresh.nodeValue);
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !KEPT_ATTRIBUTES.has(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value && !KEPT_ATTRIBUTES.has(name)) node.setAttribute(name, value);
  }
  const [children, freshChildren] = [[...node.childNodes], [...fresh.childNodes]];
  freshChildren.forEach((child, index) => (children[index] ? update(children[index], child, true) : node.append(child)));
  children.slice(freshChildren.length).forEach((child) => child.remove());
}

const faults = new Map();
const NO_ANSWER = "Airflow does not answer.";

async function refresh(element) {
  try {
    const response = await fetch(element.dataset.live || location.href);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.getElementById(element.id);
    if (fresh) update(element, fresh);
    const other = fresh && element.dataset.also;
    if (other) update(document.getElementById(other), page.getElementById(other));
    const cause = page.getElementById("message")?.textContent ?? `The server answered ${response.status}.`;
    // Airflow is back for the whole page, also for the parts that are out of view and for the buttons.
    faults.forEach((fault, part) => (fault === NO_ANSWER || !part.isConnected) && faults.delete(part));
    for (const alert of document.querySelectorAll("[role=alert]")) alert.hidden ||= alert.textContent === NO_ANSWER;
    faults.set(element, fresh ? "" : cause);
    watchNewParts();
  } catch {
    faults.set(element, NO_ANSWER);
  }
  const [banner, fault] = [document.getElementById("offline"), [...faults.values()].find(Boolean)];
  banner.hidden = !fault;
  banner.textContent = fault ? `This page is out of date. ${fault}` : "";
}

function isNearView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return top < innerHeight + 200 && bottom > -200;
}

async function keepLive(element) {
  const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
  for (let took = 0; element.isConnected; ) {
    // A slow answer means a busy server, which the tasks need more than we do.
    await sleep(Math.max(1000 * element.dataset.every, Math.min(4 * took, 30_000), faults.get(element) ? 5000 : 0));
    while (document.hidden || !(element.dataset.also || faults.get(element) || isNearView(element))) await sleep(100);
    const started = performance.now();
    await refresh(element);
    took = performance.now() - started;
  }
}

function watchNewParts() {
  for (const element of document.querySelectorAll("[data-live]")) {
    if (watched.has(element)) continue;
    watched.add(element);
    keepLive(element);
  }
}

document.addEventListener("DOMContentLoaded", watchNewParts);
