//! `door allow`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use toml_edit::Value;

use super::{Context, sources, summary};
use crate::cli::output;
use crate::cli::setup::base;
use crate::config::units::Moment;
use crate::config::{Config, DEFAULT_LIST};
use crate::curate::lock::{Options, Spec, SpecTerms, Transaction};
use crate::ecosystems::pypi::with_groups;
use crate::error::{Error, Result};
use crate::model::{Platform, Specifiers};
use crate::policy::Lists;
use crate::text::printable;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("what").required(true).multiple(true)))]
pub struct Arguments {
    /// Such as pypi:requests, 'pypi:pydantic<2', 'pypi:fastapi[standard]', cargo:serde@1, apt:jq, oci:alpine:3.20, git:HOST/PATH@REV, hf:ORG/NAME, conda:numpy=2, npm:react@18, go:MODULE@VERSION or file:URL
    #[arg(value_name = "PACKAGE", group = "what")]
    packages: Vec<Spec>,
    /// Allow what a lockfile, a requirements file, an environment.yml, a Dockerfile, a Compose file or a dpkg status file names
    #[arg(long, value_name = "FILE", group = "what")]
    from: Vec<String>,
    /// Allow what `pip install -e DIR` needs; extras go in brackets
    #[arg(long, value_name = "DIR", group = "what")]
    project: Vec<String>,
    /// Take this dependency group of each project too. Repeat it, or use commas, for several
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "project")]
    group: Vec<String>,
    /// An image that apt will run in, or its dpkg status file. The list remembers it
    #[arg(long, value_name = "IMAGE", group = "what", conflicts_with = "dry_run")]
    base: Vec<String>,
    /// The allowlist, which is made if there is none
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LIST)]
    list: String,
    #[command(flatten)]
    terms: SpecTerms,
    /// Print the files and bytes that it would download, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Set the list's `python`, such as 3.12 or '>=3.11,<3.14'
    #[arg(long, value_name = "VERSIONS", group = "what", value_parser = parse_python)]
    python: Option<Specifiers>,
    /// Set the list's `platforms`, such as linux/arm64. Repeat it, or use commas, for several
    #[arg(long, value_name = "OS/ARCH", group = "what", value_delimiter = ',')]
    platform: Vec<Platform>,
    /// Set the list's `as_of`, after which no file may have been published: a date, or a time with its offset
    #[arg(long, value_name = "WHEN", group = "what", value_parser = parse_as_of)]
    as_of: Option<String>,
}

pub fn run(arguments: Arguments, context: &Context) -> Result<ExitCode> {
    if let Some(path) = arguments.from.iter().find(|path| !Path::new(path).is_file()) {
        return Err(Error::usage(format!(
            "{path} is not a file. Name a lockfile that stays in place, since `door lock` reads it again; a \
             folder goes to --project"
        )));
    }
    let bases = arguments.adopt_bases(context)?;
    let config = context.config_or_init()?;
    let options = Options { dry_run: arguments.dry_run, ..Options::default() };
    let lock = |mut transaction: Transaction| {
        let locked = summary::lock(context, &config, &mut transaction, std::slice::from_ref(&arguments.list), options);
        locked.map(|locked| (transaction, locked))
    };
    let mut transaction = edit(&arguments, &config, &bases)?;
    let has_sources = !arguments.from.is_empty() || !arguments.project.is_empty();
    let added = if has_sources {
        sources::add(context, &mut transaction, &config, &arguments.list, options)?
    } else {
        sources::Added::default()
    };
    let (mut transaction, locked) = match added.specs.is_empty() {
        true => lock(transaction)?,
        // The rest of a lockfile is of use without them.
        false => lock(transaction).or_else(|error| {
            if !arguments.dry_run {
                sources::require_no_mismatch(context, &config, &added, &error)?;
            }
            let outcome = lock(edit(&arguments, &config, &bases)?)?;
            output::note(format_args!("warning: no repository or direct URL is pinned, since {error}"));
            Ok::<_, Error>(outcome)
        })?,
    };
    summary::report(context, &config, &mut transaction, locked, options)
}

fn edit(arguments: &Arguments, config: &Config, bases: &[PathBuf]) -> Result<Transaction> {
    let mut transaction = Transaction::open(config)?;
    transaction.start(&arguments.list, crate::cli::setup::starter::allowlist)?;
    let had_pins = transaction.lists().lock_path(&arguments.list).exists();
    let mut replaced = Vec::new();
    transaction.edit(&arguments.list, |editor| {
        for (key, value) in arguments.settings() {
            replaced.extend(editor.set(key, value.clone()).map(|old| format!("`{key}` is {value} in place of {old}")));
        }
        arguments.packages.iter().try_for_each(|spec| editor.allow(spec, &arguments.terms))?;
        bases.iter().try_for_each(|path| editor.add_path("bases", &path.to_string_lossy()))?;
        arguments.from.iter().try_for_each(|path| editor.add_path("lockfiles", path))?;
        arguments.project.iter().try_for_each(|path| editor.add_path("projects", &with_groups(path, &arguments.group)))
    })?;
    for list in transaction.lists().family(&arguments.list)? {
        let patterns = || list.allowlist.deny.iter().chain(&list.allowlist.tripwires);
        for spec in &arguments.packages {
            let named = spec.as_package();
            if let Some(pattern) = patterns().find(|pattern| pattern.matches(&named)) {
                let place = list.allowlist.path.display();
                return Err(Error::failed(format!(
                    "{spec} is denied by \"{pattern}\" in {place}, which beats every rule. Remove that first"
                )));
            }
        }
    }
    for change in replaced.iter().filter(|_| had_pins) {
        output::note(format_args!("note: {}, for the whole list", printable(change)));
    }
    Ok(transaction)
}

impl Arguments {
    /// Gives the file of each. Each may add to the configuration.
    fn adopt_bases(&self, context: &Context) -> Result<Vec<PathBuf>> {
        let adopt = |image: &String| {
            let config = context.config_or_init()?;
            let mut lists = Lists::new(&config.allowlists);
            let family = if lists.names()?.contains(&self.list) { lists.family(&self.list)? } else { Vec::new() };
            let listed = family.first().and_then(|list| list.allowlist.platforms.first());
            let platform = self.platform.first().or(listed).cloned().unwrap_or_default();
            let pins = Vec::from_iter(family.iter().flat_map(|list| &list.lock.pins));
            base::adopt(context, &config, image, &platform, &pins)
        };
        self.base.iter().map(adopt).collect()
    }

    /// The top-level keys that the command line gives.
    fn settings(&self) -> impl Iterator<Item = (&'static str, Value)> {
        let platforms = Value::from_iter(self.platform.iter().map(ToString::to_string));
        let settings = [
            self.python.as_ref().map(|python| ("python", python.to_string().into())),
            (!self.platform.is_empty()).then_some(("platforms", platforms)),
            self.as_of.as_ref().map(|as_of| ("as_of", as_of.into())),
        ];
        settings.into_iter().flatten()
    }
}

/// A bare `3` would mean Python 3.0.
fn parse_python(text: &str) -> Result<Specifiers, String> {
    let python = text.parse().ok().filter(|_| text.trim() != "3");
    python.ok_or_else(|| "give a minor version such as 3.12, a whole one, or a range such as '>=3.11,<3.14'".into())
}

fn parse_as_of(text: &str) -> Result<String, String> {
    text.parse::<Moment>().map(|_| text.to_owned())
}
