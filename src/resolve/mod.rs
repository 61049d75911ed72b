//! What an ecosystem implements to be locked and reviewed, and what it is given for that.

mod budget;
mod item;
mod job;
#[cfg(feature = "record")]
pub mod learn;
pub mod lockfile;
mod pasted;
mod request;
mod session;
pub mod yaml;

use std::any::Any;
use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, LocalBoxFuture};
use serde::Serialize;
use toml_edit::{InlineTable, Value};
use url::Url;

pub use self::budget::{Budget, Share, json_weight};
pub use self::item::Item;
pub use self::job::{Job, Options, PINS, TARGETS, changed_hash};
use self::lockfile::{Fit, Reading, Sample};
pub use self::request::{Claims, Dates, Request, fault_at_key, locate, require_upstream, upstream_at};
pub use self::session::{Memo, Session, broke, solve, wait};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::inspect::{Code, Contents, Subject};
use crate::model::{DEFAULT_UPSTREAM, Package, Pin, Row, Spec};
use crate::policy::{Allowlist, List, Lock, Snapshot, Wanted};
use crate::upstream::{FillError, Upstreams};

/// Turns rules into pins, and pins into files.
pub trait Resolver: Reviewer {
    /// An empty holder for a list's lockfiles, if the ecosystem reads any.
    fn inputs(&self, _allowlist: &Allowlist) -> Option<Box<dyn Inputs>> {
        None
    }

    /// All that its pins depend on. `is_recorded` says whether the lock was made from an [`Asked`], for an ecosystem
    /// that an earlier release read less of.
    fn asked(&self, request: &Request, lock: &Lock, is_recorded: &dyn Fn(&Asked) -> bool) -> Asked;

    /// All its pins, with their files in the store. Findings that it leaves out are added afterwards.
    fn resolve<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Pin>>>;

    /// The files that [`resolve`](Self::resolve) would pin, without downloading them.
    fn preview<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Item>>>;

    /// What is doubtful about its pins beside those of other ecosystems.
    fn warnings(&self, _request: &Request, _lock: &Lock) -> Vec<String> {
        Vec::new()
    }

    /// Brings a file that the store lacks. For a derived part, the store has its artifact.
    fn download<'a>(&self, upstreams: &'a Upstreams, wanted: &'a Wanted) -> BoxFuture<'a, Result<(), FillError>>;

    /// Brings another release of a pin's name, which has left the lock and is known only by its digest.
    fn download_earlier<'a>(
        &self,
        _upstreams: &'a Upstreams,
        _pin: &'a Pin,
        _file: Digest,
    ) -> BoxFuture<'a, Result<()>> {
        async { Ok(()) }.boxed()
    }

    /// Some links to an upstream's files, whose hosts the proxy port must answer to.
    fn sample_links<'a>(&self, _upstreams: &'a Upstreams, _key: &'a str) -> BoxFuture<'a, Result<Vec<Url>>> {
        async { Ok(Vec::new()) }.boxed()
    }
}

