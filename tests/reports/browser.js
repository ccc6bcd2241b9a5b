// Opens a page in Chromium and in Firefox, as wide as a phone and as a desktop, and uses it as a
// person would. Any error in the page fails, as does any request but to where it came from.
// With SCREENSHOTS=DIR, each scenario leaves a picture there.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import axe from 'axe-core';
import puppeteer from 'puppeteer-core';

const WIDTHS = [390, 1400];
const HEIGHT = 900;
const PATIENCE_MS = 1000 * Number(process.env.PATIENCE ?? 60);
const ROW_HEIGHT = 20; // of the flame graph

/** @param {'chromium' | 'firefox-esr'} name */
export function launch(name) {
  const executablePath = execFileSync('sh', ['-c', `command -v ${name}`]).toString().trim();
  return name === 'chromium'
    ? puppeteer.launch({ executablePath, args: ['--no-sandbox', '--disable-gpu'] })
    : puppeteer.launch({ executablePath, browser: 'firefox', extraPrefsFirefox: { 'network.proxy.type': 0 } });
}

/**
 * Tries until `check` no longer throws.
 * @template T
 * @param {() => Promise<T>} check
 */
export async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(40)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** A selector may be followed by ` >> TEXT`, for the first element that has that text. */
export class Tab {
  /**
   * @param {import('puppeteer-core').Page} page
   * @param {string} name
   * @param {number} width
   */
  constructor(page, name, width) {
    this.page = page;
    this.name = `${name}-${width}`;
    this.width = width;
    this.home = '';
    /** @type {string[]} */
    this.problems = [];
    page.on('pageerror', (error) => this.problems.push(String(error)));
    page.on('console', (message) => /Failed to load resource/.test(message.text()) || this.problems.push(message.text()));
    page.on('request', (request) => [this.home, 'data:', 'about:'].some((start) => request.url().startsWith(start)) || this.problems.push(request.url()));
  }

