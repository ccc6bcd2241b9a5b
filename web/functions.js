// The table of functions, and under the chosen one its callers, callees and lines.
import { placeText } from './data.js';
import { amountCell, button, element, jump, table } from './dom.js';
import { shortName } from './words.js';

const MAX_NEIGHBOURS = 30;

/**
 * A function counts once in a stack, however often it recurs. Its line is its costliest.
 * @param {import('./slice.js').View} view
 */
function sumByFunction({ slice: { report, values }, shown }) {
  const { names, frames, starts, lines, strings } = report;
  const flat = new Float64Array(strings.length);
  const cum = new Float64Array(strings.length);
  const lastSeen = new Int32Array(strings.length).fill(-1);
  const lineSizes = new Float64Array(lines.length);
  for (const stack of shown) {
    const value = values[stack];
    flat[names[starts[stack]]] += value;
    for (let at = starts[stack]; at < starts[stack + 1]; at++) {
      if (lastSeen[names[at]] === stack) continue;
      lastSeen[names[at]] = stack;
      cum[names[at]] += value;
      lineSizes[frames[at]] += Math.abs(value);
    }
  }

  /** @type {Map<number, number>} */
  const costliest = new Map();
  lines.forEach(({ name }, line) => {
    if (lineSizes[line] > (lineSizes[costliest.get(name) ?? -1] ?? 0)) costliest.set(name, line);
  });
  return Array.from(costliest, ([index, line]) => ({ index, name: strings[index], flat: flat[index], cum: cum[index], line: lines[line] }));
}

/**
 * @param {import('./slice.js').View} view
 * @param {number} name
 */
function functionDetails({ slice, shown }, name) {
  const { report, values } = slice;
  const { names, frames, starts, strings } = report;
  /** @type {(id: string, title: string, keyAt: (at: number, stack: number) => number, cellOf: (key: number) => Node | string) => Node} */
  const section = (id, title, keyAt, cellOf) => {
    /** @type {Map<number, {value: number, lastSeen: number}>} */
    const sums = new Map();
    for (const stack of shown) {
      for (let at = starts[stack]; at < starts[stack + 1] && values[stack]; at++) {
        const key = names[at] === name ? keyAt(at, stack) : -1;
        if (key >= 0 && sums.get(key)?.lastSeen !== stack) sums.set(key, { value: (sums.get(key)?.value ?? 0) + values[stack], lastSeen: stack });
      }
    }
    const largest = [...sums].sort(([, a], [, b]) => Math.abs(b.value) - Math.abs(a.value)).slice(0, MAX_NEIGHBOURS);
    const remark = sums.size > largest.length ? `: the largest ${largest.length} of ${sums.size}` : sums.size ? '' : ': none';
    return element('div', {}, [element('table', { id }, [
      element('caption', {}, [title + remark]),
      element('tbody', {}, largest.map(([key, { value }]) => element('tr', {}, [element('td', {}, [cellOf(key)]), amountCell(slice, value)]))),
    ])]);
  };
  /** @param {number} other */
  const neighbour = (other) => jump(shortName(strings[other]), { function: strings[other] }, { class: 'plain', title: strings[other] });
  return [
    shortName(strings[name]) !== strings[name] && element('p', {}, [strings[name]]),
    jump('Show the stacks through it', { view: 'stacks', search: `"${strings[name]}"` }, { id: 'through' }),
    element('div', { class: 'columns' }, [
      section('callers', 'Called by', (at, stack) => (at + 1 < starts[stack + 1] ? names[at + 1] : -1), neighbour),
      section('callees', 'Calls', (at, stack) => (at > starts[stack] ? names[at - 1] : -1), neighbour),
      section('lines', 'Lines', (at) => frames[at], (line) => placeText(report, report.lines[line]) || 'unknown'),
    ]),
  ];
}

/**
 * @param {string} sort a column, with a minus if it descends
 * @param {string} column
 * @param {string} title
 */
function sortHeading(sort, column, title) {
  const [first, second] = column === 'name' ? [column, `-${column}`] : [`-${column}`, column];
  const [direction, arrow] = sort === column ? ['ascending', ' ▲'] : sort === `-${column}` ? ['descending', ' ▼'] : ['none', ''];
  return element('th', { class: column === 'name' ? '' : 'amount', 'aria-sort': direction }, [
    button(title + arrow, { sort: sort === first ? second : first }, { id: `sort-${column}`, class: 'plain' }),
  ]);
}

/** @param {import('./slice.js').View} view */
export function functionRows(view) {
  const { slice, state, matches } = view;
  const rows = sumByFunction(view).filter((row) => (row.flat || row.cum) && (!matches || matches[row.index]));
  const column = state.sort.replace('-', '');
  const collator = new Intl.Collator('en', { numeric: true });
  rows.sort((a, b) => (state.sort.startsWith('-') ? -1 : 1) * (column === 'name'
    ? collator.compare(a.name, b.name)
    : (column === 'cum' ? 0 : Math.abs(a.flat) - Math.abs(b.flat)) || Math.abs(a.cum) - Math.abs(b.cum)));

  const headings = [['name', 'Function'], ['flat', 'Itself'], ['cum', 'With callees']].map(([key, title]) => sortHeading(state.sort, key, title));
  return table(state, headings, rows, ({ index, name, line, flat, cum }, isChosen) => [
    element('td', {}, [
      button(shortName(name), { function: isChosen ? '' : name }, { id: `function-${index}`, class: 'plain', title: name, 'aria-expanded': isChosen }),
      ' ',
      element('small', {}, [placeText(slice.report, line)]),
    ]),
    amountCell(slice, flat),
    amountCell(slice, cum),
  ], rows.find(({ name }) => name === state.function), ({ index }) => functionDetails(view, index));
}
