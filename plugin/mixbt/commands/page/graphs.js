// The three pictures: the graph of waits, the merged stacks and the flame graph.

const NODE = { width: 400, height: 46, gapX: 56, gapY: 12 };
const MOST_NODES = 300;
const BOX_LINES = 14;
const BRANCHES_AT_ONCE = 12;
const LEVELS_AT_ONCE = 6;
const BAR_HEIGHT = 21;
const NARROWEST_BAR = 0.003;

function place(element, box) {
  for (const [side, value] of Object.entries(box)) element.style[side] = typeof value === "number" ? `${value}px` : value;
}

// Gives each node a row, and a depth: its distance from a cycle, or from a thread that waits for no other.
function layOutWaits(nodes) {
  const waiters = nodes.map(() => []);
  nodes.forEach((node, index) => node.owners.length && waiters[node.owners[0]].push(index));
  const spots = new Map();
  let row = 0;
  const stuckFirst = [...nodes.keys()].sort((a, b) => nodes[b].isStuck - nodes[a].isStuck);
  for (const start of stuckFirst) {
    if (spots.has(start) || spots.size >= MOST_NODES) continue;
    const path = new Set();
    let at = start;
    for (; at !== undefined && !path.has(at); at = nodes[at].owners[0]) path.add(at);
    const chain = [...path];
    const roots = new Set(at === undefined ? chain.slice(-1) : chain.slice(chain.indexOf(at)));
    const visit = (index, depth) => {
      if (spots.size >= MOST_NODES) return;
      spots.set(index, { row, depth });
      const behind = waiters[index].filter((each) => !roots.has(each));
      behind.forEach((each) => visit(each, depth + 1));
      if (!behind.length) row++;
    };
    roots.forEach((root) => visit(root, 0));
  }
  return spots;
}

function addShape(parent, tag, attributes) {
  const shape = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  return shape;
}

// An arrow ends at the right side of the owner's box. Within a column it swings out, further on its way up.
function addArrow(svg, from, to, isStuck) {
  const isBehind = from.x > to.x;
  const shift = isBehind ? 0 : from.y < to.y ? 14 : -14;
  const [x1, y1] = [isBehind ? from.x : from.x + NODE.width, from.y + NODE.height / 2 + shift];
  const [x2, y2] = [to.x + NODE.width, to.y + NODE.height / 2 + (isBehind ? 0 : from.y === to.y ? 14 : -shift)];
  const swing = shift > 0 ? 24 : 44;
  const middle = (x1 + x2) / 2;
  const [bend1, bend2] = isBehind ? [middle, middle] : [x1 + swing, x2 + swing];
  const [start, end] = isBehind || from.y <= to.y ? [y1, y2] : [y1 + 28, y2 - 28];
  const arrow = addShape(svg, "g", { class: isStuck ? "stuck" : "" });
  addShape(arrow, "path", { d: `M${x1} ${start} C${bend1} ${start} ${bend2} ${end} ${x2 + 8} ${end}` });
  addShape(arrow, "polygon", { points: `${x2},${end} ${x2 + 9},${end - 4.5} ${x2 + 9},${end + 4.5}` });
}

function drawWaits(nodes) {
  const graph = byId("graph");
  const corners = new Map();
  for (const [index, { row, depth }] of layOutWaits(nodes)) {
    corners.set(index, { x: depth * (NODE.width + NODE.gapX), y: row * (NODE.height + NODE.gapY) });
  }
  for (const [index, corner] of corners) {
    const node = nodes[index];
    const button = addButton(graph, node.isStuck ? "node stuck" : "node", "", () => goToThreads([node.thread]));
    button.disabled = node.thread === null;
    button.title = node.text;
    add(button, "b", "", node.title);
    add(button, "small", "", node.text);
    place(button, { left: corner.x, top: corner.y, width: NODE.width, height: NODE.height });
    for (const owner of node.owners.filter((each) => corners.has(each))) {
      addArrow(graph.firstElementChild, corner, corners.get(owner), node.isStuck && nodes[owner].isStuck);
    }
  }
  const furthest = (axis) => Math.max(...[...corners.values()].map((corner) => corner[axis]));
  place(graph, { width: furthest("x") + NODE.width + NODE.gapX, height: furthest("y") + NODE.height });
  if (corners.size < nodes.length) add(byId("waits"), "p", "hint", `Only ${corners.size} of ${nodes.length} boxes are drawn.`);
}

