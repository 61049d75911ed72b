//! `namespace_packages.txt`. The `pkg_resources` in older pips adds the environment's folders of each name there to the
//! package that is already loaded under it, so a wheel could add modules to the standard library or to pip.

use std::io::Read;

use super::{replaced_module, sought};
use crate::archive::{Doubt, fold, read_member};

/// In any folder, since a link can make that a project's metadata.
pub fn declares_namespaces(path: &str) -> bool {
    fold(path).rsplit('/').next() == Some("namespace_packages.txt")
}

/// What such a file would extend, unless that is `project`'s own.
pub fn extended_module(path: &str, content: &mut dyn Read, project: &str) -> Result<Option<String>, Doubt> {
    let text = String::from_utf8_lossy(&read_member(path, content)?).to_lowercase();
    let names = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c));
    // Installers look in every `backports` anyway, and its files are judged as such.
    let mut tops = names.filter_map(|name| name.split('.').next()).filter(|top| *top != "backports");
    let is_loaded = |top: &&str| {
        sought::standard_module(top).or_else(|| replaced_module(&format!("{top}/__init__.py"), project)).is_some()
    };
    Ok(tops.find(is_loaded).map(|top| format!("it makes `{top}` a namespace")))
}
