//! Keeps a replica's switches and the bucket's the same: each gets whatever the other has and it lacks.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use tokio::task::block_in_place;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use super::markers::Marker;
use super::switches::{Board, Switch, posted_at};
use super::{Complaint, Replica};
use crate::error::{Error, Result};
use crate::keeper::Keeper;
use crate::link::ToGate;
use crate::policy::pass::Controls;

pub const POLL_EVERY: Duration = Duration::from_secs(1);
/// A poll that hangs is given up, so that the next can use another connection.
const POLL_WAIT: Duration = Duration::from_secs(5);
pub const WATCH_EVERY: Duration = Duration::from_millis(100);
/// How long after a later one an object may still arrive.
const STRAGGLING: Duration = Duration::from_secs(60);
const AT_ONCE: usize = 32;

/// What this replica knows of the bucket's switches under the current key.
#[derive(Default)]
pub struct Heard {
    /// `None` for one that did not open. Each has when it was read.
    objects: HashMap<String, (Option<Switch>, Instant)>,
    /// Their sum, once all of them have been read.
    sum: Option<Controls>,
    /// When the last was posted, and when it was first seen.
    latest: Option<(Timestamp, Instant)>,
    /// The latest, under whatever key.
    marker: Option<Marker>,
}

struct Relay<'a> {
    keeper: &'a Keeper,
    replica: &'a Replica,
}

pub async fn run(keeper: Arc<Keeper>, replica: Arc<Replica>) {
    let relay = Relay { keeper: &keeper, replica: &replica };
    loop {
        (*replica.heard.lock(), *replica.read.lock()) = (Heard::default(), None);
        let key = keeper.pass_key.lock().id();
        tokio::select! {
            biased;
            () = relay.watch_while_key_is(key) => {}
            never = relay.poll() => match never {},
            never = relay.check_store() => match never {},
            never = relay.speak() => match never {},
        }
    }
}

/// At shutdown: a tripwire's revocation must not wait for this replica to come back.
pub async fn flush(keeper: &Keeper, replica: &Replica) -> Result<()> {
    Relay { keeper, replica }.post_news().await
}

