//! What the tests are built from: packages, a fake upstream that serves them, and a project that runs the real binary.
//!
//! ```ignore
//! let upstream = Upstream::with_catalogue();
//! let project = Project::new(&upstream);
//! project.allowlist("default", "[pypi]\nhello = \"==1.0.0\"");
//! project.door(&["lock"]).success();
//! let door = project.serve();
//! door.get("/pypi/simple/hello/").expect(200);
//! assert_eq!(project.requests()[0]["reason"], "pinned");
//! ```
//!
//! Benchmarks include this module by `#[path]`, so it refers to itself only through `super`.
#![allow(dead_code, unused_imports, reason = "the tests and each benchmark use different parts")]

pub mod catalogue;
mod client;
mod packages;
mod project;
mod server;
mod tls;
mod upstream;

use std::fmt::Debug;
use std::time::{Duration, Instant};

pub use self::client::{Client, Connection, Response, basic};
pub use self::packages::{
    Build, Channel, Crate, Deb, Distribution, Image, Manifest, Model, Module, ModuleProxy, NodePackage, Release,
    Repository, SigningKey, Suite, gzip, media_type, sha256, tar, tar_gz, zip,
};
pub use self::project::{Door, Output, Project};
pub use self::server::{Reply, Request, Socket};
pub use self::tls::Authority;
pub use self::upstream::{Behaviour, Exchange, Upstream};

/// How long anything may take, on a machine that is busy with other tests.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Fails the test unless there are items, and `holds` is true of each. `Iterator::all` passes when there are none.
#[track_caller]
pub fn assert_each<T: Debug>(items: impl IntoIterator<Item = T>, holds: impl Fn(&T) -> bool) {
    let mut items = items.into_iter().peekable();
    assert!(items.peek().is_some(), "there is nothing to check");
    for item in items {
        assert!(holds(&item), "it is not true of {item:?}");
    }
}

/// Waits for `condition`, and fails the test if it never holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
