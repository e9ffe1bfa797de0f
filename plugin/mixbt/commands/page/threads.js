"use strict";
// The data, the helpers that all parts use, and the list of threads.
// Text from the target only ever becomes textContent.

const data = JSON.parse(document.getElementById("data").textContent);
const lines = data.lines.map(([text, style, label]) => ({ text, style, label }));
const LISTED_AT_ONCE = 200;
const LINES_AT_ONCE = 2000;

const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function add(parent, tag, style = "", text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.className = style;
  child.textContent = text;
  return child;
}

function addButton(parent, style, text, action) {
  const button = add(parent, "button", style, text);
  button.addEventListener("click", action);
  return button;
}

// Draws the first items, and a button for the next ones, so that a huge report opens as fast as a small one.
function addInParts(parent, items, size, draw, start = 0) {
  const drawn = items.slice(start, start + size).map(draw);
  const left = items.length - start - size;
  if (left > 0) {
    const more = addButton(parent, "more", `Show more (${left.toLocaleString("en")} left)`, () => {
      more.remove();
      const next = addInParts(parent, items, size, draw, start + size)[0];
      const target = next.querySelector("summary, button") ?? next;
      if (target.tabIndex < 0) target.tabIndex = -1;
      target.focus();
    });
  }
  return drawn;
}

function addThread(thread, isOpen) {
  const rows = data.stacks[thread.stack];
  const details = add(byId("list"), "details");
  const summary = add(details, "summary", "", thread.title);
  const frames = rows.filter(([number]) => number).map(([, index]) => lines[index]);
  const telling = frames.find((line) => !/machinery|library/.test(line.style)) ?? frames[0];
  if (telling) add(summary, "span", `line ${telling.style}`, telling.label);
  const body = add(details, "div");
  const fill = () => {
    if (body.firstChild) return;
    for (const note of thread.notes) add(body, "div", "line note", note);
    addInParts(body, rows, LINES_AT_ONCE, ([number, index]) =>
      add(body, "div", `line ${lines[index].style}`, number + lines[index].text));
  };
  details.addEventListener("toggle", fill);
  if (isOpen) fill();
  details.open = isOpen;
  return details;
}

function listThreads(threads, openCount) {
  const all = counted(data.threads.length, data.flames ? "stack" : "thread");
  const isAll = threads.length === data.threads.length;
  byId("list").replaceChildren();
  byId("matches").textContent = isAll ? all : `${threads.length.toLocaleString("en")} of ${all} `;
  if (!isAll) addButton(byId("matches"), "", "Show all", () => { search(""); byId("search").focus(); });
  addInParts(byId("list"), threads, LISTED_AT_ONCE, (thread, index) => addThread(thread, index < openCount));
}

function search(text) {
  byId("search").value = text;
  const wanted = text.trim().toLowerCase();
  const fits = (each) => each.toLowerCase().includes(wanted);
  const lineFits = lines.map((line) => fits(line.text));
  const stackFits = data.stacks.map((rows) => rows.some(([, index]) => lineFits[index]));
  const found = data.threads.filter((each) => stackFits[each.stack] || fits(each.title) || each.notes.some(fits));
  listThreads(found, found.length === 1 ? 1 : 0);
}

// Lists just these threads, with the first one unfolded, and takes the reader there.
function goToThreads(indexes) {
  byId("search").value = "";
  listThreads(indexes.map((index) => data.threads[index]), 1);
  byId("threads").scrollIntoView();
  byId("list").querySelector("summary").focus();
}
