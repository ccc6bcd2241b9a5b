// Uses the report's page as a person would. The pages are in the current folder.
//
//     node scenarios.js GROUP
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { eventually, withTabs } from './browser.js';

/**
 * @typedef {import('./browser.js').Tab} Tab
 * @typedef {[string, string, (tab: Tab) => Promise<unknown>]} Scenario its name, its page and its steps
 */

/** @type {(tab: Tab) => Promise<string[]>} */
const rowNames = (tab) => tab.texts('.row > td:first-child > :first-child');

/** @type {(tab: Tab, names: string[]) => Promise<void>} */
const listsRows = (tab, names) => eventually(async () => assert.deepEqual(await rowNames(tab), names));

/** @type {(tab: Tab) => Promise<void>} */
const countsItsRows = (tab) => eventually(async () =>
  assert.match((await tab.texts('#summary'))[0], new RegExp(` in ${(await rowNames(tab)).length} stack`)));

/** @type {Scenario[]} */
const PROFILE = [
  ['hover, zoom, and Back for the view before', 'small', async (tab) => {
    await tab.shows('#summary', /^Memory in use: 9.8 KiB in 4 stacks/);
    await tab.pointAt(0.7, 4);
    await tab.shows('#tooltip', /^cache 2.9 KiB \(30.0%\).*daemon.c:5$/);
    assert.notDeepEqual(await tab.colourAt(0.95, 4), await tab.colourAt(0.7, 4));
    await tab.search('main');
    await tab.zoomAt(0.7, 4);
    await tab.shows('#flame-status', /^cache · 2.9 KiB/);
    assert.deepEqual(await tab.colourAt(0.95, 4), await tab.colourAt(0.05, 4));
    await tab.back();
    await tab.shows('#flame-status', /^all · 9.8 KiB/);
    await tab.back();
    await tab.shows('#summary', /in 4 stacks.$/);
    assert.match(await tab.address(), /small.html$/);
  }],
  ['a search colours its matches, and Esc clears it', 'small', async (tab) => {
    const plain = await tab.colourAt(0.7, 4);
    await tab.search('^CACHE$');
    await tab.shows('#summary', /3.5 KiB in 2 stacks. That is 36.0% of all/);
    assert.notDeepEqual(await tab.colourAt(0.7, 4), plain);
    await tab.press('Escape');
    await tab.shows('#summary', /9.8 KiB in 4 stacks.$/);
    assert.deepEqual(await tab.colourAt(0.7, 4), plain);
    await tab.search('walk(');
    await tab.shows('#summary', /matches nothing/);
  }],
  ['the address holds the view, and Reset gives the first one', 'small', async (tab) => {
    await tab.click('#invert');
    await tab.zoomAt(0.7, 1);
    await tab.shows('#flame-status', /^cache · 3.5 KiB \(36.0%\)/);
    await tab.choose('#metric', 'Blocks in use');
    await tab.choose('#label', 'thread=boot');
    await tab.click('#other-theme');
    await tab.open(await tab.address());
    await tab.shows('#summary', /^Blocks in use: 6 in 1 stack/);
    await tab.shows('#flame-status', /^cache · 6 /);
    await tab.click('#reset');
    await tab.shows('#summary', /^Memory in use: 9.8 KiB in 4 stacks.$/);
    await tab.shows('#invert[aria-pressed=false]', /Invert/);
    assert.match(await tab.address(), /small.html#theme=dark$/);
  }],
  ['everything is reached by keyboard', 'small', async (tab) => {
    const focus = () => tab.page.evaluate(() => document.activeElement?.id);
    const order = [];
    while (order.length < 20 && order.at(-1) !== 'flame') order.push(await tab.press('Tab').then(focus));
    assert.equal(order.join(' '), 'other-theme start flame-graph functions stacks tree metric label invert reset search flame');
    await tab.press('ArrowDown', 'ArrowDown', 'ArrowRight');
    await tab.shows('#flame-status', /^warm · 600 B/);
    await tab.press('Enter');
    await tab.shows('#zoomed', /^Only stacks through warm/);
    await tab.press('Escape', 'i', 'ArrowDown');
    await tab.shows('#flame-status', /^leak · 5.9 KiB/);
    await tab.press('2', '/', 'w', 'a', 'Enter');
    await listsRows(tab, ['walk', 'warm']);
    await tab.press('Escape', '3');
    await tab.shows('.row', /^leak ← handle ← serve ← main .*thread=worker 5.9 KiB/);
    await tab.focus('.chosen button');
    await tab.press('Tab', 'Tab', 'Enter');
    await tab.shows('.chosen', /^cache ← handle/);
    assert.match(await focus() ?? '', /^stack-/);

    const background = () => tab.page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await tab.press('t');
    assert.notEqual(await background(), light);
    if (tab.name.startsWith('firefox')) return; // its driver cannot change the system's theme
    await tab.open('small.html');
    await tab.page.emulateMediaFeatures([{ name: 'prefers-color-scheme', value: 'dark' }]);
    await tab.shows('#other-theme', /Light/);
    await tab.page.emulateMediaFeatures([]);
  }],
  ['functions sort, and have callers, callees and lines', 'small', async (tab) => {
    await tab.click('#functions');
    assert.deepEqual((await tab.texts('.row')).slice(0, 3), [
      'leak daemon.c:4 5.9 KiB 60.0% 5.9 KiB 60.0%', 'cache daemon.c:5 3.5 KiB 36.0% 3.5 KiB 36.0%', 'walk daemon.c:4 400 B 4.0% 400 B 4.0%',
    ]);
    await tab.shows('#guide', /\(inuse_space\) is the bytes that have been allocated and not freed.*\(flat\) is.*\(cum\) adds/);
    await tab.click('#sort-cum');
    assert.equal((await rowNames(tab))[0], 'main');
    await tab.click('#sort-name');
    await tab.press('Enter');
    assert.equal((await rowNames(tab))[0], 'warm');
    await tab.click('.row button >> cache');
    assert.deepEqual(await tab.texts('#callers tr'), ['handle 2.9 KiB 30.0%', 'warm 600 B 6.0%']);
    await tab.click('#callers button >> handle');
    assert.deepEqual(await tab.texts('#callees button'), ['leak', 'cache']);
    assert.deepEqual(await tab.texts('#lines tr'), ['daemon.c:6 8.8 KiB 90.0%']);
  }],
  ['the details follow the view, or close', 'small', async (tab) => {
    await tab.press('2');
    await tab.click('.row button >> cache');
    await tab.choose('#metric', 'Blocks in use');
    assert.deepEqual(await tab.texts('#callers tr'), ['handle 30 30.0%', 'warm 6 6.0%']);
    await tab.choose('#label', 'thread=boot');
    assert.deepEqual(await tab.texts('#callers tr'), ['warm 6 100.0%']);
    await tab.search('warm');
    await listsRows(tab, ['warm']);
    await tab.lacks('.details');
  }],
  ['a frame and a function lead to their stacks, which can be copied', 'small', async (tab) => {
    await tab.zoomAt(0.1, 3);
    await tab.click('#list');
    await listsRows(tab, ['leak ← handle ← serve ← main', 'cache ← handle ← serve ← main']);
    await tab.click('#unzoom');
    await tab.click('#functions');
    await tab.click('.row button >> cache');
    await tab.click('#through');
    await listsRows(tab, ['cache ← handle ← serve ← main', 'cache ← warm ← main']);
    await tab.click('#copy');
    await tab.shows('#copy', /^Copied$/);
    await tab.page.evaluate(() => document.body.appendChild(document.createElement('textarea')).focus());
    await tab.press('Control+v');
    await eventually(async () => assert.equal(await tab.page.$eval('textarea', (area) => area.value),
      'inuse_space 2.9 KiB\n    cache  daemon.c:5\n    handle  daemon.c:6\n    serve  daemon.c:5\n    main  daemon.c:4\n'));
  }],
  ['the tree opens, closes and is searched', 'small', async (tab) => {
    await tab.press('4');
    await listsRows(tab, ['main', 'serve', 'handle', 'leak', 'cache', 'warm', 'walk']);
    await tab.click('.row button >> warm');
    await tab.click('.row button >> serve');
    await tab.open(await tab.address());
    await listsRows(tab, ['main', 'serve', 'warm', 'cache', 'walk']);
    await tab.search('cache');
    await listsRows(tab, ['main', 'serve', 'handle', 'cache', 'warm', 'cache']);
    await tab.shows('.row', /^main daemon.c:4 3.5 KiB 36.0%$/);
  }],
  ['a diff is red and blue, and its amounts and shares agree', 'diff', async (tab) => {
    await tab.shows('#headline', /^Memory in use: \+2.0 KiB, from 7.8 KiB in base.pb.gz to 9.8 KiB in small.pb.gz/);
    await tab.shows('#summary', /the change: \+2.0 KiB in 2 stacks/);
    const [grown, shrunk] = [await tab.colourAt(0.3, 4), await tab.colourAt(0.9, 4)];
    assert.ok(grown[0] > grown[2] + 50 && shrunk[2] > shrunk[0] + 50, `${grown} and ${shrunk}`);
    await tab.pointAt(0.9, 4);
    await tab.shows('#tooltip', /^cache -2.0 KiB \(-33.3% of all change\)/);
    await tab.pointAt(0.5, 3);
    await tab.shows('#tooltip', /^handle \+2.0 KiB \(33.3% of all change\) It is as wide as both parts: \+3.9 KiB and -2.0 KiB/);
    await tab.press('2');
    await tab.shows('td.grown', /^\+3.9 KiB/);
    await tab.shows('td.shrunk', /^-2.0 KiB/);
    await tab.choose('#metric', 'Blocks in use');
    await tab.shows('#headline', /^Blocks in use: \+20, from 80 in/);
    await tab.assertAccessible();
  }],
  ['nothing to show, and a link that makes no sense', 'empty', async (tab) => {
    await tab.shows('#summary', /no stack has any/);
    await tab.press('2', '3', '4', 'i', '1');
    await tab.open(`${await tab.address()}&zoom=9.x&range=5-1&view=none&metric=none&label=none&rows=x&stack=y&open=-`);
    await tab.shows('#flame-status', /^all · 0 B/);
  }],
];

/** @type {Scenario[]} */
const SERIES = [
  ['it opens with the stack that grows, its size and its rate', 'series', async (tab) => {
    await tab.shows('#findings', /Growing fastest: leak \(daemon.c:4\), with 40.0 KiB · \+117 KiB an hour · grew steadily/);
    await tab.shows('#legend li', /^#1 leak ← handle 40.0 KiB · \+117 KiB an hour · grew steadily/);
    assert.equal(await tab.page.$eval('#chart .line', (line) => line.getAttribute('points')?.split(' ').length), 41);
    await tab.click('#start');
    await tab.shows('.chosen', /^#1 leak ← handle.*\+117 KiB an hour.* 40.0 KiB/);
    await tab.assertOnScreen('.chosen');
  }],
  ['dragging shows what grew in that time', 'series', async (tab) => {
    await tab.drag(0.4, 0.6);
    await tab.shows('#chart-status', /^2026-01-01 00:08:00 UTC to 2026-01-01 00:12:00 UTC\. /);
    await tab.press('2');
    const grown = async () => (await tab.texts('.row')).slice(0, 2).map((row) => row.replace(/ daemon\S+| \S+%.*/g, ''));
    assert.deepEqual(await grown(), ['burst +100 MiB', 'leak +7.8 KiB']);
    await tab.open(await tab.address());
    await tab.focus('#chart');
    await tab.press('ArrowRight', 'Shift+ArrowLeft');
    assert.deepEqual(await grown(), ['burst +100 MiB', 'leak +9.8 KiB']);
    await tab.open(`${tab.home}#range=3-5`);
    await tab.shows('#chart-status', /^There are no profiles of the range in the address/);
  }],
  ['the heading and the chart follow the metric', 'series', async (tab) => {
    await tab.shows('#chart text', /^512 MiB$/);
    await tab.choose('#metric', 'Blocks in use');
    await tab.shows('#headline', /^Blocks in use went from 10 to 5,243,290 in 20 min \(41 profiles\).$/);
    await tab.shows('#chart-title', /^Blocks in use/);
    await tab.shows('#chart text', /^6,000,000$/);
    await tab.shows('#legend li', /^#1 leak ← handle 410 · \+1,200 an hour/);
    await tab.lacks('#chart .line');
  }],
  ['a metric and a range both apply, in either order', 'series', async (tab) => {
    const both = /^Blocks in use over the chosen range: \+1,048,656 in 2 stacks/;
    await tab.choose('#metric', 'Blocks in use');
    await tab.drag(0.4, 0.6);
    await tab.shows('#summary', both);
    await tab.press('Escape');
    await tab.drag(0.4, 0.6);
    await tab.shows('#summary', /^Memory in use over the chosen range/);
    await tab.choose('#metric', 'Blocks in use');
    await tab.shows('#summary', both);
  }],
  ['an open stack outlasts a copy of the address, a resize and a change of theme', 'series', async (tab) => {
    const isOpen = () => tab.shows('.chosen + .details', /^Copy this stack cache daemon.c:5 handle/);
    await tab.press('3');
    await tab.click('.row button >> cache');
    await tab.shows('.chosen', /^#2 cache.*levelled off.* 500 MiB/);
    await tab.open(await tab.address());
    await isOpen();
    await tab.page.setViewport({ width: 900, height: 900 });
    await isOpen();
    await tab.page.setViewport({ width: tab.width, height: 900 });
    await tab.click('#other-theme');
    await isOpen();
  }],
  ['the count of stacks matches the rows', 'series', async (tab) => {
    await tab.press('3');
    await tab.shows('#summary', /in 3 stacks, of which 1 had some only earlier/);
    await countsItsRows(tab);
    for (const [text, count] of [['handle', 2], ['burst', 1]]) {
      await tab.search(String(text));
      await tab.shows('#summary', new RegExp(` in ${count} stack`));
      await countsItsRows(tab);
    }
  }],
  ['a legend entry that ranks past 100 leads to its stack', 'crowded', async (tab) => {
    await tab.click('#legend button >> #151');
    await tab.shows('.chosen + .details', /table daemon.c:5 main/);
    await tab.assertOnScreen('.chosen');
    await tab.click('#more');
    await countsItsRows(tab);
  }],
];

/** @type {Scenario[]} */
const REAL = [
  ['the title is whole, and the notes promise nothing that is not there', 'real', async (tab) => {
    await tab.shows('h1', /^router-with-a-long-name \(PID \d+\)$/);
    await tab.shows('#findings', /routing::Table::learn \(router.cc:\d+\)/);
    assert.doesNotMatch(await tab.shows('#notes', /one sample in 4.0 KiB.*estimates/), /error bar/);
    await tab.assertAccessible();
  }],
  ['long names can be read in every view', 'real', async (tab) => {
    await tab.press('2');
    await tab.click('.row button >> routing::Table::learn');
    await tab.shows('#callers button', /^routing::Peer::operator\(\)\(routing::Table&, long\)$/);
    await tab.shows('.details p', /^routing::Table::learn\(std::__cxx11::basic_string<char, /);
    assert.ok((await tab.boxOf('.row > td')).width > 150);
    await tab.assertAccessible();
    await tab.press('4');
    await tab.shows('.row button', /^routing::Table::learn\(…\)$/);
    await tab.assertAccessible();
    await tab.press('3');
    await tab.shows('.chosen button', /^#1 routing::Table::learn ← routing::Peer::operator\(\) ← /);
    await tab.shows('.details li', /^std::basic_string<…>::_M_construct<…>/);
    await tab.assertAccessible();
  }],
  ["a long name's tooltip stays on the screen", 'diff', async (tab) => {
    await tab.click('#invert');
    for (const share of [0.01, 0.5, 0.96]) {
      await tab.pointAt(share, 1);
      await tab.shows('#tooltip', /std::/);
      await tab.assertOnScreen('#tooltip');
    }
  }],
  ['operator(), a trailing space and a file name are found', 'real', async (tab) => {
    await tab.press('2');
    await tab.search('operator()');
    await tab.shows('.row', /^routing::Peer::operator\(\)/);
    assert.ok((await rowNames(tab)).every((name) => name.includes('operator()')));
    await tab.search('Table::learn ');
    await listsRows(tab, ['routing::Table::learn(…)']);
    await tab.search('router.cc');
    await eventually(async () => assert.deepEqual((await rowNames(tab)).sort(),
      ['main', 'routing::Peer::operator()(routing::Table&, long)', 'routing::Table::learn(…)']));
  }],
  ['the holders are a tree', 'holders', async (tab) => {
    await tab.press('4');
    await tab.shows('#guide', /Under each row is what it holds/);
    assert.match((await rowNames(tab))[0], /^table/);
    await tab.shows('.row:first-child button[aria-expanded=true]', /^table/);
  }],
  ["why's page opens with its findings, and each leads to its stack and its holder", 'why', async (tab) => {
    await tab.shows('#headline', /\(PID \d+\) uses [\d.]+ MiB and grows by/);
    await tab.shows('#findings li', /^1\. Held, not lost: .*growing by .* Held by table.* Made by .*routing::Table::learn.*router.cc:\d+/);
    await tab.shows('#parts li', /^1\. Held, not lost: [\d.]+ MiB \(\d+\.\d%\)/);
    await tab.shows('#growth', /By [\d.]+ [KM]iB in the [\d.]+ s that it was watched/);
    await tab.assertAccessible();
    await tab.click('#stack-of-1');
    await tab.shows('.chosen', /^routing::Table::learn ← .*finding=1/);
    await tab.assertOnScreen('.chosen');
    await tab.click('#holder-of-1');
    await tab.shows('.row:nth-child(2)', /^table/);
    await tab.assertOnScreen('.row:nth-child(2)');
    await tab.press('Escape');
    await tab.choose('#metric', 'New memory');
    await tab.shows('#flame-status', /^all · [\d.]+ [KM]iB/);
  }],
];

/** @type {Scenario[]} */
const HOSTILE = [
  ['names and labels stay text', 'out', async (tab) => {
    const expected = readFileSync('names', 'utf8').trimEnd().split('\n');
    await tab.press('3', '4', '2');
    assert.deepEqual((await rowNames(tab)).sort(), expected.sort());
    for (const label of (await tab.texts('#label option')).slice(1)) await tab.choose('#label', label);
    await tab.shows('#summary', /in 1 stack/);
    assert.deepEqual(await tab.page.evaluate('[typeof injected, document.images.length, document.scripts.length]'), ['undefined', 0, 3]);
  }],
];

/** @type {Record<string, Scenario[]>} */
const GROUPS = { profile: PROFILE, series: SERIES, real: REAL, hostile: HOSTILE };

await withTabs(async (each) => {
  for (const [name, page, steps] of GROUPS[process.argv[2]]) await each(name, (tab) => tab.open(`${page}.html`).then(() => steps(tab)));
});
