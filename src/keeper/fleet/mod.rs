//! A door as one replica of many: it relays switches through the bucket, and ships its log there.

pub mod joining;
mod markers;
mod relay;
mod switches;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing_mutex::parkinglot::Mutex;

use self::markers::Marker;
use self::switches::{Board, Switch};
use super::Keeper;
use super::switches::passes_ended;
use crate::audit::Note;
use crate::config::{Config, Fleet};
use crate::error::{Error, Result};
use crate::files;
use crate::link::{Attribution, FleetStatus, LogStatus, Order, ToGate};
use crate::text::count;
use crate::upstream::{Bucket, Shipper};

/// How long the port stays shut for the first read. After that it opens, and answers 503.
const FIRST_READ_WAIT: Duration = Duration::from_secs(2);
/// A replica marks its key just after it opens.
const MARK_WAIT: Duration = Duration::from_secs(2);
const PARTING_WAIT: Duration = Duration::from_secs(15);
const COMMAND_WAIT: Duration = Duration::from_secs(20);
/// A `lockdown off` that is held up would undo whatever is ordered meanwhile.
const TIME_WAIT: Duration = Duration::from_secs(1);

pub struct Replica {
    name: String,
    settings: Mutex<Fleet>,
    bucket: Mutex<Bucket>,
    heard: Mutex<relay::Heard>,
    /// When the last complete read of the switches began.
    read: Mutex<Option<Instant>>,
    read_error: Mutex<Option<String>>,
    cut_off: AtomicBool,
    /// This state has yet to hear this bucket's switches for the first time.
    is_joining: AtomicBool,
    /// The gate has been told that it is not cut off.
    in_touch: Notify,
    /// A poll has succeeded.
    surveyed: Notify,
    /// This replica may have a switch that the bucket lacks.
    pub news: Notify,
    shipper: tokio::sync::Mutex<Shipper>,
    shipped: Mutex<Option<Note>>,
    ship_error: Mutex<Option<String>>,
    /// When the shipment under way last advanced, or the first of an unbroken run of failed ones did.
    unshipped_since: Mutex<Option<Instant>>,
}

/// Says once that something fails, and once that it works again.
struct Complaint {
    relief: &'static str,
    failing: bool,
}

/// For a `lockdown off` that a replica takes first, and would pass on whatever the bucket says later. It fails if the
/// fleet has another key. The time comes after every order that the fleet has or, if the bucket does not say at once, is now.
pub async fn fleet_time(config: &Config) -> Result<Timestamp> {
    let (board, now) = (Board::of(config)?, Timestamp::now());
    let other_key = async || timeout(TIME_WAIT, board.other_key()).await.ok()?.ok()?;
    let next_time = async { timeout(TIME_WAIT, board.next_time()).await.unwrap_or(Ok(now)).unwrap_or(now) };
    let (refusal, time) = tokio::join!(other_key(), next_time);
    if refusal.is_none() {
        return Ok(time);
    }
    sleep(MARK_WAIT).await;
    other_key().await.map_or(Ok(time), |why| Err(Error::failed(why).context("lockdown stays as it was")))
}

/// Posts a revocation or a change of lockdown for every replica. It needs no state but the pass key. `given` is for
/// a change that a replica has made already, and must not outdate what has happened there since.
pub async fn tell_fleet(config: &Config, order: &Order, given: Option<Timestamp>) -> Result<()> {
    let board = Board::of(config)?;
    let (order, remarks) = order.clone().into_parts();
    let origin = Some(Attribution::this_user(remarks));
    let post = async {
        // It would wait there, and open the first replica that gets this key.
        if matches!(order, Order::Lockdown(false)) {
            await_mark(&board).await?;
        }
        let (now, time) = (Timestamp::now(), board.next_time().await?);
        let switch = match order {
            Order::Revoke(name) | Order::RevokePass { name, .. } => Switch::Revoke { name, until: now, origin },
            Order::Lockdown(on) => Switch::Lockdown { on, set: given.unwrap_or(time), origin },
            _ => return Ok(()),
        };
        board.post(&switch, time).await?;
        // Its key was in use just now, and a failure would say that the lockdown holds.
        if matches!(switch, Switch::Lockdown { on: false, .. }) {
            return Ok(());
        }
        // Only replicas mark its end, since this machine's key may be one that none of them obeys.
        if let Switch::Lockdown { on: true, set, .. } = switch {
            let marked = Marker::new(true, set).post(&board.bucket).await;
            marked.map_err(|error| {
                error.context("the replicas have been told, but one with a new pass.key would not be")
            })?;
        }
        await_mark(&board).await
    };
    timeout(COMMAND_WAIT, post).await.unwrap_or_else(|_| {
        Err(Error::failed(format!("the bucket {} is silent. Check the network, and try again", board.bucket.url())))
    })
}

