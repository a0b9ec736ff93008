// Text from the model or the server only ever goes in through textContent.
const byId = (id) => document.getElementById(id);
const ROLE_NAMES = {
  carrier: "airline", departure: "leaves", arrival: "lands", return_departure: "returns",
  duration: "travel time", stay: "stay",
};
let examples;
let latest = 0; // answers can arrive out of order, and only the latest counts

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

async function call(path, body) {
  const token = byId("token").value.trim();
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) });
  const answer = await response.json();
  byId("login").hidden = response.status !== 401;
  if (!response.ok) throw new Error(response.status === 401 ? "Enter this server's API token." : answer.detail);
  return answer;
}

function report(error) {
  byId("error").textContent = error?.message ?? "";
  byId("rows").classList.toggle("outdated", Boolean(error));
}

async function rank(path, body, show) {
  const request = ++latest;
  try {
    const answer = await call(path, body);
    if (request !== latest) return;
    byId("model").textContent = `Model ${answer.model}`;
    report(null);
    show(answer);
  } catch (error) {
    if (request === latest) report(error);
  }
}

const nameOf = (column) => ROLE_NAMES[examples.roles?.[column]] ?? column.replaceAll("_", " ");
const percent = (p) => `${(100 * p).toFixed(1)}%`;
const signed = (x, digits) => `${x > 0 ? "+" : "−"}${Math.abs(x).toFixed(digits)}`;
const twoDigits = (n) => String(Math.floor(n)).padStart(2, "0");

function shown(column, value) {
  const role = examples.roles[column];
  if (value === null || value === undefined) return "–";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (role === "stay") return `${(value / 1440).toFixed(1)} d`;
  if (role === "duration") return `${Math.floor(value / 60)} h ${twoDigits(value % 60)}`;
  if (!["departure", "arrival", "return_departure"].includes(role)) return String(value);
  const minutes = Math.round((value / examples.day_length) * 1440);
  return `${twoDigits((minutes / 60) % 24)}:${twoDigits(minutes % 60)}`;
}

function numberInput(row, column, label, changed) {
  const original = row[column];
  const input = Object.assign(element("input"), { type: "number", step: "any", value: original, ariaLabel: label });
  input.addEventListener("input", () => {
    row[column] = input.value === "" ? null : input.valueAsNumber;
    input.classList.toggle("changed", row[column] !== original);
    changed();
  });
  return input;
}

function setHead(names) {
  const row = element("tr");
  row.append(...names.map((name) => element("th", name)));
  byId("head").replaceChildren(row);
}

function shareCell(probability, largest) {
  const cell = element("td", "", "share");
  cell.appendChild(element("div", "", "bar")).style.width = `${(100 * probability) / largest}%`;
  return cell;
}

// The row being typed in is never moved, since that would take its focus: the others move around it.
function arrange(rows) {
  const fixed = rows.findIndex((row) => row.contains(document.activeElement));
  if (fixed < 0) return byId("rows").append(...rows);
  rows[fixed].before(...rows.slice(0, fixed));
  rows[fixed].after(...rows.slice(fixed + 1));
}

function showChoices(body) {
  const { editable, roles } = examples;
  const order = Object.keys(roles).filter((column) => examples.columns.includes(column));
  const known = (column) => body.offers.some((offer) => offer[column] !== null && column in offer);
  const fixed = [...new Set([...order, ...examples.columns])].filter((c) => !editable.includes(c) && known(c));
  const first = body.offers[0];
  byId("context").textContent = examples.context.map((c) => `${nameOf(c)} ${shown(c, first[c])}`).join(" · ");
  byId("hint").textContent = `Change ${editable.length === 1 ? `a ${nameOf(editable[0])}` : "a number"} and watch the probabilities move.`;
  byId("note").textContent = `${examples.source} A change is in percentage points. A reason is what a column adds to the log-odds against the search's average offer.`;
  setHead(["rank", ...[...fixed, ...editable].map(nameOf), "probability", "", "change", "main reasons"]);

  let before;
  const update = () => rank("rank?reasons=3", body, ({ offers }) => {
    before ??= offers;
    const largest = Math.max(...offers.map((offer) => offer.probability));
    offers.forEach(({ rank, probability, reasons, rejected }, at) => {
      const part = (name) => rows[at].querySelector(`.${name}`);
      const change = 100 * (probability - before[at].probability);
      part("rank").textContent = rank;
      part("probability").textContent = percent(probability);
      part("bar").style.width = `${(100 * probability) / largest}%`;
      part("change").textContent = Math.abs(change) < 0.05 ? "" : signed(change, 1);
      part("change").className = `change ${change > 0 ? "up" : "down"}`;
      part("reasons").replaceChildren(...reasons.map(({ feature, contribution }) =>
        element("span", `${nameOf(feature)} ${signed(contribution, 2)}`, contribution > 0 ? "up" : "down")));
      if (rejected) part("reasons").replaceChildren(element("span", `Not ranked: ${rejected}`, "down"));
    });
    arrange([...rows.keys()].sort((a, b) => offers[a].rank - offers[b].rank).map((at) => rows[at]));
  });
  const rows = body.offers.map((offer, at) => {
    const row = element("tr");
    row.dataset.offer = at;
    row.append(element("td", "", "rank"), ...fixed.map((column) => element("td", shown(column, offer[column]))));
    for (const column of editable) {
      row.appendChild(element("td")).append(numberInput(offer, column, `${column} of offer ${at + 1}`, update));
    }
    row.append(element("td", "", "probability"), shareCell(0, 1), element("td", "", "change"), element("td", "", "reasons"));
    return row;
  });
  byId("rows").replaceChildren();
  update();
}

function showHotels(body) {
  byId("hint").textContent = "Change the search and watch the five clusters move.";
  byId("note").textContent = examples.source;
  setHead(["rank", "hotel cluster", "probability", ""]);
  const update = () => rank("rank", body, ({ clusters, probabilities }) => {
    byId("rows").replaceChildren(...clusters.map((cluster, at) => {
      const row = element("tr");
      row.append(element("td", at + 1, "rank"), element("td", cluster, "cluster"),
        element("td", percent(probabilities[at]), "probability"), shareCell(probabilities[at], probabilities[0]));
      return row;
    }));
  });
  byId("fields").replaceChildren(...examples.editable.map((column) => {
    const label = element("label", `${column} `);
    label.append(numberInput(body.search, column, column, update));
    return label;
  }));
  update();
}

function showSearch() {
  const body = structuredClone(examples.searches[byId("search").selectedIndex].body);
  (examples.kind === "hotels" ? showHotels : showChoices)(body);
}

async function start(event) {
  event?.preventDefault();
  try {
    examples = await call("examples");
  } catch (error) {
    return report(error);
  }
  byId("search").replaceChildren(...examples.searches.map(({ title }) => element("option", title)));
  byId("main").hidden = false;
  showSearch();
}

byId("search").addEventListener("change", showSearch);
byId("reset").addEventListener("click", showSearch);
byId("login").addEventListener("submit", start);
start();
