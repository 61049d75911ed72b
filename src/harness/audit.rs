//! A made-up log of any size, written by the real writer and decided by the real table.

use std::path::Path;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::audit::record::{Alert, AlertKind, FORMAT_VERSION, PassTerms, Request, Sandbox, SandboxAction};
use crate::audit::{Event, Log, Reason};
use crate::config::State;
use crate::digest::{Blob, Digest};
use crate::ecosystems::pypi;
use crate::error::Result;
use crate::model::{Package, Pin, Route};
use crate::policy::{Approval, Content, Narrowing, Snapshot, Table};

const LIST: &str = "default";
const PROJECTS: u64 = 500;
/// The requests of one sandbox, which are also one batch.
const RUN_LENGTH: u64 = 200;
/// The log starts then, and covers this long.
const START: &str = "2026-06-01T08:00:00Z";
const SPAN: SignedDuration = SignedDuration::from_hours(8);

/// Writes and signs about `records` records in the state folder `state`, and gives the verifier key.
///
/// Sandbox `eval-N` has the label `batch=N/100`, installs some of `project-0` to `project-499`, and now and then asks
/// for something else.
pub fn write_log(state: &Path, records: u64) -> Result<String> {
    let mut log = Log::open(&State(state.to_owned()))?;
    let snapshot = snapshot();
    let (policy, table) = (log.save_policy(&snapshot.to_json())?, Table::new(snapshot));
    let start: Timestamp = START.parse().expect("the start is a time");
    log.append_at(start, [start_event(), Event::Policy { list: LIST.into(), policy: Some(policy), targets: None }])?;
    let runs = records.div_ceil(RUN_LENGTH);
    for run in 0..runs {
        // Work comes in waves.
        let share = run as f64 / runs as f64;
        let time = start + SPAN.mul_f64(share + (share * 19.0).sin() / 26.0);
        let mut events = vec![opened(run, time)];
        for step in 1..RUN_LENGTH {
            let request = request(&table, policy, run, route(run, step));
            let alert = (request.reason == Reason::Tripwire).then(|| Alert {
                pass: request.pass.clone(),
                kind: AlertKind::Tripwire,
                sandbox: Some(request.sandbox.clone()),
                rule: "pypi:eval-solutions".into(),
                request: Some(log.next_seq() + events.len() as u64),
                logs_ago: 0,
                count: 1,
            });
            events.extend([Event::Request(request)].into_iter().chain(alert.map(Event::Alert)));
        }
        log.append_at(time, events)?;
    }
    log.sign()?;
    Ok(log.verifier_key())
}

fn snapshot() -> Snapshot {
    let release = |number: u64| {
        let file = pypi::Distribution {
            name: wheel(number),
            sha256: Digest::of(wheel(number)),
            size: 10_000 + scatter(number) % 900_000,
            uploaded: None,
            requires_python: Some(">=3.9".into()),
            yanked: None,
            metadata: None,
            findings: Vec::new(),
        };
        let (name, version) = (format!("project-{number}"), "1.0.0".into());
        Arc::new(Pin::from(pypi::Release {
            name,
            version,
            upstream: "default".into(),
            via: Vec::new(),
            files: vec![file],
        }))
    };
    let mut snapshot = Snapshot::empty(LIST);
    snapshot.pins = (0..PROJECTS).map(release).collect();
    snapshot.tripwires = vec!["pypi:eval-solutions".parse().expect("the pattern is valid")];
    snapshot.approvals = vec![Approval {
        package: snapshot.pins[0].package.clone(),
        sha256: Some(snapshot.pins[0].artifacts[0].blob.sha256),
        finding_sha256: None,
        reason: "Its .pth file only extends the import path".into(),
        by: "ops@example.com".into(),
        expires: None,
    }];
    snapshot
}

fn route(run: u64, step: u64) -> Route {
    let page = |name| pypi::routes::page(name, pypi::Format::Json);
    let (project, luck) = ((scatter(run) + step / 2) % PROJECTS, scatter(run * RUN_LENGTH + step));
    match step {
        100 if run % 1700 == 3 => page("eval-solutions".into()),
        _ if luck % 200 < scatter(run / 40) % 8 => page(format!("unlisted-{}", (luck % 4096 + 1).ilog2())),
        _ if step.is_multiple_of(2) => page(format!("project-{project}")),
        _ => pypi::routes::FILE.with([wheel(project)]),
    }
}

fn request(table: &Table, policy: Digest, run: u64, route: Route) -> Request {
    let (reason, status, body) = match table.decide(&route, &Narrowing::default()) {
        Err(denial) => (denial.reason, denial.status, None),
        Ok(permit) => match permit.content() {
            Content::Page(page) => (Reason::Pinned, 200, Some(Blob::of(&page.body))),
            Content::File { blob, .. } => (Reason::Pinned, 200, Some(*blob)),
            Content::Redirect(_) => (Reason::Pinned, 301, None),
        },
    };
    let package = route.package();
    Request {
        sandbox: format!("eval-{run}"),
        pass: Some(pass_id(run)),
        peer: ([192, 0, 2, run as u8], 40_312).into(),
        method: "GET".into(),
        path: match (route.get("filename"), &package) {
            (Some(filename), _) => format!("/pypi/packages/door/{filename}"),
            (_, package) => format!("/pypi/simple/{}/", package.as_ref().map_or("", |package| &package.name)),
        },
        cut: false,
        agent: None,
        resource: None,
        package: package.as_ref().map(Package::to_string),
        decision: reason.decision(),
        reason,
        detail: None,
        status,
        sha256: body.map(|blob| blob.sha256),
        size: body.map(|blob| blob.size),
        range: None,
        policy: Some(policy),
        route: Some(route),
    }
}

fn start_event() -> Event {
    Event::Start {
        format: FORMAT_VERSION,
        version: env!("CARGO_PKG_VERSION").into(),
        listen: ([192, 0, 2, 1], 8417).into(),
        fill: "ahead".into(),
        confinement: vec!["seccomp".into(), "landlock".into()],
        waived: Vec::new(),
        replay: None,
    }
}

fn opened(run: u64, time: Timestamp) -> Event {
    let terms = PassTerms {
        pass: pass_id(run),
        list: LIST.into(),
        deny: Vec::new(),
        as_of: None,
        max_requests: 1_000_000,
        max_bytes: None,
        labels: [("batch".into(), (run / 100).to_string())].into(),
        issued: time,
        expires: time + SignedDuration::from_hours(24),
    };
    Event::Sandbox(Sandbox::with_terms(SandboxAction::Opened, format!("eval-{run}"), terms))
}

fn wheel(project: u64) -> String {
    format!("project_{project}-1.0.0-py3-none-any.whl")
}

fn pass_id(run: u64) -> String {
    format!("{:032x}", u128::from(scatter(run)) << 64 | u128::from(run))
}

/// A number that looks random, and is the same every time.
fn scatter(number: u64) -> u64 {
    let mixed = (number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16
}
