// Text from the model or the server only ever goes in through textContent.
import { call, say } from "./server.js";

const byId = (id) => document.getElementById(id);
const ROLE_NAMES = { departure: "leaves", arrival: "lands", return_departure: "returns", duration: "duration", stay: "stay" };
const FAR = 3; // times the dearest price of a search, or below its cheapest
let examples;
let model; // whose figures are shown
let latest = 0; // answers can arrive out of order, and only the latest counts

const ask = (path, body) => call(path, byId("token").value.trim(), body);
const nameOf = (column) => ROLE_NAMES[examples.roles?.[column]] ?? column.replaceAll("_", " ");
const percent = (p) => `${(100 * p).toFixed(1)}%`;
const signed = (x, digits) => `${x > 0 ? "+" : "−"}${Math.abs(x).toFixed(digits)}`;
const twoDigits = (n) => String(Math.floor(n)).padStart(2, "0");

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function fail(error) {
  if (error.status === 401) byId("login").hidden = false;
  byId("rows").classList.add("outdated");
  say(error.message);
}

// `fetchAnswer` asks the server, and `show` draws its answer and may return a caution.
async function refresh(fetchAnswer, show) {
  const request = ++latest;
  try {
    const answer = await fetchAnswer();
    if (request !== latest) return;
    const isNewModel = answer.model !== model;
    model = answer.model;
    byId("model").textContent = `Model ${answer.model}`;
    byId("rows").classList.remove("outdated");
    const caution = show(answer);
    say(isNewModel ? `Model ${answer.model} has gone live. Every figure is now from it, changes included.` : caution, "caution");
  } catch (error) {
    const health = error.status === 422 ? await ask("health").catch(() => null) : null;
    if (request !== latest) return;
    if (health && health.model !== examples.model) return start(); // the examples were made for another model
    fail(error);
  }
}

function shown(column, value) {
  const role = examples.roles[column];
  if (value === null || value === undefined) return "–";
  if (role === "stay") return `${(value / 1440).toFixed(1)} d`;
  if (role === "duration") {
    const minutes = Math.round((60 * value) / examples.hour_length);
    return `${Math.floor(minutes / 60)} h ${twoDigits(minutes % 60)}`;
  }
  if (!["departure", "arrival", "return_departure"].includes(role)) return String(value);
  const minutes = Math.round((value / examples.day_length) * 1440);
  return `${twoDigits((minutes / 60) % 24)}:${twoDigits(minutes % 60)}`;
}

function numberInput(row, column, label, step, changed) {
  const original = row[column];
  const input = Object.assign(element("input"), { type: "number", step, defaultValue: original ?? "", ariaLabel: label });
  input.addEventListener("input", () => {
    row[column] = input.value === "" ? null : input.valueAsNumber;
    input.classList.toggle("changed", row[column] !== original);
    changed();
  });
  return input;
}

// A click on an arrow moves a price by a few percent, whatever its currency.
function stepFor(values) {
  const largest = Math.max(...values.map(Math.abs));
  const step = largest > 0 ? 10 ** Math.floor(Math.log10(largest / 20)) : 1;
  return values.every(Number.isInteger) ? Math.max(1, step) : step;
}

function setHead(columns, className) {
  const row = element("tr");
  row.append(...columns.map(([name, kind]) => element("th", name, kind)));
  byId("head").replaceChildren(row);
  byId("table").className = className;
}

function shareCell(share) {
  const cell = element("td", "", "share");
  cell.appendChild(element("div", "", "bar")).style.width = `${100 * share}%`;
  return cell;
}

function namedCell(column, className, text = "") {
  const cell = element("td", text, className);
  cell.dataset.name = nameOf(column);
  return cell;
}

function showAnswer(row, { rank, probability, reasons, rejected }, before, largest) {
  const part = (name) => row.querySelector(`.${name}`);
  const change = 100 * (probability - before.probability);
  part("rank").textContent = rank;
  part("probability").textContent = percent(probability);
  part("bar").style.width = `${(100 * probability) / largest}%`;
  part("change").textContent = Math.abs(change) < 0.05 ? "" : signed(change, 1);
  part("change").className = `change ${change > 0 ? "up" : "down"}`;
  const chips = reasons.map(({ feature, contribution }) =>
    element("span", `${nameOf(feature)} ${signed(contribution, 2)}`, contribution > 0 ? "up" : "down"));
  part("reasons").replaceChildren(...(rejected ? [element("span", `Not ranked: ${rejected}`, "down")] : chips));
}

function cautionOnPrices(original, offers) {
  const { price } = examples;
  if (!price) return "";
  const usual = original.map((offer) => offer[price]).filter((amount) => amount > 0);
  const isFar = (amount) => amount > FAR * Math.max(...usual) || (amount > 0 && amount < Math.min(...usual) / FAR);
  const far = offers.find((offer) => isFar(offer[price]));
  if (!far) return "";
  return `A ${nameOf(price)} of ${far[price].toLocaleString("en")} is far from the others of this search. ` +
    "The model has seen little like it, so these probabilities are guesses.";
}

