// The flame graph. Its tree grows only where a box is wide enough to be drawn.
import { shareText } from './amounts.js';
import { placeText } from './data.js';
import { byId, showTooltip } from './dom.js';
import { changeState } from './state.js';

/**
 * @typedef {object} FlameNode
 * @property {number} name -1 for the root
 * @property {number} depth
 * @property {FlameNode | null} parent
 * @property {number[]} stacks
 * @property {number} net
 * @property {number} size the sum without signs
 * @property {FlameNode[] | null} children
 *
 * @typedef {{node: FlameNode, x: number, width: number}} Box
 */

const ROW_HEIGHT = 20;
const MAX_ROWS = 300; // a canvas has a greatest height; zooming shows the rest
const MAX_ANCESTORS = 40;
const LEAST_WIDTH = 0.7;
const LEAST_TEXT_WIDTH = 26;

/**
 * In a change, stacks that differ only in their lines or labels cancel out.
 * @param {import('./sums.js').Slice} slice
 */
function joinEqualPaths({ report, stacks, values }) {
  const joined = new Float64Array(values.length);
  /** @type {Map<string, number>} */
  const firsts = new Map();
  for (const stack of stacks) {
    const path = report.names.subarray(report.starts[stack], report.starts[stack + 1]).join();
    const first = firsts.get(path) ?? stack;
    firsts.set(path, first);
    joined[first] += values[stack];
  }
  return joined;
}

class FlameTree {
  /**
   * @param {import('./sums.js').Slice} slice
   * @param {boolean} inverted
   */
  constructor(slice, inverted) {
    this.slice = slice;
    this.inverted = inverted;
    this.places = new Uint32Array(slice.report.strings.length); // by name, among one node's children
    this.values = slice.whole === Math.abs(slice.net) ? slice.values : joinEqualPaths(slice);
    const stacks = slice.stacks.filter((stack) => this.values[stack]);
    const size = stacks.reduce((sum, stack) => sum + Math.abs(this.values[stack]), 0);
    /** @type {FlameNode} */
    this.root = { name: -1, depth: 0, parent: null, stacks, net: slice.net, size, children: null };
  }

  /**
   * Where the frame at `depth` (from 1) of a stack lies, or -1 if it is not that deep.
   * @param {number} stack
   * @param {number} depth
   */
  frameAt(stack, depth) {
    const { starts } = this.slice.report;
    if (depth > starts[stack + 1] - starts[stack]) return -1;
    return this.inverted ? starts[stack] + depth - 1 : starts[stack + 1] - depth;
  }

  /** @param {FlameNode} parent */
  childrenOf(parent) {
    if (parent.children) return parent.children;
    const { places, values } = this;
    const { names } = this.slice.report;
    const depth = parent.depth + 1;
    /** @type {FlameNode[]} */
    const children = [];
    for (const stack of parent.stacks) {
      const frame = this.frameAt(stack, depth);
      if (frame < 0) continue;
      const name = names[frame];
      places[name] ||= children.push({ name, depth, parent, stacks: [], net: 0, size: 0, children: null });
      const child = children[places[name] - 1];
      child.stacks.push(stack);
      child.net += values[stack];
      child.size += Math.abs(values[stack]);
    }
    for (const { name } of children) places[name] = 0;
    parent.children = children.sort((a, b) => b.size - a.size || a.name - b.name);
    return parent.children;
  }

  /**
   * As much of the path as there is.
   * @param {string} path
   */
  find(path) {
    let node = this.root;
    for (const name of path.split('.')) {
      const child = this.childrenOf(node).find((each) => String(each.name) === name);
      if (!child) break;
      node = child;
    }
    return node;
  }

  /** @param {FlameNode} node */
  nameOf(node) {
    return node.parent ? this.slice.report.strings[node.name] : 'all';
  }

