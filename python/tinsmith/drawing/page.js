"use strict";
// Shows the scene that page.py encoded. Only what is in view has elements, so that a graph of any
// size pans smoothly. Texts from the model only ever become text nodes.

const byId = (id) => document.getElementById(id);
const scene = JSON.parse(byId("scene").textContent);
const { sheets, boxes } = scene;
const canvas = byId("canvas"), map = byId("map"), panel = byId("panel"), search = byId("search");

// Below this scale text cannot be read, and all boxes of a colour are one path.
const READABLE = 0.35;
const LARGEST_SCALE = 3, MARGIN = 30, MOST_RESULTS = 200, DRAG_PIXELS = 4;
// Of the slowest kernel's time, from where a kernel stands out in the overview.
const HOT = 0.5;

const state = { sheet: null, x: 0, y: 0, scale: 1, selected: null, matches: [], current: -1 };
let matched = new Set(), shown = new Map(), frame = 0;

// The scene, with references in place of positions.

for (const sheet of sheets) sheet.boxes = [];
boxes.forEach((box, id) => {
  box.id = id;
  box.sheet = sheets[box.sheet];
  box.sheet.boxes.push(box);
  box.kernels = (box.kernels ?? []).map((other) => boxes[other]);
  box.bodies = (box.bodies ?? []).map((body) => sheets[body]);
  for (const body of box.bodies) body.owner ??= box;
});
for (const sheet of sheets) {
  sheet.edges = sheet.edges.map(([from, to, text, points]) => {
    const source = boxes[from], user = boxes[to], isDistant = !points;
    points ??= directRoute(source, user);
    if (isDistant) source.feedsDistant = user.readsDistant = true;
    const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
    const x = Math.min(...xs), y = Math.min(...ys);
    const path = `M${points[0]}C${points.slice(1).join(" ")}`;
    return { source, user, text, path, isDistant, x, y, width: Math.max(...xs) - x, height: Math.max(...ys) - y };
  });
}
const largestShare = boxes.reduce((most, box) => Math.max(most, box.share ?? 0), 0);

function directRoute(source, user) {
  const [x0, y0] = [source.x + source.width - 12, source.y + source.height];
  const [x1, y1] = [user.x + user.width - 12, user.y];
  return [[x0, y0], [x0 + 300, y0 + 300], [x1 + 300, y1 - 300], [x1, y1]];
}

function toneOfDevice(device) {
  return !device ? "plain" : device === "cpu" ? "cpu" : device.includes("vulkan") ? "gpu" : "npu";
}

function toneOf(box) {
  return box.problem ? "problem" : box.isFree ? "free" : toneOfDevice(box.device);
}

function viewOf(sheet) {
  return sheet.owner ? viewOf(sheet.owner.sheet) : sheet;
}

// Elements.

