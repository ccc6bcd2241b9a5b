// Uses the page as a person would.
//
//     node scenarios.js SCENARIO FILE.html
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { load, withPage } from './browser.js';

/** @typedef {import('playwright-core').Page} Page */

const ROW_HEIGHT = 20;

/** @type {(page: Page, selector: string, pattern: RegExp) => Promise<void>} */
async function shows(page, selector, pattern) {
  // A change of the fragment alone is drawn a moment later.
  const found = page.locator(selector).filter({ hasText: pattern }).first();
  await found.waitFor().catch(async () => assert.match(await page.innerText(selector), pattern));
}

/** @type {(page: Page, selector: string) => Promise<string[][]>} */
const cells = (page, selector) => page.$$eval(`${selector} tbody tr`, (rows) =>
  rows.map((row) => Array.from(row.children, (cell) => cell.textContent ?? '')));

/** @type {(page: Page, ...keys: string[]) => Promise<void>} */
async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** @type {(page: Page, selector: string) => Promise<{x: number, y: number, width: number}>} */
const boxOf = async (page, selector) => (await page.locator(selector).boundingBox()) ?? assert.fail(`no ${selector}`);

/**
 * Red, green and blue near the top of the box at a share of the width.
 * @type {(page: Page, share: number, row: number) => Promise<number[]>}
 */
const colourAt = (page, share, row) => page.evaluate(([across, y]) => {
  const canvas = /** @type {HTMLCanvasElement} */ (document.getElementById('flame'));
  const copy = new OffscreenCanvas(1, 1).getContext('2d');
  copy?.drawImage(canvas, -Math.round(canvas.width * across), -y);
  return Array.from(copy?.getImageData(0, 0, 1, 1).data ?? []);
}, [share, row * ROW_HEIGHT + 2]);

