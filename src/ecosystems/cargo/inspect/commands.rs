//! `cargo install` puts a crate's commands beside rustup's, which is first on the path of later installs and builds.

use std::collections::BTreeSet;

use toml::{Table, Value};

use super::one_or_many;
use crate::archive::fold;
use crate::ecosystems::pypi::findings::REPLACES_TOOL;
use crate::ecosystems::{npm, pypi};
use crate::model::Finding;

/// More than a file's findings show.
const TOOL_LIMIT: usize = 100;

/// Those that cargo finds by their paths.
#[derive(Default)]
pub struct Commands {
    tools: BTreeSet<String>,
    has_main: bool,
    has_odd_example: bool,
}

impl Commands {
    /// `path` is folded, and below the crate's folder.
    pub fn note(&mut self, path: &str) {
        self.has_main |= path == "src/main.rs";
        // Many libraries have an example named as a tool, which only `--examples` would install.
        self.has_odd_example |= path.starts_with("examples/@");
        let Some(file) = path.strip_prefix("src/bin/") else { return };
        let name = file.strip_suffix("/main.rs").or(file.strip_suffix(".rs")).filter(|name| !name.contains('/'));
        self.tools.extend(name.filter(|name| self.tools.len() < TOOL_LIMIT && is_tool(name)).map(str::to_owned));
    }

    pub fn findings(self, manifest: &Table) -> Vec<Finding> {
        let packages = Vec::from_iter(["package", "project"].iter().filter_map(|key| manifest.get(*key)));
        let goes_by_paths = packages.iter().any(|package| package.get("autobins") != Some(&Value::Boolean(false)));
        let mains = packages.iter().copied().filter(|_| goes_by_paths && self.has_main);
        let named = manifest.get("bin").map(one_or_many).unwrap_or_default().iter().chain(mains);
        let names = named.filter_map(|target| target.get("name")?.as_str()).map(fold).filter(|name| is_tool(name));
        let example = self.has_odd_example.then(|| "an example whose name starts with @".to_owned());
        let tools = BTreeSet::from_iter(names.chain(example).chain(self.tools.into_iter().filter(|_| goes_by_paths)));
        tools.iter().map(|tool| Finding::new(REPLACES_TOOL).because(tool)).collect()
    }
}

fn is_tool(name: &str) -> bool {
    // rustc gets a command's name as an argument, and so would read more from a file.
    name.starts_with('@') || pypi::inspect::replaced_command(name, "").is_some() || npm::replaces_tool("", name)
}