function html(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS(canvas.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function button(text, action, className = "link") {
  const element = html("button", className, text);
  element.addEventListener("click", action);
  return element;
}

// The graph.

function drawBox(box) {
  const { width, height } = box, { line, padding } = scene;
  const rx = box.kind === "port" ? 12 : 5;
  const group = svg("g", { transform: `translate(${box.x} ${box.y})`, "data-box": box.id },
    svg("title", {}, [box.title, box.name, box.type, box.problem].filter(Boolean).join("\n")),
    svg("rect", { class: "halo", x: -2, y: -2, width: width + 4, height: height + 4, rx: rx + 2 }),
    svg("rect", { class: "frame", width, height, rx }));
  if (box.share)
    group.append(svg("rect", { class: "heat", width, height, rx, opacity: 0.55 * box.share / largestShare }));
  group.append(svg("rect", { class: "band", width, height: box.kind === "port" ? height : line + 3, rx }));
  box.lines.forEach(([style, left, right], row) => {
    const top = padding / 2 + row * line, y = top + line - 4;
    if (style === "member")
      group.append(svg("rect", { class: "chip", x: 4, y: top + 1, width: width - 8, height: line - 2, rx: 3 }));
    group.append(svg("text", { class: style, x: padding, y }, left));
    if (right) group.append(svg("text", { class: `${style} right`, x: width - padding, y }, right));
  });
  for (const [has, cy] of [[box.readsDistant, 0], [box.feedsDistant, height]])
    if (has) group.append(svg("circle", { class: "stub", cx: width - 12, cy, r: 3.5 }));
  return group;
}

function boxClasses(box) {
  const isSibling = box.kernels.some((kernel) => state.selected?.kernels.includes(kernel));
  const role = box === state.selected ? "selected" : matched.has(box) ? "match" : isSibling ? "sibling" : "";
  return `box ${box.kind} ${toneOf(box)} ${role}`;
}

function isNear(edge) {
  return edge.source === state.selected || edge.user === state.selected;
}

// One path for each colour, with those that must stand out on top.
function marks() {
  const paths = { free: "", plain: "", cpu: "", gpu: "", npu: "", hot: "", problem: "", found: "" };
  for (const box of state.sheet.boxes) {
    const isHot = !box.problem && box.share >= HOT * largestShare;
    const tone = matched.has(box) || box === state.selected ? "found" : isHot ? "hot" : toneOf(box);
    paths[tone] += `M${box.x} ${box.y}h${box.width}v${box.height}h${-box.width}z`;
  }
  return Object.entries(paths).map(([tone, d]) => svg("path", { class: `mark ${tone}`, d }));
}

function visibleArea() {
  const { x, y, scale } = state;
  return { x: -x / scale, y: -y / scale, width: canvas.clientWidth / scale, height: canvas.clientHeight / scale };
}

function overlap(a, b) {
  return a.x <= b.x + b.width && b.x <= a.x + a.width && a.y <= b.y + b.height && b.y <= a.y + a.height;
}

function draw() {
  frame = 0;
  const { sheet, scale } = state, area = visibleArea(), before = shown;
  byId("world").setAttribute("transform", `translate(${state.x} ${state.y}) scale(${scale})`);
  for (const [name, value] of Object.entries(area)) byId("window").setAttribute(name, value);
  shown = new Map();
  const show = (key, layer, make) => {
    shown.set(key, before.get(key) ?? byId(layer).appendChild(make()));
    return shown.get(key);
  };
  if (scale < READABLE) {
    const routed = () => sheet.edges.filter((edge) => !edge.isDistant).map((edge) => edge.path).join("");
    show("edges", "edges", () => svg("path", { class: "edge merged", d: routed() }));
    show("boxes", "boxes", () => svg("g", {}, ...marks()));
  } else {
    for (const edge of sheet.edges)
      if (overlap(edge, area) && (!edge.isDistant || isNear(edge)))
        show(edge, "edges", () => svg("path", { d: edge.path }, svg("title", {}, edge.text)))
          .setAttribute("class", `edge ${edge.isDistant ? "distant" : ""} ${isNear(edge) ? "near" : ""}`);
    for (const box of sheet.boxes)
      if (overlap(box, area)) show(box, "boxes", () => drawBox(box)).setAttribute("class", boxClasses(box));
  }
  for (const [key, element] of before) if (!shown.has(key)) element.remove();
}

// After the sheet, the selection or the matches have changed.
function redraw() {
  shown.get("boxes")?.replaceChildren(...marks());
  byId("marks").replaceChildren(...marks());
  draw();
}

// Moving about.

function wholeScale() {
  const { width, height } = state.sheet;
  return Math.min(1, canvas.clientWidth / (width + 2 * MARGIN), canvas.clientHeight / (height + 2 * MARGIN));
}

// Some of the graph always stays in view.
function moveTo(x, y, scale = state.scale) {
  const within = (offset, extent, room) => Math.min(Math.max(offset, room / 2 - extent * scale), room / 2);
  state.x = within(x, state.sheet.width, canvas.clientWidth);
  state.y = within(y, state.sheet.height, canvas.clientHeight);
  state.scale = scale;
  frame ||= requestAnimationFrame(draw);
}

function centreOn(x, y, scale = state.scale) {
  moveTo(canvas.clientWidth / 2 - x * scale, canvas.clientHeight / 2 - y * scale, scale);
}

function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const scale = Math.min(Math.max(state.scale * factor, wholeScale()), LARGEST_SCALE);
  const ratio = scale / state.scale;
  moveTo(x - (x - state.x) * ratio, y - (y - state.y) * ratio, scale);
}

function fit() {
  centreOn(state.sheet.width / 2, state.sheet.height / 2, wholeScale());
}

function goToStart() {
  const { sheet } = state;
  if (wholeScale() > 0.75 || !sheet.boxes.length) return fit();
  const first = sheet.boxes.reduce((best, box) => (box.y < best.y ? box : best));
  const scale = Math.min(1, Math.max(0.75, canvas.clientWidth / (sheet.width + 2 * MARGIN)));
  const middle = sheet.width * scale < canvas.clientWidth ? sheet.width / 2 : first.x + first.width / 2;
  moveTo(canvas.clientWidth / 2 - middle * scale, MARGIN, scale);
}

function enter(sheet) {
  if (sheet === state.sheet) return;
  if (state.sheet) state.sheet.camera = [state.x, state.y, state.scale];
  state.sheet = sheet;
  for (const element of shown.values()) element.remove();
  shown = new Map();
  canvas.classList.toggle("sequence", sheet.isSequence);
  map.setAttribute("viewBox", `${-MARGIN} ${-MARGIN} ${sheet.width + 2 * MARGIN} ${sheet.height + 2 * MARGIN}`);
  sheet.camera ? moveTo(...sheet.camera) : goToStart();

  byId("views").replaceChildren(...scene.views.map((id) => {
    const tab = button(sheets[id].title, () => changeView(sheets[id]), "");
    tab.setAttribute("aria-pressed", sheets[id] === viewOf(sheet));
    return tab;
  }));
  const path = [];
  for (let inner = sheet; inner.owner; inner = inner.owner.sheet) {
    const target = inner;
    path.unshift("›", button(inner.title, () => go({ sheet: sheets.indexOf(target) })));
  }
  byId("path").replaceChildren(...path);
}

// The other view opens at what corresponds to the selection.
function changeView(view) {
  const { selected } = state;
  const nodes = selected?.details?.find(([heading]) => heading === "ONNX nodes")?.[1] ?? [];
  const twin = selected?.kernels[0] ?? boxes[nodes[0]?.[2]?.box];
  go(twin && viewOf(twin.sheet) === view ? { box: twin.id } : { sheet: sheets.indexOf(view) });
}

// The address holds the place, so that Back works and a link can lead to a node.
function go(place) {
  const address = "box" in place ? `#box-${place.box}` : `#sheet-${place.sheet}`;
  if (location.hash !== address) history.pushState(null, "", address);
  follow();
}

function follow() {
  const [, kind, id] = location.hash.match(/^#(box|sheet)-(\d+)$/) ?? [];
  const box = kind === "box" ? boxes[id] : undefined;
  enter(box?.sheet ?? (kind === "sheet" ? sheets[id] : undefined) ?? sheets[scene.views[0]]);
  if (box) reveal(box);
  select(box ?? null);
}

function reveal(box) {
  const area = visibleArea();
  const isInView = box.x >= area.x && box.x + box.width <= area.x + area.width &&
    box.y >= area.y && box.y + box.height <= area.y + area.height;
  if (!isInView || state.scale < READABLE)
    centreOn(box.x + box.width / 2, box.y + box.height / 2, Math.max(state.scale, 0.9));
}

function select(box) {
  state.selected = box;
  showPanel();
  redraw();
}

// The panel.

function row([key, value, link]) {
  return html("div", "row", link ? button(key, () => go(link)) : html("span", "", key), html("span", "value", value));
}

function sections(all) {
  return all.flatMap(([heading, rows]) => [html("h3", "", heading), html("div", "", ...rows.map(row))]);
}

function details(box) {
  const bodies = box.bodies.map((body) => [body.title, "", { sheet: sheets.indexOf(body) }]);
  const back = state.matches.length ? `‹ ${state.matches.length} found` : "‹ Summary";
  return [
    html("p", "", button(back, () => select(null))),
    html("h2", "", box.title),
    ...[box.name, box.type, box.device && `on ${box.device}`].filter(Boolean).map((text) => html("p", "", text)),
    ...(box.problem ? [html("p", "problem", box.problem)] : []),
    ...(box.isFree ? [html("p", "", "No kernel runs it: it was computed, or removed, when compiling.")] : []),
    ...sections([...(bodies.length ? [["Subgraphs", bodies]] : []), ...(box.details ?? [])]),
  ];
}

function results() {
  const { matches } = state;
  const rows = matches.slice(0, MOST_RESULTS).map((box) => {
    const where = box.sheet === state.sheet ? "" : ` in ${box.sheet.title}`;
    return row([box.name || box.lines[1]?.[2] || box.title, box.title + where, { box: box.id }]);
  });
  const hint = matches.length > MOST_RESULTS ? `The first ${MOST_RESULTS} are listed. ` : "";
  return [
    html("h2", "", `${matches.length} found`),
    html("p", "", matches.length ? `${hint}Enter goes to the next, and Shift+Enter to the one before.` : ""),
    html("div", "", ...rows),
  ];
}

function legend() {
  const devices = [...new Set(boxes.filter((box) => box.kind === "kernel").map((box) => box.device))];
  const entries = [
    ...devices.map((device) => [toneOfDevice(device), `runs on ${device}`]),
    ...(largestShare ? [["hot", "the stronger, the more of the time"]] : []),
    ...(boxes.some((box) => box.problem) ? [["problem", "unsupported"]] : []),
    ...(boxes.some((box) => box.isFree) ? [["free", "dashed: no kernel runs it"]] : []),
  ];
  const hasDistant = boxes.some((box) => box.readsDistant);
  return [
    html("h3", "", "Legend"),
    ...entries.map(([tone, text]) => html("div", `swatch ${tone}`, text)),
    ...(hasDistant ? [html("p", "", "A ring marks an edge to a distant box. Select the box to see it.")] : []),
    html("p", "", "Drag or scroll to move, and scroll with Ctrl or pinch to zoom. Click a box for its details."),
  ];
}

function showPanel() {
  const [first, ...rest] = scene.summary;
  const summary = () => [...sections([first]), ...legend(), ...sections(rest)];
  panel.replaceChildren(...(state.selected ? details(state.selected) : search.value.trim() ? results() : summary()));
  panel.scrollTop = 0;
}

// Searching.

function textOf(box) {
  const own = (box.details ?? []).filter(([heading]) => ["ONNX nodes", "Gives", "Reads"].includes(heading));
  // Of what a box reads, only its weights are its own.
  const rows = own.flatMap(([heading, all]) => all.filter(([, , link]) => heading !== "Reads" || !link));
  const words = rows.flatMap(([key, value, link]) => (link ? [key, value] : [key]));
  return [box.title, box.name, box.type, box.device, box.problem && "unsupported", ...words].join("\n").toLowerCase();
}

// In the view that is open, or if that has nothing, in the other.
function find() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const all = words.length ? boxes.filter((box) => words.every((word) => (box.text ??= textOf(box)).includes(word))) : [];
  const here = all.filter((box) => viewOf(box.sheet) === viewOf(state.sheet));
  state.matches = here.length ? here : all;
  state.current = -1;
  matched = new Set(all);
  select(null);
}

function step(by) {
  const count = state.matches.length;
  if (!count) return;
  state.current = (Math.max(state.current + by, -1) + count) % count;
  go({ box: state.matches[state.current].id });
}

// Input.

function boxAt(event) {
  const corner = canvas.getBoundingClientRect(), reach = state.scale < READABLE ? 3 / state.scale : 0;
  const x = (event.clientX - corner.left - state.x) / state.scale, y = (event.clientY - corner.top - state.y) / state.scale;
  return state.sheet.boxes.find((box) => overlap(box, { x: x - reach, y: y - reach, width: 2 * reach, height: 2 * reach }));
}

const pointers = new Map();
let dragged = 0;
canvas.addEventListener("pointerdown", (event) => {
  if (event.button !== 0) return;
  canvas.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, event);
  dragged = 0;
});
canvas.addEventListener("pointermove", (event) => {
  const last = pointers.get(event.pointerId);
  if (!last) return;
  const other = [...pointers.values()].find((one) => one !== last);
  const dx = event.clientX - last.clientX, dy = event.clientY - last.clientY;
  pointers.set(event.pointerId, event);
  dragged += Math.hypot(dx, dy);
  if (!other) return moveTo(state.x + dx, state.y + dy);
  const distance = (one) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
  const corner = canvas.getBoundingClientRect();
  zoom(distance(event) / distance(last), other.clientX - corner.left, other.clientY - corner.top);
});
for (const name of ["pointerup", "pointercancel"])
  canvas.addEventListener(name, (event) => pointers.delete(event.pointerId));