/** @type {Record<string, (page: Page) => Promise<void>>} */
const SCENARIOS = {
  async flame(page) {
    await shows(page, '#summary', /inuse_space: 9.8 KiB in 4 stacks/);
    const { x, y, width } = await boxOf(page, '#flame');
    await page.mouse.move(x + width * 0.7, y + 4.5 * ROW_HEIGHT);
    await shows(page, '#tooltip', /^cache2.9 KiB \(30.0%\).*daemon.c:5$/);
    assert.notDeepEqual(await colourAt(page, 0.95, 4), await colourAt(page, 0.7, 4));
    await page.mouse.click(x + width * 0.7, y + 4.5 * ROW_HEIGHT);
    await shows(page, '#flame-status', /^cache · 2.9 KiB/);
    assert.deepEqual(await colourAt(page, 0.95, 4), await colourAt(page, 0.05, 4));
    await page.goBack();
    await shows(page, '#flame-status', /^all · 9.8 KiB/);

    const plain = await colourAt(page, 0.7, 4);
    await page.fill('#search', '^CACHE$');
    await shows(page, '#summary', /matches 3.5 KiB \(36.0%\)/);
    assert.notDeepEqual(await colourAt(page, 0.7, 4), plain);
    await page.fill('#search', 'walk(');
    await shows(page, '#summary', /matches nothing/);

    await page.click('#reset');
    await page.click('#invert');
    await page.mouse.click(x + width * 0.7, y + 1.5 * ROW_HEIGHT);
    await shows(page, '#flame-status', /^cache · 3.5 KiB \(36.0%\)/);
    await page.selectOption('#metric', 'inuse_objects');
    await page.selectOption('#label', 'thread=boot');
    await page.click('#theme');

    await load(page, page.url());
    await shows(page, '#summary', /inuse_objects: 6 in 1 stack/);
    await shows(page, '#flame-status', /^cache · 6 /);
    assert.equal(await page.getAttribute('html', 'data-theme'), 'dark');
  },

  async keyboard(page) {
    await page.focus('#flame');
    await press(page, 'ArrowDown', 'ArrowDown', 'ArrowRight');
    await shows(page, '#flame-status', /^warm · 600 B/);
    await press(page, 'Enter');
    assert.match(page.url(), /#zoom=\d+\.\d+$/);
    await press(page, 'Escape', 'i', 'ArrowDown');
    await shows(page, '#flame-status', /^leak · 5.9 KiB/);
    await press(page, '2', '/', 'w', 'a', 'Enter');
    assert.deepEqual((await cells(page, '#functions')).map((row) => row[4]), ['walk', 'warm']);
    await press(page, 'Escape', '3');
    await shows(page, '#stacks-view summary', /#1 +5.9 KiB.*thread=worker.*leak < handle < serve < main/);

    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await page.emulateMedia({ colorScheme: 'dark' });
    await page.waitForSelector('html[data-theme=dark]');
    assert.notEqual(await background(), light);
    await press(page, 't');
    assert.equal(await background(), light);
  },

  async table(page) {
    await page.click('[data-view=functions]');
    assert.deepEqual((await cells(page, '#functions')).slice(0, 3), [
      ['5.9 KiB', '60.0%', '5.9 KiB', '60.0%', 'leak', 'daemon.c:4'],
      ['3.5 KiB', '36.0%', '3.5 KiB', '36.0%', 'cache', 'daemon.c:5'],
      ['400 B', '4.0%', '400 B', '4.0%', 'walk', 'daemon.c:4'],
    ]);
    await page.click('th >> text=Cum');
    assert.equal((await cells(page, '#functions'))[0][4], 'main');
    await page.click('th >> text=Function');
    await press(page, 'Enter');
    assert.equal((await cells(page, '#functions'))[0][4], 'warm');

    await page.click('#functions td >> text=cache');
    assert.deepEqual(await cells(page, '#callers'), [['2.9 KiB', '30.0%', 'handle'], ['600 B', '6.0%', 'warm']]);
    await page.click('#callers >> text=handle');
    assert.deepEqual((await cells(page, '#callees')).map((row) => row[2]), ['leak', 'cache']);
    assert.deepEqual(await cells(page, '#lines'), [['8.8 KiB', '90.0%', 'daemon.c:6']]);
  },

  async diff(page) {
    await shows(page, '#summary', /since the base: \+2.0 KiB in 2 stacks/);
    const [grown, shrunk] = [await colourAt(page, 0.3, 4), await colourAt(page, 0.9, 4)];
    assert.ok(grown[0] > grown[2] + 50 && shrunk[2] > shrunk[0] + 50, `${grown} and ${shrunk}`);
    await press(page, '2');
    await shows(page, '#functions td.grown', /^\+3.9 KiB$/);
    await shows(page, '#functions td.shrunk', /^-2.0 KiB$/);
  },

  async series(page) {
    await shows(page, '#legend li', /#1 leak < handle.*\+117 KiB an hour · grew steadily/);
    assert.equal((await page.getAttribute('#chart .rss', 'points'))?.split(' ').length, 41);

    const { x, y, width } = await boxOf(page, '#chart');
    await page.mouse.move(x + 66 + (width - 68) * 0.4, y + 100);
    await page.mouse.down();
    await page.mouse.move(x + 66 + (width - 68) * 0.6, y + 100, { steps: 3 });
    await page.mouse.up();
    await shows(page, '#chart-status', /00:08:00 to 2026-01-01 00:12:00/);
    await press(page, '2');
    const grown = async () => (await cells(page, '#functions')).slice(0, 2).map((row) => `${row[4]} ${row[0]}`);
    assert.deepEqual(await grown(), ['burst +100 MiB', 'leak +7.8 KiB']);

    await load(page, page.url());
    await page.focus('#chart');
    await press(page, 'ArrowRight', 'Shift+ArrowLeft');
    assert.deepEqual(await grown(), ['burst +100 MiB', 'leak +9.8 KiB']);
    await page.click('#legend >> text=cache');
    await shows(page, '#stacks-view details[open]', /#2 +500 MiB.*levelled off.*cachedaemon.c:5/);
  },

  async hostile(page) {
    const expected = readFileSync('names', 'utf8').trimEnd().split('\n');
    await press(page, '3', '2');
    assert.deepEqual((await cells(page, '#functions')).map((row) => row[4]).sort(), expected.sort());
    for (let index = 1; index < expected.length; index++) await page.selectOption('#label', { index });
    await shows(page, '#summary', /in 1 stack/);
    assert.equal(await page.evaluate('window.injected'), undefined);
    assert.equal(await page.locator('img').count(), 0);
    assert.equal(await page.locator('script').count(), 3);
  },

  async empty(page) {
    await shows(page, '#summary', /^No stack has any inuse_space/);
    await press(page, '2', '3', 'i', '1');
    await load(page, `${page.url()}&zoom=9.x&range=5-1&view=none&metric=none&label=none`);
    await shows(page, '#flame-status', /^all · 0 B/);
  },
};

const [scenario, path] = process.argv.slice(2);
await withPage(path, async (page, url) => {
  await load(page, url);
  await SCENARIOS[scenario](page);
});
