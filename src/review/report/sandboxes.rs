//! What each sandbox fetched and was refused.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};

use jiff::Timestamp;

use super::counts::{Counts, Refused, Seen};
use super::markup::TEXT_SHOWN;
use crate::audit::record::{PassTerms, Request};
use crate::audit::{Decision, Event};
use crate::digest::Digest;
use crate::model::Role;
use crate::review::describe::{Extent, delivered_package, describe, file_name, labels};
use crate::review::remarks::{limits, of_order};
use crate::text::{CLIENT_TEXT_LIMIT, clip};

/// A letter more than is shown, so that the page can mark the cut.
const NOTE_LIMIT: usize = TEXT_SHOWN + 4;
/// Past this many, only sandboxes with an alert are taken in.
const SANDBOX_LIMIT: usize = 10_000;
const FILE_LIMIT: usize = 20_000;
/// Pairs of a sandbox and a file.
const FETCH_LIMIT: usize = 1_000_000;
/// Pairs of a sandbox and a file with install-time code.
const CODE_LIMIT: usize = 20_000;
/// Distinct refusals, for one sandbox and for all.
const REFUSALS_EACH: usize = 20;
const REFUSAL_LIMIT: usize = 20_000;

/// Of each other kind of row on a card.
const ROWS_EACH: usize = 10;

#[derive(Default)]
pub struct Sandboxes {
    by_name: HashMap<String, Box<Activity>>,
    pub files: Vec<Fetched>,
    /// By digest and a keyed hash of all else in a row, so that no record is shown under another's words.
    file_index: HashMap<(Digest, u64), u32>,
    hasher: RandomState,
    fetch_count: usize,
    refusal_count: usize,
    code_count: usize,
    /// Whether some sandbox, or some file, was left out.
    pub overflowed: bool,
    pub files_overflowed: bool,
}

#[derive(Default)]
pub struct Activity {
    pub requests: Counts,
    pub alerts: u64,
    pub span: Option<(Timestamp, Timestamp)>,
    /// Of its latest pass that is signed, if any is.
    pub list: String,
    pub labels: String,
    /// Places in [`Sandboxes::files`].
    pub fetched: BTreeSet<u32>,
    /// Whether `fetched` lacks some.
    pub fetched_more: bool,
    pub refusals: Vec<(Refused, u64)>,
    pub notes: Vec<CardNote>,
    /// The snapshots that decided its requests.
    pub policies: Vec<Digest>,
    /// Places in the table of install-time code that was served.
    pub code: BTreeSet<u32>,
    /// Places in [`Sandboxes::files`], each with the bytes that were sent before its download ended.
    pub aborted: Vec<(u32, u64)>,
    /// Whether `notes`, `policies`, `code` or `aborted` lacks some.
    pub has_more: bool,
    pub unsigned_requests: u64,
}

/// A pass's terms, or its revocation.
pub struct CardNote {
    pub seen: Seen,
    pub text: String,
}

pub struct Fetched {
    pub package: String,
    pub part: String,
    pub sha256: Digest,
    pub size: u64,
    pub extent: Extent,
    pub signed: bool,
    /// Those whose responses went to their end.
    pub requests: u64,
    pub aborted: u64,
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

    pub fn open(&mut self, name: &str, terms: &PassTerms, seen: Seen) {
        self.admit(name);
        let Some(activity) = self.by_name.get_mut(name) else { return };
        if seen.signed || activity.notes.is_empty() {
            (activity.list, activity.labels) = (short(&terms.list), short(&labels(terms)));
        }
        let text = format!("Pass {:.8} for the list {}: {}", terms.pass, terms.list, limits(terms));
        activity.note(seen, clip(&text, NOTE_LIMIT).to_owned());
    }

    pub fn revoke(&mut self, name: &str, revocation: &Event, seen: Seen) {
        if let Some(activity) = self.by_name.get_mut(name) {
            let text = format!("At {:.0}, {}{}", seen.time, describe(revocation), of_order(revocation));
            // A note is shown as a pattern, which keeps more of a query than a reason may.
            activity.note(seen, clip(&crate::text::redact::message(&text), NOTE_LIMIT).to_owned());
        }
    }

