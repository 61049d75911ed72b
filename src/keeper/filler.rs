//! Keeps the store filled with what the lists serve, and the gate told of each file's state.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tracing_mutex::parkinglot::Mutex;

use super::{Keeper, gate_access};
use crate::audit::record::AlertKind;
use crate::config::Fill;
use crate::digest::Digest;
use crate::ecosystems::fill;
use crate::error::Result;
use crate::inspect::Inspector;
use crate::link::{FailedPin, FileState, StoreStatus, ToGate};
use crate::policy::Wanted;
use crate::store::{Damage, Mismatch, Place, Presence, Store};
use crate::upstream::{FillError, Origin, Supply};

const AT_ONCE: usize = 64;
const EAGER_ATTEMPTS: u32 = 3;
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// Where no registry is asked.
const LONGEST_LOCAL_RETRY: Duration = Duration::from_secs(15);

pub struct Filler {
    store: Store,
    inspector: Inspector,
    is_gate_confined: bool,
    pins: Mutex<HashMap<Digest, Pin>>,
    /// `None` where nothing may be fetched.
    supply: Mutex<Option<(Supply, Fill)>>,
    settled: Notify,
    /// What was found in damaged files whose notes have had their alert, and cannot be removed.
    stuck_notes: Mutex<HashSet<Digest>>,
    /// By list, the pins that it does not serve. A command may still download them.
    pub(super) withheld: Mutex<HashMap<String, Withheld>>,
}

#[derive(Default)]
struct Pin {
    /// Lists may get the same bytes from several places. There is at least one, and the newest is first.
    sources: Vec<Arc<Wanted>>,
    /// `None` until the store has been looked at.
    state: Option<FileState>,
    busy: bool,
    /// It was ready, and then its file was deleted.
    lost: bool,
    /// No download would mend that.
    unreadable: bool,
    trouble: Option<Box<Trouble>>,
}

struct Trouble {
    why: String,
    /// In a row.
    failures: u32,
    retry: Instant,
}

impl Filler {
    pub fn new(store: Store, is_gate_confined: bool) -> Self {
        let inspector = Inspector::new(store.clone());
        let (pins, supply, settled, stuck_notes, withheld) = Default::default();
        Self { store, inspector, is_gate_confined, pins, supply, settled, stuck_notes, withheld }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn inspector(&self) -> &Inspector {
        &self.inspector
    }

    pub fn folder(&self) -> &Path {
        self.store.folder()
    }

    pub fn supply_from(&self, supply: Option<(Supply, Fill)>) {
        *self.supply.lock() = supply;
    }

    /// Each stays a source of its digest for as long as the result is kept.
    pub fn want(&self, files: Vec<Wanted>) -> Vec<Arc<Wanted>> {
        let mut pins = self.pins.lock();
        let share = |wanted: Wanted| {
            let sources = &mut pins.entry(wanted.blob.sha256).or_default().sources;
            let known = sources.iter().position(|source| source.stands_for(&wanted));
            let source = known.map_or_else(|| Arc::new(wanted), |at| sources.remove(at));
            sources.insert(0, source.clone());
            source
        };
        files.into_iter().map(share).collect()
    }

    pub fn status(&self) -> StoreStatus {
        let mut status = StoreStatus::default();
        for (digest, pin) in self.pins.lock().iter() {
            match (pin.state, &pin.trouble) {
                (Some(FileState::Ready(stamp)), _) => {
                    (status.ready, status.bytes) = (status.ready + 1, status.bytes + stamp.size)
                }
                (_, Some(trouble)) => status.failed.push(FailedPin {
                    package: pin.sources[0].package.to_string(),
                    sha256: *digest,
                    error: trouble.why.clone(),
                }),
                _ => status.absent += 1,
            }
        }
        status.failed.sort_by(|a, b| (&a.package, a.sha256).cmp(&(&b.package, b.sha256)));
        status
    }

    /// The pins that the store lacks.
    pub fn missing(&self) -> Vec<Digest> {
        self.select(|pin| !pin.is_ready())
    }

    /// The pins that are ready, or may be about to be.
    pub fn arrived(&self) -> HashSet<Digest> {
        self.select(|pin| pin.is_ready() || pin.busy).into_iter().collect()
    }

    /// Whether deleted files are on their way back, or failed ones leave nothing to serve.
    pub fn has_lost_files(&self) -> bool {
        let (fills_ahead, pins) = (self.fill() != Fill::OnDemand, self.pins.lock());
        let is_empty = !pins.values().any(Pin::is_ready);
        pins.values().any(|pin| match pin.trouble {
            Some(_) => is_empty && (fills_ahead || pin.unreadable),
            None => fills_ahead && pin.lost,
        })
    }

    /// Returns once no pin is being hashed or fetched.
    async fn settle(&self) {
        loop {
            let settled = self.settled.notified();
            if self.pins.lock().values().all(|pin| !pin.busy) {
                return;
            }
            settled.await;
        }
    }

    fn select(&self, wanted: impl Fn(&Pin) -> bool) -> Vec<Digest> {
        self.pins.lock().iter().filter(|(_, pin)| wanted(pin)).map(|(digest, _)| *digest).collect()
    }

    fn fill(&self) -> Fill {
        self.supply.lock().as_ref().map_or(Fill::Never, |(_, fill)| *fill)
    }

    /// Marks a pin as being seen to, unless it already is.
    fn claim(&self, digest: Digest) -> Option<Vec<Arc<Wanted>>> {
        let mut pins = self.pins.lock();
        let pin = pins.get_mut(&digest)?;
        (!std::mem::replace(&mut pin.busy, true)).then(|| pin.sources.clone())
    }
}

impl Pin {
    /// Whether it has failed so often that requests must not cause another attempt yet.
    fn is_resting(&self) -> bool {
        self.trouble
            .as_ref()
            .is_some_and(|trouble| trouble.failures >= EAGER_ATTEMPTS && trouble.retry > Instant::now())
    }

