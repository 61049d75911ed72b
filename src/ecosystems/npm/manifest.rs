//! What clients need of a `package.json` to choose and place a package. It has no scripts: npm would run those of a page.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::key;
use super::spelling::{Source, is_named_as_a_folder_of_packages, parse_name, without_scope};
use crate::model::{Artifact, Platform};

/// What installers and builds start by name, while the commands of all dependencies are first on the path. Each is
/// beside the package that may ship it.
const TOOLS: [(&str, &[&str]); 12] = [
    ("npm", &["npm", "npx"]),
    ("pnpm", &["pnpm", "pnpx"]),
    ("yarn", &["yarn", "yarnpkg"]),
    ("node-gyp", &["node-gyp"]),
    ("corepack", &["corepack"]),
    ("node-gyp-build", &["node-gyp-build", "node-gyp-build-optional", "node-gyp-build-test"]),
    ("node-pre-gyp", &["node-pre-gyp"]),
    ("@mapbox/node-pre-gyp", &["node-pre-gyp"]),
    ("prebuild-install", &["prebuild-install"]),
    ("napi-postinstall", &["napi-postinstall"]),
    ("cmake-js", &["cmake-js"]),
    (
        "",
        &["node", "sh", "bash", "env", "git", "make", "python", "python3", "cc", "c++", "gcc", "g++", "ld", "as", "ar"],
    ),
];

type Texts = BTreeMap<String, String>;

/// Locks and pages hold it, so its fields keep their order.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    #[serde(skip_serializing_if = "Texts::is_empty")]
    pub dependencies: Texts,
    #[serde(skip_serializing_if = "Texts::is_empty")]
    pub optional_dependencies: Texts,
    #[serde(skip_serializing_if = "Texts::is_empty")]
    pub peer_dependencies: Texts,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    peer_dependencies_meta: BTreeMap<String, Peer>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    bundle_dependencies: BTreeSet<String>,
    #[serde(skip_serializing_if = "Texts::is_empty")]
    pub bin: Texts,
    #[serde(skip_serializing_if = "Texts::is_empty")]
    engines: Texts,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    os: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cpu: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    libc: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    license: Option<String>,
}

pub const NEED_FIELDS: [&str; 3] = ["dependencies", "optionalDependencies", "peerDependencies"];

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Peer {
    optional: bool,
}

/// How much an install needs a dependency.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Required,
    Peer,
    Optional,
}

impl Manifest {
    /// From the whole `package.json` of the package `name`, in the loose forms that npm takes.
    pub fn of(name: &str, json: &Value) -> Self {
        let optional = |(name, meta): (&String, &Value)| {
            (meta["optional"] == true).then(|| (name.clone(), Peer { optional: true }))
        };
        let dependencies = wishes(&json["dependencies"]);
        let bundled = [&json["bundleDependencies"], &json["bundledDependencies"]].into_iter().find(|it| !it.is_null());
        let commands = match &json["bin"] {
            Value::String(path) => Texts::from([(without_scope(name).to_owned(), path.clone())]),
            Value::Array(_) => list(&json["bin"]).into_iter().map(|path| (path.clone(), path)).collect(),
            other => texts(other),
        };
        Self {
            bundle_dependencies: match bundled {
                Some(Value::Bool(true)) => dependencies.keys().cloned().collect(),
                Some(Value::Object(names)) => names.keys().cloned().collect(),
                other => other.map(list).into_iter().flatten().collect(),
            },
            dependencies,
            optional_dependencies: wishes(&json["optionalDependencies"]),
            peer_dependencies: wishes(&json["peerDependencies"]),
            peer_dependencies_meta: json["peerDependenciesMeta"]
                .as_object()
                .into_iter()
                .flatten()
                .filter_map(optional)
                .collect(),
            bin: commands.into_iter().map(|(command, path)| (command_name(&command).to_owned(), path)).collect(),
            engines: texts(&json["engines"]),
            os: list(&json["os"]),
            cpu: list(&json["cpu"]),
            libc: list(&json["libc"]),
            license: json["license"].as_str().map(str::to_owned),
        }
    }