canvas.addEventListener("click", (event) => {
  // The first click of two may have moved the graph.
  if (dragged > DRAG_PIXELS || event.detail > 1) return;
  const box = boxAt(event);
  box ? go({ box: box.id }) : select(null);
});
canvas.addEventListener("dblclick", () => {
  if (state.selected?.bodies.length) go({ sheet: sheets.indexOf(state.selected.bodies[0]) });
});
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30, corner = canvas.getBoundingClientRect();
  const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
  // A pinch comes in small steps, and a wheel in large ones.
  if (event.ctrlKey || event.metaKey)
    zoom(Math.exp(-Math.max(-25, Math.min(25, dy)) / 100), event.clientX - corner.left, event.clientY - corner.top);
  else if (event.shiftKey) moveTo(state.x - dx - dy, state.y);
  else moveTo(state.x - dx, state.y - dy);
}, { passive: false });

// The overview is too narrow to aim in, so it leads to the nearest box.
function jump(event) {
  const { y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
  const nearest = state.sheet.boxes.reduce((best, box) => (Math.abs(box.y - y) < Math.abs(best.y - y) ? box : best));
  const area = visibleArea(), isBeside = nearest.x < area.x || nearest.x + nearest.width > area.x + area.width;
  centreOn(isBeside ? nearest.x + nearest.width / 2 : area.x + area.width / 2, y);
}
map.addEventListener("pointerdown", (event) => {
  map.setPointerCapture(event.pointerId);
  jump(event);
});
map.addEventListener("pointermove", (event) => event.buttons && jump(event));

const pan = (dx, dy) => () => moveTo(state.x - dx * canvas.clientWidth, state.y - dy * canvas.clientHeight);
const keys = {
  "/": () => search.focus(), "+": () => zoom(1.4), "=": () => zoom(1.4), "-": () => zoom(1 / 1.4), 0: fit,
  ArrowLeft: pan(-0.1, 0), ArrowRight: pan(0.1, 0), ArrowUp: pan(0, -0.1), ArrowDown: pan(0, 0.1),
  PageUp: pan(0, -0.9), PageDown: pan(0, 0.9), Home: goToStart, Escape: () => select(null),
};
document.addEventListener("keydown", (event) => {
  if (event.target === search) {
    if (event.key === "Enter") step(event.shiftKey ? -1 : 1);
  } else if (!event.ctrlKey && !event.metaKey && !event.altKey && Object.hasOwn(keys, event.key)) {
    event.preventDefault();
    keys[event.key]();
  }
});
search.addEventListener("input", find);
byId("zoom-in").addEventListener("click", keys["+"]);
byId("zoom-out").addEventListener("click", keys["-"]);
byId("fit").addEventListener("click", fit);
addEventListener("popstate", follow);
addEventListener("resize", () => moveTo(state.x, state.y));

byId("title").textContent = byId("title").title = scene.title;
follow();
