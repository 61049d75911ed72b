//! The account that a run ends with: what its sandbox fetched, what it was refused, and what would allow that.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use crate::audit::record::Request;
use crate::audit::{self, Decision, Event, Reason, Record};
use crate::cli::output;
use crate::config::Config;
use crate::config::units::Size;
use crate::curate::vet::command;
use crate::curate::vet::suggest::{Filter, Suggestion, Suggestions, suggest};
use crate::digest::Digest;
use crate::error::Result;
use crate::link::Status;
use crate::model::{Ecosystem, Package, Route};
use crate::policy::Lists;
use crate::policy::pass::Pass;
use crate::text::{count, printable};

/// The most packages of each kind that the text names. The log has all.
const SHOWN: usize = 20;

/// Where in the log a sandbox's records begin.
pub struct Start<'a> {
    pass: &'a Pass,
    /// The log's key at that time, and its next record.
    key: &'a str,
    seq: u64,
    /// Of its list at that time.
    policy: Option<Digest>,
}

#[derive(Default, Serialize)]
pub struct Summary {
    sandbox: String,
    list: String,
    /// No more than the list pins.
    fetched: BTreeSet<Package>,
    bytes: u64,
    /// How many requests, for each reason.
    refused: BTreeMap<Reason, u64>,
    /// The ecosystems that a failed run asked anything of.
    #[serde(skip)]
    browsed: BTreeSet<Ecosystem>,
    #[serde(flatten)]
    advice: Suggestions,
}

impl<'a> Start<'a> {
    pub fn of(door: &'a Status, pass: &'a Pass) -> Self {
        let policy = door.lists.iter().find(|list| list.name == pass.list).map(|list| list.policy);
        Self { pass, key: &door.log.key, seq: door.log.records, policy }
    }

    /// The sandbox's requests, with the records that say which list decided each.
    pub fn records(&self, config: &Config) -> Result<impl Iterator<Item = Result<Record>>> {
        let (records, id) = (audit::records_from(&config.state, self.key, self.seq)?, Some(self.pass.id.to_string()));
        let event = Event::Policy { list: self.pass.list.clone(), policy: self.policy, targets: None };
        let in_force = Record { seq: self.seq, time: self.pass.issued, event };
        Ok([Ok(in_force)].into_iter().chain(records).filter(move |record| match record {
            Ok(Record { event: Event::Request(request), .. }) => request.pass == id,
            _ => true,
        }))
    }
}

impl Summary {
    /// A client that wants a version that is not pinned is refused nothing, so a failure is looked into as well.
    pub fn read(config: &Config, start: &Start, has_failed: bool) -> Result<Self> {
        let mut summary = Self { sandbox: start.pass.name.clone(), list: start.pass.list.clone(), ..Self::default() };
        for record in start.records(config)? {
            if let Event::Request(request) = record?.event {
                summary.add(&request);
            }
        }
        if has_failed || !summary.refused.is_empty() {
            let filter = Filter { list: None, sandbox: None, since: None, limit: SHOWN };
            let mut lists = Lists::new(&config.allowlists);
            summary.advice = suggest(start.records(config)?, &mut lists, &filter, Timestamp::now())?;
            let is_unexplained = has_failed && summary.advice.suggestions.is_empty();
            summary.advice.stalled.retain(|_| is_unexplained);
        }
        summary.browsed.retain(|_| has_failed && summary.refused.is_empty());
        Ok(summary)
    }

    fn add(&mut self, request: &Request) {
        self.browsed.extend(request.route.as_ref().map(Route::ecosystem));
        if request.is_for_absent_file() {
            return;
        }
        if request.decision != Decision::Allow {
            *self.refused.entry(request.reason).or_default() += 1;
        } else if request.asks_for_a_body() {
            let package = request.package.as_ref().and_then(|package| package.parse::<Package>().ok());
            self.fetched.extend(package.filter(|it| it.version.is_some() || it.ecosystem.names_are_urls()));
            self.bytes += request.body_bytes();
        }
    }

    /// On standard error, as standard output is the command's.
    pub fn print(&self, as_json: bool) {
        match as_json {
            true => output::note(serde_json::to_string(self).unwrap_or_default()),
            false => output::note(self.printable_lines().join("\n")),
        }
    }

    /// A sandbox chose some of these words, and must not start a line of its own.
    pub fn printable_lines(&self) -> Vec<String> {
        self.lines().iter().map(|line| printable(line).into_owned()).collect()
    }

    fn lines(&self) -> Vec<String> {
        let Suggestions { suggestions, more, allowed_since, stalled, unknown_hosts, .. } = &self.advice;
        let mut lines = vec![self.fetched_line()];
        if !self.refused.is_empty() {
            let reasons = Vec::from_iter(self.refused.iter().map(|(reason, requests)| format!("{requests} {reason}")));
            lines.push(format!("door: refused requests: {}", reasons.join(", ")));
        }
        if *allowed_since > 0 {
            lines.push("door: the allowlist has changed since the door read it. Run `door reload`".into());
        }
        if *more > 0 {
            let all = command(&self.list, &["suggest", "--sandbox", &self.sandbox]);
            lines.extend([format!("door: to see {} as well:", count(*more, "rarer refusal")), format!("  {all}")]);
        }
        for (ecosystem, sign) in self.browsed.iter().filter_map(|it| Some((it, it.info().sign_of_a_missing_name?))) {
            lines.push(format!("door: {ecosystem} sees only what is pinned. If it said \"{sign}\":"));
            lines.push(format!("  {}", command(&self.list, &["allow", &format!("{ecosystem}:NAME")])));
        }
        for page in stalled {
            lines.push(format!("door: it looked at {}, and took none of the pinned files:", page.package));
            lines.extend(page.command.iter().map(|command| format!("  {command}")));
        }
        if !unknown_hosts.is_empty() || suggestions.iter().any(|suggestion| suggestion.command.is_some()) {
            lines.push("door: the sandbox chose the names below. Read each line before you run it".into());
        }
        lines.extend(self.advice.advice_on_sources().map(|line| format!("door: {line}")));
        for host in unknown_hosts.keys() {
            let url = format!("file:https://{}/PATH", host.strip_suffix(":443").unwrap_or(host));
            lines.push(format!("door: refused the host {host}. For a file there, put its path into:"));
            lines.push(format!("  {}", command(&self.list, &["allow", &url])));
        }
        lines.extend(suggestions.iter().rev().flat_map(refusal));
        lines
    }

    fn fetched_line(&self) -> String {
        if self.fetched.is_empty() {
            return format!("door: {} fetched nothing", self.sandbox);
        }
        let shown = self.fetched.iter().take(SHOWN).map(Package::to_string);
        let rest = (self.fetched.len() > SHOWN).then(|| format!("and {} more", self.fetched.len() - SHOWN));
        let names = Vec::from_iter(shown.chain(rest)).join(", ");
        format!(
            "door: {} fetched {}, {}: {names}",
            self.sandbox,
            count(self.fetched.len(), "package"),
            Size(self.bytes)
        )
    }
}

fn refusal(Suggestion { package, reason, command, looks_like, .. }: &Suggestion) -> Vec<String> {
    let caution = looks_like.as_ref().map(|allowed| format!(". CAUTION: it looks like {allowed}, which is allowed"));
    let refused = format!("door: refused {package} ({reason}){}", caution.unwrap_or_default());
    [refused].into_iter().chain(command.iter().map(|command| format!("  {command}"))).collect()
}