    pub fn alert(&mut self, name: Option<&str>) {
        name.into_iter().for_each(|name| self.by_name.entry(name.to_owned()).or_default().alerts += 1);
    }

    pub fn alert_if_known(&mut self, name: Option<&str>) {
        name.and_then(|name| self.by_name.get_mut(name)).into_iter().for_each(|activity| activity.alerts += 1);
    }

    /// `sent` is for a response that ended early, and `code` for one that held install-time code.
    pub fn add(&mut self, Seen { time, signed, .. }: Seen, request: &Request, sent: Option<u64>, code: Option<usize>) {
        self.admit(&request.sandbox);
        let file = delivered_package(request).then(|| self.place_of(request, signed, sent.is_some()));
        let Some(activity) = self.by_name.get_mut(&request.sandbox) else { return };
        activity.requests.add(request, sent);
        activity.unsigned_requests += u64::from(!signed);
        activity.span = Some(activity.span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
        if let Some(policy) = request.policy.filter(|policy| !activity.policies.contains(policy)) {
            activity.has_more |= !push_if_room(&mut activity.policies, policy);
        }
        if let Some(code) = code {
            let has_room = self.code_count < CODE_LIMIT;
            self.code_count += usize::from(has_room && activity.code.insert(code as u32));
            activity.has_more |= !has_room;
        }
        if let Some((Some(file), sent)) = file.zip(sent) {
            activity.has_more |= !push_if_room(&mut activity.aborted, (file, sent));
            return;
        }
        match file {
            Some(Some(file)) if self.fetch_count < FETCH_LIMIT || activity.fetched.contains(&file) => {
                self.fetch_count += usize::from(activity.fetched.insert(file));
            }
            Some(_) => activity.fetched_more = true,
            None if request.decision != Decision::Allow => {
                let has_room = self.refusal_count < REFUSAL_LIMIT;
                self.refusal_count += usize::from(activity.refuse(Refused::of(request, signed), has_room));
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

    fn place_of(&mut self, request: &Request, signed: bool, aborted: bool) -> Option<u32> {
        let (package, sha256, size) = (request.package.as_ref()?, request.sha256?, request.size?);
        let part = request.route.as_ref().map_or("", |route| match route.kind().role {
            Role::Piece(name) => name,
            _ => file_name(route).unwrap_or_default(),
        });
        let extent = Extent::of(request);
        let key = (sha256, self.hasher.hash_one((package, part, size, extent, signed)));
        if self.files.len() < FILE_LIMIT && !self.file_index.contains_key(&key) {
            self.file_index.insert(key, self.files.len() as u32);
            let (package, part) = (short(package), short(part));
            self.files.push(Fetched { package, part, sha256, size, extent, signed, requests: 0, aborted: 0 });
        }
        let place = self.file_index.get(&key).copied();
        self.files_overflowed |= place.is_none();
        let file = &mut self.files[place? as usize];
        *if aborted { &mut file.aborted } else { &mut file.requests } += 1;
        place
    }
}

impl Activity {
    /// Each log of a chain repeats a pass's terms.
    fn note(&mut self, seen: Seen, text: String) {
        match self.notes.iter_mut().find(|known| known.text == text) {
            Some(known) if !known.seen.signed => known.seen = seen,
            Some(_) => {}
            None => self.has_more |= !push_if_room(&mut self.notes, CardNote { seen, text }),
        }
    }

    /// Returns whether a row was added.
    fn refuse(&mut self, refused: Refused, has_room: bool) -> bool {
        let known = self.refusals.iter_mut().find(|(known, _)| *known == refused);
        let is_new = known.map(|(_, count)| *count += 1).is_none() && has_room && self.refusals.len() < REFUSALS_EACH;
        self.refusals.extend(is_new.then_some((refused, 1)));
        is_new
    }
}

fn push_if_room<T>(rows: &mut Vec<T>, row: T) -> bool {
    let has_room = rows.len() < ROWS_EACH;
    rows.extend(has_room.then_some(row));
    has_room
}

fn short(text: &str) -> String {
    format!("{}{}", clip(text, CLIENT_TEXT_LIMIT), if text.len() > CLIENT_TEXT_LIMIT { "…" } else { "" })
}
