//! Changes an allowlist, and keeps its comments, order and line endings.

use std::path::{Component, Path, PathBuf};

use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use super::terms::SpecTerms;
use crate::digest::stated;
use crate::ecosystems::pypi::lockfiles::split_extras;
use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::model::{Package, Pattern, Spec, file_url};
use crate::policy::{Allowlist, Approval};
use crate::source_file::SourceFile;
use crate::text::redact;

pub struct Editor {
    file: SourceFile,
    document: DocumentMut,
    is_changed: bool,
}

/// A rule in either of its forms.
#[derive(Clone, Copy)]
enum Written<'a> {
    Table(&'a Table),
    Value(&'a Value),
}

impl<'a> Written<'a> {
    fn get(self, key: &str) -> Option<&'a Value> {
        match self {
            Self::Table(rule) => rule.get(key)?.as_value(),
            Self::Value(rule) => rule.as_inline_table().map_or((key == "version").then_some(rule), |it| it.get(key)),
        }
    }

    fn version(self) -> &'a str {
        self.get("version").and_then(Value::as_str).unwrap_or("*")
    }
}

impl Editor {
    pub(super) fn new(file: SourceFile) -> Result<Self> {
        // Every value then has a type that the methods below expect.
        Allowlist::parse(&file)?;
        let mut document: DocumentMut =
            file.text.parse().map_err(|error: toml_edit::TomlError| file.error_at(0, error.message()))?;
        // The comments of a file that has nothing else would otherwise end up below what is added.
        if document.is_empty() && !file.text.trim().is_empty() {
            document.decor_mut().set_prefix(format!("{}\n", file.text.trim_end()));
            document.set_trailing("");
        }
        Ok(Self { file, document, is_changed: false })
    }

    pub(super) fn text(&self) -> String {
        if !self.is_changed {
            return self.file.text.clone();
        }
        let text = self.document.to_string().replace("\r\n", "\n");
        if self.file.text.contains("\r\n") { text.replace('\n', "\r\n") } else { text }
    }

