//! The settings of a service that bear on its images, and how those of two files combine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::ecosystems::oci::lockfiles::variables::{Syntax, Variables, expand};
use crate::resolve::yaml::Node;

const SINGLE: [&str; 4] = ["image", "platform", "pull_policy", "provider.type"];
const SINGLE_OF_BUILD: [&str; 5] = ["context", "dockerfile", "dockerfile_inline", "target", "sbom"];
const LISTS_OF_BUILD: [&str; 3] = ["platforms", "tags", "cache_from"];
const MAPS_OF_BUILD: [&str; 2] = ["args", "additional_contexts"];

#[derive(Clone, Default)]
pub struct Service {
    /// Where it was last defined.
    pub place: String,
    /// By dotted key, such as `build.args.TAG`. An item of a list has its own text as the last part.
    settings: BTreeMap<String, Setting>,
    /// The keys at and below which earlier files no longer count.
    replaced: Vec<String>,
}

#[derive(Clone)]
pub struct Setting {
    pub written: String,
    /// `None` if it depends on an unknown variable.
    pub value: Option<String>,
    /// What it is relative to, if it is a path.
    pub folder: PathBuf,
}

impl Service {
    pub fn new(node: &Node, place: String, folder: &Path, variables: &Variables) -> Self {
        let mut reader = Reader { service: Self { place, ..Self::default() }, folder, variables };
        reader.service.replaced.extend(node.replaces.then(String::new));
        for key in SINGLE {
            reader.single(key, key.split('.').try_fold(node, Node::get));
        }
        if let Some(build) = reader.enter("build", node.get("build")) {
            reader.build(build);
        }
        for volume in reader.enter("volumes", node.get("volumes")).map(Node::items).unwrap_or_default() {
            if volume.get("type").and_then(Node::text) == Some("image") {
                let target = volume.get("target").and_then(Node::text).unwrap_or_default();
                reader.single(&format!("volumes.{target}"), volume.get("source"));
            }
        }
        let steps = reader.enter("pre_start", node.get("pre_start")).map(Node::items).unwrap_or_default();
        reader.list("pre_start", steps.into_iter().filter_map(|step| step.get("image")));
        reader.service
    }

    /// Lays `upper` over this one.
    pub fn merge(&mut self, upper: Self) {
        for replaced in &upper.replaced {
            let below: Vec<_> = self.below(replaced).map(|(name, _)| format!("{replaced}.{name}")).collect();
            below.iter().chain([replaced]).for_each(|key| drop(self.settings.remove(key)));
            if replaced.is_empty() {
                self.settings.clear();
            }
        }
        self.settings.extend(upper.settings);
        self.replaced.extend(upper.replaced);
        self.place = upper.place;
    }

    pub fn size(&self) -> usize {
        self.settings.len() + self.replaced.len()
    }

    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.settings.get(key)
    }

    /// The items of a list or a mapping, each with its name.
    pub fn below(&self, key: &str) -> impl Iterator<Item = (&str, &Setting)> {
        let prefix = format!("{key}.");
        self.settings
            .range(prefix.clone()..)
            .map_while(move |(key, setting)| Some((key.strip_prefix(&prefix)?, setting)))
    }

    /// Whether it says what to run without the help of another file.
    pub fn stands_alone(&self) -> bool {
        let keys = ["image", "provider.type", "build.context", "build.dockerfile", "build.dockerfile_inline"];
        keys.iter().any(|key| self.get(key).is_some())
    }
}

struct Reader<'a> {
    service: Service,
    folder: &'a Path,
    variables: &'a Variables,
}

impl Reader<'_> {
    fn build(&mut self, build: &Node) {
        self.set("build", "");
        if let Some(context) = build.text() {
            self.set("build.context", context);
        }
        for key in SINGLE_OF_BUILD {
            self.single(&format!("build.{key}"), build.get(key));
        }
        for (key, node) in LISTS_OF_BUILD.map(|key| (format!("build.{key}"), build.get(key))) {
            let items = self.enter(&key, node).map(Node::items).unwrap_or_default();
            self.list(&key, items.into_iter());
        }
        for (key, node) in MAPS_OF_BUILD.map(|key| (format!("build.{key}"), build.get(key))) {
            if let Some(pairs) = self.enter(&key, node) {
                self.pairs(&key, pairs);
            }
        }
    }

    /// A mapping, or a list of `NAME=VALUE`. A name alone takes the variable of that name, if there is one.
    fn pairs(&mut self, key: &str, pairs: &Node) {
        let listed = pairs.items().into_iter().filter_map(Node::text);
        let listed = listed
            .map(|pair| pair.split_once('=').map_or((pair, None, false), |(name, value)| (name, Some(value), false)));
        let mapped = pairs.entries().iter().map(|(name, node)| (&**name, node.text(), node.replaces));
        for (name, value, is_reset) in listed.chain(mapped) {
            let key = format!("{key}.{name}");
            match value {
                Some(value) => self.set(&key, value),
                None if !is_reset && self.variables.contains_key(name) => self.set(&key, &format!("${{{name}}}")),
                None => self.service.replaced.push(key),
            }
        }
    }

    fn list<'a>(&mut self, key: &str, items: impl Iterator<Item = &'a Node>) {
        items.filter_map(Node::text).for_each(|item| self.set(&format!("{key}.{item}"), item));
    }

    fn single(&mut self, key: &str, node: Option<&Node>) {
        if let Some(text) = self.enter(key, node).and_then(Node::text) {
            self.set(key, text);
        }
    }

    /// The node, unless it is empty.
    fn enter<'a>(&mut self, key: &str, node: Option<&'a Node>) -> Option<&'a Node> {
        self.service.replaced.extend(node?.replaces.then(|| key.to_owned()));
        node.filter(|node| !node.is_null())
    }

    fn set(&mut self, key: &str, written: &str) {
        let fill = |text: &str| expand(text, self.variables, Syntax::Compose);
        let value = match key {
            // A line that cannot be filled in keeps its variable, for the Dockerfile's reader to name if it matters.
            "build.dockerfile_inline" => {
                Some(written.lines().map(|line| fill(line).unwrap_or_else(|| line.replace("$$", "$")) + "\n").collect())
            }
            _ => fill(written),
        };
        let setting = Setting { written: written.to_owned(), value, folder: self.folder.to_owned() };
        self.service.settings.insert(key.to_owned(), setting);
    }
}
