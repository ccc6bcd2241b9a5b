// Prints the milliseconds until a report's page is drawn, and then those of its slowest control.
//
//     node page.js FILE.html
import { withPage } from '../tests/reports/browser.js';

await withPage(process.argv[2], async (page, url) => {
  /** @param {() => Promise<unknown>} act */
  const timed = async (act) => {
    const start = performance.now();
    await act();
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
    return Math.round(performance.now() - start);
  };
  const loading = await timed(() => page.goto(url).then(() => page.waitForSelector('body[data-ready]')));
  const controls = [await timed(() => page.fill('#search', 'function_1'))];
  await page.locator('#search').blur();
  for (const key of ['Escape', 'i', '2', '3']) controls.push(await timed(() => page.keyboard.press(key)));
  console.log(loading, Math.max(...controls));
});
