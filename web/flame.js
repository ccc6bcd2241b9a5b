// The flame graph.
import { hashOf } from './data.js';
import { byId, setText, showTooltip } from './dom.js';
import { changeState } from './state.js';
import { shortName } from './words.js';

/**
 * @typedef {import('./calls.js').CallNode} CallNode
 * @typedef {{node: CallNode, x: number, width: number}} Box
 */

const ROW_HEIGHT = 20;
const MAX_ROWS = 300; // a canvas has a greatest height; zooming shows the rest
const MAX_ANCESTORS = 40;
const LEAST_WIDTH = 0.7;
const LEAST_TEXT_WIDTH = 26;
const HUES = [26, 44, 168, 12, 92, 196];

/**
 * @param {import('./slice.js').View} view
 * @param {number} width
 * @returns {Box[][]}
 */
function layOut({ tree, zoomed }, width) {
  const scale = width / zoomed.size;
  const rows = [];
  for (let /** @type {CallNode | null} */ node = zoomed; node && rows.length < MAX_ANCESTORS; node = node.parent) {
    rows.unshift([{ node, x: 0, width }]);
  }
  while (rows.length < MAX_ROWS) {
    /** @type {Box[]} */
    const row = [];
    for (const box of rows[rows.length - 1]) {
      let { x } = box;
      for (const node of tree.childrenOf(box.node)) {
        if (node.size * scale < LEAST_WIDTH) break;
        row.push({ node, x, width: node.size * scale });
        x += node.size * scale;
      }
    }
    if (row.length === 0) break;
    rows.push(row);
  }
  return rows;
}

/**
 * Functions of one module have one hue. In a change, red grew and blue shrank.
 * @param {import('./slice.js').View} view
 * @param {CallNode} node
 * @param {boolean} dark
 * @param {number[]} modules those that have a hue so far
 */
function colourOf({ slice: { report, isChange }, tree, matches }, node, dark, modules) {
  if (matches?.[node.name]) return dark ? '#8a4fd0' : '#d3a8ff';
  if (matches || !node.parent) return dark ? '#2f3543' : '#e4e7ec';
  if (isChange) {
    const share = node.net / node.size;
    return `hsl(${share > 0 ? 4 : 213} ${Math.abs(share) * (dark ? 55 : 88)}% ${dark ? 38 : 84 - 9 * Math.abs(share)}%)`;
  }
  const { module } = report.lines[report.frames[tree.frameAt(node.stacks[0], node.depth)]];
  if (!modules.includes(module)) modules.push(module);
  const shade = (hashOf(tree.nameOf(node)) % 8) - 4;
  const hue = HUES[modules.indexOf(module) % HUES.length] + shade * 1.5;
  return dark ? `hsl(${hue} 48% ${33 + shade}%)` : `hsl(${hue} ${hue > 60 ? 48 : 90}% ${75 + shade}%)`;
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
  let shown = name;
  let width = context.measureText(shown).width;
  const amountWidth = context.measureText(amount).width;
  if (width + amountWidth + 12 < room) context.fillText(amount, x + room - amountWidth, y);
  for (let length = shown.length; width > room && length > 0; width = context.measureText(shown).width) {
    length = Math.min(Math.floor((length * room) / width), length - 1);
    shown = length ? `${name.slice(0, length)}…` : '';
  }
  context.fillText(shown, x, y);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {import('./slice.js').View} view
 * @param {Box[][]} rows
 * @param {CallNode} cursor
 */
function paint(canvas, view, rows, cursor) {
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  const height = rows.length * ROW_HEIGHT;
  const ratio = Math.min(devicePixelRatio, 2);
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * ratio;
  canvas.height = height * ratio;
  context.scale(ratio, ratio);
  context.font = '12px system-ui, sans-serif';
  const dark = document.documentElement.dataset.theme === 'dark';
  /** @type {number[]} */
  const modules = [];
  rows.forEach((boxes, row) => {
    for (const { node, x, width } of boxes) {
      const y = row * ROW_HEIGHT;
      context.fillStyle = colourOf(view, node, dark, modules);
      context.fillRect(x, y, Math.max(width - 1, LEAST_WIDTH), ROW_HEIGHT - 1);
      context.fillStyle = context.strokeStyle = dark ? '#f2f4f8' : '#1c2330';
      if (node === cursor && node.parent) context.strokeRect(x + 0.5, y + 0.5, width - 2, ROW_HEIGHT - 2);
      if (width >= LEAST_TEXT_WIDTH) paintLabel(context, shortName(view.tree.nameOf(node)), view.slice.text(node.net), x + 5, y + 14, width - 11);
    }
  });
  setText('flame-status', view.tree.describe(cursor).join(' · '));
}

/** @param {import('./slice.js').View} view */
export function showFlame(view) {
  const { tree } = view;
  const canvas = /** @type {HTMLCanvasElement} */ (byId('flame'));
  const rows = layOut(view, canvas.clientWidth);
  // The keyboard's cursor is like the focus: no part of the state, but kept until the zoom changes.
  const kept = canvas.dataset.zoom === view.state.zoom && tree.find(canvas.dataset.cursor ?? '');
  let cursor = rows.flat().find(({ node }) => node === kept)?.node ?? view.zoomed;
  canvas.dataset.zoom = view.state.zoom;

  /** @param {CallNode} node */
  const moveTo = (node) => {
    cursor = node;
    canvas.dataset.cursor = tree.pathOf(node);
    paint(canvas, view, rows, cursor);
  };
  /** @param {CallNode} node */
  const zoomTo = (node) => changeState({ zoom: tree.pathOf(node), stack: '' });
  /** @param {MouseEvent} event */
  const nodeAt = ({ offsetX, offsetY }) =>
    rows[Math.floor(offsetY / ROW_HEIGHT)]?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.node;

  canvas.onmouseleave = (event) => showTooltip(event, []);
  canvas.onmousemove = (event) => {
    const node = nodeAt(event);
    showTooltip(event, node ? tree.describe(node) : []);
  };
  canvas.onclick = (event) => {
    const node = nodeAt(event);
    showTooltip(event, []);
    if (node) zoomTo(node);
  };
  canvas.onkeydown = (event) => {
    const row = rows.findIndex((boxes) => boxes.some(({ node }) => node === cursor));
    const column = rows[row].findIndex(({ node }) => node === cursor);
    const moves = new Map([
      ['ArrowLeft', rows[row][column - 1]],
      ['ArrowRight', rows[row][column + 1]],
      ['ArrowUp', rows[row - 1]?.find(({ node }) => node === cursor.parent)],
      ['ArrowDown', rows[row + 1]?.find(({ node }) => node.parent === cursor)],
    ]);
    if (event.key === 'Enter') zoomTo(cursor);
    if (event.altKey || !moves.has(event.key)) return;
    event.preventDefault();
    moveTo(moves.get(event.key)?.node ?? cursor);
    const y = canvas.getBoundingClientRect().top + row * ROW_HEIGHT;
    scrollBy(0, Math.min(y - 2 * ROW_HEIGHT, 0) + Math.max(y + 5 * ROW_HEIGHT - innerHeight, 0));
  };
  moveTo(cursor);
}
