// What the page opens with: the findings of `heapsnap why`, or else the stack to look at first.
import { GATE_NAME, baseName, stackId, stackPlace, stackTitle } from './data.js';
import { COLOURS, element, jump, legendEntry, shape } from './dom.js';
import { paceText } from './stacks.js';
import { amountText, joinParts, shareText, shortName, spanText } from './words.js';

const KINDS = new Map([
  ['lost', 'Lost'],
  ['held', 'Held, not lost'],
  ['fragmentation', 'Free, but kept by the allocator'],
  ['stacks', "Threads' stacks"],
  ['mappings', 'Mapped by the program'],
  ['descriptors', 'Behind descriptors'],
  ['runtime', "A runtime's heap"],
  ['kernel', 'Charged to its cgroup'],
]);

/** @param {import('./slice.js').Slice} slice */
function firstSteps(slice) {
  const { report, type, values, growth, isChange } = slice;
  /** @param {number} stack */
  const isGate = (stack) => report.strings[report.names[report.starts[stack]]] === GATE_NAME;
  /** @type {(id: string, lead: string, stack: number, amount: string) => Node} */
  const step = (id, lead, stack, amount) => element('p', {}, [
    `${lead}: `, element('b', {}, [stackTitle(report, stack, 1)]), stackPlace(report, stack).replace(/.+/, ' ($&)'), `, ${amount}. `,
    jump('Show its stack', { view: 'stacks', stack: stackId(report, stack) }, { id }),
  ]);

  const gate = slice.stacks.filter(isGate).reduce((sum, stack) => sum + values[stack], 0);
  const theirs = slice.stacks.filter((stack) => values[stack] > 0 && !isGate(stack));
  const growing = theirs.find((stack) => growth?.get(stack)?.perHour);
  const first = growing ?? theirs.reduce((best, each) => (values[each] > values[best] ? each : best), theirs[0]);
  const ended = growth?.get(slice.stacks.find((stack) => report.trends[growth.get(stack)?.trend ?? 0].includes('restart')) ?? -1);
  const peak = ended ? Math.max(...ended.history) : 0;
  const steps = [
    first !== undefined && step('start', growing !== undefined ? 'Growing fastest' : isChange ? 'Grew most' : 'Largest', first,
      `with ${joinParts([slice.text(values[first]), paceText(slice, first)])}`),
    ended && peak > (values[first] ?? 0) && step('start-before', 'Grew before a restart', ended.stack, `to ${slice.text(peak)}`),
    gate !== 0 && element('p', {}, [`${slice.share(gate)} is not the program's: ${GATE_NAME} is the code with which heapsnap records allocations.`]),
    growing !== undefined && type.name === 'inuse_space' && element('p', { class: 'faint' }, [
      'A profile shows who allocated the memory. To learn whether it is lost, or what holds it, run ',
      element('code', {}, ['heapsnap why']), ' on the process.',
    ]),
  ];
  return steps.some(Boolean) ? [element('h2', {}, ['Where to start']), ...steps] : [];
}

/**
 * Its stacks are those with its label, which src/cli/analyses/why_html.c gives them.
 * @param {import('./data.js').Finding} finding
 * @param {number} number
 * @param {number} total
 */
function findingItem({ kind, bytes, growth_bytes_per_s: rate, what, holder, site, advice, evidence }, number, total) {
  const place = site?.file ? ` (${baseName(site.file)}:${site.line})` : '';
  const made = site && `${site.inferred ? 'probably ' : ''}${shortName(site.function)}${place}`;
  const lines = Object.entries({ What: what, 'Held by': holder, 'Made by': made, Next: advice, Evidence: evidence });
  const label = `finding=${number}`;
  return element('li', {}, [
    element('h3', {}, [`${number}. ${KINDS.get(kind) ?? kind}: ${amountText(bytes, 'bytes')} (${shareText(Math.min(bytes, total), total)})`,
      rate > 0 && `, growing by ${amountText(rate * 60, 'bytes')} a minute`]),
    element('dl', {}, lines.flatMap(([topic, text]) => (text ? [element('dt', {}, [topic]), element('dd', {}, [text])] : []))),
    element('p', { class: 'toolbar' }, [
      site !== null && jump('Show its stack', { view: 'stacks', metric: 'site_space', label }, { id: `stack-of-${number}` }),
      holder !== null && jump('Show its holder', { view: 'tree', metric: 'cause_space', label, invert: '', open: '' }, { id: `holder-of-${number}` }),
    ]),
  ]);
}

/** @param {import('./data.js').Why} why */
function memoryPicture({ answer: { findings, total_bytes: total, unexplained_bytes: unexplained } }) {
  const parts = [
    ...findings.map(({ kind, bytes }, i) => ({ title: `${i + 1}. ${KINDS.get(kind) ?? kind}`, bytes, colour: COLOURS[i % COLOURS.length] })),
    { title: 'Code and smaller parts', bytes: findings.reduce((rest, { bytes }) => rest - bytes, total - unexplained), colour: 'var(--rest)' },
    { title: 'Unexplained', bytes: unexplained, colour: 'var(--faint)' },
  ].filter(({ bytes }) => bytes > 0);
  return element('div', { id: 'parts' }, [
    element('h2', {}, ['Where the memory is']),
    element('div', { class: 'bar' }, parts.map(({ bytes, colour }) => element('i', { style: `flex: ${bytes}; background: ${colour}` }))),
    element('ul', { class: 'legend' }, parts.map(({ title, bytes, colour }) =>
      legendEntry(colour, `${title}: ${amountText(bytes, 'bytes')} (${shareText(Math.min(bytes, total), total)})`))),
  ]);
}

/** @param {import('./data.js').Why} why */
function growthPicture({ watch: { growth, watchedMs } }) {
  const top = Math.max(...growth, 2 ** 20); // or a few pages would look like a climb
  const points = [0, ...growth].map((value, i) => `${(100 * i) / growth.length},${98 - (96 * value) / top}`).join(' ');
  const text = `By ${amountText(growth[growth.length - 1], 'bytes')} in the ${spanText(watchedMs)} that it was watched. ` +
    `The top of the picture is ${amountText(top, 'bytes', true)}.`;
  return element('div', { id: 'growth' }, [
    element('h2', {}, ['How its own memory grew']),
    shape('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', height: 90, role: 'img', 'aria-label': text }, [
      shape('polyline', { class: 'line', points, 'vector-effect': 'non-scaling-stroke' }),
    ]),
    element('p', { class: 'faint' }, [text]),
  ]);
}

/** @param {import('./slice.js').Slice} slice */
export function findingParts(slice) {
  const { why } = slice.report;
  if (!why) return firstSteps(slice);
  const { findings, warnings, total_bytes: total } = why.answer;
  return [
    element('h2', {}, [findings.length ? 'Findings' : 'No cause stands out']),
    ...warnings.map((warning) => element('p', { class: 'warning' }, [`Warning: ${warning}`])),
    element('ol', {}, findings.map((finding, i) => findingItem(finding, i + 1, total))),
    element('div', { class: 'columns' }, [memoryPicture(why), why.watch.growth.length > 0 && growthPicture(why)]),
  ];
}