  /** @param {FlameNode} node */
  describe(node) {
    const { report, text } = this.slice;
    const own = this.childrenOf(node).reduce((rest, child) => rest - child.net, node.net);
    const lines = [this.nameOf(node), `${text(node.net)} (${shareText(node.size, this.root.size)})`];
    if (own && !this.inverted) lines[1] += `, ${text(own)} of it here`;
    if (!node.parent) return lines;
    const places = new Set(node.stacks.map((stack) => report.frames[this.frameAt(stack, node.depth)]));
    const texts = [...new Set(Array.from(places, (line) => placeText(report, report.lines[line])))];
    return [...lines, texts.slice(0, 4).join('; ') + (texts.length > 4 ? '; …' : '')];
  }
}

/** @param {FlameNode} node */
function zoomTo(node) {
  const path = [];
  for (let at = node; at.parent; at = at.parent) path.unshift(at.name);
  changeState({ zoom: path.join('.') });
}

export class FlameView {
  constructor() {
    this.canvas = /** @type {HTMLCanvasElement} */ (byId('flame'));
    /** @type {FlameTree | null} */
    this.tree = null;
    /** @type {Box[][]} */
    this.rows = [];
    /** @type {FlameNode | null} */
    this.cursor = null;
    /** @type {Uint8Array | null} */
    this.matches = null;
    /** @type {string[]} */
    this.modules = [];

    this.canvas.addEventListener('mousemove', (event) => {
      const node = this.nodeAt(event);
      showTooltip(event, node && this.tree ? this.tree.describe(node) : []);
    });
    this.canvas.addEventListener('mouseleave', (event) => showTooltip(event, []));
    this.canvas.addEventListener('click', (event) => {
      const node = this.nodeAt(event);
      showTooltip(event, []);
      if (node) zoomTo(node);
    });
    this.canvas.addEventListener('keydown', (event) => this.onKey(event));
  }

