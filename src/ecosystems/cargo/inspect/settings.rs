//! What a manifest or a toolchain file can say that makes a build run code, although it names no script or macro.

use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use crate::archive::resolve;

/// The features of nightly cargo that name no program, flag or source.
const PLAIN_FEATURES: &str = "\
    alternative-registries default-run edition edition2021 edition2024 named-profiles profile-overrides \
    public-dependency publish-lockfile rename-dependency resolver rust-version strip trim-paths workspace-inheritance";
const TABLES: [&str; 3] = ["package", "project", "workspace"];
const LISTS_OF_TABLES: [&str; 5] = ["lib", "bin", "example", "test", "bench"];
const REMOTE_STARTS: [&str; 6] = ["https://", "http://", "ssh://", "git://", "sparse+https://", "sparse+http://"];

/// Why a build by this manifest could run code, in a crate or in a repository.
pub fn doubtful_setting(manifest: &Table) -> Option<&'static str> {
    let is_plain = |feature: &Value| PLAIN_FEATURES.split(' ').any(|plain| feature.as_str() == Some(plain));
    let features = manifest.get("cargo-features").and_then(Value::as_array);
    // cargo hands some values to rustc as whole arguments, and a file of arguments can name a linker.
    let names_arguments = |key: &str, text: &str| key.starts_with('@') || text.split('/').any(|it| it.starts_with('@'));
    if has_list_for_table(manifest) {
        Some("it has a list in place of a table, whose values cargo takes by their positions")
    } else if has_text(manifest, &names_arguments) {
        Some("a value starts with @, so rustc would read arguments from a file")
    } else if has_text(manifest, &|key, text| key == "path" && text.split('/').any(|it| it.starts_with('-'))) {
        Some("a path starts with -, so rustc would take it for an option")
    } else if has_text(manifest, &is_local_source) {
        Some("it takes a crate from a repository or an index on the sandbox's disk")
    } else if features.is_some_and(|features| !features.iter().all(is_plain)) {
        Some("its cargo-features can give rustc flags, or build or rename a program")
    } else {
        None
    }
}

/// A [`Table`] takes an inner one with this key for a date, and loses the rest of it. cargo and rustup read on.
/// The digests of git's fifth edition depend on this, so a change needs a new edition.
pub fn hides_a_table(text: &str) -> bool {
    fn is_in(value: &DeValue<'_>) -> bool {
        match value {
            DeValue::Table(table) => {
                table.iter().any(|(key, value)| key.get_ref().starts_with("$__") || is_in(value.get_ref()))
            }
            DeValue::Array(items) => items.iter().any(|item| is_in(item.get_ref())),
            _ => false,
        }
    }
    DeTable::parse(text).is_ok_and(|table| is_in(&DeValue::Table(table.into_inner())))
}

/// Publishing strips these, but `cargo install` obeys them.
pub fn replaces_dependencies(manifest: &Table) -> bool {
    ["patch", "replace"].iter().filter_map(|key| manifest.get(*key)?.as_table()).any(|table| !table.is_empty())
}

/// Publishing writes out what a crate inherits. Otherwise it comes from a manifest that is not the one inspected.
pub fn inherits(manifest: &Table) -> bool {
    fn asks(value: &Value) -> bool {
        let Value::Table(table) = value else { return false };
        table.get("workspace").and_then(Value::as_bool) == Some(true) || table.values().any(asks)
    }
    // What a package inherits, such as its licence, runs nothing.
    manifest.iter().any(|(key, value)| !["package", "project", "workspace", "badges"].contains(&&**key) && asks(value))
}

/// Whether a manifest in `folder` of a repository takes a crate or its workspace from outside that repository.
pub fn leaves_its_repository(manifest: &Table, folder: &str) -> bool {
    let is_outside = |path: &str| {
        let whole = format!("./{folder}/{path}");
        // Only Windows parts folders at a backslash.
        let climbs = ["/", "_"].iter().any(|reading| resolve(&whole.replace('\\', reading)).is_none());
        climbs || path.starts_with(['/', '\\']) || path.contains(':')
    };
    let root = ["package", "project"].iter().filter_map(|key| manifest.get(*key)?.get("workspace"));
    let members =
        ["members", "default-members"].iter().filter_map(|key| manifest.get("workspace")?.get(key)?.as_array());
    root.chain(members.flatten()).filter_map(Value::as_str).any(is_outside)
        || has_text(manifest, &|key, text| key == "path" && is_outside(text))
}

fn has_list_for_table(manifest: &Table) -> bool {
    let of = |keys: &'static [&str]| keys.iter().filter_map(|key| manifest.get(*key));
    let targets = manifest.get("target").and_then(Value::as_table).into_iter().flat_map(Table::values);
    of(&TABLES).chain(targets).any(Value::is_array)
        || of(&LISTS_OF_TABLES).filter_map(Value::as_array).flatten().any(|item| !item.is_table())
}

/// As [`names_a_compiler`], and for a list, whose values rustup takes by their positions. The digests of git's fourth
/// edition depend on this, so a change needs a new edition.
pub fn may_name_a_compiler(text: &str) -> bool {
    names_a_compiler(text) || text.parse::<Table>().is_ok_and(|file| file.get("toolchain").is_some_and(Value::is_array))
}

fn is_local_source(key: &str, text: &str) -> bool {
    let is_url = matches!(key, "git" | "registry-index" | "registry_index") && text.contains(':');
    is_url && !REMOTE_STARTS.iter().any(|start| text.starts_with(start))
}

/// Whether `is_sought` holds for some key and its text, leaving out what is only for people and other tools.
fn has_text(manifest: &Table, is_sought: &dyn Fn(&str, &str) -> bool) -> bool {
    fn is_in(key: &str, value: &Value, is_sought: &dyn Fn(&str, &str) -> bool) -> bool {
        match value {
            Value::Array(items) => items.iter().any(|item| is_in("", item, is_sought)),
            Value::Table(table) => is_sought(key, "") || table.iter().any(|(key, it)| is_in(key, it, is_sought)),
            other => is_sought(key, other.as_str().unwrap_or_default()),
        }
    }
    manifest.iter().any(|(key, value)| {
        let in_any = |keys: &[&str]| keys.iter().any(|key| value.get(key).is_some_and(|it| is_in(key, it, is_sought)));
        match key.as_str() {
            "package" | "project" => in_any(&["name", "build"]),
            "workspace" => in_any(&["lints", "dependencies"]),
            "badges" => false,
            _ => is_in(key, value, is_sought),
        }
    })
}

/// rustup runs the compiler of any folder that is given in place of a channel.
/// The digests of git's summaries depend on this, so a change needs a new edition of those.
pub fn names_a_compiler(text: &str) -> bool {
    let is_channel = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    let is_by_channel = |file: Table| {
        let value = |key: &str| file.get("toolchain").and_then(|it| it.get(key));
        value("path").is_none() && value("channel").is_none_or(|it| it.as_str().is_some_and(is_channel))
    };
    !is_channel(text.trim()) && !text.parse::<Table>().is_ok_and(is_by_channel)
}
