//! The digests by which a lock knows that it is fresh.
//!
//! They are taken from parsed values, so comments, order, line endings, hashed URLs and the machine make no difference.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::request::read_request;
use crate::digest::Digest;
use crate::ecosystems;
use crate::error::Result;
use crate::model::{DEFAULT_UPSTREAM, Ecosystem, v1};
use crate::policy::{List, Lock};
use crate::resolve::{Asked, PINS, Request, TARGETS};

/// Raising it makes every lock stale, which is only worth it when a lock's findings must be taken away.
const PINS_VERSION: u32 = 2;

/// Why the lock of `family[0]` is stale, if it is. It makes no request.
pub fn stale(family: Vec<Arc<List>>, now: Timestamp) -> Result<Option<String>> {
    let request = read_request(family, now)?;
    let changed = changed(&request);
    let parts: Vec<_> = changed.iter().map(String::as_str).filter(|key| ![PINS, TARGETS].contains(key)).collect();
    Ok(if changed.is_empty() {
        None
    } else if request.list().lock == Lock::default() {
        Some("it has not been locked".into())
    } else if parts.is_empty() {
        Some("its lock was edited, or made by another version of door".into())
    } else {
        Some(format!("what it asks of {} has changed since it was locked", parts.join(" and ")))
    })
}

/// The keys whose digest is not the lock's.
pub fn changed(request: &Request) -> BTreeSet<String> {
    let lock = &request.list().lock;
    let now = digests(request, lock, Some(&lock.inputs));
    now.keys().chain(lock.inputs.keys()).filter(|key| now.get(*key) != lock.inputs.get(*key)).cloned().collect()
}

/// What `lock.inputs` is when `lock` answers `request`.
pub fn of(request: &Request, lock: &Lock) -> BTreeMap<String, Digest> {
    digests(request, lock, None)
}

/// Given `recorded`, an ecosystem may answer as the earlier release that wrote those did.
fn digests(request: &Request, lock: &Lock, recorded: Option<&BTreeMap<String, Digest>>) -> BTreeMap<String, Digest> {
    let mut inputs = BTreeMap::new();
    for ecosystem in Ecosystem::all() {
        let inherited = inherited(request, ecosystem);
        let digest_of =
            |asked: &Asked| (!asked.lines.is_empty()).then(|| digest(&(&asked.lines, &asked.settings, &inherited)));
        let is_recorded =
            |asked: &Asked| recorded.is_some_and(|all| all.get(ecosystem.as_str()) == digest_of(asked).as_ref());
        let asked = ecosystems::resolver(ecosystem).asked(request, lock, &is_recorded);
        inputs.extend(digest_of(&asked).map(|digest| (ecosystem.to_string(), digest)));
    }
    if !inputs.is_empty() || !lock.pins.is_empty() {
        inputs.insert(TARGETS.into(), digest(&request.target_settings()));
        inputs.insert(PINS.into(), pins_digest(lock));
    }
    inputs
}

/// An empty fifth member would make every lock of the first four ecosystems stale.
fn pins_digest(lock: &Lock) -> Digest {
    let v1::Arrays { pypi, cargo, oci, file, later } = v1::Arrays::of(&lock.pins);
    match later.is_empty() {
        true => digest(&(PINS_VERSION, (pypi, cargo, oci, file))),
        false => digest(&(PINS_VERSION, (pypi, cargo, oci, file, later))),
    }
}

/// What the whole family has a say in: denials, and the names that come from other upstreams.
fn inherited(request: &Request, ecosystem: Ecosystem) -> BTreeSet<String> {
    let denials =
        request.deny.iter().map(ToString::to_string).filter(|line| line.starts_with(&format!("{ecosystem}:")));
    let rules = request.family.iter().flat_map(|list| list.allowlist.rules_of(ecosystem));
    let claims = rules.filter_map(|rule| {
        let upstream = rule.terms.upstream().filter(|upstream| *upstream != DEFAULT_UPSTREAM)?;
        Some(format!("{ecosystem}:{} from {upstream}", rule.name))
    });
    denials.chain(claims).collect()
}

fn digest(value: &impl Serialize) -> Digest {
    Digest::of(Asked::line(value))
}