    fn is_ready(&self) -> bool {
        matches!(self.state, Some(FileState::Ready(_)))
    }
}

type Withheld = Vec<(crate::model::Package, Vec<Digest>)>;

impl Keeper {
    /// Looks in the store for the new pins, or for all. It blocks, and fetches nothing.
    pub(super) fn check_store(&self, all: bool) {
        self.report_damage();
        let digests = self.filler.select(|pin| all || pin.state.is_none());
        for sources in digests.iter().filter_map(|digest| self.filler.claim(*digest)) {
            self.settle_pin(&sources[0], self.look_for(sources[0].blob.sha256), None, false);
        }
        self.tell_files(Some(&digests));
    }

    /// Looks again at the ready pins whose files are no longer listed, or at all. It blocks, and fetches nothing.
    pub(super) fn recheck_ready_pins(&self, all: bool) {
        let is_open = !all && gate_access::require(self.filler.folder(), ".").is_ok();
        let listed = if is_open { self.filler.store.digests().unwrap_or_default() } else { Vec::new() };
        let gone = self.filler.select(Pin::is_ready).into_iter().filter(|digest| listed.binary_search(digest).is_err());
        let claimed: Vec<_> = gone.filter_map(|digest| Some((digest, self.filler.claim(digest)?))).collect();
        for (digest, sources) in &claimed {
            self.settle_pin(&sources[0], self.look_for(*digest), None, false);
        }
        if !claimed.is_empty() {
            self.tell_files(Some(&claimed.into_iter().map(|(digest, _)| digest).collect::<Vec<_>>()));
        }
    }

    /// Raises the alerts for damage that inspection or a command found. A pin that is being seen to raises its own.
    pub(super) fn report_damage(&self) {
        let mut stuck = self.filler.stuck_notes.lock();
        for damage @ Damage { expected, found, place } in self.filler.store.damage() {
            if stuck.contains(&found.sha256) {
                continue;
            }
            let served = match self.filler.pins.lock().get(&expected) {
                Some(pin) if pin.busy => continue,
                pin => pin.map(|pin| pin.sources[0].package.to_string()),
            };
            let name = served.or_else(|| {
                let withheld = self.filler.withheld.lock();
                let pin = withheld.values().flatten().find(|(_, digests)| digests.contains(&expected));
                pin.map(|(package, _)| package.to_string())
            });
            // A download that no list pins may only have been given a wrong digest.
            let name = name.or((place == Place::Store).then(|| "a file that no list serves".into()));
            // A replay has read no list, so the next door judges.
            if name.is_none() && self.replay.is_some() {
                continue;
            }
            if let Some(name) = name {
                let mismatch = Mismatch { expected, expected_size: None, actual: found };
                self.alerts.raise(AlertKind::HashMismatch, None, format!("{name} {}, {mismatch}", place.words()), None);
            }
            stuck.extend((!self.filler.store.forget_damage(damage)).then_some(found.sha256));
        }
    }

