// The calendar by keyboard, and the values that a calendar or a chart shows under the pointer.
"use strict";

const DAY_STEPS = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: -7, ArrowRight: 7 };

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

function nearestPoint(plot, clientX) {
  // Not the bounding box, which may include the labels that overflow it.
  const { e: left, f: top } = plot.getScreenCTM();
  const points = plot.dataset.points.split(";").map((text) => {
    const [x, y, day, value] = text.split("|");
    return { x: left + (x * plot.clientWidth) / 100, y: top + (y * plot.clientHeight) / 100, day, value };
  });
  return points.reduce((best, point) => (Math.abs(point.x - clientX) < Math.abs(best.x - clientX) ? point : best));
}

document.addEventListener("pointermove", ({ target, clientX }) => {
  const [cell, plot] = [".calendar [data-day]", ".plot"].map((kind) => target.closest?.(kind));
  if (cell) return describeDay(cell);
  const point = plot && nearestPoint(plot, clientX);
  showTip(point && `${point.day}: ${point.value}`, point?.x, point?.y, { isOnPoint: true });
});

document.addEventListener("click", ({ target, clientX }) => {
  const plot = target.closest(".plot");
  if (plot) location.assign(`${plot.dataset.href}/${nearestPoint(plot, clientX).day}`);
});

document.addEventListener("keydown", (event) => {
  const cell = event.target.closest(".calendar [data-day]");
  if (!cell || event.altKey || event.metaKey) return;
  const cells = [...cell.parentNode.querySelectorAll("[data-day]")];
  const [here, step] = [cells.indexOf(cell), DAY_STEPS[event.key]];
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
addEventListener("focusin", ({ target }) => (target.matches?.(".calendar a") ? describeDay(target) : showTip()));
