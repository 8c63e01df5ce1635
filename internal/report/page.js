"use strict";
const all = (selector) => [...document.querySelectorAll(selector)];
const main = document.getElementById("layers");
const filter = document.getElementById("filter");
const detail = document.getElementById("detail");
const body = main.querySelector("tbody");
const rows = [...body.rows];
const headings = all("main th"), details = all("template"), edges = all("#graph path"), dots = all("#graph circle");
const texts = rows.map((row) => [row.dataset.name, row.cells[1].textContent, row.cells[3].textContent].join(" ").toLowerCase());
let chosen = null;

function choose(index, scroll) {
  const row = rows[index];
  if (!row) return;
  chosen = row;
  all(".chosen").forEach((element) => element.classList.remove("chosen"));
  [row, edges[index], dots[index]].forEach((element) => element.classList.add("chosen"));
  detail.replaceChildren(details[index].content.cloneNode(true));
  detail.querySelector(".plot")?.append(row.querySelector("svg").cloneNode(true));
  for (const marker of all(".strip rect")) {
    marker.setAttribute("x", index);
    marker.style.display = "block";
  }
  if (row.hidden) {
    filter.value = "";
    refresh();
  }
  row.scrollIntoView({ block: scroll });
  history.replaceState(null, "", "#" + index);
}

// The graph is drawn beside the rows, so it shows only when they are all there and in order.
function refresh() {
  const words = filter.value.toLowerCase().split(/\s+/);
  rows.forEach((row, i) => (row.hidden = !words.every((word) => texts[i].includes(word))));
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").value = shown < rows.length ? `${shown} of ${rows.length} layers` : "";
  main.classList.toggle("reordered", shown < rows.length || headings[0].ariaSort !== "ascending");
}

function sortBy(heading, column) {
  const numeric = heading.classList.contains("number");
  const first = numeric && column > 0 ? "descending" : "ascending";
  const order = heading.ariaSort === first ? { ascending: "descending", descending: "ascending" }[first] : first;
  headings.forEach((each) => (each.ariaSort = each === heading ? order : null));
  const compare = numeric
    ? (a, b) => a.cells[column].dataset.value - b.cells[column].dataset.value
    : (a, b) => a.cells[column].textContent.localeCompare(b.cells[column].textContent);
  const sorted = rows.toSorted((a, b) => (order === "ascending" ? compare(a, b) : compare(b, a)));
  body.replaceChildren();
  sorted.forEach((row) => body.append(row));
  refresh();
  main.scrollTop = 0;
}

// A bar can be thinner than a pixel, so a click takes the tallest one near it.
function chooseBar(strip, event) {
  const box = strip.getBoundingClientRect(), reach = 3;
  const at = (x) => Math.min(Math.max(Math.floor(((x - box.left) / box.width) * rows.length), 0), rows.length - 1);
  const value = (i) => Number(rows[i].querySelector("." + strip.classList[1]).dataset.value);
  let best = at(event.clientX);
  for (let i = at(event.clientX - reach); i <= at(event.clientX + reach); i++) {
    if (value(i) > value(best)) best = i;
  }
  choose(best, "center");
}

function step(event) {
  const next = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  if (!next) return;
  event.preventDefault();
  let row = chosen ? chosen[next] : body.firstElementChild;
  while (row?.hidden) row = row[next];
  choose(rows.indexOf(row), "nearest");
}

const follow = () => choose(parseInt(location.hash.slice(1)), "center");
headings.forEach((heading, column) => heading.addEventListener("click", () => sortBy(heading, column)));
all(".strip").forEach((strip) => strip.addEventListener("click", (event) => chooseBar(strip, event)));
body.addEventListener("click", (event) => choose(rows.indexOf(event.target.closest("tr")), "nearest"));
filter.addEventListener("input", refresh);
addEventListener("keydown", step);
addEventListener("hashchange", follow);
follow();
