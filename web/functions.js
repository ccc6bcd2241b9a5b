// The table of functions, and beside it one function's callers, callees and lines.
import { shareText } from './amounts.js';
import { placeText } from './data.js';
import { addRows, byId, element, link } from './dom.js';
import { changeState } from './state.js';
import { signClass, sumAround, sumByFunction } from './sums.js';

const MAX_NEIGHBOURS = 30;

/**
 * @param {import('./sums.js').Slice} slice
 * @param {number} value
 */
function amountCells(slice, value) {
  const share = element('td', { class: 'share' }, [shareText(value, slice.whole)]);
  share.style.setProperty('--share', shareText(Math.abs(value), slice.whole));
  return [element('td', { class: `amount ${signClass(slice, value)}` }, [slice.text(value)]), share];
}

/**
 * @param {string} name
 * @param {string} where
 */
function functionLink(name, where) {
  return link(name, `${where} ${name}`, () => changeState({ function: name }));
}

/**
 * @param {string} sort a column, with a minus if it descends
 * @param {string} column
 * @param {string} title
 */
function sortHeading(sort, column, title) {
  const isNumber = column === 'flat' || column === 'cum';
  const first = isNumber ? `-${column}` : column;
  const next = sort !== first ? first : isNumber ? column : `-${column}`;
  const direction = sort === column ? 'ascending' : sort === `-${column}` ? 'descending' : 'none';
  const arrow = { ascending: ' ▲', descending: ' ▼', none: '' }[direction];
  return element('th', { class: isNumber ? 'amount' : '', 'aria-sort': direction }, [
    link(title + arrow, `sort ${column}`, () => changeState({ sort: next })),
  ]);
}

/**
 * @param {import('./sums.js').Slice} slice
 * @param {string} name
 */
function showDetails(slice, name) {
  const { report } = slice;
  const around = sumAround(slice, report.strings.indexOf(name));
  /** @type {(id: string, title: string, sums: typeof around.lines, cell: (key: number) => Node | string) => Node[]} */
  const section = (id, title, sums, cell) => {
    const rows = sums.slice(0, MAX_NEIGHBOURS).map(({ key, value }) =>
      element('tr', {}, [...amountCells(slice, value), element('td', {}, [cell(key)])]));
    const left = sums.length - rows.length;
    const remark = left ? `And ${left} more.` : rows.length ? '' : 'None.';
    return [element('h3', {}, [title]), element('table', { id }, [element('tbody', {}, rows)]), element('div', { class: 'faint' }, [remark])];
  };
  byId('details').replaceChildren(
    element('h2', {}, [name]),
    ...section('callers', 'Called by', around.callers, (key) => functionLink(report.strings[key], 'caller')),
    ...section('callees', 'Calls', around.callees, (key) => functionLink(report.strings[key], 'callee')),
    ...section('lines', 'Lines', around.lines, (key) =>
      element('span', { title: report.strings[report.lines[key].file] }, [placeText(report, report.lines[key]) || 'unknown'])),
  );
}

/**
 * @param {import('./sums.js').Slice} slice
 * @param {import('./state.js').State} state
 * @param {Uint8Array | null} matches
 */
export function showFunctions(slice, state, matches) {
  const { report } = slice;
  const rows = sumByFunction(slice)
    .filter((row) => !matches || matches[row.name])
    .map((row) => ({ ...row, name: report.strings[row.name], place: placeText(report, row.line) }));
  const column = state.sort.replace('-', '');
  const direction = state.sort.startsWith('-') ? -1 : 1;
  const collator = new Intl.Collator('en', { numeric: true });
  rows.sort((a, b) => {
    if (column === 'name' || column === 'place') return direction * collator.compare(a[column], b[column]);
    return direction * ((column === 'cum' ? 0 : Math.abs(a.flat) - Math.abs(b.flat)) || Math.abs(a.cum) - Math.abs(b.cum));
  });

  const chosen = state.function || (rows[0]?.name ?? '');
  const body = element('tbody');
  const more = addRows(body, rows, (row) =>
    element('tr', { class: row.name === chosen ? 'chosen' : '' }, [
      ...amountCells(slice, row.flat),
      ...amountCells(slice, row.cum),
      element('td', {}, [functionLink(row.name, 'row')]),
      element('td', { class: 'faint', title: report.strings[row.line.file] }, [row.place]),
    ]));
  const headings = element('tr', {}, [
    sortHeading(state.sort, 'flat', 'Flat'),
    element('th', { class: 'share' }, ['%']),
    sortHeading(state.sort, 'cum', 'Cum'),
    element('th', { class: 'share' }, ['%']),
    sortHeading(state.sort, 'name', 'Function'),
    sortHeading(state.sort, 'place', 'Where'),
  ]);
  byId('functions').replaceChildren(element('table', {}, [element('thead', {}, [headings]), body]), more);
  if (chosen) showDetails(slice, chosen);
  else byId('details').replaceChildren();
}
