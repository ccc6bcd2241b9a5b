// A channel without a bound has a slow reader: https://github.com/sevenlabs-hq/carbon/issues/218

mod daemon;

use std::{hint::black_box, sync::mpsc, thread, time::Duration};

struct Update {
    slot: usize,
    data: Vec<u8>,
}

#[inline(never)]
fn decode_update(slot: usize) -> Update {
    Update { slot, data: vec![b'u'; daemon::between(400, 2400, slot)] }
}

fn main() {
    let (sender, receiver) = mpsc::channel::<Update>();
    thread::spawn(move || {
        for update in receiver {
            black_box((update.slot, &update.data));
            thread::sleep(Duration::from_millis(80));
        }
    });
    daemon::run(|slot| sender.send(decode_update(slot)).unwrap(), 70_000, 50);
}
