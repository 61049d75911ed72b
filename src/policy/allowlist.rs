//! `NAME.toml`: what people write.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::Approval;
use crate::audit::record::Targets;
use crate::config::units::{Moment, Period};
use crate::error::{Error, Result};
use crate::model::{Ecosystem, Pattern, Platform, Rule, RuleTable, Rules, Specifiers, Terms, Written};
use crate::source_file::SourceFile;

const FORMAT_VERSION: u32 = 1;
/// Room for 200,000 rules. Parsing takes over fifty times a file's size in memory.
const SIZE_LIMIT: usize = 8 << 20;
/// A rule, which as an item of a list has only four bytes, takes as much memory as so many clauses.
const ITEM_CLAUSES: usize = 2;
/// Each is solved for, with each Python.
const PLATFORM_LIMIT: usize = 256;

#[derive(Debug, Clone)]
pub struct Allowlist {
    pub path: PathBuf,
    pub extends: Vec<String>,
    /// As written, relative to the allowlist.
    pub lockfiles: Vec<String>,
    pub projects: Vec<String>,
    pub bases: Vec<String>,
    pub platforms: Vec<Platform>,
    pub python: Specifiers,
    /// conda's, the preferred one first.
    #[cfg_attr(not(feature = "conda"), allow(dead_code, reason = "every build reads the same lists"))]
    pub channels: Vec<String>,
    #[cfg_attr(not(feature = "conda"), allow(dead_code, reason = "every build reads the same lists"))]
    pub virtual_packages: BTreeMap<String, String>,
    pub sdists: Sdists,
    pub resolve: Resolve,
    pub min_age: Option<Period>,
    pub as_of: Option<Timestamp>,
    pub scripts: Scripts,
    pub deny: Vec<Pattern>,
    pub tripwires: Vec<Pattern>,
    rules: BTreeMap<Ecosystem, Arc<dyn Rules>>,
    approvals: Vec<Approval>,
    /// Those that the folder's shared list gives it. Every list has the same.
    shared: Arc<[Approval]>,
    pub sharing: Sharing,
    /// Of all its ranges of versions.
    pub(super) clauses: usize,
}