async fn await_mark(board: &Board) -> Result<()> {
    if board.require_in_use().await.is_ok() {
        return Ok(());
    }
    sleep(MARK_WAIT).await;
    board.require_in_use().await
}

impl Replica {
    pub fn of(config: &Config) -> Result<Option<Arc<Self>>> {
        let Some(fleet) = &config.fleet else { return joining::leave(&config.state).map(|()| None) };
        let (bucket, name) = (Bucket::required(config)?, name(config, fleet)?);
        Ok(Some(Arc::new(Self {
            shipper: Shipper::new(config.state.audit(), name.clone()).into(),
            name,
            is_joining: (!joining::has_joined(&config.state, fleet)).into(),
            settings: fleet.clone().into(),
            bucket: bucket.into(),
            heard: Mutex::default(),
            read: Mutex::default(),
            read_error: Mutex::default(),
            cut_off: true.into(),
            in_touch: Notify::new(),
            surveyed: Notify::new(),
            news: Notify::new(),
            shipped: Mutex::default(),
            ship_error: Mutex::default(),
            unshipped_since: Mutex::default(),
        })))
    }

    pub fn start(self: &Arc<Self>, keeper: &Arc<Keeper>, tasks: &mut JoinSet<()>) {
        tracing::info!("this is the replica {}, and auditors need its key {}", self.name, keeper.status().log.key);
        if let revoked @ 1.. = keeper.writer.lock().revoked_passes.live().len() {
            tracing::warn!(
                "other replicas do not hear of {} with `--pass` from before this door joined. Revoke by name \
                 what `door sandbox list` shows as revoked",
                count(revoked, "revocation")
            );
        }
        tasks.spawn(relay::run(keeper.clone(), self.clone()));
        tasks.spawn(self.clone().keep_shipping());
    }

    pub async fn await_first_read(&self) {
        if timeout(FIRST_READ_WAIT, self.in_touch.notified()).await.is_err() {
            tracing::warn!("every request gets 503 until the bucket has been read");
        }
    }

    /// Whether it has missed a read of the switches.
    pub fn is_behind(&self) -> bool {
        self.read_error.lock().is_some() || self.read.lock().is_none_or(|read| read.elapsed() > 2 * relay::POLL_EVERY)
    }

    pub fn has_read_since(&self, time: Instant) -> bool {
        *self.read.lock() > Some(time)
    }

    /// Another pass key has revocations of its own, which have yet to be read.
    pub fn forget_reads(&self) {
        *self.read.lock() = None;
        self.cut_off.store(true, Ordering::Relaxed);
    }

    /// A reload that has changed the key should not return to a replica that is about to open.
    pub async fn await_opening(&self) {
        let opened = async {
            while self.cut_off.load(Ordering::Relaxed) && self.read_error.lock().is_none() {
                sleep(relay::WATCH_EVERY).await;
            }
        };
        let _ = timeout(FIRST_READ_WAIT, opened).await;
    }

    /// A reload brings new credentials and times.
    pub fn configure(&self, fleet: &Fleet, bucket: Bucket) {
        (*self.settings.lock(), *self.bucket.lock()) = (fleet.clone(), bucket);
    }

