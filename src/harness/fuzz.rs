//! Entry points for the fuzz targets. Each panics where a parser does, or where it accepts what it must not.

use std::fs::File;
use std::io::Seek;
use std::path::Path;
use std::sync::Arc;

use crate::digest::Digest;
use crate::ecosystems::{cargo, npm, oci, pypi};
use crate::link::{Entry, FromGate, frame};
use crate::model::{Posted, Resource, Route, Target};
use crate::policy::{Allowlist, Content, List, Lock, Narrowing, Snapshot, Table, compose};
use crate::source_file::SourceFile;

/// A request's target, and after a newline its `Accept`.
pub fn route(text: &str) {
    let (target, accept) = text.split_once('\n').map_or((text, None), |(target, accept)| (target, Some(accept)));
    let Ok(uri) = target.parse::<http::Uri>() else { return };
    let target =
        Target { path: uri.path(), query: uri.query(), accept, base: Some("http://door.example"), ..Target::default() };
    let Ok(route) = target.route() else { return };
    let read_back = match Resource::of(&route) {
        Some(resource) => resource.route(),
        None => serde_json::from_str::<Route>(&serde_json::to_string(&route).expect("a route can be recorded")).ok(),
    };
    assert_eq!(read_back.as_ref(), Some(&route));
    assert!(route.package().is_none_or(|package| package.to_string().bytes().all(|byte| byte.is_ascii_graphic())));
    if let Ok(permit) = Table::new(Snapshot::empty("fuzz")).decide(&route, &Narrowing::default()) {
        assert!(permit.package().is_none() && !matches!(permit.content(), Content::File { .. }));
    }
}

/// What git posts. However it is cut into pieces it chooses the same, and only among the answers for its repository.
pub fn posted(body: &[u8]) {
    let asked = Target { path: "/git/forge.example/o/r/git-upload-pack", ..Target::default() }.route();
    let asked = asked.expect("this is a route");
    let choose = |encoding: &str, size: usize| {
        let mut posted = Posted::to(&asked, Some(encoding.as_bytes())).ok()?;
        body.chunks(size).try_for_each(|piece| posted.read(piece)).ok()?;
        posted.route().ok()
    };
    assert_eq!(choose("identity", 1), choose("identity", usize::MAX));
    for route in [choose("identity", 7), choose("gzip", 7)].into_iter().flatten() {
        assert!(route.package() == asked.package() && route.ecosystem().protocol().is_normal(&route));
    }
}

/// One frame from the gate, on either of its sockets.
pub fn link_message(bytes: &[u8]) {
    let mut again = Vec::new();
    if let Ok(entry) = frame::read::<Entry>(bytes) {
        frame::write(&entry, &mut again);
        assert!(frame::read::<Entry>(&again[4..]).is_ok());
    }
    let _ = frame::read::<FromGate>(bytes);
}

/// An allowlist and its lock. What is read must be written as it was read, and make a table.
pub fn policy(allowlist: &str, lock: &str) {
    let file = |text: &str| SourceFile { path: "fuzz".into(), text: text.to_owned() };
    let lock = Lock::parse(&file(lock)).unwrap_or_default();
    let written = lock.to_text();
    assert_eq!(Lock::parse(&file(&written)).expect("a written lock can be read").to_text(), written);
    let Ok(allowlist) = Allowlist::parse(&file(allowlist)) else { return };
    let list = Arc::new(List { name: "fuzz".into(), allowlist, lock });
    if let Ok(snapshot) = compose(&[list], jiff::Timestamp::UNIX_EPOCH) {
        Table::new(Snapshot::from_json(&snapshot.to_json()).expect("a snapshot can be read back"));
    }
}

/// A requirements file or any other lockfile. It may name more files, which are read too.
pub fn lockfile(path: &Path) {
    let allowlist = Allowlist::parse(&SourceFile { path: "fuzz".into(), text: String::new() }).expect("it is empty");
    let mut inputs = crate::curate::lock::empty_inputs(&allowlist);
    if crate::resolve::lockfile::read("fuzz", path, &mut inputs).is_ok() {
        let mut skipped = inputs.iter().flat_map(|inputs| inputs.readings()).flat_map(|reading| &reading.skipped);
        assert!(skipped.all(|skipped| !skipped.entry.contains(char::is_control)));
    }
}

/// An archive, taken as each kind of file of the package `a` 1.0.0.
pub fn archive(file: &File) {
    let rewound = || {
        let mut copy = file.try_clone().expect("a file can be opened twice");
        copy.rewind().expect("a file can be rewound");
        copy
    };
    let wheel = "a-1.0.0-py3-none-any.whl";
    if let Some(pinned) = pypi::inspect::distribution(&rewound(), "a", wheel).metadata {
        assert_eq!(pypi::inspect::wheel_metadata(rewound(), wheel).ok(), Some(pinned));
    }
    for sdist in ["a-1.0.0.tar.gz", "a-1.0.0.zip"] {
        assert!(!pypi::inspect::distribution(&rewound(), "a", sdist).findings.is_empty());
        let _ = pypi::inspect::static_files(&rewound(), sdist);
    }
    cargo::inspect::findings(&rewound(), "a", "1.0.0");
    npm::inspect::package(&rewound(), "a");
    #[cfg(feature = "conda")]
    crate::ecosystems::conda::inspect::findings(&rewound(), "a");
}

/// An upstream's answer, taken as each kind of page about the package `a`.
pub fn upstream_page(body: &[u8]) {
    let url = "https://index.example/simple/a/".parse().expect("this is a URL");
    for file in pypi::index::Project::parse("a", &url, "text/html", body).unwrap_or_default().files {
        assert!(pypi::is_file_name(&file.name) && file.url.has_host());
    }
    for entry in cargo::index::parse("a", body).unwrap_or_default() {
        assert!(!entry.line.contains('\n'));
        assert_eq!(cargo::index::Entry::parse(&entry.line).as_ref(), Ok(&entry));
    }
    if let Ok(config) = cargo::index::IndexConfig::parse(body) {
        let _ = config.download_url(&url, "a", "1.0.0+b", Digest::of(body));
    }
    if let Ok(document) = oci::manifest::Document::parse(body, "") {
        assert!(oci::manifest::MEDIA_TYPES.contains(&document.media_type));
    }
    oci::inspect::findings(body);
}
