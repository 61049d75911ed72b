//! Which records a search wants.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use memchr::memmem::Finder;

use crate::audit::record::{Alert, Fetch, Request, Sandbox};
use crate::audit::{Decision, Event, Reason, Record};
use crate::digest::Digest;
use crate::model::{Package, Pattern};
use crate::review::describe::event_name;

/// A record must meet every field that is given, by any one of its values; but it must have all the labels.
#[derive(Default)]
pub struct Filter {
    pub sandboxes: Vec<String>,
    pub labels: Vec<(String, String)>,
    pub packages: Vec<Pattern>,
    pub digests: Vec<Digest>,
    pub decisions: Vec<Decision>,
    pub reasons: Vec<Reason>,
    pub events: Vec<String>,
    pub since: Option<Timestamp>,
    /// Exclusive.
    pub until: Option<Timestamp>,
}

/// Passes over most lines that cannot match, without parsing them.
pub struct Sieve {
    /// A line needs one text from each group.
    groups: Vec<Vec<Finder<'static>>>,
    escape: Finder<'static>,
    /// Set where labels are asked for, since these records hold them.
    terms: Option<Finder<'static>>,
    /// Set where packages are asked for.
    package: Option<Finder<'static>>,
}

/// The passes that have the labels asked for, as far as the log has been read.
#[derive(Default)]
pub struct Labelled {
    passes: HashSet<String>,
    /// For the records that name no pass: each name of theirs, and when its last expires.
    names: HashMap<String, Timestamp>,
}

impl Filter {
    /// Everything but labels, which depend on earlier records. `known` saves parsing a package twice.
    pub fn matches(&self, record: &Record, known: &mut HashMap<String, bool>) -> bool {
        let event = &record.event;
        let (package, digests, request) = match event {
            Event::Request(request) => (request.package.as_ref(), [request.sha256, None], Some(request)),
            Event::Fetch(Fetch { package, sha256, expected, .. }) => (Some(package), [Some(*sha256), *expected], None),
            _ => (None, [None; 2], None),
        };
        self.since.is_none_or(|since| since <= record.time)
            && self.until.is_none_or(|until| record.time < until)
            && any(&self.events, |name| name == event_name(event))
            && any(&self.sandboxes, |name| event.sandbox() == Some(name))
            && any(&self.digests, |digest| digests.contains(&Some(*digest)))
            && any(&self.decisions, |decision| request.is_some_and(|request| request.decision == *decision))
            && any(&self.reasons, |reason| request.is_some_and(|request| request.reason == *reason))
            && (self.packages.is_empty() || package.is_some_and(|package| self.wants_package(package, known)))
    }

    pub fn wants_package(&self, package: &str, known: &mut HashMap<String, bool>) -> bool {
        if let Some(wanted) = known.get(package) {
            return *wanted;
        }
        let parsed = package.parse::<Package>();
        let wanted = parsed.is_ok_and(|package| self.packages.iter().any(|pattern| pattern.matches(&package)));
        known.insert(package.to_owned(), wanted);
        wanted
    }
}

fn any<T>(wanted: &[T], holds: impl FnMut(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(holds)
}

impl Sieve {
    pub fn of(filter: &Filter) -> Self {
        fn quoted<T: serde::Serialize>(values: &[T]) -> Vec<Finder<'static>> {
            let json = |value| serde_json::to_vec(value).expect("text is valid JSON");
            values.iter().map(|value| Finder::new(&json(value)).into_owned()).collect()
        }
        let Filter { sandboxes, digests, decisions, reasons, events, .. } = filter;
        let groups = [quoted(sandboxes), quoted(digests), quoted(decisions), quoted(reasons), quoted(events)];
        Self {
            groups: groups.into_iter().filter(|group| !group.is_empty()).collect(),
            escape: Finder::new(b"\\"),
            terms: (!filter.labels.is_empty()).then(|| Finder::new(b"\"labels\"")),
            package: (!filter.packages.is_empty()).then(|| Finder::new(b"\"package\"")),
        }
    }

    /// Lines with escapes could spell anything, and damaged lines must be reported, so both pass.
    pub fn passes(&self, line: &[u8], mut wants_package: impl FnMut(&str) -> bool) -> bool {
        let has = |text: &Finder<'_>| text.find(line).is_some();
        let may_want = |key: &Finder<'_>| {
            key.find_iter(line).any(|at| text_value(&line[at + key.needle().len()..]).is_none_or(&mut wants_package))
        };
        (self.groups.iter().all(|group| group.iter().any(has)) && self.package.as_ref().is_none_or(may_want))
            || has(&self.escape)
            || self.terms.iter().any(has)
            || !(line.starts_with(b"{\"seq\":") && line.ends_with(b"}"))
    }
}

/// The string that follows a key, if it is written as the door writes one.
fn text_value(after_key: &[u8]) -> Option<&str> {
    let value = after_key.strip_prefix(b":\"")?;
    str::from_utf8(&value[..memchr::memchr(b'"', value)?]).ok()
}

impl Labelled {
    /// Must see every record that gives a pass's terms, in order.
    pub fn admits(&mut self, Record { event, time, .. }: &Record, labels: &[(String, String)]) -> bool {
        match event {
            Event::Sandbox(Sandbox { sandbox: Some(name), terms: Some(terms), .. }) => {
                let has_all = labels.iter().all(|(key, value)| terms.labels.get(key) == Some(value));
                if has_all {
                    self.passes.insert(terms.pass.clone());
                    let last = self.names.entry(name.clone()).or_insert(terms.expires);
                    *last = terms.expires.max(*last);
                } else {
                    self.passes.remove(&terms.pass);
                }
                has_all
            }
            Event::Request(Request { pass, .. }) => pass.as_ref().is_some_and(|pass| self.passes.contains(pass)),
            Event::Aborted { pass: Some(pass), .. } | Event::Alert(Alert { pass: Some(pass), .. }) => {
                self.passes.contains(pass)
            }
            Event::Sandbox(Sandbox { only: Some(only), .. }) => self.passes.contains(&only.pass),
            other => other.sandbox().and_then(|name| self.names.get(name)).is_some_and(|last| time <= last),
        }
    }
}