    /// Under the lock, so that the gate never gets an older state after a newer one.
    pub(super) fn tell_files(&self, only: Option<&[Digest]>) {
        let pins = self.filler.pins.lock();
        let state = |digest: &Digest| Some((*digest, pins.get(digest)?.state?));
        self.gate.tell(ToGate::Files(match only {
            Some(digests) => digests.iter().filter_map(state).collect(),
            None => pins.keys().filter_map(state).collect(),
        }));
    }

    pub(super) fn forget_pins_but(&self, kept: &HashSet<Digest>) {
        let mut pins = self.filler.pins.lock();
        self.gate.tell(ToGate::ForgetFiles(
            pins.extract_if(|digest, _| !kept.contains(digest)).map(|(digest, _)| digest).collect(),
        ));
        let is_listed = |source: &Arc<Wanted>| Arc::strong_count(source) > 1;
        for pin in pins.values_mut().filter(|pin| pin.sources.iter().any(is_listed)) {
            pin.sources.retain(is_listed);
        }
    }

    /// The gate found a file missing or changed. Only `on-demand` lets that cause a request upstream.
    pub(super) fn need(self: &Arc<Self>, digest: Digest) {
        if self.filler.pins.lock().get(&digest).is_some_and(Pin::is_resting) {
            self.tell_files(Some(&[digest]));
        } else if let Some(sources) = self.filler.claim(digest) {
            tokio::spawn(self.clone().check_or_fetch(sources, self.filler.fill() == Fill::OnDemand));
        } else if !self.filler.pins.lock().contains_key(&digest) {
            self.gate.tell(ToGate::ForgetFiles(vec![digest]));
        }
    }

    /// Fetches these pins, and waits for any others that are under way.
    pub(super) async fn fetch(self: Arc<Self>, digests: Vec<Digest>) {
        self.see_to(digests, true).await;
    }

    async fn see_to(self: Arc<Self>, digests: Vec<Digest>, may_fetch: bool) {
        let claimed: Vec<_> = digests.into_iter().filter_map(|digest| self.filler.claim(digest)).collect();
        futures_util::stream::iter(claimed)
            .for_each_concurrent(AT_ONCE, |sources| self.clone().check_or_fetch(sources, may_fetch))
            .await;
        self.filler.settle().await;
    }

    /// The timer's turn: pins that failed are tried again, and in an air gap the store is looked at again.
    pub(super) fn retry_pins(self: &Arc<Self>) {
        let (now, may_fetch) = (Instant::now(), self.filler.fill() != Fill::OnDemand);
        let due = self.filler.select(|pin| {
            !pin.is_ready()
                && (may_fetch || pin.unreadable)
                && pin.state.is_some()
                && !pin.busy
                && pin.trouble.as_ref().is_none_or(|trouble| trouble.retry <= now)
        });
        if !due.is_empty() {
            tokio::spawn(self.clone().see_to(due, may_fetch));
        }
    }

    async fn check_or_fetch(self: Arc<Self>, sources: Vec<Arc<Wanted>>, may_fetch: bool) {
        let check = || {
            let (keeper, digest) = (self.clone(), sources[0].blob.sha256);
            async move { spawn_blocking(move || keeper.look_for(digest)).await.unwrap_or(Ok(Presence::Missing)) }
        };
        let (mut found, mut failure) = (check().await, None);
        let supply = self.filler.supply.lock().clone().filter(|_| may_fetch);
        if let (Some((supply, _)), Ok(presence @ (Presence::Missing | Presence::Damaged(_)))) = (supply, &found) {
            self.note_damage(&sources[0], *presence);
            failure = self.fill_from_any(&supply, &sources).await.err();
            found = check().await;
        }
        self.settle_pin(&sources[0], found, failure, true);
    }

    /// A file counts as good only once it has been inspected.
    fn look_for(&self, digest: Digest) -> Result<Presence> {
        let found = self.filler.store.check(digest)?;
        if matches!(found, Presence::Good(_)) {
            if self.filler.is_gate_confined {
                gate_access::require(self.filler.folder(), &digest.to_string())?;
            }
            self.inspect_arrival(digest)?;
        }
        Ok(found)
    }

