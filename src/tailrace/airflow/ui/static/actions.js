// The buttons and forms that start runs, and the choice of a range on the calendar.
"use strict";

const newToken = () => Array.from(crypto.getRandomValues(new Uint32Array(2)), (part) => part.toString(36)).join("");
// Sent with a request that starts something, so that a repeat of it starts nothing. It changes after each success.
let token = newToken();
addEventListener("pageshow", ({ persisted }) => persisted && (token = newToken())); // When the Back button restores the page.

async function post(address, body) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address, request).catch(() => Promise.reject(new Error("Airflow does not answer.")));
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(response.status === 401 ? "You are no longer logged in. Load this page again." : (detail ?? `The server answered ${response.status}.`));
}

function showFault(place, error) {
  place.hidden = !error;
  place.textContent = error?.message ?? "";
}

// Resolves to whether it went through.
async function act(button, address, body, placeForFaults) {
  if (document.querySelector("[aria-busy]")) return false;
  button.setAttribute("aria-busy", "true");
  showFault(placeForFaults);
  try {
    const startsRuns = /\/(run|backfills)$/.test(address);
    const answer = await (await post(address, startsRuns ? { ...body, token } : body)).json();
    if (answer.page) return void location.assign(answer.page);
    await refresh(document.getElementById("page"));
    token = newToken();
    return true;
  } catch (error) {
    showFault(placeForFaults, error);
    if (address.endsWith("/backfills")) token = newToken(); // The attempt may have left a record under this one.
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
    cell.toggleAttribute("data-chosen", Boolean(values.first || values.last) && first <= day && day <= last);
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
  } else if (button?.dataset.opens) {
    const form = document.getElementById(button.dataset.opens);
    form.showModal ? form.showModal() : (form.hidden = false);
    preview();
  } else if (button?.hasAttribute("data-closes")) {
    button.closest("dialog") ? button.closest("dialog").close() : (button.form.hidden = true);
    rangeStart = undefined;
    preview();
  } else if (button?.hasAttribute("data-whole-range")) {
    button.form.first.value = button.form.last.value = "";
    rangeStart = undefined;
    preview();
  }
});

document.addEventListener("input", ({ target }) => target.form?.id === "backfill" && preview());

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.post) return;
  event.preventDefault();
  const isDone = await act(form.querySelector(".primary"), form.dataset.post, valuesOf(form), form.querySelector("[role=alert]"));
  if (isDone) form.closest("dialog")?.close();
});