  /** @param {MouseEvent} event */
  nodeAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor(offsetY / ROW_HEIGHT)];
    return row?.find((box) => offsetX >= box.x && offsetX < box.x + box.width)?.node;
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { cursor } = this;
    const row = this.rows.findIndex((boxes) => boxes.some((box) => box.node === cursor));
    if (!cursor || row < 0 || event.altKey) return;
    const column = this.rows[row].findIndex((box) => box.node === cursor);
    const moves = new Map([
      ['ArrowLeft', this.rows[row][column - 1]],
      ['ArrowRight', this.rows[row][column + 1]],
      ['ArrowUp', this.rows[row - 1]?.find((box) => box.node === cursor.parent)],
      ['ArrowDown', this.rows[row + 1]?.find((box) => box.node.parent === cursor)],
    ]);
    if (event.key === 'Enter') {
      zoomTo(cursor);
    } else if (moves.has(event.key)) {
      event.preventDefault();
      this.cursor = moves.get(event.key)?.node ?? cursor;
      this.paint();
      const y = this.canvas.getBoundingClientRect().top + row * ROW_HEIGHT;
      scrollBy(0, Math.min(y - 2 * ROW_HEIGHT, 0) + Math.max(y + 4 * ROW_HEIGHT - innerHeight, 0));
    }
  }

  /**
   * @param {import('./sums.js').Slice} slice
   * @param {import('./state.js').State} state
   * @param {Uint8Array | null} matches
   */
  show(slice, state, matches) {
    const inverted = state.invert !== '';
    if (this.tree?.slice !== slice || this.tree.inverted !== inverted) this.tree = new FlameTree(slice, inverted);
    this.matches = matches;
    this.cursor = this.tree.find(state.zoom);
    this.layOut(this.tree, this.cursor);
    this.paint();
  }

  /**
   * @param {FlameTree} tree
   * @param {FlameNode} zoomed
   */
  layOut(tree, zoomed) {
    const width = this.canvas.clientWidth;
    const scale = width / zoomed.size;
    this.rows = [];
    /** @type {FlameNode | null} */
    let ancestor = zoomed;
    for (; ancestor && this.rows.length < MAX_ANCESTORS; ancestor = ancestor.parent) {
      this.rows.unshift([{ node: ancestor, x: 0, width }]);
    }
    while (this.rows.length < MAX_ROWS) {
      const row = [];
      for (const box of this.rows[this.rows.length - 1]) {
        let x = box.x;
        for (const node of tree.childrenOf(box.node)) {
          if (node.size * scale < LEAST_WIDTH) break;
          row.push({ node, x, width: node.size * scale });
          x += node.size * scale;
        }
      }
      if (row.length === 0) break;
      this.rows.push(row);
    }
  }

  /**
   * Functions of one module have one hue. In a change, red grew and blue shrank.
   * @param {FlameTree} tree
   * @param {FlameNode} node
   * @param {boolean} dark
   */
  colourOf(tree, node, dark) {
    if (this.matches?.[node.name]) return dark ? '#8a4fd0' : '#d3a8ff';
    if (this.matches || !node.parent) return dark ? '#2f3543' : '#e4e7ec';
    const { report, isChange } = tree.slice;
    if (isChange) {
      const share = node.net / node.size;
      return `hsl(${share > 0 ? 4 : 213} ${Math.abs(share) * (dark ? 55 : 88)}% ${dark ? 38 : 84 - 9 * Math.abs(share)}%)`;
    }
    const { module } = report.lines[report.frames[tree.frameAt(node.stacks[0], node.depth)]];
    const hues = [26, 44, 168, 12, 92, 196];
    const shade = (Math.imul(node.name, 0x9e3779b1) >>> 29) - 4;
    const hue = hues[this.moduleNumber(report.strings[module]) % hues.length] + shade * 1.5;
    return dark ? `hsl(${hue} 48% ${33 + shade}%)` : `hsl(${hue} ${hue > 60 ? 48 : 90}% ${75 + shade}%)`;
  }

  /** @param {string} module */
  moduleNumber(module) {
    const known = this.modules.indexOf(module);
    return known < 0 ? this.modules.push(module) - 1 : known;
  }

  paint() {
    const { canvas, tree, cursor } = this;
    const context = canvas.getContext('2d');
    if (!context || !tree || !cursor) return;
    const height = this.rows.length * ROW_HEIGHT;
    const ratio = Math.min(devicePixelRatio, 2);
    canvas.style.height = `${height}px`;
    canvas.width = canvas.clientWidth * ratio;
    canvas.height = height * ratio;
    context.scale(ratio, ratio);
    context.font = '12px system-ui, sans-serif';
    const dark = document.documentElement.dataset.theme === 'dark';
    const ink = dark ? '#f2f4f8' : '#1c2330';

    this.rows.forEach((boxes, row) => {
      for (const { node, x, width } of boxes) {
        const y = row * ROW_HEIGHT;
        context.fillStyle = this.colourOf(tree, node, dark);
        context.fillRect(x, y, Math.max(width - 1, LEAST_WIDTH), ROW_HEIGHT - 1);
        context.fillStyle = context.strokeStyle = ink;
        if (node === cursor && node.parent) context.strokeRect(x + 0.5, y + 0.5, width - 2, ROW_HEIGHT - 2);
        if (width >= LEAST_TEXT_WIDTH) paintLabel(context, tree.nameOf(node), tree.slice.text(node.net), x + 5, y + 14, width - 11);
      }
    });
    byId('flame-status').textContent = tree.describe(cursor).filter(Boolean).join(' · ');
  }
}

/**
 * The name, cut to fit, and at the right the amount if there is room for both.
 * @param {CanvasRenderingContext2D} context
 * @param {string} name
 * @param {string} amount
 * @param {number} x
 * @param {number} y
 * @param {number} room
 */
function paintLabel(context, name, amount, x, y, room) {
  let shown = name.slice(0, room);
  let width = context.measureText(shown).width;
  const amountWidth = context.measureText(amount).width;
  if (width + amountWidth + 12 < room) context.fillText(amount, x + room - amountWidth, y);
  for (let length = shown.length; width > room && length > 0; width = context.measureText(shown).width) {
    length = Math.min(Math.floor((length * room) / width), length - 1);
    shown = length ? `${name.slice(0, length)}…` : '';
  }
  context.fillText(shown, x, y);
}