    /// Fails with what is wrong with the first source.
    async fn fill_from_any(&self, supply: &Supply, sources: &[Arc<Wanted>]) -> Result<(), (FileState, String)> {
        let mut outcome = Ok(());
        for wanted in sources {
            let (origin, filled) = supply.fill(wanted, fill).await;
            self.metrics.count_fill(origin, filled.as_ref().map(|()| wanted.blob.size));
            outcome = outcome.and(Err(match (origin, filled) {
                (_, Ok(())) => return Ok(()),
                (_, Err(FillError::Other(error))) => (FileState::Failed, error.to_string()),
                (Origin::Registry, Err(FillError::Mismatch(mismatch))) => {
                    (FileState::Mismatched, self.mismatch(wanted, Place::Upstream, mismatch))
                }
                (Origin::Bucket, Err(FillError::Mismatch(mismatch))) => {
                    let why = self.mismatch(wanted, Place::Bucket, mismatch);
                    return Err((FileState::Mismatched, format!("{why}. Run `door store push --verify`")));
                }
            }));
        }
        outcome
    }

    fn settle_pin(&self, wanted: &Wanted, found: Result<Presence>, failure: Option<(FileState, String)>, tell: bool) {
        let (package, digest) = (&wanted.package, wanted.blob.sha256);
        let (is_missing, is_unreadable) = (matches!(found, Ok(Presence::Missing)), found.is_err());
        let (state, why) = match (found, failure) {
            (Ok(Presence::Good(stamp)), _) if stamp.size == wanted.blob.size => (FileState::Ready(stamp), None),
            (Ok(Presence::Good(stamp)), _) => (
                FileState::Mismatched,
                Some(format!(
                    "its lock says {} bytes, but that digest has {}. Restore the lock",
                    wanted.blob.size, stamp.size
                )),
            ),
            (_, Some((state, why))) => (state, Some(why)),
            (Err(error), _) => (FileState::Failed, Some(error.to_string())),
            (Ok(damaged @ Presence::Damaged(_)), _) => (FileState::Mismatched, self.note_damage(wanted, damaged)),
            (Ok(Presence::Missing), _) if self.filler.supply.lock().is_none() => (
                FileState::Failed,
                Some(
                    "it is not in the store, and nothing is fetched here. Bring it with `door store import FILE`"
                        .into(),
                ),
            ),
            (Ok(Presence::Missing), _) => (FileState::Absent, None),
        };
        let longest =
            if is_unreadable || self.filler.fill() == Fill::Never { LONGEST_LOCAL_RETRY } else { LONGEST_RETRY };
        let mut pins = self.filler.pins.lock();
        if let Some(pin) = pins.get_mut(&digest) {
            let before = pin.trouble.take();
            if let Some(why) = why.as_ref().filter(|why| before.as_ref().is_none_or(|before| before.why != **why)) {
                tracing::error!("{package} cannot be served: {}", crate::text::printable(why));
            }
            let earlier = before.map_or(0, |before| before.failures);
            let pause = FIRST_RETRY.saturating_mul(2u32.saturating_pow(earlier)).min(longest);
            pin.trouble =
                why.map(|why| Box::new(Trouble { why, failures: earlier + 1, retry: Instant::now() + pause }));
            if is_unreadable && pin.is_ready() {
                self.store_watch.suspect_all();
            }
            pin.lost = !matches!(state, FileState::Ready(_)) && (pin.lost || pin.is_ready() && is_missing);
            (pin.state, pin.busy, pin.unreadable) = (Some(state), false, is_unreadable);
            if tell {
                self.gate.tell(ToGate::Files(vec![(digest, state)]));
            }
        }
        self.filler.settled.notify_waiters();
    }

    fn note_damage(&self, wanted: &Wanted, presence: Presence) -> Option<String> {
        let Presence::Damaged(actual) = presence else { return None };
        Some(self.mismatch(
            wanted,
            Place::Store,
            Mismatch { expected: wanted.blob.sha256, expected_size: Some(wanted.blob.size), actual },
        ))
    }

    fn mismatch(&self, wanted: &Wanted, place: Place, mismatch: Mismatch) -> String {
        self.filler.store.forget_damage(mismatch.at(place));
        let why = format!("{}, {mismatch}", place.words());
        self.alerts.raise(AlertKind::HashMismatch, None, format!("{} {why}", wanted.package), None);
        why
    }
}