    /// Gives the bucket the last switches and the end of the log.
    pub async fn part(&self, keeper: &Keeper) {
        let parting = async {
            let (told, shipped) = tokio::join!(relay::flush(keeper, self), self.ship(&|| ()));
            told.and(shipped)
        };
        if let Err(error) = timeout(PARTING_WAIT, parting).await.unwrap_or(Err(Error::failed("it took too long"))) {
            tracing::error!("the bucket gets the rest of the log at the next start, so keep this state: {error}");
        }
    }

    pub fn status(&self, log: &LogStatus) -> FleetStatus {
        let shipped = self.shipped.lock().clone().filter(|note| log.key.starts_with(&format!("{}+", note.origin)));
        FleetStatus {
            bucket: self.bucket().url().to_string(),
            replica: self.name.clone(),
            cut_off: self.cut_off.load(Ordering::Relaxed),
            seconds_since_read: self.read.lock().map(|read| read.elapsed().as_secs_f64()),
            unshipped: log.records.saturating_sub(shipped.map_or(0, |note| note.size)),
            error: self.read_error.lock().clone().or(self.ship_error.lock().clone()),
        }
    }

    /// False during a long shipment too, since a rotation may be waiting for the answer.
    pub async fn has_shipped(&self, checkpoint: &Note) -> bool {
        timeout(Duration::from_secs(1), self.shipper.lock()).await.is_ok_and(|shipper| shipper.has_shipped(checkpoint))
    }

    async fn keep_shipping(self: Arc<Self>) {
        let mut complaint = Complaint::new("the log is being shipped again");
        loop {
            self.unshipped_since.lock().get_or_insert_with(Instant::now);
            // After a failure only a whole shipment counts, or a bucket that takes all but checkpoints would do.
            let is_failing = complaint.failing;
            let advanced = || {
                if !is_failing {
                    *self.unshipped_since.lock() = Some(Instant::now());
                }
            };
            // A connection from before an outage may fail at its first use after it.
            let outcome = if self.ship(&advanced).await.is_ok() { Ok(()) } else { self.ship(&|| ()).await };
            let outcome = outcome.map_err(|error| error.context("the log is not being shipped"));
            *self.ship_error.lock() = outcome.as_ref().err().map(Error::to_string);
            if complaint.note(outcome) {
                *self.unshipped_since.lock() = None;
            }
            let pause = self.settings.lock().ship_every.0;
            sleep(pause).await;
        }
    }

    async fn ship(&self, advanced: &(dyn Fn() + Sync)) -> Result<()> {
        let shipped = self.shipper.lock().await.ship(&self.bucket(), advanced).await?;
        *self.shipped.lock() = shipped;
        Ok(())
    }

    /// Auditors read the bucket, so a replica that serves on without shipping would serve off the record.
    fn has_gone_unshipped(&self) -> bool {
        let limit = self.settings.lock().close_unshipped_after().0;
        self.unshipped_since.lock().is_some_and(|since| since.elapsed() > limit)
    }

    /// Whether that is a change.
    fn note_cut_off(&self, cut_off: bool) -> bool {
        let changed = self.cut_off.swap(cut_off, Ordering::Relaxed) != cut_off;
        if changed && cut_off {
            tracing::error!(
                "the bucket has gone unread, or the log unshipped, for too long, so every request gets 503"
            );
        }
        changed
    }

    fn bucket(&self) -> Bucket {
        self.bucket.lock().clone()
    }
}

impl Keeper {
    /// Locks down if the fleet has done so since the last setting that this replica could open, or anew if an
    /// alert here has come after another key's `lockdown off`.
    fn adopt_marker(&self, Marker { on, set }: Marker) {
        if on && !self.writer.lock().controls.lockdown {
            // A forged time must not outdate every later order.
            self.adopt_switches([Switch::Lockdown { on, set: set.min(Timestamp::now()), origin: None }].iter(), false);
        }
        let passed_over = self.writer.lock().alert_since(set).filter(|_| !on);
        if let Some(Err(error)) = passed_over.map(|alert| self.switch(Order::Lockdown(true), alert)) {
            tracing::error!("{error}");
        }
    }

