//! The files that a wheel installs, in a form in which two wheels can be compared.

use super::placement::{Place, Placed};
use crate::archive::fold;
use crate::digest::Digest;
use crate::inspect::Footprint;

/// Top-level folders that many wheels ship by mistake, and that no other program imports.
const STRAY_FOLDERS: [&str; 8] = ["benchmarks", "doc", "docs", "example", "examples", "scripts", "test", "tests"];

/// Adds a file in its slot: `import/` and a path in site-packages, `bin/` and a command, or any other path of the
/// environment. All the files that could answer one `import` share a slot, since any can take the others' place.
pub(super) fn add_file(footprint: &mut Footprint, file: &Placed, content: Digest) {
    let slot = match file.place {
        Place::SitePackages => importable(&file.path).map(|path| format!("import/{path}")),
        // On Windows, an entry point's command gets that ending.
        Place::Scripts => Some(format!("bin/{}", file.path.strip_suffix(".exe").unwrap_or(&file.path))),
        // What lies loose at the root is a stray licence or the like.
        Place::Root => file.path.contains('/').then(|| file.path.clone()),
        Place::Headers => None,
    };
    if let Some(slot) = slot {
        // As written, or two wheels could swap the bytes of two files that share a slot.
        footprint.occupy(slot, &file.member.path, &format!("file {content} {}", below_data(&file.member.path)));
    }
    if file.place == Place::Root {
        add_file(footprint, &file.as_imported(), content);
    }
}

/// A member's name without what differs between two wheels that put it in one place.
fn below_data(path: &str) -> String {
    match path.split_once('/').filter(|(top, _)| top.ends_with(".data")) {
        Some((_, rest)) => {
            rest.strip_prefix("purelib/").or(rest.strip_prefix("platlib/")).map_or(format!("/{rest}"), String::from)
        }
        None => path.to_owned(),
    }
}

/// A command that an installer writes for a line of `entry_points.txt`.
pub(super) fn add_command(footprint: &mut Footprint, member: &str, written: &str, target: &str) {
    let name = fold(written);
    let name = name.strip_suffix(".exe").unwrap_or(&name);
    // A blank inside a word ends the target for pip.
    let words = Vec::from_iter(target.split(':').map(str::trim));
    let content = format!("command {written} {}", words.join(":"));
    footprint.occupy(format!("bin/{name}"), member, &content);
    // pip writes this one again, under its Python's version.
    for minor in (0..40).filter(|_| name == "easy_install") {
        footprint.occupy(format!("bin/{name}-3.{minor}"), member, &content);
    }
}

/// A module's path without its ending, or the path of any other file that a package or Python may read.
fn importable(path: &str) -> Option<String> {
    if path.split_once('/').is_some_and(|(top, _)| STRAY_FOLDERS.contains(&top)) {
        return None;
    }
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let (stem, ending) = name.split_once('.').unwrap_or((name, ""));
    if !matches!(ending, "py" | "pyw") && !matches!(ending.rsplit('.').next(), Some("pyc" | "so" | "pyd")) {
        return (!folder.is_empty() || name.ends_with(".pth")).then(|| path.to_owned());
    }
    let parts = folder.split('/').chain([stem]).filter(|part| !["", "__pycache__", "__init__"].contains(part));
    Some(parts.collect::<Vec<_>>().join("/")).filter(|module| !module.is_empty())
}

/// Whether an `__init__.py` does no more than let several projects share its package, as each of them words it.
pub(super) fn only_declares_namespace(code: &[u8]) -> bool {
    const STATEMENTS: [&str; 12] = [
        "",
        "try:",
        "exceptImportError:",
        "pass",
        "importpkgutil",
        "importpkg_resources",
        "frompkgutilimportextend_path",
        "__path__=extend_path(__path__,__name__)",
        "__path__=pkgutil.extend_path(__path__,__name__)",
        "__path__=__import__('pkgutil').extend_path(__path__,__name__)",
        "pkg_resources.declare_namespace(__name__)",
        "__import__('pkg_resources').declare_namespace(__name__)",
    ];
    String::from_utf8_lossy(code).split(['\n', '\r']).all(|line| {
        // A blank in a string names another module.
        let mut strings = line.split('#').next().unwrap_or_default().split(['\'', '"']).skip(1).step_by(2);
        if strings.any(|string| string.contains([' ', '\t'])) {
            return false;
        }
        let line = line.replace([' ', '\t'], "").replace('"', "'");
        let (statement, comment) = line.split_once('#').unwrap_or((&line, ""));
        // In another encoding, what looks like a comment may be code.
        let is_utf8 = |rest: &str| !rest.starts_with([':', '=']) || rest[1..].to_lowercase().starts_with("utf-8");
        STATEMENTS.contains(&statement) && comment.split("coding").skip(1).all(is_utf8)
    })
}

/// For a file that [`only_declares_namespace`].
pub(super) fn imports_pkg_resources(code: &[u8]) -> bool {
    let text = String::from_utf8_lossy(code);
    text.split(['\n', '\r']).any(|line| line.split('#').next().is_some_and(|code| code.contains("pkg_resources")))
}
