"use strict";
// Users' text reaches the page only through `element`, as text nodes.

const FIRST = 25;
const FIRST_OF_ACCESS = 5;
const STEP = 200;
const MATRIX_PRINCIPALS = 15;
const MATRIX_OBJECTS = 8;
const LEVELS = ["error", "warning", "note", "waived", "elevated", "standard"];
const ABILITIES = ["read", "write", "manage"];

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const operations = new Map(Object.entries(data.operations));
const controls = ["search", "level", "owner", "kind"].map(byId);
const number = (value) => value.toLocaleString("en-US");
const unique = (values) => [...new Set(values)];
const ownerOf = (item) => operations.get(item.securable)?.owner || "(no owner)";

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function button(className, ...children) {
  return Object.assign(element("button", className, ...children), { type: "button" });
}

// Cards

function facts(pairs) {
  const list = element("dl", "facts");
  for (const [name, value] of pairs) {
    if (value) list.append(element("dt", "", name), element("dd", "", value));
  }
  return list.firstChild && list;
}

function footnote(item) {
  const { owner, criticality, runbook_url: url, linked } = operations.get(item.securable) ?? {};
  const link = linked && Object.assign(element("a", "", "Runbook"), { href: url, rel: "noopener noreferrer" });
  const parts = [
    item.source && element("code", "", item.source),
    owner && `Owner: ${owner}`,
    criticality && `Criticality: ${criticality}`,
    link || (url && `Runbook: ${url}`),
  ].filter(Boolean);
  return parts.length > 0 && element("p", "footnote", ...parts.map((part) => element("span", "", part)));
}

function objectName(name, type) {
  return name && element("code", "object", type && type !== "table" && element("i", "", `${type} `), name);
}

// Marks what lies between the words that both sides start and end with.
function marked(text, other) {
  if (other === null) return [text];
  const [own, others] = [text, other].map((side) => side.split(/([^\p{L}\p{N}_]+)/u));
  const most = Math.min(own.length, others.length);
  let start = 0;
  let end = 0;
  while (start < most && own[start] === others[start]) start++;
  while (end < most - start && own.at(-1 - end) === others.at(-1 - end)) end++;
  const middle = own.slice(start, own.length - end).join("");
  return [own.slice(0, start).join(""), middle && element("mark", "", middle), own.slice(own.length - end).join("")];
}

function sides(values) {
  const drawn = values.map((value, index) => {
    const body = value === null ? element("i", "", "none") : element("pre", "", ...marked(value, values[1 - index]));
    const tone = value === null ? "absent" : ["before", "after"][index];
    return element("div", tone, element("small", "", data.sides[index]), body);
  });
  return element("div", "sides", ...drawn);
}

function card(item) {
  const tags = [item.kind.replaceAll("_", " "), ...(item.flags ?? [])].map((tag) => element("span", "tag", tag));
  const badge = element("span", `badge ${item.level}`, item.level);
  const about = element(
    "div",
    "",
    element("p", "head", badge, objectName(item.securable, item.type), ...tags),
    element("h3", "", item.title),
    facts([...(item.facts ?? []), ["Affects", item.affects?.join(", ")]]),
    footnote(item),
  );
  return element("li", item.sides ? "card split" : "card", about, item.sides && sides(item.sides));
}

function accessBadge(row) {
  const gain = row.direction === "gain";
  const unknown = row.certainty !== "known";
  const tone = row.exposes ? "error" : gain ? "warning" : "loss";
  const what = row.already_reads ? (gain ? "sees more" : "sees less") : row.ability;
  const text = `${gain ? "+" : "−"} ${what}${row.exposes ? " PII" : ""}${unknown ? " ?" : ""}`;
  return element("span", `badge ${tone}${unknown ? " unknown" : ""}`, text);
}

