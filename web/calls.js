// Stacks as a tree of calls, which grows only where it is looked at.
import { hashOf, placeText } from './data.js';

/**
 * @typedef {object} CallNode
 * @property {number} name -1 for the root
 * @property {number} depth
 * @property {CallNode | null} parent
 * @property {number[]} stacks
 * @property {number} net
 * @property {number} size the sum without signs
 * @property {CallNode[] | null} children
 */

/**
 * In a change, stacks that differ only in their lines or labels cancel out.
 * @param {import('./slice.js').Slice} slice
 * @param {number[]} stacks
 */
function joinEqualPaths({ report, values }, stacks) {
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

export class CallTree {
  /**
   * @param {import('./slice.js').Slice} slice
   * @param {number[]} stacks
   * @param {boolean} inverted
   */
  constructor(slice, stacks, inverted) {
    this.slice = slice;
    this.inverted = inverted;
    this.places = new Uint32Array(slice.report.strings.length); // by name, among one node's children
    this.values = slice.whole === Math.abs(slice.net) ? slice.values : joinEqualPaths(slice, stacks);
    /** @type {CallNode} */
    this.root = { name: -1, depth: 0, parent: null, stacks: [], net: 0, size: 0, children: null };
    for (const stack of stacks) if (this.values[stack]) this.add(this.root, stack);
  }

  /**
   * @param {CallNode} node
   * @param {number} stack
   */
  add(node, stack) {
    node.stacks.push(stack);
    node.net += this.values[stack];
    node.size += Math.abs(this.values[stack]);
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

  /** @param {CallNode} parent */
  childrenOf(parent) {
    if (parent.children) return parent.children;
    const { places } = this;
    const { names } = this.slice.report;
    const depth = parent.depth + 1;
    /** @type {CallNode[]} */
    const children = [];
    for (const stack of parent.stacks) {
      const frame = this.frameAt(stack, depth);
      if (frame < 0) continue;
      const name = names[frame];
      places[name] ||= children.push({ name, depth, parent, stacks: [], net: 0, size: 0, children: null });
      this.add(children[places[name] - 1], stack);
    }
    for (const { name } of children) places[name] = 0;
    parent.children = children.sort((a, b) => b.size - a.size || a.name - b.name);
    return parent.children;
  }

  /**
   * @param {number} stack
   * @param {CallNode} node
   */
  passes(stack, node) {
    for (; node.parent; node = node.parent) {
      if (this.slice.report.names[this.frameAt(stack, node.depth)] !== node.name) return false;
    }
    return true;
  }

  /** @param {CallNode} node */
  nameOf(node) {
    return node.parent ? this.slice.report.strings[node.name] : 'all';
  }

  /** @param {CallNode} node */
  idOf(node) {
    return hashOf(this.nameOf(node)).toString(36);
  }

  /** @param {CallNode} node */
  pathOf(node) {
    const ids = [];
    for (; node.parent; node = node.parent) ids.unshift(this.idOf(node));
    return ids.join('.');
  }

  /**
   * As much of the path as there is.
   * @param {string} path
   */
  find(path) {
    let node = this.root;
    for (const id of path ? path.split('.') : []) {
      const child = this.childrenOf(node).find((each) => this.idOf(each) === id);
      if (!child) break;
      node = child;
    }
    return node;
  }

  /** @param {CallNode} node */
  placesOf(node) {
    const { report } = this.slice;
    const lines = new Set(node.parent ? node.stacks.map((stack) => report.frames[this.frameAt(stack, node.depth)]) : []);
    const texts = [...new Set(Array.from(lines, (line) => placeText(report, report.lines[line])))];
    return texts.slice(0, 4).join('; ') + (texts.length > 4 ? '; …' : '');
  }

  /** @param {CallNode} node */
  describe(node) {
    const { text, share, isChange } = this.slice;
    const own = this.childrenOf(node).reduce((rest, child) => rest - child.net, node.net);
    return [
      this.nameOf(node).replace(/(?<=^.{400}).+/u, '…'),
      `${text(node.net)} (${share(node.net)}${isChange ? ' of all change' : ''})${own && !this.inverted ? `, ${text(own)} of it here` : ''}`,
      node.size === Math.abs(node.net) ? '' : `It is as wide as both parts: ${text((node.net + node.size) / 2)} and ${text((node.net - node.size) / 2)}`,
      this.placesOf(node),
    ].filter(Boolean);
  }
}
