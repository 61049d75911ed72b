//! `NAME.toml`: what people write.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::Approval;
use super::rules::{CargoRule, OciRule, Platform, PypiRule, Rule, Written};
use crate::audit::record::Targets;
use crate::config::source_file::SourceFile;
use crate::config::units::{Moment, Period};
use crate::digest::stated::Stated;
use crate::ecosystem::{Pattern, cargo, file, oci, pypi};
use crate::error::{Error, Result};

const FORMAT_VERSION: u32 = 1;
/// Room for 200,000 rules. Parsing takes over fifty times a file's size in memory.
const SIZE_LIMIT: usize = 8 << 20;

#[derive(Debug, Clone)]
pub struct Allowlist {
    pub path: PathBuf,
    pub extends: Vec<String>,
    /// As written, relative to the allowlist.
    pub lockfiles: Vec<String>,
    pub projects: Vec<String>,
    pub platforms: Vec<Platform>,
    pub python: pypi::Specifiers,
    pub sdists: Sdists,
    pub resolve: Resolve,
    pub min_age: Option<Period>,
    pub as_of: Option<Timestamp>,
    pub scripts: Scripts,
    pub deny: Vec<Pattern>,
    pub tripwires: Vec<Pattern>,
    /// Each rule's name is a normalised URL, and its terms the digest of a `#sha256=` fragment.
    pub files: Vec<Rule<Stated>>,
    pub pypi: Vec<Rule<PypiRule>>,
    pub cargo: Vec<Rule<CargoRule>>,
    pub oci: Vec<Rule<OciRule>>,
    /// Its own, and then those that the folder's shared list gives it.
    pub approvals: Vec<Approval>,
    own_approvals: usize,
    pub sharing: Sharing,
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

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Document {
    version: Option<u32>,
    extends: Vec<String>,
    lockfiles: Vec<String>,
    projects: Vec<String>,
    platforms: Option<Written<Platform>>,
    python: Option<pypi::Specifiers>,
    sdists: Sdists,
    resolve: Resolve,
    min_age: Option<Period>,
    as_of: Option<Moment>,
    scripts: Scripts,
    deny: Vec<Spanned<String>>,
    tripwires: Vec<Spanned<String>>,
    files: Vec<Spanned<String>>,
    pypi: BTreeMap<Spanned<String>, Written<PypiRule>>,
    cargo: BTreeMap<Spanned<String>, Written<CargoRule>>,
    oci: BTreeMap<Spanned<String>, Written<OciRule>>,
    approve: Vec<Spanned<Approval>>,
    shared_approvals: Sharing,
}

impl Allowlist {
    pub fn parse(file: &SourceFile) -> Result<Self> {
        if file.text.len() > SIZE_LIMIT {
            let (path, limit) = (file.path.display(), SIZE_LIMIT >> 20);
            return Err(Error::usage(format!("{path} is over the limit of {limit} MiB. Split it, and use `extends`")));
        }
        let document: Document = file.parse()?;
        if let Some(version) = document.version.filter(|version| *version != FORMAT_VERSION) {
            return Err(file.error_at_key(
                &["version"],
                format!("this door reads allowlists of version {FORMAT_VERSION}, not {version}. Upgrade door"),
            ));
        }
        for approval in &document.approve {
            approval.get_ref().check().map_err(|why| file.error_at(approval.span().start, why))?;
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
            platforms: document.platforms.map_or_else(|| vec![Platform::default()], |written| written.0),
            python: document.python.unwrap_or_else(|| ">=3.10,<3.15".parse().expect("the default is valid")),
            sdists: document.sdists,
            resolve: document.resolve,
            min_age: document.min_age,
            as_of: document.as_of.map(|moment| moment.0),
            scripts: document.scripts,
            deny: patterns(&document.deny)?,
            tripwires: patterns(&document.tripwires)?,
            files: file_rules(file, &document.files)?,
            pypi: rules(file, document.pypi, pypi::parse_name)?,
            cargo: rules(file, document.cargo, cargo::parse_name)?,
            oci: rules(file, document.oci, oci::parse_name)?,
            own_approvals: document.approve.len(),
            approvals: document.approve.into_iter().map(Spanned::into_inner).collect(),
            sharing: document.shared_approvals,
        })
    }

    pub fn own_approvals(&self) -> &[Approval] {
        &self.approvals[..self.own_approvals]
    }

    pub fn shared_approvals(&self) -> &[Approval] {
        &self.approvals[self.own_approvals..]
    }

    pub(super) fn take_shared(&mut self, shared: &[Approval]) {
        self.approvals.truncate(self.own_approvals);
        self.approvals.extend_from_slice(shared);
    }

    pub fn targets(&self) -> Targets {
        Targets { python: self.python.to_string(), platforms: self.platforms.iter().map(Platform::to_string).collect() }
    }

    /// `FILE:LINE` of a rule, for messages.
    pub fn place<T>(&self, rule: &Rule<T>) -> String {
        format!("{}:{}", self.path.display(), rule.line)
    }
}

/// One rule for each entry of each value, in the file's order.
fn rules<T>(
    file: &SourceFile,
    table: BTreeMap<Spanned<String>, Written<T>>,
    parse_name: fn(&str) -> Result<String, String>,
) -> Result<Vec<Rule<T>>> {
    let mut entries: Vec<_> = table.into_iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    let (mut rules, mut line_of) = (Vec::new(), line_counter(file));
    for (key, written) in entries {
        let start = key.span().start;
        let line = line_of(start);
        let name = parse_name(key.get_ref()).map_err(|why| file.error_at(start, why))?;
        rules.extend(written.0.into_iter().map(|terms| Rule { name: name.clone(), line, terms }));
    }
    Ok(rules)
}

fn file_rules(source: &SourceFile, urls: &[Spanned<String>]) -> Result<Vec<Rule<Stated>>> {
    let mut line_of = line_counter(source);
    let rule = |url: &Spanned<String>| {
        let wrong = |why| source.error_at(url.span().start, why);
        Ok(Rule {
            name: file::parse_url(url.get_ref()).map_err(wrong)?,
            line: line_of(url.span().start),
            terms: Stated::in_url(url.get_ref()).map_err(wrong)?,
        })
    };
    urls.iter().map(rule).collect()
}

/// Gives the line of each offset in a rising series, and reads the text only once for them all.
fn line_counter(file: &SourceFile) -> impl FnMut(usize) -> usize {
    let (mut line, mut counted) = (1, 0);
    move |offset| {
        line += file.text[std::mem::replace(&mut counted, offset)..offset].matches('\n').count();
        line
    }
}
