//! Turns the gate's entries into records. Whatever arrived during one sync shares the next.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use super::Keeper;
use super::alerts::Client;
use super::metrics::Answered;
use super::record_links::RecordLinks;
use super::state_writer::{Abort, StateWriter};
use crate::audit::record::{AlertKind, Request};
use crate::audit::{Event, Reason};
use crate::link::{Entry, Report, Who, frame};
use crate::model::Resource;
use crate::policy::pass::{ANONYMOUS, PassId, UNAUTHENTICATED};

/// An alert that a batch raises, about its entry number `index`.
struct Raised {
    index: usize,
    kind: AlertKind,
    client: Client,
    /// A pass that has ended must not get a later one of its name revoked.
    has_live_pass: bool,
    rule: String,
}

/// Runs on a thread of its own until the gate is gone, or sends what no working gate would.
pub fn run(keeper: &Keeper, sockets: Vec<UnixStream>) -> io::Result<()> {
    let (mut links, mut events, mut raised, mut answered) =
        (RecordLinks::new(sockets)?, Vec::new(), Vec::new(), Vec::new());
    while links.read()? {
        let (mut writer, mut aborts) = (keeper.writer.lock(), Vec::new());
        for link in &mut links.open {
            while let Some(bytes) = link.next_frame()? {
                let event =
                    event(&mut writer, frame::read(&bytes)?, events.len(), &mut raised, &mut answered, &mut aborts);
                events.push(event.ok_or_else(|| io::Error::other("it sent a record that is out of bounds"))?);
            }
        }
        if events.is_empty() {
            continue;
        }
        let started = Instant::now();
        let first_seq = if writer.no_room.is_some() { None } else { writer.append_for_gate(events.drain(..)).ok() };
        let sync = started.elapsed();
        let first_number = first_seq.map(|seq| writer.number_for_gate(seq));
        if first_seq.is_none() {
            writer.keep_aborts(aborts);
        }
        drop(writer);
        events.clear();
        for Raised { index, kind, client, has_live_pass, rule } in raised.drain(..) {
            if kind == AlertKind::Tripwire && has_live_pass {
                keeper.alerts.tripped(&client.sandbox, &rule);
            }
            keeper.alerts.raise(kind, Some(client), rule, first_number.map(|first| first + index as u64));
        }
        let replied = links.reply(first_number);
        keeper.metrics.count_batch(&mut answered, sync, first_seq.is_some());
        replied?;
    }
    Ok(())
}

fn event(
    writer: &mut StateWriter,
    entry: Entry,
    index: usize,
    raised: &mut Vec<Raised>,
    answered: &mut Vec<Answered>,
    aborts: &mut Vec<Abort>,
) -> Option<Event> {
    let report = match entry {
        Entry::Aborted { request, who, sent } => {
            aborts.push(Abort { request, sandbox: name(writer, who)?, pass: pass_of(who), sent });
            return aborts.last().map(|abort| writer.abort_record(abort));
        }
        Entry::Request(report) => report,
    };
    let is_known = report.policy.is_none_or(|policy| writer.knows_policy(policy))
        && report.tripwire.is_none_or(|rule| writer.operators_words.contains(rule));
    if !is_known || !report.is_within_limits() {
        return None;
    }
    let sandbox = name(writer, report.who)?;
    let pass = pass_of(report.who).map(|id| id.to_string());
    raised.extend(alerts(&report).map(|(kind, rule)| Raised {
        index,
        kind,
        client: Client { sandbox: sandbox.clone(), pass: pass.clone() },
        has_live_pass: kind == AlertKind::Tripwire
            && matches!(report.who, Who::Pass(id) if is_live(writer, PassId(id))),
        rule: rule.to_owned(),
    }));
    let request = Request {
        sandbox,
        pass,
        peer: report.peer,
        method: report.method.to_owned(),
        path: report.path.to_owned(),
        cut: report.cut,
        agent: report.agent.map(str::to_owned),
        package: report.package.map(str::to_owned),
        decision: report.reason.decision(),
        reason: report.reason,
        detail: report.detail.map(|detail| detail.to_string()),
        status: report.status,
        sha256: report.body.map(|body| body.sha256),
        size: report.body.map(|body| body.size),
        range: report.range,
        policy: report.policy,
        resource: report.route.as_deref().and_then(Resource::of).map(Box::new),
        route: report.route.map(std::borrow::Cow::into_owned),
    };
    answered.push(Answered { reason: request.reason, bytes: request.body_bytes(), micros: report.micros });
    Some(Event::Request(request))
}

