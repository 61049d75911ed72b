//! `door explain`

use std::process::ExitCode;

use jiff::Timestamp;

use super::{Context, listed};
use crate::config::DEFAULT_LIST;
use crate::config::units::Size;
use crate::curate::vet::Composer;
use crate::curate::vet::explain::{Chain, Explanation, File, explain};
use crate::error::Result;
use crate::model::{DEFAULT_UPSTREAM, Package, Via};
use crate::policy::Lists;
use crate::text::printable;

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as pypi:requests, cargo:syn@1.0.109, oci:alpine:3.20 or file:URL
    package: Package,
    /// The allowlist
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LIST, value_parser = Lists::parse_name)]
    list: String,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<ExitCode> {
    let config = context.config()?;
    let family = Lists::new(&config.allowlists).family(&arguments.list)?;
    context.report(&explain(&Composer::new(&config)?, &family, &arguments.package, Timestamp::now())?, text)?;
    Ok(ExitCode::SUCCESS)
}

fn text(explanation: &Explanation) -> String {
    let Explanation { package, list, reason, .. } = explanation;
    let mut lines = vec![match &explanation.why {
        None => format!("{package} is served by the list `{list}`."),
        Some(why) => format!("{package} is refused by the list `{list}` ({reason}): {why}."),
    }];
    for pin in &explanation.pins {
        let upstream = pin.upstream.as_ref().filter(|key| *key != DEFAULT_UPSTREAM);
        let from = upstream.map(|key| format!(", from the upstream `{key}`")).unwrap_or_default();
        lines.push(format!("\n{}{from}", pin.package));
        lines.extend(pin.via.iter().map(|way| format!("  {}", chain(way))));
        lines.extend(pin.files.iter().flat_map(file));
    }
    if !explanation.other_versions.is_empty() {
        lines.push(format!("Pinned instead: {}", listed(&explanation.other_versions)));
    }
    if !explanation.commands.is_empty() {
        lines.push("\nTo allow it:".into());
        lines.extend(explanation.commands.iter().map(|command| format!("  {command}")));
    }
    lines.join("\n")
}

fn chain(chain: &Chain) -> String {
    listed(chain.steps.iter().map(|step| match step {
        Via::Dependency(parent) => format!("needed by {parent}"),
        Via::Build(parent) => format!("needed to build {parent}"),
        Via::Rule => format!("allowed by the rule at {}", chain.place),
        Via::Provides(name) => format!("provides {name}, which is allowed by the rule at {}", chain.place),
        Via::Base(path) => format!("newer than in the base {path} of {}", chain.place),
        Via::Lockfile(path) => format!("allowed by the lockfile {path} of {}", chain.place),
        Via::Project(path) => format!("allowed by the project {path} of {}", chain.place),
    }))
}

fn file(file: &File) -> Vec<String> {
    let standing = file.why.as_ref().map_or_else(|| "served".into(), |why| format!("refused: {why}"));
    let mut lines = vec![format!("  {} ({}, sha256 {}): {standing}", file.name, Size(file.size), file.sha256)];
    lines.extend(file.findings.iter().map(|finding| {
        format!("    has {finding}{}", if finding.kind.blocks() { "" } else { ", which needs no approval" })
    }));
    lines.extend(file.approvals.iter().map(|approval| {
        let until = match approval.expires {
            Some(expires) if approval.in_force(Timestamp::now()) => format!(" until {}", expires.0),
            Some(expires) => format!(", but that expired at {}", expires.0),
            None => String::new(),
        };
        format!("    approved by {}{until}: {}", printable(&approval.by), printable(&approval.reason))
    }));
    lines
}