    /// Adds a rule. One that the name already has, for that version or for any if none is given, gains the new keys.
    pub fn allow(&mut self, spec: &Spec, terms: &SpecTerms) -> Result<()> {
        let (keys, info, mut spec) =
            (terms.keys(spec).map_err(Error::usage)?, spec.package.ecosystem.info(), spec.clone());
        let is_bare = spec.version.is_none() && keys.is_empty();
        if info.any_version != "*" {
            spec.version.get_or_insert_with(|| info.any_version.into());
        }
        // A rule that pins one thing alone, as recorded ones do, does not stand for the package.
        let is_as_wide = |rule: Written<'_>| {
            let is_alone = rule.get("dependencies").and_then(Value::as_bool) == Some(false);
            rule.get("files").is_some() == keys.contains_key("files") && !(is_bare && is_alone)
        };
        self.add_rule(&spec, keys.clone(), &|rule| spec.has_version(rule.version()) && is_as_wide(rule));
        Ok(())
    }

    /// Adds a rule, and changes none but one that differs from it only in the entries of its lists.
    pub fn allow_beside(&mut self, spec: &Spec, keys: InlineTable) {
        let is_like = |rule: Written<'_>| {
            let has =
                |(key, own): (&str, &Value)| rule.get(key).is_some_and(|it| own.is_array() || plain(it) == plain(own));
            spec.has_version(rule.version()) && keys.iter().all(has)
        };
        self.add_rule(spec, keys.clone(), &is_like);
        // URLs are long, so each gets a line. Later ones follow the first.
        let list = self.document.get_mut(spec.package.ecosystem.info().table).and_then(Item::as_array_mut);
        if let Some(list) = list.filter(|list| list.len() == 1 && !list.to_string().contains('\n')) {
            list.iter_mut().for_each(|only| only.decor_mut().set_prefix("\n    "));
            list.set_trailing("\n");
            list.set_trailing_comma(true);
        }
    }

    /// The first of the name's rules that `is_asked` takes gains the keys. With none, the rule is new.
    fn add_rule(&mut self, spec: &Spec, keys: InlineTable, is_asked: &dyn Fn(Written<'_>) -> bool) {
        let info = spec.package.ecosystem.info();
        if info.names_are_urls {
            let is_same = |entry: &str| is_file(entry, spec);
            let written = self.document.get(info.table).and_then(Item::as_array).into_iter().flatten();
            let written = written.filter_map(Value::as_str).filter(|entry| is_same(entry));
            let hashes = &with_other_kinds(spec.version.as_deref().unwrap_or_default(), written);
            self.remove_entries(info.table, |entry| is_same(entry) && !entry.ends_with(hashes));
            self.add_entry(info.table, &format!("{}{hashes}", spec.package.name), is_same);
            return;
        }
        let before = self.document.to_string();
        let table =
            self.document.entry(info.table).or_insert_with(toml_edit::table).as_table_like_mut().expect("it parsed");
        match key_of(table, spec) {
            Some(key) => amend(table.get_mut(&key).expect("it was just found"), spec, keys, is_asked),
            None => drop(table.insert(&spec.package.name, Item::Value(rule(spec, keys)))),
        }
        self.is_changed |= self.document.to_string() != before;
    }

    /// Removes the name's rules, or only that for the spec's version. Says whether there was one.
    pub fn remove(&mut self, spec: &Spec) -> bool {
        let info = spec.package.ecosystem.info();
        if info.names_are_urls {
            let is_shown_as =
                |entry: &str| file_url::parse(entry).is_ok_and(|url| redact::url(&url) == spec.package.name);
            return self.remove_entries(info.table, |entry| is_file(entry, spec) || is_shown_as(entry));
        }
        let Some(table) = self.document.get_mut(info.table).and_then(Item::as_table_like_mut) else {
            return false;
        };
        let mut removed = false;
        for key in keys_of(table, spec) {
            let mut stays = |rule: Written<'_>| {
                let goes = spec.has_version(rule.version());
                removed |= goes;
                !goes
            };
            let is_left = match table.get_mut(&key).expect("it was just found") {
                Item::Value(Value::Array(rules)) => {
                    retain(rules, |rule| stays(Written::Value(rule)));
                    !rules.is_empty()
                }
                Item::ArrayOfTables(rules) => {
                    rules.retain(|rule| stays(Written::Table(rule)));
                    !rules.is_empty()
                }
                Item::Table(rule) => stays(Written::Table(rule)),
                rule => rule.as_value().is_none_or(|rule| stays(Written::Value(rule))),
            };
            if !is_left {
                remove_key(table, &key);
            }
        }
        self.is_changed |= removed;
        removed
    }

    /// Adds a path, given from the working directory, to `lockfiles` or `projects`.
    pub fn add_path(&mut self, key: &str, path: &str) -> Result<()> {
        let entry = self.entry_for(key, path)?;
        let folder = files::parent(&self.file.path).to_owned();
        self.add_entry(key, &entry, |known| is_same_path(&folder, known, &entry));
        Ok(())
    }

    pub fn remove_path(&mut self, key: &str, path: &str) -> bool {
        let (entry, folder) = (self.entry_for(key, path).ok(), files::parent(&self.file.path).to_owned());
        self.remove_entries(key, |known| {
            known == path || entry.as_ref().is_some_and(|entry| is_same_path(&folder, known, entry))
        })
    }

    /// Sets a top-level key, and keeps its comments. Gives what it replaces, if that was something else.
    pub fn set(&mut self, key: &str, mut value: Value) -> Option<String> {
        let Some(known) = self.document.get_mut(key).and_then(Item::as_value_mut) else {
            self.document.insert(key, Item::Value(value));
            self.is_changed = true;
            return None;
        };
        let old = plain(known);
        if old == plain(&value) {
            return None;
        }
        *value.decor_mut() = known.decor().clone();
        *known = value;
        self.is_changed = true;
        Some(old)
    }

    pub fn deny(&mut self, pattern: &Pattern) {
        let entry = pattern.to_string();
        self.add_entry("deny", &entry, |known| known == entry);
    }

    /// Appends an `[[approve]]` table.
    pub fn approve(&mut self, approval: &Approval) {
        let mut table: Table =
            toml_edit::ser::to_document(approval).expect("an approval is a table of text").into_table();
        table.set_position(None);
        table.set_implicit(false);
        match self.document.entry("approve").or_insert(Item::ArrayOfTables(ArrayOfTables::new())) {
            Item::Value(Value::Array(inline)) => push(inline, table.into_inline_table().into()),
            tables => tables.as_array_of_tables_mut().expect("it parsed").push(table),
        }
        self.is_changed = true;
    }

    /// `path` as seen from the allowlist, so that both can move together.
    fn entry_for(&self, key: &str, path: &str) -> Result<String> {
        let bare = if key == "projects" { split_extras(path).0 } else { path };
        let (folder, target) = (files::parent(&self.file.path), Path::new(bare));
        // The last name is kept, since a link there is the user's to point elsewhere later.
        let whole = match target.file_name() {
            Some(name) => files::parent(target).canonicalize().map(|parent| parent.join(name)),
            None => target.canonicalize(),
        };
        let (whole, folder) =
            (whole.at("read", target).map_err(Error::into_usage)?, folder.canonicalize().at("read", folder)?);
        let shared = whole.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
        let up = folder.components().skip(shared).map(|_| Component::ParentDir);
        let relative: PathBuf = up.chain(whole.components().skip(shared)).collect();
        let relative = relative
            .to_str()
            .ok_or_else(|| Error::usage(format!("the path to {bare} is not UTF-8. Rename its folder")))?;
        let relative = if relative.is_empty() { "." } else { relative };
        Ok(format!("{relative}{}", &path[bare.len()..]))
    }

    fn add_entry(&mut self, key: &str, entry: &str, is_same: impl Fn(&str) -> bool) {
        let list = self
            .document
            .entry(key)
            .or_insert_with(|| toml_edit::value(Array::new()))
            .as_array_mut()
            .expect("it parsed");
        if !list.iter().filter_map(Value::as_str).any(is_same) {
            push(list, entry.into());
            self.is_changed = true;
        }
    }

    fn remove_entries(&mut self, key: &str, goes: impl Fn(&str) -> bool) -> bool {
        let Some(list) = self.document.get_mut(key).and_then(Item::as_array_mut) else { return false };
        let before = list.len();
        retain(list, |entry| !entry.as_str().is_some_and(&goes));
        let removed = list.len() < before;
        self.is_changed |= removed;
        removed
    }
}