    /// Obeys the fleet. The gate hears first, so that a failing disk delays nothing. Of revocations that `are_new`, those
    /// that a later one has covered are recorded too, for who gave them.
    fn adopt_switches<'a>(&self, switches: impl Iterator<Item = &'a Switch>, are_new: bool) {
        let (mut writer, mut events, mut changed) = (self.writer.lock(), Vec::new(), false);
        let (was_locked, mut locked_by) = (writer.controls.lockdown, None);
        let mut is_other_order = false;
        for switch in switches {
            let is_news = switch.apply(&mut writer.controls);
            changed |= is_news;
            match switch {
                Switch::Revoke { name, until, origin: Some(origin) }
                    if are_new && writer.controls.revoked.get(name) > Some(until) =>
                {
                    events.push(passes_ended(Some(name.clone()), *until, Attribution::fleet(Some(origin))));
                }
                _ if !is_news => {}
                Switch::Revoke { name, until, origin } => {
                    self.gate.tell(ToGate::Revoke { name: name.clone(), until: *until });
                    // This one's time may be passed on, and must not get the name of an earlier order.
                    writer.switches.revoked_by.retain(|(revoked, by)| revoked != name || Some(by) == origin.as_ref());
                    events.push(passes_ended(Some(name.clone()), *until, Attribution::fleet(origin.as_ref())));
                }
                Switch::Lockdown { on, origin, .. } => {
                    locked_by = Some(Attribution::fleet(origin.as_ref()));
                    // An order that was given here comes back from the bucket.
                    is_other_order =
                        *on && origin.is_some() && ![origin, &locked_by].contains(&&writer.switches.lockdown_by);
                }
            }
        }
        if changed || !events.is_empty() {
            if locked_by.is_some() {
                writer.switches.saved = None;
            }
            if writer.controls.lockdown != was_locked || is_other_order {
                writer.switches.lockdown_by = locked_by;
                events.push(writer.lockdown_record());
                let has_read_since = |time| self.replica.as_ref().is_some_and(|replica| replica.has_read_since(time));
                if !writer.controls.lockdown {
                    events.extend(writer.lock_down_for_later_alert(has_read_since));
                }
                // Its marker may be missing.
                self.replica.iter().for_each(|replica| replica.news.notify_one());
                self.gate.tell(ToGate::Controls(writer.controls.clone()));
            }
            if let Err(error) = writer.keep_switches(events) {
                tracing::error!("a switch from the fleet: {error}");
            }
        }
    }
}

impl Complaint {
    fn new(relief: &'static str) -> Self {
        Self { relief, failing: false }
    }

    /// Whether it worked.
    fn note(&mut self, outcome: Result<()>) -> bool {
        match (std::mem::replace(&mut self.failing, outcome.is_err()), &outcome) {
            (false, Err(error)) => tracing::error!("{error}"),
            (true, Ok(())) => tracing::info!("{}", self.relief),
            _ => {}
        }
        outcome.is_ok()
    }
}

/// The first name stays with the state, or its logs would be in the bucket twice.
fn name(config: &Config, fleet: &Fleet) -> Result<String> {
    let path = config.state.root().join("replica");
    let given = std::env::var("DOOR_REPLICA").ok().filter(|name| !name.is_empty()).or(fleet.replica.clone());
    let name = files::read_or_create_secret(&path, || {
        let name = given.clone().unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned());
        Fleet::parse_replica(&name).map_err(|why| Error::usage(format!("{why}, in DOOR_REPLICA")))
    })?;
    let name = Fleet::parse_replica(name.trim()).map_err(|why| Error::usage(format!("{}: {why}", path.display())))?;
    if let Some(given) = given.filter(|given| *given != name) {
        tracing::warn!("this state's logs are filed under {name}, so it keeps that name and does not become {given}");
    }
    Ok(name)
}
