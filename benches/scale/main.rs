//! Shows how costs grow: each part runs at a size and at ten times that.
//!
//! - `cargo bench --bench scale -- passes 100000` uses that many passes through a door on loopback.
//! - `cargo bench --bench scale -- log 100000` has that many anonymous requests recorded, rotated and compressed.
//! - `cargo bench --bench scale -- index 1000000` finds one sandbox among that many records. It needs GNU `time`, and
//!   6 kB of temporary disk for each of them.
//!
//! It reads the door's costs from `/proc`, which takes root, since the keeper lets no other user look into it.

mod cost;
mod index;
mod log;
mod passes;
#[path = "../../tests/it/support/mod.rs"]
mod support;

use std::process::ExitCode;

use support::{Door, Project};

const CONNECTIONS: u64 = 64;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let size = arguments.get(1).and_then(|size| size.parse::<u64>().ok());
    let (part, size): (fn(u64), _) = match (arguments.first().map(String::as_str), size) {
        (Some("passes"), size) => (passes::run, size.unwrap_or(100_000)),
        (Some("log"), size) => (log::run, size.unwrap_or(100_000)),
        (Some("index"), size) => (index::run, size.unwrap_or(1_000_000)),
        _ => {
            eprintln!("name a part, and then a size if you like: passes, log or index");
            return ExitCode::from(2);
        }
    };
    [size, 10 * size].into_iter().for_each(part);
    ExitCode::SUCCESS
}

/// Its list is empty, and it asks no upstream.
fn project(settings: &str) -> Project {
    let project = Project::empty();
    project.configure("listen = \"127.0.0.1:0\"\nfill = \"never\"");
    project.configure(settings);
    project.allowlist("default", "");
    project
}

/// Asks for a page `count` times. `token` gives each request's, if it has one.
fn ask(door: &Door, count: u64, token: impl Fn(u64) -> Option<String> + Sync) {
    std::thread::scope(|scope| {
        for first in 0..CONNECTIONS {
            let (client, token) = (door.client(), &token);
            scope.spawn(move || {
                let mut connection = client.connect().unwrap();
                for number in (first..count).step_by(CONNECTIONS as usize) {
                    let header = token(number).map(|token| format!("Authorization: Bearer {token}\r\n"));
                    let request =
                        format!("GET /pypi/simple/ HTTP/1.1\r\nHost: door\r\n{}\r\n", header.unwrap_or_default());
                    connection.exchange(request).unwrap().expect(200);
                }
            });
        }
    });
}
