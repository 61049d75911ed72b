//! What each sandbox fetched and was refused.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::tally::{Counts, refused_subject};
use crate::audit::record::{PassTerms, Request};
use crate::audit::{Decision, Reason};
use crate::digest::Digest;
use crate::ecosystem::Route;
use crate::review::describe::{delivered_package, labels};
use crate::text::{CLIENT_TEXT_LIMIT, clip};

/// Past this many, only sandboxes with an alert are taken in.
const SANDBOX_LIMIT: usize = 10_000;
const FILE_LIMIT: usize = 20_000;
/// Pairs of a sandbox and a file.
const FETCH_LIMIT: usize = 1_000_000;
/// Distinct refusals, for one sandbox and for all.
const REFUSALS_EACH: usize = 20;
const REFUSAL_LIMIT: usize = 20_000;

#[derive(Default)]
pub struct Sandboxes {
    by_name: HashMap<String, Box<Activity>>,
    pub files: Vec<Fetched>,
    file_index: HashMap<Digest, u32>,
    fetch_count: usize,
    refusal_count: usize,
    /// Whether some sandbox, or some file, was left out.
    pub overflowed: bool,
    pub files_overflowed: bool,
}

#[derive(Default)]
pub struct Activity {
    pub requests: Counts,
    pub alerts: u64,
    pub span: Option<(Timestamp, Timestamp)>,
    /// Of its latest pass.
    pub list: String,
    pub labels: String,
    /// Places in [`Sandboxes::files`].
    pub fetched: BTreeSet<u32>,
    /// Whether `fetched` lacks some.
    pub fetched_more: bool,
    pub refusals: Vec<(String, Reason, u64)>,
}

pub struct Fetched {
    pub package: String,
    pub part: String,
    pub sha256: Digest,
    pub size: u64,
    pub requests: u64,
}

impl Sandboxes {
    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// Those that most need a look come first.
    pub fn ranked(&self) -> Vec<(&str, &Activity)> {
        let mut all: Vec<_> = self.by_name.iter().map(|(name, activity)| (name.as_str(), &**activity)).collect();
        all.sort_by_key(|(name, Activity { alerts, requests, .. })| {
            (Reverse((alerts, requests.refused + requests.failed, requests.allowed)), *name)
        });
        all
    }

    pub fn open(&mut self, name: &str, terms: &PassTerms) {
        self.admit(name);
        if let Some(activity) = self.by_name.get_mut(name) {
            (activity.list, activity.labels) = (short(&terms.list), short(&labels(terms)));
        }
    }

    pub fn alert(&mut self, name: Option<&str>) {
        name.into_iter().for_each(|name| self.by_name.entry(name.to_owned()).or_default().alerts += 1);
    }

    pub fn alert_if_known(&mut self, name: Option<&str>) {
        name.and_then(|name| self.by_name.get_mut(name)).into_iter().for_each(|activity| activity.alerts += 1);
    }

    pub fn add(&mut self, time: Timestamp, request: &Request) {
        self.admit(&request.sandbox);
        let file = delivered_package(request).then(|| self.place_of(request));
        let Some(activity) = self.by_name.get_mut(&request.sandbox) else { return };
        activity.requests.add(request);
        activity.span = Some(activity.span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
        match file {
            Some(Some(file)) if self.fetch_count < FETCH_LIMIT || activity.fetched.contains(&file) => {
                self.fetch_count += usize::from(activity.fetched.insert(file));
            }
            Some(_) => activity.fetched_more = true,
            None if request.decision != Decision::Allow => {
                self.refusal_count += usize::from(activity.refuse(request, self.refusal_count < REFUSAL_LIMIT));
            }
            None => {}
        }
    }

    fn admit(&mut self, name: &str) {
        if self.by_name.contains_key(name) {
            return;
        }
        if self.by_name.len() < SANDBOX_LIMIT {
            self.by_name.insert(name.to_owned(), Box::default());
        } else {
            self.overflowed = true;
        }
    }

    fn place_of(&mut self, request: &Request) -> Option<u32> {
        let sha256 = request.sha256?;
        if self.files.len() < FILE_LIMIT && !self.file_index.contains_key(&sha256) {
            let part = match &request.route {
                Some(Route::PypiFile { filename }) => filename,
                Some(Route::OciManifest { .. }) => "manifest",
                Some(Route::OciBlob { .. }) => "layer or configuration",
                _ => "",
            };
            let (package, size) = (short(request.package.as_ref()?), request.size?);
            self.file_index.insert(sha256, self.files.len() as u32);
            self.files.push(Fetched { package, part: short(part), sha256, size, requests: 0 });
        }
        let place = self.file_index.get(&sha256).copied();
        self.files_overflowed |= place.is_none();
        place.inspect(|place| self.files[*place as usize].requests += 1)
    }
}

impl Activity {
    /// Returns whether a row was added.
    fn refuse(&mut self, request: &Request, has_room: bool) -> bool {
        let subject = refused_subject(request);
        let known = self.refusals.iter_mut().find(|(what, reason, _)| *what == subject && *reason == request.reason);
        let is_new = known.map(|(.., count)| *count += 1).is_none() && has_room && self.refusals.len() < REFUSALS_EACH;
        self.refusals.extend(is_new.then_some((subject, request.reason, 1)));
        is_new
    }
}

fn short(text: &str) -> String {
    clip(text, CLIENT_TEXT_LIMIT).to_owned()
}
