//! `door boundary`. The statement's JSON is public.

mod contents;
mod layers;
mod markdown;
mod settings;
mod source;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use self::contents::{Allowed, Refused};
use self::layers::Layer;
use self::settings::{Flow, Weakness};
use self::source::Source;
use crate::cli::Context;
use crate::config::DEFAULT_LIST;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::policy::{Approval, Lists};
use crate::text::{CLIENT_TEXT_LIMIT, clip};
use crate::{files, probe};

const NOT_CLAIMED: [&str; 4] = [
    "That the sandbox has no other route. The probe tests that, as far as its targets go.",
    "That pinned code is harmless.",
    "That shared hardware has no timing channel.",
    "That a gate which has been taken over reports truthfully, or keeps its own clients apart.",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The allowlist whose sandboxes it is about
    #[arg(long, default_value = DEFAULT_LIST, value_name = "NAME", value_parser = Lists::parse_name)]
    list: String,
    /// Join what `door probe` printed in a sandbox, and exit 1 if it found a seam
    #[arg(long, value_name = "FILE")]
    probe: Option<PathBuf>,
}

#[derive(Serialize)]
struct Statement {
    time: Timestamp,
    list: String,
    /// The digest that this list's request records carry.
    policy: Digest,
    /// Whether a running door gave the policy and the confinement.
    live: bool,
    url: String,
    /// The log's verifier key.
    key: Option<String>,
    notes: Vec<String>,
    clients: Vec<String>,
    may_fetch: Vec<Allowed>,
    may_not_fetch: Refused,
    leaves: Vec<Flow>,
    exceptions: Vec<Approval>,
    weakened: Vec<Weakness>,
    layers: Vec<Layer>,
    not_claimed: [&'static str; 4],
    probe: Option<probe::Report>,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let probe = self.probe.as_deref().map(read_probe).transpose()?;
        let statement = Statement::new(&Source::read(context.config()?, &self.list)?, probe);
        context.report(&statement, markdown::render)?;
        Ok(statement.probe.as_ref().map_or(ExitCode::SUCCESS, super::exit_code))
    }
}

impl Statement {
    fn new(source: &Source, probe: Option<probe::Report>) -> Self {
        let snapshot = source.table.snapshot();
        let (may_fetch, may_not_fetch) = contents::of(&source.table);
        let url = source.status.as_ref().map_or_else(|| source.config.client_url(), |status| status.url.clone());
        Self {
            notes: source.notes.iter().cloned().chain(probe.iter().flat_map(|probe| doubts(probe, &url))).collect(),
            url,
            time: Timestamp::now(),
            list: snapshot.list.clone(),
            policy: source.policy,
            live: source.status.is_some(),
            key: source.status.as_ref().map(|status| status.log.key.clone()),
            clients: settings::clients(source),
            may_fetch,
            may_not_fetch,
            leaves: settings::flows(source),
            exceptions: snapshot.approvals.clone(),
            weakened: settings::weaknesses(source),
            layers: layers::rate(source, probe.as_ref()),
            not_claimed: NOT_CLAIMED,
            probe,
        }
    }
}

/// Reasons to think that a result is of another set-up than the one that is stated.
fn doubts(probe: &probe::Report, url: &str) -> impl Iterator<Item = String> {
    let is_a_relays = |probed: &str| probed == format!("http://{}", crate::relay::SANDBOX_PORT);
    let elsewhere = probe.url.as_deref().filter(|probed| *probed != url.trim_end_matches('/'));
    let old = probe.time.filter(|time| Timestamp::now().duration_since(*time) > SignedDuration::from_hours(24));
    let elsewhere = elsewhere.map(|probed| match is_a_relays(probed) {
        true => "The probe used a relay's URL, and not this door's. Check that the relay leads here.".into(),
        false => "The probe used another URL than this door's. Check that it leads here.".into(),
    });
    elsewhere.into_iter().chain(old.map(|time| format!("The probe ran over a day ago, at {time:.0}.")))
}

fn read_probe(path: &Path) -> Result<probe::Report> {
    let why = match serde_json::from_str::<probe::Report>(&files::read_text(path)?) {
        Ok(report) if !report.checks.is_empty() => return Ok(report),
        Ok(_) => "it has no checks".into(),
        Err(why) => why.to_string(),
    };
    Err(Error::usage(format!(
        "{} is not a probe's result: {}. Save the standard output of `door probe`, and nothing else",
        path.display(),
        clip(&why, CLIENT_TEXT_LIMIT)
    )))
}
