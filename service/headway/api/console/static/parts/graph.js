// A chain as boxes and arrows, with what each node has done.

import { h, svg } from "../dom.js";
import { compact, count, counted } from "../format.js";
import { arrange } from "./layers.js";

const BOX = { width: 176, height: 68 };
const CELL = { width: 196, height: 116 };
const LOOP_ROOM = 110;
const MARGIN = 4;
// A wider graph scrolls, since its text would be too small if it shrank to fit.
const FITTED_WIDTH_MAX = 1400;

const clipped = (text, length) => {
  const characters = [...text];
  return characters.length > length ? `${characters.slice(0, length - 1).join("")}…` : text;
};
const centre = (slot) => MARGIN + slot.column * CELL.width + BOX.width / 2;
const top = (slot) => MARGIN + slot.row * CELL.height;

function downward(passes) {
  const curves = passes.slice(1).map((slot, index) => {
    const bend = top(slot) - (CELL.height - BOX.height) / 2;
    const through = index + 2 < passes.length ? `v${BOX.height}` : "";
    return `C${centre(passes[index])},${bend} ${centre(slot)},${bend} ${centre(slot)},${top(slot)}${through}`;
  });
  const [from, next] = passes;
  const path = `M${centre(from)},${top(from) + BOX.height}${curves.join("")}`;
  return { path, x: centre(from) * 0.35 + centre(next) * 0.65, y: top(next) - 20 };
}

function loop([from, to]) {
  const [x1, x2] = [from, to].map((slot) => centre(slot) + BOX.width / 2);
  const [y1, y2] = [top(from) + BOX.height * 0.7, top(to) + BOX.height * 0.3];
  const far = Math.max(x1, x2) + LOOP_ROOM * 0.7;
  const path = `M${x1},${y1}C${far},${y1} ${far},${y2} ${x2},${y2}`;
  return { path, x: (x1 + x2 + 6 * far) / 8, y: (y1 + y2) / 2 };
}

function arrow({ link, backward, passes }) {
  const { path, x, y } = (backward ? loop : downward)(passes);
  return [
    svg("path.link", { d: path, "marker-end": "url(#arrow)" }),
    svg("text.relation", { x, y }, svg("title", link.relations), clipped(link.relations, 18)),
  ];
}

function note({ calls, failures, seconds }) {
  if (failures) return `${count(failures)} failed`;
  if (!(seconds > 0)) return "";
  const ms = (seconds / calls) * 1000;
  return ms < 1 ? `${compact(ms * 1000)} µs each` : `${compact(ms)} ms each`;
}

function box(node, slot, isStart, done, chainAddress) {
  const kind = node.enters ? `chain ${node.enters}` : node.type;
  const runs = done && counted(done.calls, "run");
  const about = [node.name, kind, node.description, runs, `line ${node.line}`].filter(Boolean);
  const right = BOX.width - 12;
  const drawing = svg(
    "g.node",
    {
      class: [isStart && "start", done?.failures > 0 && "failing"],
      transform: `translate(${centre(slot) - BOX.width / 2} ${top(slot)})`,
      "data-key": node.name,
    },
    svg("title", about.join("\n")),
    svg("rect.box", { ...BOX, rx: 9 }),
    svg("text.name", { x: 12, y: 21 }, clipped(node.name, 18)),
    svg("text", { x: 12, y: 38 }, clipped(kind, 22)),
    done && svg("text.note", { x: 12, y: 57 }, note(done)),
    done && svg("text.runs", { x: right, y: 57 }, (done.calls < 1e8 ? count : compact)(done.calls)),
  );
  return node.enters ? svg("a", { href: chainAddress(node.enters) }, drawing) : drawing;
}

/** `counts` maps a node's name to its `{calls, failures, seconds}`, or is null if unknown. */
export function graph(outline, counts, chainAddress) {
  const pairs = Map.groupBy(outline.links, ({ source, target }) => `${source}\n${target}`);
  const links = [...pairs.values()].map((same) => ({
    ...same[0],
    relations: same.map(({ relation }) => relation).join(", "),
  }));
  const names = outline.nodes.map(({ name }) => name);
  const { slots, routes, columns, rows } = arrange(outline.start, names, links);
  const loopRoom = routes.some(({ backward }) => backward) ? LOOP_ROOM : 0;
  const size = {
    width: (columns - 1) * CELL.width + BOX.width + 2 * MARGIN + loopRoom,
    height: (rows - 1) * CELL.height + BOX.height + 2 * MARGIN,
  };
  const head = { id: "arrow", markerWidth: 6, markerHeight: 6, refX: 6, refY: 3, orient: "auto" };
  const done = (name) => counts && (counts.get(name) ?? { calls: 0 });
  const viewBox = `0 0 ${size.width} ${size.height}`;
  return h(
    "div.scroll",
    { tabindex: 0 },
    svg(
      "svg.graph",
      {
        width: size.width,
        viewBox,
        class: size.width <= FITTED_WIDTH_MAX && "fitted",
        role: "group",
        "aria-label": `The chain ${outline.name}`,
      },
      svg("marker", head, svg("path", { d: "M0,0 6,3 0,6z" })),
      routes.map(arrow),
      outline.nodes.map((node) =>
        box(node, slots.get(node.name), node.name === outline.start, done(node.name), chainAddress),
      ),
    ),
  );
}
