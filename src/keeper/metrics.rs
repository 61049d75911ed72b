//! What the keeper counts. Every label is one of its own words, so no client can add a series or a letter.

use std::fmt::{self, Display, Write};
use std::time::Duration;

use prometheus_client::encoding::{EncodeLabelValue, LabelValueEncoder};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::Keeper;
use crate::audit::record::AlertKind;
use crate::audit::{Folder, Reason};
use crate::link::Status;
use crate::store::free_space;
use crate::upstream::{FillError, Origin};

const SECONDS: [f64; 15] = [1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0];

type ByWord<T> = Family<[(&'static str, T); 1], Counter>;

pub struct Metrics {
    requests: Family<[(&'static str, Verdict); 2], Counter>,
    unrecorded: Counter,
    response_bytes: Counter,
    request_seconds: Histogram,
    sync_seconds: Histogram,
    fills: ByWord<&'static str>,
    fill_bytes: ByWord<&'static str>,
    alerts: ByWord<String>,
    reloads: ByWord<&'static str>,
    last_reload_successful: Gauge,
}

/// A request of the batch that is being written.
pub struct Answered {
    pub reason: Reason,
    pub bytes: u64,
    /// In the gate, before its record.
    pub micros: u32,
}

/// Spelt out only at a scrape, so that counting a request allocates nothing.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Verdict {
    Decision(Reason),
    Reason(Reason),
}

impl Metrics {
    /// Series start at zero, since `increase()` cannot see a counter's first value.
    pub fn new() -> Self {
        use {AlertKind as Kind, Reason::*};
        let metrics = Self {
            requests: Family::default(),
            unrecorded: Counter::default(),
            response_bytes: Counter::default(),
            request_seconds: Histogram::new(SECONDS),
            sync_seconds: Histogram::new(SECONDS),
            fills: zeroes("outcome", ["ok", "mismatch", "failed"]),
            fill_bytes: zeroes("source", ["bucket", "registry"]),
            alerts: zeroes(
                "kind",
                [
                    Kind::Tripwire,
                    Kind::HashMismatch,
                    Kind::WriteMethod,
                    Kind::RefusalBurst,
                    Kind::Budget,
                    Kind::GateCrash,
                ]
                .map(|kind| kind.to_string()),
            ),
            reloads: zeroes("outcome", ["ok", "failed"]),
            last_reload_successful: Gauge::default(),
        };
        let by_policy = [Pinned, NotAllowed, NotPinned, Denied, InstallScript, Tripwire, Method, BadRequest];
        let by_state = [Unauthenticated, Revoked, Budget, Lockdown, HashMismatch, Upstream, Limit, CutOff];
        by_policy.into_iter().chain(by_state).for_each(|reason| metrics.count_requests(reason, 0));
        metrics.last_reload_successful.set(1);
        metrics
    }

    /// Counts and empties a batch, whose records took `sync` to write or, unless `recorded`, to fail.
    pub fn count_batch(&self, batch: &mut Vec<Answered>, sync: Duration, recorded: bool) {
        let sync = sync.as_secs_f64();
        if recorded {
            self.sync_seconds.observe(sync);
            self.response_bytes.inc_by(batch.iter().map(|request| request.bytes).fold(0, u64::saturating_add));
            for run in batch.chunk_by(|a, b| a.reason == b.reason) {
                self.count_requests(run[0].reason, run.len() as u64);
            }
            batch.iter().for_each(|request| self.request_seconds.observe(f64::from(request.micros) / 1e6 + sync));
        } else {
            self.unrecorded.inc_by(batch.len() as u64);
        }
        batch.clear();
    }

    pub fn count_fill(&self, origin: Origin, bytes: Result<u64, &FillError>) {
        let outcome = match bytes {
            Ok(_) => "ok",
            Err(FillError::Mismatch(_)) => "mismatch",
            Err(FillError::Other(_)) => "failed",
        };
        let source = if origin == Origin::Bucket { "bucket" } else { "registry" };
        self.fills.get_or_create(&[("outcome", outcome)]).inc();
        self.fill_bytes.get_or_create(&[("source", source)]).inc_by(bytes.unwrap_or(0));
    }

    pub fn count_alerts(&self, kind: impl Display, times: u64) {
        self.alerts.get_or_create(&[("kind", kind.to_string())]).inc_by(times);
    }

    pub fn count_reload(&self, successful: bool) {
        self.reloads.get_or_create(&[("outcome", if successful { "ok" } else { "failed" })]).inc();
        self.last_reload_successful.set(successful.into());
    }

    fn count_requests(&self, reason: Reason, number: u64) {
        let labels = [("decision", Verdict::Decision(reason)), ("reason", Verdict::Reason(reason))];
        self.requests.get_or_create(&labels).inc_by(number);
    }

    fn register(&self, page: &mut Registry) {
        page.register("requests", "Requests on record", self.requests.clone());
        page.register("unrecorded_requests", "Requests that got 503 for want of a record", self.unrecorded.clone());
        page.register("response_bytes", "Bytes of files and pages granted", self.response_bytes.clone());
        page.register("request_duration_seconds", "Time to decide and record a request", self.request_seconds.clone());
        page.register("log_sync_duration_seconds", "Time to write and sync a batch", self.sync_seconds.clone());
        page.register("fills", "Attempts to fetch a pinned file", self.fills.clone());
        page.register("fill_bytes", "Bytes of pinned files fetched", self.fill_bytes.clone());
        page.register("alerts", "Events that raised an alert", self.alerts.clone());
        page.register("reloads", "Reloads", self.reloads.clone());
        page.register("last_reload_successful", "Whether the last reload took", self.last_reload_successful.clone());
    }
}

impl Keeper {
    /// The page of `/metrics`, in the OpenMetrics text format. It blocks.
    pub(super) fn scrape(&self) -> String {
        let (status, mut registry) = (self.status(), Registry::with_prefix("door"));
        self.metrics.register(&mut registry);
        // A gauge, since readers of the older text format know no `info` type.
        let build = Family::<[(&str, &str); 1], Gauge>::default();
        build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
        registry.register("build_info", "The running version", build);
        registry.register("gate_restarts", "Gates that were replaced", ConstCounter::new(status.gate.restarts));
        let files = Family::<[(&str, &str); 1], Gauge>::default();
        let store = &status.store;
        for (state, number) in [("ready", store.ready), ("absent", store.absent), ("failed", store.failed.len())] {
            files.get_or_create(&[("state", state)]).set(number as i64);
        }
        registry.register("store_files", "Pinned files that are to be served", files);
        for (name, help, value) in self.gauges(&status) {
            registry.register(name, help, ConstGauge::new(value));
        }
        let mut page = String::new();
        prometheus_client::encoding::text::encode(&mut page, &registry).expect("a string takes every write");
        page
    }

    fn gauges(&self, status: &Status) -> Vec<(&'static str, &'static str, f64)> {
        let Status { gate, store, log, .. } = status;
        let audit = self.config().state.audit();
        let signed = Folder::at(&audit).checkpoint_path().metadata().and_then(|file| file.modified());
        let age = signed.map_or(f64::INFINITY, |signed| signed.elapsed().unwrap_or_default().as_secs_f64());
        let confined = gate.lacks().is_empty();
        let mut gauges = vec![
            ("ready", "Whether /readyz answers 200", self.why_not_ready().is_none().into()),
            ("lockdown", "Whether lockdown is on", status.lockdown.into()),
            ("gate_confined", "Whether every measure that confines the gate holds, or is waived", confined.into()),
            ("store_bytes", "Size of the pinned files that are ready", store.bytes as f64),
            ("disk_free_bytes", "Free space for the log", free_space(&audit).unwrap_or(0) as f64),
            ("log_records", "Records in the current log", log.records as f64),
            ("log_writable", "Whether the log takes records", log.error.is_none().into()),
            ("checkpoint_age_seconds", "Time since the log was last signed", age),
        ];
        if let Some(fleet) = &status.fleet {
            let unread = fleet.seconds_since_read.unwrap_or(f64::INFINITY);
            gauges.extend([
                ("fleet_cut_off", "Whether requests get 503 for want of the bucket", fleet.cut_off.into()),
                ("fleet_read_age_seconds", "Time since revocations and lockdown were read", unread),
                ("fleet_unshipped_records", "Records that the bucket lacks", fleet.unshipped as f64),
            ]);
        }
        gauges
    }
}

impl EncodeLabelValue for Verdict {
    fn encode(&self, encoder: &mut LabelValueEncoder) -> fmt::Result {
        match self {
            Self::Decision(reason) => write!(encoder, "{}", reason.decision()),
            Self::Reason(reason) => write!(encoder, "{reason}"),
        }
    }
}

fn zeroes<T: Clone + Eq + std::hash::Hash>(label: &'static str, words: impl IntoIterator<Item = T>) -> ByWord<T> {
    let family = ByWord::default();
    words.into_iter().for_each(|word| drop(family.get_or_create(&[(label, word)])));
    family
}
