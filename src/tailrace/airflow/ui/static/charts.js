// The values that a calendar or a chart shows under the pointer, at a tap and by keyboard.
"use strict";

function showTip(text, x, y, { isOnPoint = false } = {}) {
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.classList.toggle("on-point", isOnPoint);
  const left = Math.max(4, Math.min(x - tip.offsetWidth / 2, root.clientWidth - tip.offsetWidth - 4));
  Object.assign(tip.style, { left: `${left + scrollX}px`, top: `${y + scrollY - tip.offsetHeight - 10}px` });
  tip.style.setProperty("--point", `${x - left}px`);
}

function describeDay(cell) {
  const { left, top, width } = cell.getBoundingClientRect();
  showTip(cell.getAttribute("aria-label") ?? `${cell.dataset.day}: no data`, left + width / 2, top + 4);
}

function pointsOf(plot) {
  // Not the bounding box, which may include the labels that overflow it.
  const { e: left, f: top } = plot.getScreenCTM();
  return plot.dataset.points.split(";").map((text) => {
    const [x, y, day, value] = text.split("|");
    return { x: left + (x * plot.clientWidth) / 100, y: top + (y * plot.clientHeight) / 100, day, value };
  });
}

const nearestPoint = (plot, x) => pointsOf(plot).reduce((best, point) => (Math.abs(point.x - x) < Math.abs(best.x - x) ? point : best));
const openPoint = (plot, point) => location.assign(`${plot.dataset.href}/${point.day}`);
const partsAt = (target) => [".calendar [data-day]", ".plot"].map((kind) => target.closest?.(kind));
let shownDay, tappedDay, isTouch;

function describePoint(point) {
  shownDay = point?.day;
  showTip(point && `${point.day}: ${point.value}`, point?.x, point?.y, { isOnPoint: true });
}

function describeAt({ target, clientX }) {
  const [cell, plot] = partsAt(target);
  cell ? describeDay(cell) : describePoint(plot && nearestPoint(plot, clientX));
}

document.addEventListener("pointermove", describeAt);
document.addEventListener("pointerdown", ({ pointerType }) => (isTouch = pointerType === "touch"));

// A finger cannot hover, so its first tap shows the value, and a second one opens the day.
document.addEventListener("click", (event) => {
  const [cell, plot] = partsAt(event.target);
  const point = plot && nearestPoint(plot, event.clientX);
  const day = cell?.dataset.day ?? point?.day;
  const isFirstTap = isTouch && event.detail > 0 && day !== tappedDay;
  tappedDay = day;
  describeAt(event);
  if (day && isFirstTap) event.preventDefault();
  else if (point) openPoint(plot, point);
});

document.addEventListener("keydown", (event) => {
  const plot = event.target.closest(".plot");
  if (!plot || event.altKey || event.metaKey) return;
  const points = pointsOf(plot);
  const here = points.findLastIndex((point) => point.day <= (shownDay ?? point.day));
  const next = { ArrowLeft: here - 1, ArrowRight: here + 1, Home: 0, End: points.length - 1 }[event.key];
  if (event.key === "Enter") openPoint(plot, points.at(here));
  if (next === undefined) return;
  event.preventDefault();
  describePoint(points[next] ?? points.at(here));
});

document.addEventListener("keydown", (event) => {
  const cell = event.target.closest(".calendar [data-day]");
  if (!cell || event.altKey || event.metaKey) return;
  const cells = [...cell.parentNode.querySelectorAll("[data-day]")];
  const [right, down] = cell.parentNode.dataset.steps.split(" ").map(Number);
  const [here, step] = [cells.indexOf(cell), { ArrowUp: -down, ArrowDown: down, ArrowLeft: -right, ArrowRight: right }[event.key]];
  const links = (some) => some.filter((other) => other.matches("a"));
  let next = { Home: links(cells)[0], End: links(cells).at(-1) }[event.key];
  if (step) {
    // Days with no data have no page, so the focus goes on to the nearest that has one.
    const beyond = step > 0 ? links(cells.slice(here + step)) : links(cells.slice(0, Math.max(here + step + 1, 0))).reverse();
    next = beyond[0] ?? links(cells).at(step > 0 ? -1 : 0);
  }
  if (!next) return;
  event.preventDefault();
  next.focus();
});

// An SVG element with a focus listener of its own would become a stop for the Tab key.
addEventListener("focusin", ({ target }) => {
  if (target.matches?.(".calendar a")) describeDay(target);
  else describePoint(target.matches?.(".plot:focus-visible") ? pointsOf(target).at(-1) : undefined);
});
