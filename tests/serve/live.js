// Uses the live page as a person would, while the test's target goes on leaking.
//
//     node live.js SCENARIO URL SERVER_PID
import assert from 'node:assert/strict';
import { appendFileSync } from 'node:fs';
import { load, withPage } from '../reports/browser.js';

/** @typedef {import('playwright-core').Page} Page */

const [scenario, address, server] = process.argv.slice(2);

/** @type {(page: Page, selector: string, pattern: RegExp) => Promise<void>} */
async function shows(page, selector, pattern) {
  const found = page.locator(selector).filter({ hasText: pattern }).first();
  await found.waitFor().catch(async () => assert.match(await page.innerText(selector), pattern));
}

/** @type {Record<string, (page: Page) => Promise<void>>} */
const SCENARIOS = {
  // Version 1 leaked 20,000 bytes, and version 2 has leaked as much between each of 4 snapshots.
  async history(page) {
    await shows(page, '#legend li', /#1 leak_here/);
    await shows(page, '#summary', /inuse_space in the last snapshot: 58.6 KiB/);

    await page.selectOption('#live-version', { index: 1 });
    await shows(page, '#headline', /4 snapshots/);
    await page.focus('#chart');
    await page.keyboard.press('ArrowLeft');
    await page.keyboard.press('Shift+ArrowRight');
    await shows(page, '#summary', /over the chosen range: \+19.5 KiB/);
    await shows(page, '#live-status', /^Held while you look/);
    await page.click('#at-end');
    await shows(page, '#flame-status', /^all · 39.1 KiB/);
    await page.click('#live-zoom');
    await shows(page, '#headline', /19.5 KiB to 39.1 KiB.* 2 snapshots/);
    await shows(page, '#live-status', /^A time in the past/);

    await page.selectOption('#live-base', { index: 2 });
    await shows(page, '#headline', /2 <\/script><b>, build .*, against 1, build/);
    await shows(page, '#summary', /since the base: \+39.1 KiB/);

    await load(page, address);
    await page.selectOption('#live-type', 'threads');
    await shows(page, '#summary', /^threads.*: 1 in 1 stack/);
  },

  async growth(page) {
    await shows(page, '#live-status', /^Live/);
    await page.keyboard.press('2');
    appendFileSync('to-target', 'leak 100\n');
    await shows(page, '#functions tr', /^19.5 KiB.*leak_here/);
    await shows(page, '#legend li', /#1 leak_here/);

    page.removeAllListeners('console'); // Chromium logs the refused connection
    process.kill(Number(server), 'SIGTERM');
    await shows(page, '#live-status', /^heapsnap does not answer/);
    await shows(page, '#functions tr', /^19.5 KiB.*leak_here/);
  },
};

await withPage(address, async (page) => {
  await load(page, address);
  await SCENARIOS[scenario](page);
});
