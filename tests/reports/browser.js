// Opens a report in Chromium, and fails on any console message or any request but for the file.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';

/**
 * @param {string} path or the address of a live page
 * @param {(page: import('playwright-core').Page, url: string) => Promise<void>} use
 */
export async function withPage(path, use) {
  const executablePath = process.env.CHROMIUM ?? execFileSync('sh', ['-c', 'command -v chromium']).toString().trim();
  const browser = await chromium.launch({ executablePath, headless: false, args: ['--headless', '--disable-gpu'] });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
    const url = path.startsWith('http://') ? path : pathToFileURL(path).href;
    /** @type {string[]} */
    const problems = [];
    page.setDefaultTimeout(60000);
    page.on('console', (message) => problems.push(message.text()));
    page.on('pageerror', (error) => problems.push(String(error)));
    page.on('request', (request) => request.url().startsWith(url) || problems.push(request.url()));
    try {
      await use(page, url);
    } finally {
      assert.deepEqual(problems, []);
    }
  } finally {
    await browser.close();
  }
}

/**
 * @param {import('playwright-core').Page} page
 * @param {string} url
 */
export async function load(page, url) {
  await page.goto('about:blank');
  await page.goto(url);
  await page.waitForSelector('body[data-ready]');
}
