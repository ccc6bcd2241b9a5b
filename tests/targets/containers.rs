// A server that keeps something in each of Rust's containers. Every count is a different number.
#![allow(dead_code)]
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::sync::{Arc, Mutex};

struct Session {
    id: u64,
    user: String,
}

struct Link {
    next: Option<Box<Link>>,
    payload: [u64; 6],
}

enum Job {
    Idle(u64),
    Text(String),
    Batch(Vec<u64>, u64),
}

struct Server {
    sessions: HashMap<u32, Session>,
    ordered: BTreeMap<u64, Session>,
    idle: Vec<Session>,
    boxed: Vec<Box<Session>>,
    seen: HashSet<u64>,
    ports: BTreeSet<u32>,
    frozen: Box<[u64]>,
    jobs: Vec<Job>,
    chain: Option<Box<Link>>,
    banner: String,
    first: Box<Session>,
    counted: Rc<Session>,
    locked: Arc<Mutex<Vec<u32>>>,
}

static mut SERVER: Option<Box<Server>> = None;

fn session(id: u64) -> Session {
    Session { id, user: "u".repeat(60) }
}

fn job(id: u64) -> Job {
    match id % 3 {
        0 => Job::Idle(id),
        1 => Job::Text("t".repeat(50)),
        _ => Job::Batch(vec![id; 10], id),
    }
}

#[inline(never)]
fn fill() {
    let mut server = Box::new(Server {
        sessions: (0..5101).map(|i| (i, session(i.into()))).collect(),
        ordered: (0..1002).map(|i| (i, session(i))).collect(),
        idle: (0..303).map(session).collect(),
        boxed: (0..404).map(|i| Box::new(session(i))).collect(),
        seen: (0..505).collect(),
        ports: (0..606).collect(),
        frozen: (0..707).collect(),
        jobs: (0..90).map(job).collect(),
        chain: (0..909).fold(None, |next, _| Some(Box::new(Link { next, payload: [1; 6] }))),
        banner: "b".repeat(3000),
        first: Box::new(session(0)),
        counted: Rc::new(session(0)),
        locked: Arc::new(Mutex::new(vec![1; 1010])),
    });
    server.sessions.retain(|id, _| *id >= 100);
    unsafe { std::ptr::write_volatile(std::ptr::addr_of_mut!(SERVER), Some(server)) };
}

fn main() {
    fill();
    for line in std::io::stdin().lines() {
        if line.unwrap() == "miscount" {
            let server = unsafe { (*std::ptr::addr_of_mut!(SERVER)).as_mut().unwrap() };
            miscount(&mut server.sessions, 5001);
            miscount(&mut server.ordered, 1002);
        }
        println!("ok");
    }
}

// As between adding an element and counting it.
fn miscount<T>(container: &mut T, size: usize) {
    let words = container as *mut T as *mut usize;
    for i in 0..std::mem::size_of::<T>() / 8 {
        unsafe {
            if words.add(i).read_volatile() == size {
                words.add(i).write_volatile(size - 1);
            }
        }
    }
}