/// `shared_approvals`
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sharing {
    #[default]
    Take,
    Ignore,
    /// Only for the list [`Lists::SHARED`](super::Lists::SHARED).
    Give,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sdists {
    /// Only where no wheel fits.
    #[default]
    Needed,
    Always,
    Never,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Resolve {
    #[default]
    Together,
    Each,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scripts {
    #[default]
    Block,
    Allow,
}

/// The keys of [`Document`]. Every other is an ecosystem's table.
const SETTINGS: [&str; 18] = [
    "version",
    "extends",
    "lockfiles",
    "projects",
    "bases",
    "platforms",
    "python",
    "channels",
    "virtual_packages",
    "sdists",
    "resolve",
    "min_age",
    "as_of",
    "scripts",
    "deny",
    "tripwires",
    "approve",
    "shared_approvals",
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Document {
    version: Option<u32>,
    extends: Vec<String>,
    lockfiles: Vec<String>,
    projects: Vec<String>,
    bases: Vec<String>,
    platforms: Option<Written<Platform>>,
    python: Option<Specifiers>,
    channels: Vec<String>,
    virtual_packages: BTreeMap<String, String>,
    sdists: Sdists,
    resolve: Resolve,
    min_age: Option<Period>,
    as_of: Option<Moment>,
    scripts: Scripts,
    deny: Vec<Spanned<String>>,
    tripwires: Vec<Spanned<String>>,
    approve: Vec<Spanned<Approval>>,
    shared_approvals: Sharing,
}

impl Allowlist {
    pub fn parse(file: &SourceFile) -> Result<Self> {
        if file.text.len() > SIZE_LIMIT {
            let (path, limit) = (file.path.display(), SIZE_LIMIT >> 20);
            return Err(Error::usage(format!("{path} is over the limit of {limit} MiB. Split it, and use `extends`")));
        }
        let (document, tables) = split(file)?;
        let names = tables.iter().filter_map(|(_, table)| Some(table.value.get_ref().as_table()?.len())).sum::<usize>();
        let clauses = file.count_clauses(ITEM_CLAUSES * names, ITEM_CLAUSES)?;
        if let Some(version) = document.version.filter(|version| *version != FORMAT_VERSION) {
            return Err(file.error_at_key(
                &["version"],
                format!("this door reads allowlists of version {FORMAT_VERSION}, not {version}. Upgrade door"),
            ));
        }
        if document.platforms.as_ref().is_some_and(|written| written.0.len() > PLATFORM_LIMIT) {
            let why = format!("this is over the limit of {PLATFORM_LIMIT} platforms. Name each once, or write \"all\"");
            return Err(file.error_at_key(&["platforms"], why));
        }
        for approval in &document.approve {
            approval.get_ref().check().map_err(|why| file.error_at(approval.span().start, why))?;
        }
        let mut rules = BTreeMap::new();
        for (ecosystem, table) in tables {
            rules.insert(ecosystem, ecosystem.protocol().read_rules(table)?.into());
        }
        let patterns = |written: &[Spanned<String>]| -> Result<Vec<Pattern>> {
            written
                .iter()
                .map(|text| text.get_ref().parse().map_err(|why| file.error_at(text.span().start, why)))
                .collect()
        };
        Ok(Self {
            path: file.path.clone(),
            extends: document.extends,
            lockfiles: document.lockfiles,
            projects: document.projects,
            bases: document.bases,
            platforms: document.platforms.map_or_else(|| vec![Platform::default()], |written| written.0),
            python: document.python.unwrap_or_else(|| ">=3.10,<3.15".parse().expect("the default is valid")),
            channels: document.channels,
            virtual_packages: document.virtual_packages,
            sdists: document.sdists,
            resolve: document.resolve,
            min_age: document.min_age,
            as_of: document.as_of.map(|moment| moment.0),
            scripts: document.scripts,
            deny: patterns(&document.deny)?,
            tripwires: patterns(&document.tripwires)?,
            rules,
            shared: Arc::default(),
            approvals: document.approve.into_iter().map(Spanned::into_inner).collect(),
            sharing: document.shared_approvals,
            clauses,
        })
    }

    /// One ecosystem's rules, with all that it knows of them.
    pub fn rules<T: Terms>(&self) -> &[Rule<T>] {
        let typed = self.rules.values().find_map(|rules| (&**rules as &dyn Any).downcast_ref::<Vec<Rule<T>>>());
        typed.map_or(&[], Vec::as_slice)
    }

    pub fn rules_of(&self, ecosystem: Ecosystem) -> impl Iterator<Item = &Rule> {
        self.rules.get(&ecosystem).into_iter().flat_map(|rules| rules.each())
    }

    pub fn all_rules(&self) -> impl Iterator<Item = (Ecosystem, &Rule)> {
        self.rules.iter().flat_map(|(ecosystem, rules)| rules.each().map(|rule| (*ecosystem, rule)))
    }

    pub fn own_approvals(&self) -> &[Approval] {
        &self.approvals
    }

    pub fn shared_approvals(&self) -> &[Approval] {
        &self.shared
    }

    pub(super) fn take_shared(&mut self, shared: Arc<[Approval]>) {
        self.shared = shared;
    }

    pub fn targets(&self) -> Targets {
        Targets { python: self.python.to_string(), platforms: self.platforms.iter().map(Platform::to_string).collect() }
    }

    /// `FILE:LINE` of a rule, for messages.
    pub fn place<T: ?Sized>(&self, rule: &Rule<T>) -> String {
        format!("{}:{}", self.path.display(), rule.line)
    }
}

fn split(file: &SourceFile) -> Result<(Document, Vec<(Ecosystem, RuleTable<'_>)>)> {
    let mut settings = file.parse_table()?;
    let take = |ecosystem: Ecosystem| {
        Some((ecosystem, RuleTable { file, value: settings.get_mut().remove(ecosystem.info().table)? }))
    };
    let tables = Ecosystem::all().filter_map(take).collect();
    if let Some(key) = settings.get_ref().keys().find(|key| !SETTINGS.contains(&key.get_ref().as_ref())) {
        let valid = SETTINGS.into_iter().chain(Ecosystem::all().map(|ecosystem| ecosystem.info().table));
        return Err(file.unknown_key(key, &Vec::from_iter(valid)));
    }
    let document = Document::deserialize(toml::de::Deserializer::from(settings));
    Ok((document.map_err(|error| file.explain(&error))?, tables))
}
