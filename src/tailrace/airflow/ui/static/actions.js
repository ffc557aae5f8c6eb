// The buttons and forms that start runs, and the choice of a range on the calendar.
"use strict";

const newToken = () => Array.from(crypto.getRandomValues(new Uint32Array(2)), (part) => part.toString(36)).join("");
// Sent with a request that starts something, so that a repeat of it starts nothing. It changes after each success.
let token = newToken();
// When the Back button restores the page, its forms must not keep what was ticked for the last request.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  token = newToken();
  document.querySelectorAll("form[data-post]").forEach(closeForm);
});

async function post(address, body) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address, request).catch(() => Promise.reject(new Error(NO_ANSWER)));
  if (response.ok) return response;
  const { detail, confirm_with: confirmWith } = await response.json().catch(() => ({}));
  const cause = response.status === 401 ? "You are no longer logged in. Load this page again." : detail;
  throw Object.assign(new Error(cause ?? `The server answered ${response.status}.`), { confirmWith });
}

function showFault(place, error) {
  place.hidden = !error;
  // Messages put commands between backticks.
  const parts = (error?.message ?? "").split(/`([^`\n]+)`/);
  const code = (textContent) => Object.assign(document.createElement("code"), { textContent });
  place.replaceChildren(...parts.map((part, index) => (index % 2 ? code(part) : part)));
}

// Resolves to whether it went through.
async function act(button, address, body, placeForFaults) {
  if (document.querySelector("[aria-busy]")) return false;
  button.setAttribute("aria-busy", "true");
  showFault(placeForFaults);
  try {
    const startsRuns = /\/(run|backfills)$/.test(address);
    const send = (more) => post(address, { ...body, ...(startsRuns && { token }), ...more });
    const response = await send().catch(async (error) => {
      if (!error.confirmWith) throw error;
      return (await ask(error.message, "Undo the rollback")) && send({ [error.confirmWith]: true });
    });
    if (!response) return false;
    const answer = await response.json();
    if (answer.page) return void location.assign(answer.page);
    await refresh(document.getElementById("page"));
    token = newToken();
    return true;
  } catch (error) {
    showFault(placeForFaults, error);
    return false;
  } finally {
    button.removeAttribute("aria-busy");
  }
}

// Airflow's frame does not allow the browser's own confirm().
function ask(question, verb) {
  const dialog = document.getElementById("confirm");
  if (dialog.open) return false;
  dialog.querySelector("#question").textContent = question;
  dialog.querySelector(".primary").textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((answer) => (dialog.onclose = () => answer(dialog.returnValue === "yes")));
}

async function press(button) {
  // Read now, since the page may change while the question is open.
  const { post: address, body = "{}", confirm: question } = button.dataset;
  if (question && !(await ask(question, button.textContent))) return;
  await act(button, address, JSON.parse(body), document.getElementById("refusal"));
}

function valuesOf(form) {
  const values = { options: {} };
  for (const field of form.querySelectorAll("[name]")) {
    const lines = field.value.split("\n").map((line) => line.trim()).filter(Boolean);
    const value = field.type === "checkbox" ? field.checked : field.type === "textarea" ? lines : field.value;
    const [, option] = field.name.split("option:");
    if (value.length !== 0) (option ? values.options : values)[option ?? field.name] = value;
  }
  return values;
}

const backfillForm = () => document.querySelector("#backfill:not([hidden])");
let latestPreview = 0;

async function preview() {
  const form = backfillForm();
  const values = form ? valuesOf(form) : {};
  const { first = "", last = "9" } = values;
  for (const cell of document.querySelectorAll(".calendar [data-day]")) {
    const { day } = cell.dataset;
    cell.toggleAttribute("data-chosen", Boolean(values.first || values.last) && first <= day && day.slice(0, last.length) <= last);
  }
  if (!form) return;
  const [number, start, list, alert] = [++latestPreview, ...[".primary", "#preview", "[role=alert]"].map((part) => form.querySelector(part))];
  start.disabled = true;
  await new Promise((wake) => setTimeout(wake, 250)); // More may be typed.
  if (number !== latestPreview) return;
  const answer = await post(form.dataset.preview, values).then((response) => response.text()).catch((error) => error);
  if (number !== latestPreview) return;
  const hasFailed = answer instanceof Error;
  showFault(alert, hasFailed ? answer : undefined);
  list.innerHTML = hasFailed ? "" : answer;
  start.disabled = hasFailed || list.firstElementChild.dataset.runs === "0";
}

// Only a press of its own button starts a backfill, and only of the list that is shown.
async function startBackfill(button) {
  const form = button.form;
  const seen = Number(form.querySelector("[data-runs]").dataset.runs);
  await act(button, form.dataset.post, { ...valuesOf(form), seen }, form.querySelector("[role=alert]"));
}

function closeForm(form) {
  form.closest("dialog") ? form.closest("dialog").close() : (form.hidden = true);
  form.reset();
  showFault(form.querySelector("[role=alert]"));
  rangeStart = undefined;
  preview();
}

let rangeStart;

function chooseDay(day) {
  const form = document.getElementById("backfill");
  [form.first.value, form.last.value] = [rangeStart ?? day, day].sort();
  rangeStart = rangeStart ? undefined : day;
  form.hidden = false;
  preview();
}

document.addEventListener("click", (event) => {
  const [button, cell] = ["button", ".calendar [data-day]"].map((kind) => event.target.closest(kind));
  if (cell && (backfillForm() || (event.shiftKey && document.getElementById("backfill")))) {
    event.preventDefault();
    chooseDay(cell.dataset.day);
  } else if (button?.dataset.post) {
    if (event.detail < 2) press(button); // After the first click of two, another button may stand here.
  } else if (button?.hasAttribute("data-starts")) {
    startBackfill(button);
  } else if (button?.dataset.opens) {
    const form = document.getElementById(button.dataset.opens);
    form.querySelector("form")?.reset(); // The Escape key closes a dialog with its fields as they were.
    form.showModal ? form.showModal() : (form.hidden = false);
    preview();
  } else if (button?.hasAttribute("data-closes")) {
    closeForm(button.form);
  } else if (button?.hasAttribute("data-whole-range")) {
    button.form.first.value = button.form.last.value = "";
    rangeStart = undefined;
    preview();
  }
});

document.addEventListener("input", ({ target }) => target.form?.id === "backfill" && preview());

document.addEventListener("keydown", ({ key, target }) => key === "Enter" && target.matches("#backfill input") && preview());

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.post) return;
  event.preventDefault();
  if (form.dataset.preview) return;
  const isDone = await act(form.querySelector(".primary"), form.dataset.post, valuesOf(form), form.querySelector("[role=alert]"));
  if (isDone) closeForm(form);
});
