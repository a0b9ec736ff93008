// The page lives in a frame of Airflow's. It takes Airflow's theme, sends its links there, and keeps itself current.
"use strict";

const root = document.documentElement;
const airflow = window.frameElement ? window.parent : null;
const element = (id) => document.getElementById(id);

function followTheme() {
  const theirs = airflow?.document.documentElement;
  const dark = theirs ? theirs.classList.contains("dark") : matchMedia("(prefers-color-scheme: dark)").matches;
  root.classList.toggle("dark", dark);
  if (!theirs) return;
  const style = airflow.getComputedStyle(theirs);
  for (const name of ["bg", "fg", "brand-solid", "brand-contrast"]) {
    root.style.setProperty(`--${name}`, style.getPropertyValue(`--chakra-colors-${name}`));
  }
}

// Airflow's router follows its history. The frame itself never moves, so the side bar always leads back here.
function openInAirflow(event, link) {
  if (!airflow || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  airflow.history.pushState(null, "", link.href);
  airflow.dispatchEvent(new airflow.PopStateEvent("popstate"));
}

async function loadPictures(details) {
  const place = details.lastElementChild;
  if (!details.open || place.childElementCount) return;
  const response = await fetch(details.dataset.load).catch(() => null);
  if (response?.ok) place.innerHTML = await response.text();
  else place.textContent = "The pictures could not be loaded. Reload the page.";
}

let shown = null;

async function refresh() {
  const response = await fetch(location.href).catch(() => null);
  element("outdated").hidden = Boolean(response?.ok);
  if (!response?.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (fresh.outerHTML === shown) return;
  shown = fresh.outerHTML;
  const main = document.querySelector("main");
  main.dataset.refresh = fresh.dataset.refresh;
  if (element("report") && fresh.querySelector("#report")) {
    // Replacing the report's frame would lose the reader's place in it.
    element("run-state").replaceWith(fresh.querySelector("#run-state"));
    return;
  }
  const open = [...main.querySelectorAll("details[id][open]")];
  const measure = main.querySelector("input:checked")?.id;
  main.replaceChildren(...fresh.children);
  for (const details of open) element(details.id)?.setAttribute("open", "");
  if (element(measure)) element(measure).checked = true;
}

async function keepCurrent() {
  for (let seconds; (seconds = document.querySelector("main").dataset.refresh); ) {
    await new Promise((resume) => setTimeout(resume, 1000 * seconds));
    if (!document.hidden && getSelection().isCollapsed) await refresh();
  }
}

function ask(button) {
  const yes = element("confirm-yes");
  element("confirm-title").textContent = button.dataset.title;
  element("confirm-text").textContent = button.dataset.text;
  element("confirm-error").hidden = true;
  yes.textContent = button.textContent;
  yes.disabled = false;
  yes.onclick = () => change(button.dataset.post);
  element("confirm-no").onclick = () => element("confirm").close();
  element("confirm").showModal();
}

async function change(address) {
  element("confirm-yes").disabled = true;
  element("confirm").ariaBusy = "true";
  const request = { method: "POST", headers: { "X-Requested-With": "tripchoice" } };
  const response = await fetch(address, request).catch(() => null);
  await refresh();
  element("confirm").ariaBusy = "false";
  if (response?.ok) {
    element("confirm").close();
    return;
  }
  const answer = await response?.json().catch(() => null);
  element("confirm-error").textContent = answer?.detail ?? "Airflow did not answer. Reload to see what is live.";
  element("confirm-error").hidden = false;
}

followTheme();
if (airflow) {
  const watcher = new MutationObserver(followTheme);
  watcher.observe(airflow.document.documentElement, { attributeFilter: ["class"] });
  addEventListener("pagehide", () => watcher.disconnect());
}
addEventListener("DOMContentLoaded", () => {
  shown = document.querySelector("main").outerHTML;
  keepCurrent();
});
addEventListener("click", (event) => {
  const link = event.target.closest("a.airflow");
  const button = event.target.closest("[data-post]");
  if (link) openInAirflow(event, link);
  if (button) ask(button);
});
addEventListener("toggle", (event) => event.target.dataset.load && loadPictures(event.target), true);
