// Fills in each section that the report has something for.

const STYLE_NAMES = {
  hotspot: "Java (HotSpot)",
  j9: "Java (OpenJ9)",
  clr: ".NET",
  ark: "ArkTS",
  native: "native code",
  machinery: "runtimes and C library",
};

function showSection(id) {
  const section = byId(id);
  section.hidden = false;
  add(byId("contents"), "a", "", section.querySelector("h2").textContent).href = `#${id}`;
  return section;
}

function addCard(style, summary, details) {
  const card = add(byId("findings"), "div", `finding ${style}`);
  add(card, "h3", "", summary);
  add(card, "pre", "", details.join("\n"));
  return card;
}

function showFindings() {
  addInParts(showSection("findings"), data.findings, 10, (finding) => {
    const card = addCard("", finding.summary, finding.details);
    addInParts(card, finding.threads, 8, (index) =>
      addButton(card, "", data.threads[index].title, () => goToThreads([index])));
    return card;
  });
  if (data.remarks.length) addCard("quiet", data.remarks[0], data.remarks.slice(1));
  if (!data.findings.length) addCard("quiet", "No cause was found. mixbt looked for:", data.lookedFor);
  if (data.notExamined.length) addCard("quiet", "It could not look at:", data.notExamined);
}

document.title = `${data.title} - mixbt report`;
byId("title").textContent = data.title;
byId("summary").textContent = data.summary.join(" \u00b7 ");

const stylesInUse = new Set(lines.map((line) => line.style.split(" ")[0]));
for (const legend of document.querySelectorAll(".legend")) {
  const control = legend.firstElementChild;
  for (const style of Object.keys(STYLE_NAMES).filter((each) => stylesInUse.has(each))) {
    legend.insertBefore(add(legend, "span", style, STYLE_NAMES[style]), control);
  }
}

if (data.flames) {
  byId("threads").querySelector("h2").textContent = "Hottest stacks";
  const paths = data.flames.map(({ count, path }) => ({ count, lines: path.map((index) => lines[index]) }));
  const root = merged(paths, (line) => line.text);
  if (root.count) {
    showSection("flames");
    drawFlames(root, root);
  }
} else {
  showFindings();
  if (data.waits.length) {
    showSection("waits");
    drawWaits(data.waits);
  }
  showSection("merged");
  drawTree();
  byId("machinery").addEventListener("change", drawTree);
}

showSection("threads");
// The threads that the findings name come first.
const named = new Set((data.findings ?? []).flatMap((finding) => finding.threads.map((index) => data.threads[index])));
const ordered = [...named, ...data.threads.filter((thread) => !named.has(thread))];
listThreads(ordered, 1);
byId("search").addEventListener("input", (event) => search(event.target.value));
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  }
});

if (data.problems.length) add(showSection("problems"), "pre", "line note", data.problems.join("\n"));
showSection("modules");
byId("module-list").textContent = data.modules.map(([name, id, base]) => `${name.padEnd(40)} ${id.padEnd(40)} ${base}`).join("\n");