/// A setting's value on one line, whatever its quotes and comments.
fn plain(value: &Value) -> String {
    match value {
        Value::Array(list) => format!("[{}]", list.iter().map(plain).collect::<Vec<_>>().join(", ")),
        Value::String(text) => format!("{:?}", text.value()),
        other => format!("\"{}\"", other.clone().decorated("", "")),
    }
}

/// A new hash takes the place only of those of its own kind, so that an MD5 never stands in for a SHA-256.
fn with_other_kinds<'a>(new: &str, entries: impl Iterator<Item = &'a str>) -> String {
    let mut all = new.to_owned();
    for (kind, hex) in entries.filter_map(|entry| entry.split_once('#')).flat_map(|(_, old)| stated::pairs(old)) {
        if !new.is_empty() && !stated::pairs(&all).any(|(own, _)| own.eq_ignore_ascii_case(kind)) {
            all += &format!("&{kind}={hex}");
        }
    }
    all
}

fn is_file(entry: &str, spec: &Spec) -> bool {
    file_url::parse(entry).is_ok_and(|url| url == spec.package.name)
}

fn is_same_path(folder: &Path, a: &str, b: &str) -> bool {
    let whole = |entry: &str| {
        let (path, _) = split_extras(entry);
        Some((folder.join(path).canonicalize().ok()?, entry[path.len()..].to_owned()))
    };
    a == b || whole(a).is_some() && whole(a) == whole(b)
}

/// The keys that spell the spec's name.
fn keys_of(table: &dyn TableLike, spec: &Spec) -> Vec<String> {
    let ecosystem = spec.package.ecosystem;
    let name =
        |key: &str| ecosystem.protocol().parse_package(key).map(|(name, _)| Package::new(ecosystem, &name, None));
    table
        .iter()
        .map(|(key, _)| key.to_owned())
        .filter(|key| name(key).is_ok_and(|name| name.same_name(&spec.package)))
        .collect()
}

fn key_of(table: &dyn TableLike, spec: &Spec) -> Option<String> {
    keys_of(table, spec).into_iter().next()
}

fn rule(spec: &Spec, keys: InlineTable) -> Value {
    let version = Value::from(spec.version.as_deref().unwrap_or("*"));
    if keys.is_empty() {
        return version;
    }
    let mut table = InlineTable::from_iter([("version", version)]);
    table.extend(keys);
    table.into()
}

