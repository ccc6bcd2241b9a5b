// Whole stacks: by size, or over a whole series by how steadily they grow.
import { placeText, stackId, stackPlace, stackTitle } from './data.js';
import { amountCell, button, element, table } from './dom.js';
import { amountText, joinParts, rateText, shortName } from './words.js';

const TITLE_FRAMES = 5;

/**
 * @param {import('./slice.js').Slice} slice
 * @param {import('./data.js').Growth} growth
 */
export function growthText({ report, type }, { perHour, trend }) {
  return (perHour ? `${amountText(perHour, type.unit, true)} an hour · ` : '') + report.trends[trend];
}

/**
 * How fast it grew or was spent, if that is known.
 * @param {import('./slice.js').Slice} slice
 * @param {number} stack
 */
export function paceText(slice, stack) {
  const growth = slice.growth?.get(stack);
  return growth ? growthText(slice, growth) : slice.spanMs ? rateText((slice.values[stack] * 1000) / slice.spanMs, slice.type.unit) : '';
}

/**
 * navigator.clipboard is missing on a page that came over plain HTTP from another machine.
 * @param {string} text
 */
function copyText(text) {
  document.addEventListener('copy', (event) => {
    event.clipboardData?.setData('text/plain', text);
    event.preventDefault();
  }, { once: true });
  return document.execCommand('copy');
}

/**
 * @param {import('./slice.js').Slice} slice
 * @param {number} stack
 */
function stackDetails(slice, stack) {
  const { report } = slice;
  const own = report.owns[stack] - report.starts[stack];
  const frames = Array.from(report.frames.subarray(report.starts[stack], report.starts[stack + 1]), (frame) =>
    ({ name: report.strings[report.lines[frame].name], place: placeText(report, report.lines[frame]) }));
  const copy = button('Copy this stack', () => {
    const heading = joinParts([`${slice.type.name} ${slice.text(slice.values[stack])}`, paceText(slice, stack)]);
    const isCopied = copyText([heading, ...frames.map(({ name, place }) => `    ${name}  ${place}`), ''].join('\n'));
    copy.textContent = isCopied ? 'Copied' : 'The browser would not copy it';
  }, { id: 'copy' });
  return [copy, element('ol', {}, frames.map(({ name, place }, i) => element('li', { class: i < own ? 'faint' : '', title: name }, [
    element(i === own ? 'b' : 'span', {}, [shortName(name)]), ' ', element('small', {}, [place]),
  ])))];
}

/** @param {import('./slice.js').View} view */
export function stackRows({ slice, state, shown }) {
  const { report, values } = slice;
  const ranked = slice.growth ? shown : [...shown].sort((a, b) => Math.abs(values[b]) - Math.abs(values[a]));
  const chosen = state.stack ? ranked.find((stack) => stackId(report, stack) === state.stack) : ranked[0];
  const headings = [element('th', {}, ['Stack']), element('th', { class: 'amount' }, [slice.isChange ? 'Change' : 'Amount'])];
  return table(state, headings, ranked, (stack, isChosen) => {
    const id = stackId(report, stack);
    const growth = slice.growth?.get(stack);
    const via = report.owns[stack] > report.starts[stack] ? `via ${shortName(report.strings[report.names[report.owns[stack] - 1]])}` : '';
    const remarks = [paceText(slice, stack), stackPlace(report, stack), via, ...(report.stackLabels[stack] ?? []).map((label) => report.labels[label])];
    return [
      element('td', {}, [
        button((growth ? `#${growth.rank + 1} ` : '') + stackTitle(report, stack, TITLE_FRAMES), { stack: isChosen ? 'none' : id },
          { id: `stack-${id}`, class: 'plain', 'aria-expanded': isChosen }),
        ' ',
        element('small', {}, [joinParts(remarks)]),
      ]),
      amountCell(slice, values[stack]),
    ];
  }, chosen, (stack) => stackDetails(slice, stack));
}
