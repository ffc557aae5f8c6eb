// Fits a page into Airflow's UI, and a report into a page: the theme, links out of the frame, and heights.
"use strict";

const root = document.documentElement;
const airflow = window.frameElement?.ownerDocument;
const theme = () => (root.classList.contains("dark") ? "dark" : "light");
const report = () => document.querySelector("iframe.report");

function sendTheme() {
  // A report has no origin of its own, so it cannot be named as the target.
  report()?.contentWindow.postMessage({ tailrace: "theme", theme: theme() }, "*");
}

function followTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => {
    // Outside Airflow's frame, its choice is in the storage that we share with it.
    const chosen = airflow ? airflow.documentElement.className : (localStorage.getItem("theme") ?? "");
    root.classList.toggle("dark", /\bdark\b/.test(chosen) || (!/\blight\b/.test(chosen) && system.matches));
    sendTheme();
  };
  apply();
  system.addEventListener("change", apply);
  addEventListener("storage", apply);
  if (airflow) new MutationObserver(apply).observe(airflow.documentElement, { attributeFilter: ["class"] });
}

addEventListener("message", ({ source, data }) => {
  if (source !== report()?.contentWindow || data?.tailrace !== "report-height") return;
  report().style.height = `${Math.min(Math.max(Number(data.height) || 0, 200), 50_000) + 2}px`;
  sendTheme();
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-report], a[data-airflow]");
  if (link?.hasAttribute("data-report")) {
    const address = new URL(link.href);
    address.searchParams.set("theme", theme());
    link.href = address;
  } else if (link && airflow && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    // Airflow's frame may not navigate the window around it, but Airflow follows that window's history.
    event.preventDefault();
    parent.history.pushState(parent.history.state, "", link.href);
    parent.dispatchEvent(new parent.PopStateEvent("popstate", { state: parent.history.state }));
  }
});

followTheme();
root.classList.toggle("in-frame", Boolean(airflow));
root.classList.toggle("in-tab", Boolean(airflow?.location.pathname.includes("/runs/")));