// Merges paths into a tree. Each path has its lines, outermost first, a count, and perhaps threads.
function merged(paths, keyOf) {
  const newNode = (line, parent) => ({ line, parent, count: 0, paths: [], children: new Map() });
  const root = newNode(null, null);
  for (const path of paths) {
    let node = root;
    root.count += path.count;
    for (const line of path.lines) {
      const key = keyOf(line);
      if (!node.children.has(key)) node.children.set(key, newNode(line, node));
      node = node.children.get(key);
      node.count += path.count;
      node.paths.push(path);
    }
  }
  return root;
}

const largestFirst = (node) => [...node.children.values()].sort((a, b) => b.count - a.count);

function addBranch(parent, first, level) {
  let last = first;
  const shared = [first.line];
  while (last.children.size === 1 && largestFirst(last)[0].count === last.count) {
    last = largestFirst(last)[0];
    shared.push(last.line);
  }
  const branch = add(parent, "div", "branch");
  const box = add(branch, "div", "box");
  const threads = first.paths.flatMap((path) => path.threads);
  const title = threads.length === 1 ? data.threads[threads[0]].title : counted(threads.length, "thread");
  addButton(box, "", title, () => goToThreads(threads));
  addInParts(box, shared.reverse(), BOX_LINES, (line) => add(box, "div", `line ${line.style}`, line.label));
  const above = add(branch, "div", "branches");
  const unfold = (next) => addInParts(above, largestFirst(last), BRANCHES_AT_ONCE, (node) => addBranch(above, node, next));
  if (level < LEVELS_AT_ONCE) {
    unfold(level + 1);
  } else if (last.children.size) {
    const more = addButton(above, "more", "Show what they call", () => {
      more.remove();
      unfold(1)[0].querySelector("button").focus();
    });
  }
  return branch;
}

function drawTree() {
  const withMachinery = byId("machinery").checked;
  const isShown = (line) => line.label !== null && (withMachinery || line.style !== "machinery");
  const paths = data.stacks.map((rows) => ({
    lines: rows.map(([, index]) => lines[index]).filter(isShown).reverse(),
    threads: [],
    count: 0,
  }));
  data.threads.forEach((thread, index) => {
    paths[thread.stack].count = paths[thread.stack].threads.push(index);
  });
  for (const path of paths.filter((each) => !each.lines.length)) {
    path.lines.push({ label: withMachinery ? "no frames" : "only the runtimes' own frames", style: "machinery" });
  }
  const isPrograms = (line) => !/machinery|library|detail/.test(line.style);
  const hasPrograms = (node) => node.paths.some((path) => path.lines.some(isPrograms));
  const roots = largestFirst(merged(paths, (line) => line.label)).sort((a, b) => hasPrograms(b) - hasPrograms(a));
  const tree = byId("tree");
  tree.replaceChildren();
  addInParts(tree, roots, BRANCHES_AT_ONCE, (node) => addBranch(tree, node, 1));
}

// Draws the graph with `zoomed` at full width, and returns that node's bar.
function drawFlames(root, zoomed) {
  const bars = byId("bars");
  bars.replaceChildren();
  let deepest = 0;
  const addBar = (node, depth, left, width) => {
    const share = `${((100 * node.count) / root.count).toFixed(1)}%`;
    const text = `${node.line?.text ?? "all"}  ${share}`;
    const bar = addButton(bars, `bar ${node.line?.style ?? ""}`, text, () => drawFlames(root, node).focus());
    bar.title = `${text} (${node.count})`;
    place(bar, { top: depth * BAR_HEIGHT, left: `${100 * left}%`, width: `${100 * width}%` });
    deepest = Math.max(deepest, depth);
    return bar;
  };
  const addCallees = (node, depth, left) => {
    for (const child of largestFirst(node)) {
      const width = child.count / zoomed.count;
      if (width < NARROWEST_BAR) break;
      addBar(child, depth, left, width);
      addCallees(child, depth + 1, left);
      left += width;
    }
  };
  const callers = [];
  for (let node = zoomed; node; node = node.parent) callers.unshift(node);
  const own = callers.map((node, depth) => addBar(node, depth, 0, 1)).pop();
  addCallees(zoomed, callers.length, 0);
  place(bars, { height: (deepest + 1) * BAR_HEIGHT });
  return own;
}