  /** @param {string} path of a file, or an address */
  async open(path) {
    const address = /^(http|file):/.test(path) ? path : pathToFileURL(path).href;
    await this.page.goto('about:blank');
    this.home = address.replace(/[?#].*/, '');
    await this.page.goto(address);
    await this.shows('body[data-ready] h1', /./);
  }

  address() {
    return this.page.evaluate(() => location.href);
  }

  /** @param {string} selector */
  texts(selector) {
    return this.page.evaluate((all) => Array.from(document.querySelectorAll(all))
      .filter((each) => each.getClientRects().length || each instanceof HTMLOptionElement)
      .map((each) => (each instanceof HTMLElement ? each.innerText : each.textContent ?? '').replace(/\s+/g, ' ').trim()), selector);
  }

  /** @type {(selector: string, pattern: RegExp) => Promise<string>} */
  shows = (selector, pattern) => eventually(async () => {
    const texts = await this.texts(selector);
    return texts.find((text) => pattern.test(text)) ?? assert.fail(`${selector} has no ${pattern}, but ${JSON.stringify(texts)}`);
  });

  /** @type {(selector: string) => Promise<void>} */
  lacks = (selector) => eventually(async () => assert.deepEqual(await this.texts(selector), [], selector));

  /**
   * Where it is on the screen, once it has been scrolled to.
   * @param {string} selector
   */
  boxOf(selector, scrolls = true) {
    return eventually(() => this.page.evaluate((all, text, mayScroll) => {
      const found = Array.from(document.querySelectorAll(all)).find((each) => each.textContent?.includes(text) && each.getClientRects().length);
      if (!found) throw new Error(`there is no ${all} with '${text}'`);
      const { top, bottom } = found.getBoundingClientRect();
      if (mayScroll && (top < 0 || bottom > innerHeight)) found.scrollIntoView({ block: 'start' });
      const { x, y, width, height } = found.getBoundingClientRect();
      return { x, y, width, height };
    }, selector.split(' >> ')[0], selector.split(' >> ')[1] ?? '', scrolls));
  }

  /** @param {string} selector */
  async assertOnScreen(selector) {
    const { x, y, width, height } = await this.boxOf(selector, false);
    assert.ok(x >= 0 && y > -1 && x + width <= this.width && y + height < HEIGHT + 1, `${selector} is ${width} by ${height} at ${x}, ${y}`);
  }

  /** @param {string} selector */
  async click(selector) {
    const { x, y, width, height } = await this.boxOf(selector);
    await this.page.mouse.click(x + width / 2, y + height / 2);
  }

  /** @param {string[]} keys such as `Enter` or `Shift+Tab` */
  async press(...keys) {
    for (const key of keys) {
      const parts = /** @type {import('puppeteer-core').KeyInput[]} */ (key.split('+'));
      for (const part of parts) await this.page.keyboard.down(part);
      for (const part of parts.reverse()) await this.page.keyboard.up(part);
    }
  }

  /** @param {string} text */
  async search(text) {
    await this.click('#search');
    await this.press('Control+a', 'Backspace');
    await this.page.keyboard.type(text);
  }

  /** @type {(id: string, start: string) => Promise<void>} chooses the option whose text starts so */
  choose = (id, start) => eventually(() => this.page.evaluate((selector, text) => {
    const select = /** @type {HTMLSelectElement} */ (document.querySelector(selector));
    const option = Array.from(select.options).find((each) => each.text.startsWith(text));
    if (!option || select.hidden) throw new Error(`${selector} does not offer '${text}'`);
    option.selected = true;
    select.dispatchEvent(new Event('change'));
  }, id, start));

  /** @type {(share: number, row: number) => Promise<void>} to the flame graph, at a share of its width */
  pointAt = async (share, row) => {
    const { x, y, width } = await this.boxOf('#flame');
    await this.page.mouse.move(Math.round(x + width * share), Math.round(y + (row + 0.5) * ROW_HEIGHT));
  };

  /** @type {(share: number, row: number) => Promise<void>} */
  zoomAt = async (share, row) => {
    await this.pointAt(share, row);
    await this.page.mouse.down();
    await this.page.mouse.up();
  };

  /** @type {(share: number, row: number) => Promise<number[]>} red, green and blue near the top of a box */
  colourAt = (share, row) => this.page.evaluate((across, y) => {
    const canvas = /** @type {HTMLCanvasElement} */ (document.getElementById('flame'));
    const copy = new OffscreenCanvas(1, 1).getContext('2d');
    copy?.drawImage(canvas, -Math.round(canvas.width * across), -y);
    return Array.from(copy?.getImageData(0, 0, 1, 1).data ?? []);
  }, share, row * ROW_HEIGHT + 2);

  /** @type {(from: number, to: number) => Promise<void>} over the chart, between shares of its time */
  drag = async (from, to) => {
    const { x, y, width } = await this.boxOf('#chart');
    await this.page.mouse.move(Math.round(x + 66 + (width - 68) * from), y + 100);
    await this.page.mouse.down();
    await this.page.mouse.move(Math.round(x + 66 + (width - 68) * to), y + 100);
    await this.page.mouse.up();
  };

  /** @param {string} selector */
  focus(selector) {
    return this.page.$eval(selector, (found) => /** @type {HTMLElement} */ (found).focus());
  }

  back() {
    return this.page.evaluate(() => history.back());
  }

  /** In both themes: axe-core finds nothing, and nothing is cut off or sticks out sideways. */
  async assertAccessible() {
    if (!(await this.page.evaluate('Boolean(window.axe)'))) await this.page.evaluate(`${axe.source}; null`);
    for (const theme of ['one', 'the other']) {
      await this.page.evaluate(() => document.getElementById('other-theme')?.click());
      const faults = await this.page.evaluate(`axe.run({ resultTypes: ['violations'] }).then(({ violations }) =>
        violations.map(({ id, nodes }) => id + ': ' + nodes[0].html + ' ' + nodes[0].failureSummary))`);
      assert.deepEqual(faults, [], `in ${theme} theme: ${faults}`);
    }
    assert.deepEqual(await this.page.evaluate(() => Array.from(document.querySelectorAll('html, td, th, li, button'))
      .filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => `${each.tagName} ${each.textContent?.slice(0, 100)}`)), []);
  }
}

/**
 * `each` takes a step in all four tabs, and says how it went. The browsers work side by side.
 * @typedef {(name: string, step: (tab: Tab) => Promise<unknown>) => Promise<void>} Each
 * @param {(each: Each) => Promise<void>} use
 */
export async function withTabs(use) {
  const names = /** @type {const} */ (['chromium', 'firefox-esr']);
  const launches = names.map(launch);
  try {
    const tabs = await Promise.all(launches.map(async (launched, i) => {
      const own = [];
      for (const width of WIDTHS) {
        const page = await (await (await launched).createBrowserContext()).newPage();
        await page.setViewport({ width, height: HEIGHT });
        own.push(new Tab(page, names[i], width));
      }
      return own;
    }));
    await use(async (name, step) => {
      const start = Date.now();
      await Promise.all(tabs.map(async (own) => {
        for (const tab of own) {
          try {
            await tab.page.bringToFront();
            await step(tab);
            assert.deepEqual(tab.problems, []);
          } catch (error) {
            console.log(`failed in ${tab.name}: ${name}`, tab.problems);
            throw error;
          } finally {
            const { SCREENSHOTS: folder } = process.env;
            if (folder) await tab.page.screenshot({ path: `${folder}/${name.replace(/\W+/g, '-')}.${tab.name}.png`, fullPage: true });
          }
        }
      }));
      console.log(`passed in ${Date.now() - start} ms: ${name}`);
    });
  } finally {
    await Promise.allSettled(launches.map(async (launched) => (await launched).close()));
  }
}