impl Relay<'_> {
    async fn watch_while_key_is(&self, key: String) {
        while self.watch_under(&key) {
            sleep(WATCH_EVERY).await;
        }
    }

    /// Closes the gate while the bucket has gone unread, or the log unshipped, for too long. False if the key has changed.
    fn watch_under(&self, key: &str) -> bool {
        // Held to the end, or a read under this key could open the gate to the next.
        let current = self.keeper.pass_key.lock();
        if current.id() != key {
            return false;
        }
        let close_after = self.replica.settings.lock().close_after.0;
        let cut_off = self.replica.read.lock().is_none_or(|read| read.elapsed() > close_after);
        let cut_off = cut_off || self.replica.has_gone_unshipped();
        if self.replica.note_cut_off(cut_off) {
            block_in_place(|| {
                let mut writer = self.keeper.writer.lock();
                writer.controls.cut_off = cut_off;
                self.keeper.gate.tell(ToGate::Controls(writer.controls.clone()));
            });
            if !cut_off {
                self.replica.in_touch.notify_one();
            }
        }
        true
    }

    async fn poll(&self) -> Infallible {
        let (mut ticks, mut complaint) = (interval(POLL_EVERY), Complaint::new("the bucket can be read again"));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let (started, is_first) = (Instant::now(), self.replica.heard.lock().sum.is_none());
            let outcome = if is_first { self.read_all().await } else { self.read_latest().await };
            if outcome.is_ok() {
                *self.replica.read.lock() = Some(started);
                self.replica.surveyed.notify_waiters();
            }
            *self.replica.read_error.lock() = outcome.as_ref().err().map(Error::to_string);
            complaint.note(outcome);
        }
    }

    /// Now and then the whole folder is listed, which shows what was deleted from it and what came late.
    async fn check_store(&self) -> Infallible {
        self.replica.surveyed.notified().await;
        loop {
            // A bucket that fails is being complained of already.
            let _ = self.board().mark_in_use().await;
            let pause = self.replica.settings.lock().close_after.0.min(STRAGGLING);
            sleep(pause).await;
            let _ = self.read_all().await;
        }
    }

    async fn speak(&self) -> Infallible {
        let mut complaint = Complaint::new("this replica's revocations and lockdown have reached the bucket");
        loop {
            self.replica.news.notified().await;
            while !complaint.note(self.post_news().await.map_err(|error| error.context("the fleet has not been told")))
            {
                sleep(POLL_EVERY).await;
            }
        }
    }

    async fn read_all(&self) -> Result<()> {
        let (board, started) = (self.board(), Instant::now());
        // Listed first and obeyed last, so that it counts only where no switch under this key says the same.
        let marker = Marker::latest(&board.bucket).await?;
        let names = board.names(None).await?;
        self.read(&board, &names, true).await?;
        marker.inspect(|marker| block_in_place(|| self.keeper.adopt_marker(*marker)));
        if self.replica.is_joining.swap(false, Ordering::Relaxed) {
            let switches = Vec::from_iter(self.replica.heard.lock().objects.values().filter_map(|(it, _)| it.clone()));
            let fleet = self.replica.settings.lock().clone();
            block_in_place(|| self.keeper.join_fleet(&fleet, &switches, marker));
        }
        let (listed, heard) = (names.iter().collect::<HashSet<_>>(), &mut *self.replica.heard.lock());
        heard.objects.retain(|name, (_, read)| *read >= started || listed.contains(name));
        heard.marker = marker;
        let sum = heard.sum.insert(Controls::default());
        for switch in heard.objects.values().filter_map(|(switch, _)| switch.as_ref()) {
            switch.apply(sum);
        }
        self.replica.news.notify_one();
        Ok(())
    }

    async fn read_latest(&self) -> Result<()> {
        let (board, last_read) = (self.board(), self.replica.read.lock().unwrap_or_else(Instant::now));
        let since = self.replica.heard.lock().latest.and_then(|(posted, seen)| {
            posted.checked_sub(STRAGGLING.saturating_sub(last_read.saturating_duration_since(seen))).ok()
        });
        // Such an alert counts as settled once a read has followed it, so that read must cover the other keys too.
        let alert =
            block_in_place(|| self.keeper.writer.lock().switches.alert_in_lockdown.as_ref().map(|alert| alert.0));
        let read = timeout(POLL_WAIT, async {
            let marker = match alert.filter(|raised| *raised >= last_read) {
                Some(_) => Marker::latest(&board.bucket).await?,
                None => None,
            };
            self.read(&board, &board.names(since).await?, false).await?;
            marker.inspect(|marker| block_in_place(|| self.keeper.adopt_marker(*marker)));
            Ok(())
        });
        read.await.unwrap_or_else(|_| {
            Err(Error::failed(format!("the bucket {} is silent. Check the network", board.bucket.url())))
        })
    }

    /// Reads and obeys the objects that are new and, if `again`, those that did not open before.
    async fn read(&self, board: &Board, names: &[String], again: bool) -> Result<()> {
        let is_due = |name: &String| {
            self.replica.heard.lock().objects.get(name).is_none_or(|(switch, _)| again && switch.is_none())
        };
        let due: Vec<_> = names.iter().rev().filter(|name| is_due(name)).cloned().collect();
        let reads = stream::iter(due).map(|name| async move { board.read(&name).await.map(|switch| (name, switch)) });
        let (mut batches, mut outcome) = (reads.buffer_unordered(AT_ONCE).ready_chunks(AT_ONCE), Ok(()));
        while let Some(batch) = batches.next().await {
            let read: Vec<_> =
                batch.into_iter().filter_map(|read| read.map_err(|error| outcome = Err(error)).ok()).collect();
            let switches = read.iter().filter_map(|(_, switch)| switch.as_ref());
            // A first read finds all that were ever given, and cannot tell which of them the log has.
            let is_first = self.replica.heard.lock().sum.is_none();
            block_in_place(|| self.keeper.adopt_switches(switches, !is_first));
            read.into_iter().for_each(|(name, switch)| self.replica.heard.lock().note(name, switch));
        }
        // Only when none was missed, or the next listing could start after it.
        outcome.map(|()| self.replica.heard.lock().advance(names))
    }

    async fn post_news(&self) -> Result<()> {
        let ours = block_in_place(|| self.keeper.writer.lock().controls.clone());
        let news = self.replica.heard.lock().sum.as_ref().map(|theirs| Switch::between(&ours, theirs));
        let Some(news) = news else { return Ok(()) };
        let board = self.board();
        if !news.is_empty() {
            self.post(&board, news).await?;
        }
        let marker = ours.lockdown_set.map(|set| Marker::new(ours.lockdown, set));
        if let Some(marker) = marker.filter(|_| marker > self.replica.heard.lock().marker) {
            marker.post(&board.bucket).await?;
            self.replica.heard.lock().marker = Some(marker);
        }
        Ok(())
    }

    async fn post(&self, board: &Board, mut news: Vec<Switch>) -> Result<()> {
        block_in_place(|| {
            let writer = self.keeper.writer.lock();
            news.iter_mut().for_each(|switch| switch.attribute(&writer.switches));
        });
        let time = board.next_time().await?;
        let post = |switch: Switch| async move {
            let name = board.post(&switch, time).await?;
            self.replica.heard.lock().note(name, Some(switch));
            Ok(())
        };
        stream::iter(news).map(post).buffer_unordered(AT_ONCE).try_collect().await
    }

    fn board(&self) -> Board {
        Board { bucket: self.replica.bucket(), key: self.keeper.pass_key.lock().clone() }
    }
}

impl Heard {
    fn note(&mut self, name: String, switch: Option<Switch>) {
        match (&switch, &mut self.sum) {
            (Some(switch), Some(sum)) => drop(switch.apply(sum)),
            (None, _) if !self.objects.contains_key(&name) => {
                tracing::warn!("the bucket's control {name} is ignored: it was not sealed there with this pass.key");
            }
            _ => {}
        }
        self.objects.insert(name, (switch, Instant::now()));
    }

    /// Only an object that opened counts, since anyone with the bucket can name one for next year.
    fn advance(&mut self, names: &[String]) {
        let opened = |name: &&String| self.objects.get(*name).is_some_and(|(switch, _)| switch.is_some());
        let posted = names.iter().rfind(opened).and_then(|name| posted_at(name));
        if posted > self.latest.map(|(latest, _)| latest) {
            self.latest = posted.map(|posted| (posted, Instant::now()));
        }
    }
}
