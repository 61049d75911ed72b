//! Which file of `src/` uses which, read from the source's text.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A module or an item, from the crate's root: `gate::request`.
pub type Name = String;

pub struct Graph {
    /// Each file's code, without comments and tests.
    pub code: BTreeMap<Name, String>,
    /// The items that each file names, as it spells them.
    pub uses: BTreeMap<Name, BTreeSet<Name>>,
    reexports: BTreeMap<Name, Name>,
}

impl Graph {
    pub fn read() -> Self {
        let mut graph = Self { code: BTreeMap::new(), uses: BTreeMap::new(), reexports: BTreeMap::new() };
        read_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "", &mut graph.code);
        for (file, code) in graph.code.clone() {
            graph.read_file(&file, &code);
        }
        graph
    }

    /// The other files whose items this one uses. The `mod.rs` of its own folders are not among them: what they
    /// define belongs to all their files.
    pub fn imports(&self, file: &str) -> BTreeSet<&str> {
        self.uses[file].iter().filter_map(|item| self.owner(item)).filter(|owner| !is_within(file, owner)).collect()
    }

    /// Those, and all that they import in their turn.
    pub fn reach(&self, file: &str) -> BTreeSet<&str> {
        let (mut reached, mut open) = (BTreeSet::new(), Vec::from_iter(self.imports(file)));
        while let Some(next) = open.pop() {
            if reached.insert(next) {
                open.extend(self.imports(next));
            }
        }
        reached
    }

    /// The file that defines an item. A module itself has none.
    fn owner(&self, item: &str) -> Option<&str> {
        let ends = item.match_indices("::").map(|(at, _)| at).chain([item.len()]);
        for (start, rest) in Vec::from_iter(ends).into_iter().rev().map(|end| item.split_at(end)) {
            if let Some((file, _)) = self.code.get_key_value(start) {
                return (!rest.is_empty()).then_some(file);
            }
            if let Some(source) = self.reexports.get(start) {
                return self.owner(&format!("{source}{rest}"));
            }
        }
        None
    }

    fn read_file(&mut self, file: &str, code: &str) {
        let (mut uses, mut short_names, mut body) = (BTreeSet::new(), BTreeMap::new(), String::new());
        for statement in code.split_inclusive(';') {
            let starts = statement.rmatch_indices("use ").map(|(at, _)| at);
            let start = starts.into_iter().find(|at| ["", "pub", "pub(super)"].contains(&last_line(&statement[..*at])));
            let (before, tree) = start.map_or((statement, ""), |at| (&statement[..at], &statement[at + 4..]));
            body += before;
            for written in expand(tree.trim_end_matches(';')) {
                let (path, alias) =
                    written.split_once(" as ").map_or((&*written, None), |(path, alias)| (path, Some(alias)));
                let Some(item) = self.absolute(file, path.trim_end_matches("::self")) else { continue };
                // A module inside the file takes all that the file has.
                if path == "super::*" {
                    continue;
                }
                let short = alias.unwrap_or(item.rsplit("::").next().unwrap()).to_owned();
                if last_line(before).starts_with("pub") {
                    self.reexports.insert(format!("{file}::{short}"), item.clone());
                }
                // Passing on an item of its own folder is no use of it.
                if !last_line(before).starts_with("pub") || !is_within(&item, file) {
                    uses.insert(item.clone());
                }
                short_names.insert(short, item);
            }
        }
        for path in body.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c)) {
            let Some((first, rest)) = path.trim_end_matches(':').split_once("::") else { continue };
            uses.extend(
                short_names.get(first).map(|item| format!("{item}::{rest}")).or_else(|| self.absolute(file, path)),
            );
        }
        self.uses.insert(file.to_owned(), uses);
    }

    /// `None` for another crate's.
    fn absolute(&self, file: &str, path: &str) -> Option<Name> {
        let (mut module, mut parts) = (Vec::from_iter(file.split("::")), path.split("::").peekable());
        match *parts.peek()? {
            "crate" => module.clear(),
            "self" | "super" => {}
            first if self.code.contains_key(&format!("{file}::{first}")) => {}
            _ => return None,
        }
        for part in parts.filter(|part| !["crate", "self", ""].contains(part)) {
            if part == "super" { module.truncate(module.len().saturating_sub(1)) } else { module.push(part) }
        }
        Some(module.join("::"))
    }
}

pub fn is_within(name: &str, module: &str) -> bool {
    name.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

fn last_line(text: &str) -> &str {
    text.rsplit('\n').next().unwrap().trim()
}

fn read_folder(folder: &Path, module: &str, code: &mut BTreeMap<Name, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let name = if stem == "mod" {
            module.to_owned()
        } else {
            format!("{module}::{stem}").trim_start_matches(':').to_owned()
        };
        let is_product = !stem.ends_with("tests") && !["lib", "main", "samples"].contains(&stem);
        if path.is_dir() {
            read_folder(&path, &name, code);
        } else if is_product && path.extension().is_some_and(|ending| ending == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| !line.ends_with("mod tests {"));
            code.insert(
                name,
                lines.filter(|line| !line.trim_start().starts_with("//")).flat_map(|line| [line, "\n"]).collect(),
            );
        }
    }
}

/// `a::{b, c::{d}}` is `a::b` and `a::c::d`.
fn expand(tree: &str) -> Vec<String> {
    let Some((start, rest)) = tree.split_once('{') else {
        return Vec::from_iter((!tree.trim().is_empty()).then(|| tree.trim().to_owned()));
    };
    let mut depth = 0;
    let branches = rest.trim_end().strip_suffix('}').unwrap_or_default().split(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    });
    branches.flat_map(expand).map(|branch| format!("{}{branch}", start.trim())).collect()
}
