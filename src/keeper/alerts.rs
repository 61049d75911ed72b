//! Alerts: the first of its kind goes out at once, and its repeats are folded into one.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::sync::Notify;
use tokio::task::block_in_place;
use tracing_mutex::parkinglot::Mutex;

use super::Keeper;
use crate::audit::Event;
use crate::audit::record::{Alert, AlertKind, RecordNumber};
use crate::link::{Attribution, Order};

const FOLD_FOR: Duration = Duration::from_secs(10);

/// Raising one never waits, so that a request does not either.
#[derive(Default)]
pub struct Alerts {
    pending: Mutex<Pending>,
    raised: Notify,
    locking_down: Mutex<()>,
}

#[derive(Default)]
struct Pending {
    /// Bounded by the passes, tripwires and pins that exist.
    folds: HashMap<(AlertKind, Option<Client>, String), Fold>,
    /// Each sandbox, and its first tripwire.
    tripped: Vec<(String, String)>,
    /// Each kind that was raised, and its first rule. A repeat counts here at once: lockdown may have been ended since.
    kinds: BTreeMap<AlertKind, String>,
}

/// Passes may share a name, and each gets alerts of its own.
#[derive(PartialEq, Eq, Hash)]
pub struct Client {
    pub sandbox: String,
    pub pass: Option<String>,
}

struct Fold {
    due: Instant,
    count: u64,
    /// By its number for the gate, which outlasts a rotation.
    request: Option<u64>,
}

impl Alerts {
    pub fn raise(&self, kind: AlertKind, client: Option<Client>, rule: String, request: Option<u64>) {
        let mut pending = self.pending.lock();
        pending.kinds.entry(kind).or_insert_with(|| {
            self.raised.notify_one();
            rule.clone()
        });
        match pending.folds.entry((kind, client, rule)) {
            Entry::Occupied(mut fold) => {
                let fold = fold.get_mut();
                (fold.count, fold.request) = (fold.count + 1, fold.request.or(request));
            }
            Entry::Vacant(first) => {
                first.insert(Fold { due: Instant::now(), count: 1, request });
                self.raised.notify_one();
            }
        }
    }

    /// A pass has touched a tripwire. This is never folded: a new pass of the same name must be revoked too.
    pub fn tripped(&self, sandbox: &str, rule: &str) {
        let tripped = &mut self.pending.lock().tripped;
        if !tripped.iter().any(|(name, _)| name == sandbox) {
            tripped.push((sandbox.to_owned(), rule.to_owned()));
            self.raised.notify_one();
        }
    }

    fn take_due(&self, until: Instant) -> Vec<Alert> {
        let mut due = Vec::new();
        self.pending.lock().folds.retain(|(kind, client, rule), fold| {
            if fold.due > until {
                return true;
            }
            let quiet = Fold { due: Instant::now() + FOLD_FOR, count: 0, request: None };
            let Fold { count, request, .. } = std::mem::replace(fold, quiet);
            due.extend((count > 0).then(|| Alert {
                kind: *kind,
                sandbox: client.as_ref().map(|client| client.sandbox.clone()),
                pass: client.as_ref().and_then(|client| client.pass.clone()),
                rule: rule.clone(),
                request,
                logs_ago: 0,
                count,
            }));
            count > 0
        });
        due
    }
}

pub async fn run(keeper: Arc<Keeper>) {
    loop {
        let _ = tokio::time::timeout(Duration::from_secs(1), keeper.alerts.raised.notified()).await;
        act(&keeper, Instant::now());
        // An outage may last, and a crash in it would lose the alert.
        if keeper.replica.as_ref().is_some_and(|replica| replica.is_behind()) {
            renew_lockdown(&keeper);
        }
    }
}

/// At shutdown: what is still folded goes on record too.
pub fn flush(keeper: &Keeper) {
    act(keeper, Instant::now() + FOLD_FOR);
    renew_lockdown(keeper);
}

/// Orders lockdown anew for an alert that no read of the bucket has followed. Otherwise the next start would obey a
/// `lockdown off` from before the alert, which this replica has yet to read.
fn renew_lockdown(keeper: &Keeper) {
    let alert = keeper.writer.lock().switches.alert_in_lockdown.take();
    let unread = |raised| keeper.replica.as_ref().is_some_and(|replica| !replica.has_read_since(raised));
    if let Some((_, attribution)) = alert.filter(|(raised, _)| unread(*raised))
        && let Err(error) = block_in_place(|| keeper.switch(Order::Lockdown(true), attribution))
    {
        tracing::error!("{error}");
    }
}