/// Brings a spec into the rules that its name already has, in whichever form they are written.
fn amend(rules: &mut Item, spec: &Spec, mut keys: InlineTable, is_asked: &dyn Fn(Written<'_>) -> bool) {
    let of_table = |rule: &Table| is_asked(Written::Table(rule));
    let first = if rules.is_array() || rules.is_array_of_tables() { rules.get(0) } else { Some(&*rules) };
    let upstream = first.and_then(|first| first.get("upstream")?.as_str()).map(Value::from);
    let known = match rules {
        Item::Table(rule) if of_table(rule) => return merge(rule, keys),
        Item::ArrayOfTables(tables) if tables.iter().any(of_table) => {
            return merge(tables.iter_mut().find(|rule| of_table(rule)).expect("it was just found"), keys);
        }
        Item::Value(Value::Array(list)) => list.iter_mut().find(|rule| is_asked(Written::Value(rule))),
        Item::Value(rule) => Some(rule).filter(|rule| is_asked(Written::Value(rule))),
        _ => None,
    };
    if let Some(known) = known {
        return merge_into_value(known, keys);
    }
    // A name has one upstream.
    keys.extend(upstream.filter(|_| !keys.contains_key("upstream")).map(|upstream| ("upstream", upstream)));
    let as_table = |keys| {
        let mut table = Table::from_iter([("version", spec.version.as_deref().unwrap_or("*"))]);
        merge(&mut table, keys);
        table
    };
    match rules {
        Item::Value(Value::Array(list)) => push(list, rule(spec, keys)),
        Item::Value(only) => {
            let decor = std::mem::take(only.decor_mut());
            *only = Array::from_iter([only.clone(), rule(spec, keys)]).into();
            *only.decor_mut() = decor;
        }
        Item::Table(only) => {
            only.set_dotted(false);
            *rules = Item::ArrayOfTables(ArrayOfTables::from_iter([only.clone(), as_table(keys)]));
        }
        tables => tables.as_array_of_tables_mut().expect("it parsed").push(as_table(keys)),
    }
}

fn merge_into_value(rule: &mut Value, keys: InlineTable) {
    if keys.is_empty() {
        return;
    }
    if let Some(version) = rule.as_str() {
        let decor = rule.decor().clone();
        *rule = InlineTable::from_iter([("version", version)]).into();
        *rule.decor_mut() = decor;
    }
    let table = rule.as_inline_table_mut().expect("it parsed");
    merge(table, keys);
    if !table.to_string().contains('#') {
        table.fmt();
    }
}

/// Extras and features add up; any other key is replaced.
fn merge(rule: &mut dyn TableLike, keys: InlineTable) {
    for (key, value) in keys {
        match (rule.get_mut(&key).and_then(Item::as_array_mut), value) {
            (Some(known), Value::Array(more)) => {
                let new: Vec<_> =
                    more.into_iter().filter(|item| !known.iter().any(|old| old.as_str() == item.as_str())).collect();
                new.into_iter().for_each(|item| push(known, item));
            }
            (_, value) => drop(rule.insert(&key, Item::Value(value))),
        }
    }
}

fn text_of(raw: Option<&toml_edit::RawString>) -> String {
    raw.and_then(toml_edit::RawString::as_str).unwrap_or_default().to_owned()
}

/// Appends to a list, on a line of its own if the last entry has one.
fn push(list: &mut Array, mut value: Value) {
    let indent =
        list.iter().last().and_then(|last| Some(text_of(last.decor().prefix()).rsplit_once('\n')?.1.to_owned()));
    value.decor_mut().clear();
    let Some(indent) = indent else { return list.push(value) };
    // What follows the last entry, such as its comment, stays with it.
    let last = list.iter_mut().last().expect("it has an indent").decor_mut();
    let mut after = text_of(last.suffix());
    last.set_suffix("");
    after += &text_of(Some(list.trailing()));
    let (comment, closing) = after.rsplit_once('\n').unwrap_or(("", ""));
    list.push_formatted(value.decorated(format!("{comment}\n{indent}"), ""));
    list.set_trailing(format!("\n{closing}"));
    list.set_trailing_comma(true);
}

/// Removes entries with the comment on their own line, and keeps every other comment.
fn retain(list: &mut Array, mut stays: impl FnMut(&Value) -> bool) {
    for position in (0..list.len()).rev() {
        if list.get(position).is_some_and(&mut stays) {
            continue;
        }
        let gone = list.remove(position);
        let before = text_of(gone.decor().prefix());
        let after = text_of(gone.decor().suffix())
            + &list.get(position).map_or_else(|| text_of(Some(list.trailing())), |next| text_of(next.decor().prefix()));
        let joined = match (before.rsplit_once('\n'), after.split_once('\n')) {
            (Some((above, _)), Some((_, below))) => format!("{above}\n{below}"),
            (Some(_), None) => before,
            (None, None) if position == 0 => before,
            (None, _) => after,
        };
        match list.get_mut(position) {
            Some(next) => next.decor_mut().set_prefix(joined),
            None => list.set_trailing(joined),
        }
    }
}

/// The comments above a rule may head the rules after it too, so they pass to the next.
fn remove_key(table: &mut dyn TableLike, key: &str) {
    let above = text_of(table.key(key).and_then(|key| key.leaf_decor().prefix()));
    let next = table.iter().skip_while(|(known, _)| *known != key).nth(1).filter(|(_, next)| next.is_value());
    let next = next.map(|(next, _)| next.to_owned());
    table.remove(key);
    if let Some(mut next) = next.and_then(|next| table.key_mut(&next)).filter(|_| above.contains('#')) {
        let own = text_of(next.leaf_decor().prefix());
        next.leaf_decor_mut().set_prefix(format!("{}{own}", above.trim_end_matches([' ', '\t'])));
    }
}
