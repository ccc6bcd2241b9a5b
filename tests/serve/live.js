// Uses the live page as a person would, while the server and its target go on.
//
//     node live.js SCENARIO URL SERVER_PID
import assert from 'node:assert/strict';
import { appendFileSync, rmSync, writeFileSync } from 'node:fs';
import { eventually, withTabs } from '../reports/browser.js';

const [scenario, address, server] = process.argv.slice(2);

/** @param {NodeJS.Signals} name */
const signal = (name) => process.kill(Number(server), name);

/** @type {Record<string, (each: import('../reports/browser.js').Each) => Promise<void>>} */
const SCENARIOS = {
  // Version 1 leaked 20,000 bytes, and version 2 has leaked as much between each of 4 profiles.
  async history(each) {
    await each('a range, as a change and as it ended, and more profiles of it', async (tab) => {
      await tab.open(address);
      await tab.shows('#legend li', /^#1 leak_here/);
      await tab.shows('#summary', /^Memory in use in the last profile: 58.6 KiB/);
      await tab.choose('#live-version', 'Version 2');
      await tab.shows('#headline', /s \(4 profiles\)/);
      await tab.focus('#chart');
      await tab.press('ArrowLeft', 'Shift+ArrowRight');
      await tab.shows('#summary', /over the chosen range: \+19.5 KiB/);
      await tab.click('#at-its-end');
      await tab.shows('#flame-status', /^all · 39.1 KiB/);
      await tab.click('#live-zoom');
      await tab.shows('#headline', /19.5 KiB to 39.1 KiB.*2 profiles/);
      await tab.shows('#live-status', /^This is the past/);
      await tab.back();
      await tab.shows('#summary', /at the end of the chosen range: 39.1 KiB/);
    });
    await each('the address of a range gives the same times among other profiles', async (tab) => {
      const [times, shared] = [await tab.shows('#chart-status', /UTC\. Click/), await tab.address()];
      for (const other of ['', 'last=1ms&']) {
        await tab.open(shared.replace(/&version=[^&#]*/, '').replace('?', `?${other}`));
        assert.deepEqual(await tab.texts('#chart-status'), [times]);
        await tab.shows('#summary', /at the end of the chosen range: 39.1 KiB/);
      }
    });
    await each('a comparison names both sides, and never offers one version for both', async (tab) => {
      await tab.open(address);
      assert.match(String(await tab.texts('#live-base option')), /^Compare with…,Against version 1, build \w+$/);
      await tab.choose('#live-base', 'Against');
      await tab.shows('#headline', /^Memory in use: \+39.1 KiB, from 19.5 KiB in version 1, .*recorded for.* to 58.6 KiB in version 2 <\/script><b>, build/);
      assert.match(String(await tab.texts('#live-version option')), /^Version 2 <\/script><b>, build \w+$/);
    });
    await each('another type of profile', async (tab) => {
      await tab.open(address);
      await tab.choose('#live-type', 'threads');
      await tab.shows('#summary', /^Threads.*: 1 in 1 stack/);
    });
    await each('downloads are named for the service, the type and the time', async (tab) => {
      for (const [route, type] of [['heap', 'heap'], ['allocs', 'allocs'], ['goroutine', 'threads']]) {
        const name = await tab.page.evaluate(async (path) => (await fetch(path)).headers.get('Content-Disposition'), `debug/pprof/${route}`);
        assert.match(name ?? '', new RegExp(`^attachment; filename="leak-${type}-20\\d{6}T\\d{6}Z\\.pb\\.gz"$`));
      }
    });
  },

  // The series is on a small disk.
  async trouble(each) {
    signal('SIGSTOP');
    setTimeout(() => signal('SIGCONT'), 2000);
    await each('the first refresh comes at the stated interval, however slowly the page came', async (tab) => {
      await tab.open(address);
      const seconds = Number(/every (\d+) s/.exec(await tab.shows('#live-status', /^Live: it refreshes every \d+ s\. The data is \d+ s old/))?.[1]);
      const ready = await tab.page.evaluate(() => performance.now());
      const first = await eventually(() => tab.page.evaluate(() => performance.getEntriesByType('resource').filter(({ name }) => name.startsWith('http'))[0].startTime));
      assert.ok(first - ready < (seconds + 15) * 1000, `${first - ready} ms`);
    });
    appendFileSync('to-target', 'leak 100\n');
    await each('it follows the process, and says when a zoom has paused it', async (tab) => {
      await tab.shows('#legend li', /^#1 leak_here.* 19.5 KiB/);
      await tab.zoomAt(0.5, 2);
      await tab.shows('#live-status', /^Paused while you look\. The data is/);
    });
    appendFileSync('to-target', 'leak 100\n');
    await each('it stays as it is until it is resumed', async (tab) => {
      await tab.shows('#live-status', /^Paused.* ([5-9]|\d\d+) s old/);
      await tab.shows('#summary', /: 19.5 KiB/);
      await tab.click('#live-pause >> Resume');
      await tab.shows('#live-status', /^Live/);
    });
    await each('once resumed it has newer data, and the same zoom', async (tab) => {
      await tab.shows('#summary', /: 39.1 KiB/);
      await tab.shows('#zoomed', /^Only stacks through/);
    });

    assert.throws(() => writeFileSync('disk/filler', Buffer.alloc(16 << 20)), /ENOSPC/);
    await each('a full disk gives a warning and the age of the data', async (tab) => {
      await tab.shows('#live-warning', /^Profiles are not being stored: .*No space left on device/);
      await tab.shows('#live-status', /^Not up to date\. The data is ([3-9]|\d\d+) s old/);
      await tab.click('#live-pause >> Pause');
      await tab.shows('#live-status', /^Paused/);
      await tab.assertAccessible();
      await tab.click('#live-pause >> Resume');
    });
    rmSync('disk/filler');
    await each('the warning goes once there is room', (tab) => tab.shows('#live-status', /^Live/));

    signal('SIGSTOP');
    await each('a stopped server gives a warning and the age of the data', async (tab) => {
      await tab.shows('#live-warning', /^heapsnap does not answer/);
      await tab.shows('#live-status', /^Not up to date\. The data is ([5-9]|\d\d+) s old/);
    }).finally(() => signal('SIGCONT'));

    signal('SIGTERM');
    await eventually(() => assert.rejects(fetch(address)));
    await each('a choice while the server is down leaves the page as it is', async (tab) => {
      await tab.choose('#live-window', 'Last hour');
      await tab.shows('#live-warning', /^heapsnap does not answer \(.+\)\. This is still your earlier choice/);
      await tab.shows('#summary', /: 39.1 KiB/);
    });
  },

  // The process leaked and was killed. The next has only allocated and freed.
  async restart(each) {
    await each('a restart is a mark and a gap, and what went with it is not growing', async (tab) => {
      await tab.open(address);
      await tab.shows('#chart text', /^restart$/);
      const [before, after] = await tab.page.$$eval('#chart polyline', (lines) => lines.map((line) => Array.from(line.points, ({ x }) => x)));
      const mark = await tab.page.$eval('#chart line.restart', (line) => line.x1.baseVal.value);
      assert.ok(Math.max(...before) < after[0] && Math.abs(mark - after[0]) < 1, `${before}; ${mark}; ${after}`);
      await tab.shows('#headline', /since the last restart/);
      await tab.shows('#legend li', /leak_here.* 0 B · grew before a restart/);
      await tab.shows('#findings', /Grew before a restart: leak_here \(leak.c:\d+\), to [\d.]+ MiB/);
      assert.doesNotMatch(String(await tab.texts('#legend, #findings')), /growing|an hour/i);
    });
    await each('CPU time is a rate with its unit, and the gate is marked as ours', async (tab) => {
      await tab.choose('#live-type', 'cpu');
      await tab.shows('#headline', /^CPU time: [\d.]+% of a core/);
      await tab.shows('#chart-title', /^CPU time, as a share of one core$/);
      await tab.shows('#chart text', /^[1-9][\d.]*%$/);
      assert.doesNotMatch(await tab.shows('#findings p', /^Largest: .*% of a core/), /gate/);
      await tab.shows('#findings p', /% is not the program's: \[heapsnap's own gate\]/);
      await tab.press('2');
      await tab.shows('.row', /^\[heapsnap's own gate\]/);
    });
  },
};

await withTabs(SCENARIOS[scenario]);
