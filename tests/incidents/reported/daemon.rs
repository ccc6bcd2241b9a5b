// What daemon.h is to the programs in C.

use std::{hint::black_box, thread, time::Duration};

const TICK_MS: usize = 10;
const CACHED_PAGES: usize = 2000;

pub fn between(low: usize, high: usize, seed: usize) -> usize {
    low + (seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33) % (high - low)
}

#[inline(never)]
fn refresh_page(pages: &mut [Vec<u8>], seed: usize) {
    pages[seed % CACHED_PAGES] = vec![b'p'; between(32, 2048, seed)];
    black_box(pages);
}

pub fn run(mut event: impl FnMut(usize), past_events: usize, period_ms: usize) {
    let mut pages = vec![Vec::new(); CACHED_PAGES];
    for serial in 0..past_events {
        event(serial);
        refresh_page(&mut pages, serial);
    }
    println!("{}", std::process::id());
    let mut serial = past_events;
    for tick in 0.. {
        if tick * TICK_MS % period_ms == 0 {
            event(serial);
            serial += 1;
        }
        for i in 0..5 {
            refresh_page(&mut pages, tick * 5 + i);
        }
        thread::sleep(Duration::from_millis(TICK_MS as u64));
    }
}