fn act(keeper: &Keeper, until: Instant) {
    let (due, tripped) = (keeper.alerts.take_due(until), std::mem::take(&mut keeper.alerts.pending.lock().tripped));
    block_in_place(|| {
        lock_down(keeper);
        if !due.is_empty() {
            publish(keeper, due);
        }
        for (sandbox, rule) in tripped.into_iter().filter(|_| keeper.config().alerts.revoke_on_tripwire) {
            if let Err(error) = keeper.switch(Order::Revoke(sandbox), Attribution::alert(AlertKind::Tripwire, &rule)) {
                tracing::error!("{error}");
            }
        }
    });
}

/// Obeys `lockdown_on` for the alerts so far. When this returns the gate has been told, so it comes before one opens.
pub fn lock_down(keeper: &Keeper) {
    let (config, _alone) = (keeper.config(), keeper.alerts.locking_down.lock());
    let kinds = std::mem::take(&mut keeper.alerts.pending.lock().kinds);
    let cause = kinds.into_iter().find(|(kind, _)| config.alerts.lockdown_on.contains(kind));
    // A replica that is behind may hold a lockdown that the fleet has ended since, and so orders it anew.
    let is_behind = keeper.replica.as_ref().is_some_and(|replica| replica.is_behind());
    let Some((kind, rule)) = cause else { return };
    let (attribution, mut writer) = (Attribution::alert(kind, &rule), keeper.writer.lock());
    if writer.controls.lockdown && !is_behind {
        writer.switches.alert_in_lockdown = Some((Instant::now(), attribution));
        return;
    }
    drop(writer);
    if let Err(error) = keeper.switch(Order::Lockdown(true), attribution) {
        tracing::error!("{error}");
    }
    tracing::error!("`lockdown_on` has {kind}, so the door is in lockdown until `door lockdown off`");
}

/// The webhook is called even if the log cannot be written.
fn publish(keeper: &Keeper, mut due: Vec<Alert>) {
    let mut writer = keeper.writer.lock();
    for alert in &mut due {
        if let Some((seq, logs_ago)) = alert.request.map(|number| writer.seq_of(number)) {
            (alert.request, alert.logs_ago) = (Some(seq), logs_ago);
        }
    }
    let first_seq = writer.append(due.iter().cloned().map(Event::Alert)).ok();
    drop(writer);
    let hook = keeper.published.lock().hooks.alerts.clone();
    for (index, alert) in due.into_iter().enumerate() {
        let text = describe(&alert);
        tracing::warn!("{text}");
        if let Some(hook) = &hook {
            // Slack reads these three as markup.
            let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            let (Alert { kind, sandbox, pass, rule, request, logs_ago, count }, alert_seq) =
                (alert, first_seq.map(|first| first + index as u64));
            let seq = request.or(alert_seq);
            hook.send(json!({"text": text, "kind": kind, "sandbox": sandbox, "pass": pass, "rule": rule, "seq": seq, "logs_ago": logs_ago, "alert_seq": alert_seq, "count": count}));
        }
    }
}

fn describe(Alert { kind, sandbox, rule, request, logs_ago, count, .. }: &Alert) -> String {
    let what = match kind {
        AlertKind::Tripwire => "touched a tripwire",
        AlertKind::HashMismatch => "a file does not match its pin",
        AlertKind::WriteMethod => "sent a write method",
        AlertKind::RefusalBurst => "was refused faster than the limit",
        AlertKind::Budget => "exhausted its budget",
        AlertKind::GateCrash => "the gate ended",
    };
    let who = sandbox.as_ref().map(|sandbox| format!("sandbox {sandbox} ")).unwrap_or_default();
    let seq = request.map(|seq| format!(", seq {}", RecordNumber(seq, *logs_ago))).unwrap_or_default();
    let times = if *count > 1 { format!(", {count} times") } else { String::new() };
    format!("door alert: {who}{what} ({rule}){seq}{times}")
}