function accessCard(row) {
  const known = row.certainty === "known";
  const gain = row.direction === "gain";
  const [verb, what] = row.already_reads
    ? ["see", gain ? "more of what it already reads" : "less of what it reads"]
    : [gain ? "gain" : "lose", `${row.ability} access`];
  const sure = (doubt) => known || (row.doubts.length > 0 && !row.doubts.includes(doubt));
  const clear = new Set(row.unmasked_pii_columns);
  const others = row.pii_columns.filter((column) => !clear.has(column));
  const about = element(
    "div",
    "",
    element("p", "head", accessBadge(row), objectName(row.securable, row.securable_type)),
    element("h3", "", `${row.principal} ${known ? `${verb}s` : `may ${verb}`} ${what}`),
    facts([
      ["Members too", row.members_left_out ? `${row.members_left_out.toLocaleString("en")}, not listed` : row.members.join(", ")],
      ["Unmasked PII", [...clear].join(", ") + (clear.size && row.sensitivity ? ` (${row.sensitivity})` : "")],
      [sure("pii") && row.ability === "read" ? "Masked PII" : "PII", others.join(", ")],
      ["Rows", row.row_filter && (sure("rows") ? "The table has a row filter." : "They may be filtered.")],
      ["Certainty", row.doubt === "unknown" ? "Unknown: this could not be worked out." : row.doubt],
      ["Notes", row.notes?.join("\n")],
    ]),
    footnote(row),
  );
  const chain = element("ol", "", ...row.via.map((step) => element("li", "", step)));
  const via = row.via.length > 0 && element("div", "via", element("small", "", "Through"), chain);
  return element("li", "card split", about, via);
}

// Lists

function fill(list, items, draw, first) {
  const more = button("more");
  let drawn = 0;
  const extend = (count) => {
    const added = items.slice(drawn, drawn + count).map(draw);
    list.append(...added);
    drawn += added.length;
    const left = items.length - drawn;
    more.textContent = `Show ${number(Math.min(left, STEP))} more` + (left > STEP ? ` of ${number(left)}` : "");
    more.hidden = left === 0;
    return added[0];
  };
  // The button may vanish, and focus with it.
  more.onclick = () => Object.assign(extend(STEP), { tabIndex: -1 }).focus();
  list.replaceChildren();
  list.parentNode.querySelector(".more")?.remove();
  list.after(more);
  extend(items.length <= 2 * first ? items.length : first);
}

function showCount(place, shown, all) {
  place.querySelector(".count").textContent = shown === all ? number(all) : `${number(shown)} of ${number(all)}`;
}

function drawMatrix(rows, onChoice) {
  const allPrincipals = unique(rows.map((row) => row.principal));
  const allObjects = unique(rows.map((row) => row.securable));
  const objects = allObjects.slice(0, MATRIX_OBJECTS);
  const onObjects = rows.filter((row) => objects.includes(row.securable));
  const principals = unique(onObjects.map((row) => row.principal)).slice(0, MATRIX_PRINCIPALS);
  const inView = onObjects.filter((row) => principals.includes(row.principal));
  const header = (scope, ...children) => Object.assign(element("th", "", ...children), { scope });
  let chosen = null;

  const cell = (principal, name) => {
    const own = inView.filter((row) => row.principal === principal && row.securable === name);
    if (own.length === 0) return element("td");
    const ordered = [...own].sort((a, b) => ABILITIES.indexOf(a.ability) - ABILITIES.indexOf(b.ability));
    const choice = button("", ...ordered.map(accessBadge));
    choice.setAttribute("aria-pressed", false);
    choice.onclick = () => {
      chosen?.setAttribute("aria-pressed", false);
      chosen = chosen === choice ? null : choice;
      chosen?.setAttribute("aria-pressed", true);
      onChoice(chosen ? own : rows);
    };
    return element("td", "", choice);
  };
  const filled = objects.filter((name) => inView.some((row) => row.securable === name));
  const columns = filled.map((name) => {
    const leaf = name.lastIndexOf(".") + 1;
    return header("col", element("small", "", name.slice(0, leaf)), name.slice(leaf));
  });
  const lines = principals.map((who) => element("tr", "", header("row", who), ...filled.map((name) => cell(who, name))));
  const head = element("thead", "", element("tr", "", header("col", "Principal"), ...columns));
  byId("matrix").replaceChildren(element("table", "", head, element("tbody", "", ...lines)));

  byId("matrix-note").textContent =
    inView.length === rows.length
      ? ""
      : `The worst ${principals.length} of ${number(allPrincipals.length)} principals and ` +
        `${filled.length} of ${number(allObjects.length)} objects. Search to see others; the list has all.`;
}

