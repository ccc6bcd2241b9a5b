// Prints the milliseconds until a report's page is drawn, and then those of its slowest control.
//
//     node page.js FILE.html [firefox-esr]
import { Tab, launch } from '../tests/reports/browser.js';

const browser = await launch(process.argv[3] === 'firefox-esr' ? 'firefox-esr' : 'chromium');
try {
  const tab = new Tab(await browser.newPage(), 'bench', 1280);
  await tab.page.setViewport({ width: 1280, height: 800 });
  /** @param {() => Promise<unknown>} act */
  const timed = async (act) => {
    const start = performance.now();
    await act();
    await tab.page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
    return Math.round(performance.now() - start);
  };
  const loading = await timed(() => tab.open(process.argv[2]));
  await tab.search('function_');
  const controls = [];
  for (const key of ['1', 'Escape', 'i', '2', '3', '4']) controls.push(await timed(() => tab.press(key)));
  if (tab.problems.length) throw new Error(tab.problems.join('\n'));
  console.log(loading, Math.max(...controls));
} finally {
  await browser.close();
}
