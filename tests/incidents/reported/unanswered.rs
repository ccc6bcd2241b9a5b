// A request without a reply stays in the map: https://github.com/nats-io/nats.rs/issues/1617

mod daemon;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

struct Reply {
    body: Option<Vec<u8>>,
    headers: [u64; 24],
}

struct Client {
    waiting: HashMap<String, Arc<Mutex<Reply>>>,
}

#[inline(never)]
fn send_request(client: &mut Client, serial: usize) -> String {
    let inbox = format!("inbox.{serial:032x}");
    let reply = Arc::new(Mutex::new(Reply { body: None, headers: [0; 24] }));
    client.waiting.insert(inbox.clone(), reply);
    inbox
}

#[inline(never)]
fn deliver_reply(client: &mut Client, inbox: &str) {
    let reply = client.waiting.remove(inbox).unwrap();
    let mut reply = reply.lock().unwrap();
    reply.body = Some(vec![b'b'; 300]);
    reply.headers[0] = 200;
    std::hint::black_box(&reply);
}

fn main() {
    let mut client = Box::new(Client { waiting: HashMap::new() });
    let call = |serial| {
        let inbox = send_request(&mut client, serial);
        if serial % 4 != 0 {
            deliver_reply(&mut client, &inbox);
        }
    };
    daemon::run(call, 1_200_000, 50);
}