    /// A lock is checked for this when it is read.
    pub fn pinned(artifact: &Artifact) -> Self {
        Self::parse(artifact.meta.get(key::MANIFEST).unwrap_or_default()).unwrap_or_default()
    }

    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).expect("it has only text keys")
    }

    /// What a client fetches beside it: each name, and what is asked of it.
    pub fn needs(&self) -> impl Iterator<Item = (&String, &String, Need)> {
        let required = self.dependencies.iter().filter(|(name, _)| !self.optional_dependencies.contains_key(*name));
        let peers = self.peer_dependencies.iter().filter(|(name, _)| !self.peer_dependencies_meta.contains_key(*name));
        (required.map(|(name, wish)| (name, wish, Need::Required)))
            .chain(self.optional_dependencies.iter().map(|(name, wish)| (name, wish, Need::Optional)))
            .chain(peers.map(|(name, wish)| (name, wish, Need::Peer)))
            // Yarn 1 asks for those that are bundled too.
            .map(|(name, wish, need)| {
                (name, wish, if self.bundle_dependencies.contains(name) { Need::Optional } else { need })
            })
    }

    /// The dependencies that are paths, whose scripts a client would run. Clients differ on which of two entries counts.
    pub fn local_needs(&self) -> impl Iterator<Item = (&String, &String)> {
        self.all_entries().filter(|(name, wish)| matches!(Source::of(name, wish), Source::Local))
    }

    /// Clients make a path of a dependency's name, so `..` puts its files into the project.
    pub fn misnamed_needs(&self) -> impl Iterator<Item = (&String, &String)> {
        self.all_entries().filter(|(name, _)| parse_name(name).is_err() || is_named_as_a_folder_of_packages(name))
    }

    fn all_entries(&self) -> impl Iterator<Item = (&String, &String)> {
        self.dependencies.iter().chain(&self.optional_dependencies).chain(&self.peer_dependencies)
    }

    pub fn drop_local_needs(&mut self) {
        for name in Vec::from_iter(self.local_needs().map(|(name, _)| name.clone())) {
            for wishes in [&mut self.dependencies, &mut self.optional_dependencies, &mut self.peer_dependencies] {
                wishes.remove(&name);
            }
        }
    }

    /// The C library is passed over, as older clients and npm's locks do.
    pub fn runs_on(&self, platform: &Platform) -> bool {
        let Platform::One { os, arch, .. } = platform else { return true };
        let spelt = |own: &'static [(&str, &str)], name: &str| {
            own.iter().find(|(ours, _)| *ours == name).map_or(name.to_owned(), |(_, theirs)| (*theirs).to_owned())
        };
        let cpu = spelt(&[("amd64", "x64"), ("386", "ia32"), ("ppc64le", "ppc64")], arch);
        admits(&self.os, &spelt(&[("windows", "win32")], os)) && admits(&self.cpu, &cpu)
    }
}

/// Whether this command of the package `name` would be started in place of a tool.
pub fn replaces_tool(name: &str, command: &str) -> bool {
    let command = command_name(command).to_lowercase();
    let mut owners = TOOLS.iter().filter(|(_, tools)| tools.contains(&&*command)).peekable();
    owners.peek().is_some() && !owners.any(|(owner, _)| !owner.is_empty() && *owner == name)
}

/// The start of the paths that are commands, if `directories.bin` may count. It does where a client keeps none of `bin`,
/// and each drops other odd commands.
pub fn command_folder(json: &Value) -> Option<String> {
    let is_plain = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let is_file = |path: &str| path.trim_start_matches("./").split('/').all(is_plain);
    let is_kept = |command: &str, path: &Value| is_plain(command) && path.as_str().is_some_and(is_file);
    let has_one = match &json["bin"] {
        Value::Object(commands) => commands.iter().any(|(command, path)| is_kept(command, path)),
        path => json["name"].as_str().is_some_and(|name| is_kept(without_scope(name), path)),
    };
    json["directories"]["bin"].as_str().filter(|_| !has_one).map(inside)
}

/// With a slash after each part. Clients keep a path inside its package, however it is written.
pub fn inside(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(format!("{part}/")),
        }
    }
    parts.concat()
}

/// npm keeps only the last part.
fn command_name(written: &str) -> &str {
    written.rsplit(['/', '\\', ':']).find(|part| !part.is_empty()).unwrap_or_default()
}

/// The parts of each command's name that ends in a slash or in dots. Clients mend it differently, so any may be left.
pub fn parts_of_odd_commands(json: &Value) -> Vec<String> {
    let written = match &json["bin"] {
        Value::String(_) => list(&json["name"]),
        Value::Object(commands) => commands.keys().cloned().collect(),
        other => list(other),
    };
    let parts = written.iter().map(|name| name.rsplit(['/', '\\', ':']));
    let odd = parts.filter(|parts| matches!(parts.clone().next(), Some("" | "." | "..")));
    BTreeSet::from_iter(odd.flatten()).into_iter().map(str::to_owned).collect()
}

fn admits(listed: &[String], own: &str) -> bool {
    let (excluded, included): (Vec<_>, Vec<_>) = listed.iter().partition(|entry| entry.starts_with('!'));
    !excluded.iter().any(|entry| &entry[1..] == own)
        && (included.is_empty() || included.iter().any(|entry| *entry == own || *entry == "any"))
}

fn texts(value: &Value) -> Texts {
    let entries = value.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

/// The oldest packages have a list of names.
pub fn wishes(value: &Value) -> Texts {
    if value.is_array() { list(value).into_iter().map(|name| (name, "*".into())).collect() } else { texts(value) }
}

/// npm also takes each item of a list, and each letter of a string, for what a dependency asks. This finds a path there.
pub fn unnamed_local_need(json: &Value) -> Option<String> {
    let asked = |value: &Value| match value {
        Value::String(text) => Vec::from_iter(BTreeSet::from_iter(text.chars()).into_iter().map(String::from)),
        other => list(other),
    };
    let mut asked = NEED_FIELDS.iter().flat_map(|field| asked(&json[field]));
    asked.find(|wanted| matches!(Source::of("", wanted), Source::Local))
}

fn list(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(Value::as_str).map(str::to_owned).collect()
}
