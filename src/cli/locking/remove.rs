//! `door remove`

use std::process::ExitCode;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Context, summary};
use crate::cli::output;
use crate::cli::setup::base;
use crate::config::DEFAULT_LIST;
use crate::curate::lock::{Options, Spec, Transaction, stale};
use crate::error::{Error, Result};
use crate::model::{Package, Pin, Via};
use crate::policy::{List, Lists};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("what").required(true).multiple(true)))]
pub struct Arguments {
    /// A name, for all its rules, or a name and the version of one rule
    #[arg(value_name = "PACKAGE", group = "what")]
    packages: Vec<Spec>,
    /// Take a file off `lockfiles`
    #[arg(long, value_name = "FILE", group = "what")]
    from: Vec<String>,
    /// Take a folder off `projects`
    #[arg(long, value_name = "DIR", group = "what")]
    project: Vec<String>,
    /// Take an image or a file off `bases`
    #[arg(long, value_name = "IMAGE", group = "what")]
    base: Vec<String>,
    /// The allowlist
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LIST)]
    list: String,
    /// Print what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(arguments: Arguments, context: &Context) -> Result<ExitCode> {
    let config = context.config_or_init()?;
    let mut transaction = Transaction::open(&config)?;
    let family = transaction.lists().family(&arguments.list)?;
    let lacks = |what: String| Error::usage(format!("{} has no {what}", family[0].allowlist.path.display()));
    let bases = Vec::from_iter(arguments.base.iter().map(|name| base::path(&config, name).display().to_string()));
    transaction.edit(&arguments.list, |editor| {
        if let Some(spec) = arguments.packages.iter().find(|spec| !editor.remove(spec)) {
            let advice = origin(&family, &spec.package).unwrap_or_else(|| "Check the name and --list".into());
            return Err(lacks(format!("rule {spec}. {advice}")));
        }
        for (key, paths) in [("lockfiles", &arguments.from), ("projects", &arguments.project), ("bases", &bases)] {
            if let Some(path) = paths.iter().find(|path| !editor.remove_path(key, path)) {
                return Err(lacks(format!("{path} under `{key}`. Check the path and --list")));
            }
        }
        Ok(())
    })?;
    let options = Options { dry_run: arguments.dry_run, ..Options::default() };
    let names = std::slice::from_ref(&arguments.list);
    // Taking something away should work while the upstream is down, and needs nothing new from it.
    let is_fresh = |list: &Arc<List>| {
        Lists::new(&config.allowlists)
            .family(&list.name)
            .and_then(|family| stale(family, Timestamp::now()))
            .is_ok_and(|why| why.is_none())
    };
    let from_pins = !arguments.dry_run && family.iter().all(is_fresh);
    let offline = from_pins
        .then(|| summary::lock(context, &config, &mut transaction, names, Options { from_pins, ..options }).ok());
    let locked =
        offline.flatten().map_or_else(|| summary::lock(context, &config, &mut transaction, names, options), Ok)?;
    let code = summary::report(context, &config, &mut transaction, locked, options)?;
    if !arguments.dry_run {
        let family = transaction.lists().family(&arguments.list)?;
        for spec in arguments.packages.iter().filter(|spec| spec.version.is_none()) {
            if let Some(origin) = origin(&family, &spec.package) {
                output::note(format_args!("warning: {spec} is still served. {origin}"));
            }
        }
    }
    Ok(code)
}

/// Why the family pins a name, and how to stop that.
fn origin(family: &[Arc<List>], name: &Package) -> Option<String> {
    family.iter().find_map(|list| {
        let Pin { package: pin, via, .. } = list.lock.pins.iter().find(|pin| pin.package.same_name(name))?;
        Some(match via.first().filter(|_| !pin.ecosystem.names_are_urls())? {
            Via::Rule if Arc::ptr_eq(list, &family[0]) => {
                format!("To remove all its rules, give {name} without a version")
            }
            Via::Rule => format!("The list `{}` has a rule for it. Remove it there, or add it to `deny`", list.name),
            via => format!("{pin} is pinned via {via}. Remove that, or add it to `deny`"),
        })
    })
}
