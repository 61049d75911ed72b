//! Imports run down the table in `docs/architecture.md`, and each module stays ignorant of what it must not know.

use std::fs;
use std::path::{Path, PathBuf};

/// From the top down: a module, and the words that its source must not have.
const LAYERS: [(&str, &[&str]); 13] = [
    ("cli", &[]),
    ("gate", &["crate::upstream", "crate::keeper", "crate::curate", "crate::review", "reqwest"]),
    ("keeper", &["crate::gate"]),
    ("curate", &["reqwest"]),
    ("review", &["reqwest"]),
    ("probe", &[]),
    ("link", &["reqwest"]),
    ("upstream", &[]),
    ("policy", &["std::net", "tokio", "::now()"]),
    ("store", &["http::", "hyper", "reqwest"]),
    ("audit", &["http::", "hyper", "reqwest"]),
    ("ecosystem", &["std::net", "tokio", "reqwest"]),
    ("config", &["tokio", "reqwest"]),
];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] })
        .filter(|path| path.extension().is_some_and(|extension| extension == "rs"))
        .collect()
}

#[test]
fn no_module_knows_what_it_must_not() {
    let mut faults = Vec::new();
    for (depth, (module, forbidden)) in LAYERS.into_iter().enumerate() {
        let above = LAYERS[..depth].iter().map(|(above, _)| format!("crate::{above}"));
        let forbidden: Vec<_> = above.chain(forbidden.iter().map(|word| (*word).to_owned())).collect();
        for path in sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module)) {
            let text = fs::read_to_string(&path).unwrap();
            let code =
                text.split("#[cfg(test)]").next().unwrap().lines().filter(|line| !line.trim_start().starts_with("//"));
            // `use crate::{a, b}` is spelt out, so that it cannot hide an import.
            let code: String = code.map(|line| if line.contains("crate::{") { line.replace(['{', ' '], " crate::") } else { line.to_owned() } + "\n").collect();
            faults.extend(
                forbidden
                    .iter()
                    .filter(|word| code.contains(*word))
                    .map(|word| format!("{} has {word}", path.display())),
            );
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