// Filters

const searchable = new Map();

function textOf(item) {
  if (!searchable.has(item)) {
    const values = [...Object.values(item), operations.get(item.securable)?.owner].flat(2);
    searchable.set(item, values.filter((value) => typeof value === "string").join("\n").toLowerCase());
  }
  return searchable.get(item);
}

// An access change has no level or kind, so it follows the cards on its object and on those above it.
function reachedBy(cards) {
  const names = new Set(cards.flatMap((item) => [item.securable, ...(item.affects ?? [])]));
  return (row) => row.securable.split(".").some((_, depth, parts) => names.has(parts.slice(0, depth + 1).join(".")));
}

function refresh() {
  const [search, level, owner, kind] = controls.map((control) => control.value);
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const wanted = (item) => (!owner || ownerOf(item) === owner) && words.every((word) => textOf(item).includes(word));
  const alike = data.cards.filter((item) => (!level || item.level === level) && (!kind || item.kind === kind));
  const cards = alike.filter(wanted);
  const rows = (level || kind ? data.access.filter(reachedBy(alike)) : data.access).filter(wanted);

  for (const section of document.querySelectorAll("[data-cards]")) {
    const belongs = (item) => item.section === section.id;
    const own = cards.filter(belongs);
    section.hidden = own.length === 0;
    showCount(section, own.length, data.cards.filter(belongs).length);
    fill(section.querySelector(".cards"), own, card, FIRST);
  }
  const access = byId("access");
  if (access) {
    const list = (chosen) => {
      showCount(access, chosen.length, data.access.length);
      fill(access.querySelector(".cards"), chosen, accessCard, FIRST_OF_ACCESS);
    };
    access.hidden = rows.length === 0;
    drawMatrix(rows, list);
    list(rows);
  }
  for (const gap of document.querySelectorAll("[data-gap]")) {
    const all = data.coverage[gap.dataset.gap];
    const names = all.filter((name) => words.every((word) => name.toLowerCase().includes(word)));
    showCount(gap, names.length, all.length);
    fill(gap.querySelector("ul"), names, (name) => element("li", "", element("code", "", name)), FIRST);
  }
  const [shown, all] = [cards.length + rows.length, data.cards.length + data.access.length];
  const status = shown ? `${number(shown)} of ${number(all)} items match.` : "Nothing matches these filters.";
  byId("status").textContent = shown === all ? "" : status;
}

function offer(id, values) {
  for (const value of values) byId(id).add(new Option(id === "kind" ? value.replaceAll("_", " ") : value, value));
}

function clear() {
  for (const control of controls) control.value = "";
  refresh();
}

function setDark(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  byId("theme").setAttribute("aria-pressed", dark);
}

const levels = unique(data.cards.map((item) => item.level));
offer("level", unique([...LEVELS.filter((level) => levels.includes(level)), ...levels]));
offer("owner", unique([...data.cards, ...data.access].map(ownerOf)).sort());
offer("kind", unique(data.cards.map((item) => item.kind)).sort());
for (const control of controls) control.oninput = refresh;
byId("clear").onclick = clear;
byId("filters").hidden = data.cards.length + data.access.length === 0 && !document.querySelector("[data-gap] ul");
document.onkeydown = (event) => {
  if (event.key === "/" && !event.ctrlKey && !event.metaKey && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  } else if (event.key === "Escape" && controls.includes(event.target)) {
    clear();
  }
};

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
systemIsDark.onchange = () => setDark(systemIsDark.matches);
setDark(systemIsDark.matches);
byId("theme").onclick = () => setDark(document.documentElement.dataset.theme !== "dark");
byId("theme").hidden = false;
refresh();