fn pass_of(who: Who<'_>) -> Option<PassId> {
    if let Who::Pass(id) = who { Some(PassId(id)) } else { None }
}

fn is_live(writer: &mut StateWriter, id: PassId) -> bool {
    writer.usage.pass(id).is_none_or(|pass| {
        !writer.controls.revokes(&pass) && !writer.revoked_passes.ends(&pass) && jiff::Timestamp::now() < pass.expires
    })
}

fn name(writer: &mut StateWriter, who: Who<'_>) -> Option<String> {
    match who {
        Who::Pass(id) => writer.name_for_gate(PassId(id)),
        Who::Network(name) => writer.operators_words.get(name).cloned(),
        Who::Anonymous => Some(ANONYMOUS.into()),
        Who::Unauthenticated => Some(UNAUTHENTICATED.into()),
    }
}

fn alerts<'a>(report: &Report<'a>) -> impl Iterator<Item = (AlertKind, &'a str)> {
    let by_reason = match report.reason {
        Reason::Method => Some((AlertKind::WriteMethod, "only GET and HEAD")),
        Reason::Budget => Some((AlertKind::Budget, "the pass's budget")),
        _ => None,
    };
    let tripwire = report.tripwire.map(|rule| (AlertKind::Tripwire, rule));
    tripwire
        .into_iter()
        .chain(by_reason)
        .chain(report.throttled.then_some((AlertKind::RefusalBurst, "refusals_per_second")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::State;
    use crate::digest::Digest;
    use crate::ecosystems::pypi::routes::JSON;
    use crate::link::{Access, access};

    #[test]
    fn what_no_working_gate_would_send_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let state = State(folder.path().into());
        let Access::Direct(lock) = access(&state).unwrap() else { panic!("no door runs here") };
        let (mut writer, long) = (StateWriter::open(&state, lock).unwrap(), "x".repeat(3000));
        let mut is_taken =
            |entry| event(&mut writer, entry, 0, &mut Vec::new(), &mut Vec::new(), &mut Vec::new()).is_some();
        let good = || Report {
            who: Who::Anonymous,
            peer: ([127, 0, 0, 1], 1).into(),
            method: "GET",
            path: "/",
            cut: false,
            agent: None,
            package: None,
            reason: Reason::NotAllowed,
            detail: None,
            status: 404,
            body: None,
            range: None,
            policy: None,
            route: None,
            tripwire: None,
            throttled: false,
            micros: 0,
        };
        let json = |name: &str, version: &str, base: &str| {
            let route = JSON.with([name, version, base]);
            Report { route: Some(std::borrow::Cow::Owned(route)), ..good() }
        };
        assert!(is_taken(Entry::Request(good())));
        assert!(is_taken(Entry::Request(json("a", "1.0", "https://index.example"))));
        assert!(!is_taken(Entry::Aborted { request: 0, who: Who::Pass(1), sent: 0 }));
        for report in [
            Report { who: Who::Pass(1), ..good() },
            Report { who: Who::Network("invented"), ..good() },
            Report { policy: Some(Digest::of("invented")), ..good() },
            Report { tripwire: Some("invented"), ..good() },
            Report { method: &long, ..good() },
            Report { path: &long, ..good() },
            Report { package: Some(&long), ..good() },
            Report { agent: Some(&long), ..good() },
            Report { status: 99, ..good() },
            json("A b", "1.0", "https://index.example"),
            json("a", "v1.0", "https://index.example"),
            json("a", "1.0", "anything"),
            json("a", "1.0", &format!("https://{long}")),
        ] {
            let shown = format!("{report:?}");
            assert!(!is_taken(Entry::Request(report)), "{shown}");
        }
    }
}