/// Finds and shows install-time code, and says what operators and auditors need to know of a pin.
pub trait Reviewer: Sync {
    /// What a row's own file is inspected as. With none, it is one more part.
    fn subject(&self, row: Row<'_>) -> Option<Subject>;

    /// Runs in the confined child, for any subject that this ecosystem makes. Whatever is wrong is a finding.
    fn inspect(&self, subject: &Subject, file: &File) -> Contents;

    /// Whether such a file, whose first field is its name, is also to be inspected as a plain one.
    fn may_be_anything(&self, _subject: &Subject) -> bool {
        false
    }

    /// Whether such a file may also hold a ZIP that [`inspect`](Self::inspect) passes over, and pip would unpack.
    fn may_hide_a_zip(&self, _subject: &Subject) -> bool {
        false
    }

    /// Asks for the code that an approval of the row would let run, from its file or that of another release.
    fn code_subject(&self, row: Row<'_>) -> Option<Subject>;

    /// Adds to that code what clients take from the row's index page, and not from its file.
    fn add_listed_code(&self, _row: Row<'_>, _code: &mut Code) {}

    /// For a row with no such subject: the code that is in its parts.
    fn code_in_parts<'a>(&self, _row: Row<'a>, _open: Opener<'a>) -> LocalBoxFuture<'a, Result<Code>> {
        async { Ok(Code::default()) }.boxed_local()
    }

    /// What has become of a row at its upstream, if anything.
    fn look_up<'a>(&self, upstreams: &'a Upstreams, row: Row<'a>) -> BoxFuture<'a, Result<Option<(State, String)>>>;

    /// All that advisories may call a row.
    fn releases(&self, row: Row<'_>) -> Vec<Package> {
        vec![row.package().clone()]
    }

    /// Whether an advisory for its release, in this one of OSV's ecosystems, is about a row.
    fn is_meant_by(&self, _row: Row<'_>, _osv_ecosystem: &str) -> bool {
        true
    }

    /// A version as it is compared with an advisory's.
    fn advisory_version(&self, version: &str) -> String {
        version.to_owned()
    }

    /// The pins that no client on the list's platforms downloads.
    fn unneeded(&self, _family: &[Arc<List>], _snapshot: &Snapshot) -> HashSet<Package> {
        HashSet::new()
    }

    /// A rule for just this row's pin, without its dependencies, for an exported allowlist.
    fn exact_rule(&self, Row { pin, .. }: Row<'_>) -> Value {
        let mut rule = InlineTable::from_iter([("version", Spec::exactly(&pin.package).version.unwrap_or_default())]);
        rule.insert("dependencies", false.into());
        if let Some(upstream) = pin.upstream.as_ref().filter(|upstream| *upstream != DEFAULT_UPSTREAM) {
            rule.insert("upstream", upstream.into());
        }
        rule.insert("sha256", Value::from_iter(pin.rows().map(|row| row.sha256().to_string())));
        rule.into()
    }

    /// The pins that a client needed although it downloaded only `used`, from the index pages that it read.
    fn only_resolved<'a>(&self, _pages: &[(&[u8], &'a Snapshot)], _used: &[&Package]) -> Vec<(&'a Pin, &'a Snapshot)> {
        Vec::new()
    }
}

/// What one ecosystem reads from a list's lockfiles and projects.
pub trait Inputs: Any + Send + Sync {
    fn fit(&self, sample: &Sample) -> Fit;

    /// Reads a file that fits it best. `entry` is how the allowlist spells it.
    fn read(&mut self, entry: &str, sample: Sample, reading: Reading) -> Result<()>;

    /// What the file that it has just read has for another ecosystem, as a requirements file with the same lines.
    fn handed_on(&mut self) -> Option<String> {
        None
    }

    /// Reads an entry of `bases`, of the list or of one that it extends.
    fn read_base(&mut self, _entry: &str, _path: &Path) -> Result<()> {
        Ok(())
    }

    /// Once all the list's lockfiles have been read.
    fn finish(&mut self, _allowlist: &Allowlist) -> Result<()> {
        Ok(())
    }

    fn readings(&self) -> Vec<&Reading>;

    /// How many packages and requirements it holds.
    fn entry_count(&self) -> usize;

    /// Beyond those of its readings.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Opens a pinned file, and fetches it first if the store lacks it.
pub type Opener<'a> = &'a dyn Fn(Wanted) -> LocalBoxFuture<'a, Result<File>>;

/// What a lock's digest for one ecosystem is taken from. With no lines, it has none.
pub struct Asked {
    /// One for each rule and each entry of an input.
    pub lines: BTreeSet<String>,
    pub settings: serde_json::Value,
}

/// What has become of a pin at its upstream.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Quarantined,
    /// As that, of this version alone.
    #[serde(rename = "quarantined")]
    VersionQuarantined,
    /// The same file name or version now has other bytes.
    Changed,
    Vanished,
    Yanked,
    /// A tag names another image.
    Moved,
}

/// For [`Reviewer::advisory_version`], where versions are semantic. Advisories may write a `v` and leave out the minor or
/// the patch number, and build metadata makes no difference.
pub fn whole_semver(text: &str) -> String {
    let version = text.trim().trim_start_matches(['=', 'v']).split('+').next().unwrap_or_default();
    let (numbers, rest) = version.split_at(version.find('-').unwrap_or(version.len()));
    format!("{numbers}{}{rest}", ".0".repeat(2usize.saturating_sub(numbers.matches('.').count())))
}

impl Asked {
    pub fn line(value: &impl Serialize) -> String {
        serde_json::to_string(value).expect("these have only text keys")
    }
}

/// A sign-in form or an error with status 200 must not pass for the news that a release has vanished.
pub fn not_a_listing(package: &Package) -> Error {
    Error::failed(format!(
        "{package}: its upstream answered with a page that lists nothing, such as a sign-in form. Check its URL and credentials"
    ))
}