function showChoices(original) {
  const body = structuredClone(original);
  const { editable, roles, label } = examples;
  const isKnown = (column) => body.offers.some((offer) => (offer[column] ?? null) !== null);
  const described = [...new Set([...Object.keys(roles), ...examples.columns])].filter(isKnown);
  const fixed = described.filter((column) => column !== label && !editable.includes(column));
  const facts = fixed.filter((column) => body.offers.some((offer) => offer[column] !== body.offers[0][column]));
  const context = [...examples.context.filter(isKnown), ...fixed.filter((column) => !facts.includes(column))];
  byId("context").textContent = context.map((c) => `${nameOf(c)} ${shown(c, body.offers[0][c])}`).join(" · ");
  byId("hint").textContent = `Change a ${examples.price ? nameOf(examples.price) : "number"} and watch the probabilities move.`;
  byId("note").textContent = `${examples.source} A change is in percentage points, against the search before your ` +
    "edits. A reason is what a column adds to the log-odds against the search's average offer.";
  byId("fields").replaceChildren();
  setHead([
    ["rank", "rank"], [label ? nameOf(label) : "offer", "label"], ...editable.map((c) => [nameOf(c), "edit"]),
    ["probability", "probability"], ["", "share"], ["change", "change"],
    ...facts.map((c) => [nameOf(c), "fact"]), ["main reasons", "reasons"],
  ], editable.length > 1 ? "offers several" : "offers");

  // A change is measured from the unedited search as the same model ranks it, or a promotion would pass for an edit.
  let baseline;
  async function fetchAnswer() {
    let answer = await ask("rank?reasons=3", body);
    while (baseline?.model !== answer.model) {
      baseline = await ask("rank", original);
      if (baseline.model !== answer.model) answer = await ask("rank?reasons=3", body);
    }
    return { ...answer, before: baseline.offers };
  }

  // Rows move only when asked to, so the one being edited stays under the pointer.
  function show({ offers, before }) {
    const largest = Math.max(...offers.map((offer) => offer.probability));
    offers.forEach((offer, at) => showAnswer(rows[at], offer, before[at], largest));
    const ranked = [...rows.keys()].sort((a, b) => offers[a].rank - offers[b].rank).map((at) => rows[at]);
    byId("sort").onclick = () => {
      byId("rows").replaceChildren(...ranked);
      byId("sort").disabled = true;
    };
    if (!rows[0].isConnected) byId("rows").replaceChildren(...ranked);
    byId("sort").disabled = ranked.every((row, at) => row === byId("rows").children[at]);
    return cautionOnPrices(original.offers, body.offers);
  }

  const update = () => refresh(fetchAnswer, show);
  const rows = body.offers.map((offer, at) => {
    const row = element("tr");
    row.dataset.offer = at;
    row.append(element("td", "", "rank"), element("td", offer[label] ?? `offer ${at + 1}`, "label"));
    for (const column of editable) {
      const step = stepFor(original.offers.map((each) => each[column] ?? 0));
      const input = numberInput(offer, column, `${column} of offer ${at + 1}`, step, update);
      row.appendChild(namedCell(column, "edit")).append(input);
    }
    row.append(element("td", "", "probability"), shareCell(0), element("td", "", "change"));
    row.append(...facts.map((column) => namedCell(column, "fact", shown(column, offer[column]))));
    row.append(element("td", "", "reasons"));
    return row;
  });
  update();
}

function showHotels(original) {
  const body = structuredClone(original);
  byId("context").textContent = "";
  byId("hint").textContent = "Change the search and watch the five clusters move.";
  byId("note").textContent = examples.source;
  setHead([["rank"], ["hotel cluster"], ["probability"], [""]], "clusters");

  function show({ clusters, probabilities }) {
    byId("rows").replaceChildren(...clusters.map((cluster, at) => {
      const row = element("tr");
      row.append(element("td", at + 1, "rank"), element("td", cluster, "cluster"));
      row.append(element("td", percent(probabilities[at]), "probability"), shareCell(probabilities[at] / probabilities[0]));
      return row;
    }));
  }

  const update = () => refresh(() => ask("rank", body), show);
  byId("fields").replaceChildren(...examples.editable.map((column) => {
    const label = element("label", `${column} `);
    label.append(numberInput(body.search, column, column, 1, update));
    return label;
  }));
  update();
}

function showSearch() {
  const { body } = examples.searches[byId("search").selectedIndex];
  byId("rows").replaceChildren();
  byId("sort").hidden = examples.kind === "hotels";
  (examples.kind === "hotels" ? showHotels : showChoices)(body);
}

async function start(event) {
  event?.preventDefault();
  try {
    examples = await ask("examples");
    model ??= examples.model;
  } catch (error) {
    return fail(error);
  }
  byId("search").replaceChildren(...examples.searches.map(({ title }) => element("option", title)));
  byId("login").hidden = true;
  byId("main").hidden = false;
  showSearch();
}

byId("search").addEventListener("change", showSearch);
byId("reset").addEventListener("click", showSearch);
byId("login").addEventListener("submit", start);
start();
