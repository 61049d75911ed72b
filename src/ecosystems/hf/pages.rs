//! What the hub's API says of a commit. Logs hold these pages' digests, so their bytes must never change.

use std::collections::BTreeMap;

use serde::Serialize;

use super::INFO;
use super::spelling::DATASETS;
use crate::model::{Page, Route};

#[derive(Serialize)]
pub struct Entry<'a> {
    pub path: &'a str,
    pub size: u64,
    pub oid: String,
}

#[derive(Serialize)]
struct Node<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(flatten)]
    entry: Entry<'a>,
}

#[derive(Serialize)]
struct Info<'a> {
    id: &'a str,
    sha: &'a str,
    private: bool,
    tags: [&'a str; 0],
    siblings: Vec<Sibling<'a>>,
}

#[derive(Serialize)]
struct Sibling<'a> {
    rfilename: &'a str,
    size: u64,
}

/// Whether a route is about this file, or about a folder that holds it.
pub fn is_about(route: &Route, path: &str) -> bool {
    match route.get("path") {
        Some(own) if route.kind().role.is_file() => own == path,
        Some(folder) => path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/')),
        None => true,
    }
}

/// `files` are those that the route is about.
pub fn render<'a>(route: &Route, commit: &str, files: impl Iterator<Item = Entry<'a>>) -> Page {
    let body = if route.is(&INFO) {
        let siblings = files.map(|Entry { path, size, .. }| Sibling { rfilename: path, size }).collect();
        let id = route.text("name").strip_prefix(DATASETS).unwrap_or(route.text("name"));
        serde_json::to_vec(&Info { id, sha: commit, private: false, tags: [], siblings })
    } else {
        serde_json::to_vec(&tree(route, files))
    };
    Page::new("application/json", body.expect("it has only text and numbers"))
}

fn tree<'a>(route: &Route, files: impl Iterator<Item = Entry<'a>>) -> Vec<Node<'a>> {
    let (start, mut nodes) = (route.get("path").map_or(0, |folder| folder.len() + 1), BTreeMap::new());
    for entry in files {
        let whole = entry.path;
        for (end, _) in whole.match_indices('/').filter(|(end, _)| *end >= start) {
            let entry = Entry { path: &whole[..end], size: 0, oid: "0".repeat(40) };
            nodes.insert(entry.path, Node { kind: "directory", entry });
        }
        nodes.insert(whole, Node { kind: "file", entry });
    }
    nodes.retain(|path, _| route.text("recursive") == "true" || !path[start..].contains('/'));
    nodes.into_values().collect()
}
