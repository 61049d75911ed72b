//! `door allow`

use std::path::Path;
use std::process::ExitCode;

use super::{Context, summary};
use crate::config::DEFAULT_LIST;
use crate::curate::lock::{Desk, Options, Wish, WishTerms};
use crate::error::{Error, Result};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("what").required(true).multiple(true)))]
pub struct Arguments {
    /// Such as pypi:requests, 'pypi:pydantic<2', 'pypi:fastapi[standard]', cargo:serde@1, oci:alpine:3.20 or file:URL
    #[arg(value_name = "PACKAGE", group = "what")]
    packages: Vec<Wish>,
    /// Allow what a lockfile, a requirements file, a Dockerfile or a Compose file names
    #[arg(long, value_name = "FILE", group = "what")]
    from: Vec<String>,
    /// Allow what `pip install -e DIR` needs; extras go in brackets
    #[arg(long, value_name = "DIR", group = "what")]
    project: Vec<String>,
    /// The allowlist, which is made if there is none
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LIST)]
    list: String,
    #[command(flatten)]
    terms: WishTerms,
    /// Print the files and bytes that it would download, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(arguments: Arguments, context: &Context) -> Result<ExitCode> {
    if let Some(path) = arguments.from.iter().find(|path| !Path::new(path).is_file()) {
        return Err(Error::usage(format!(
            "{path} is not a file. Name a lockfile that stays in place, since `door lock` reads it again; a \
             folder goes to --project"
        )));
    }
    let config = context.config_or_init()?;
    let mut desk = Desk::open(&config)?;
    desk.start(&arguments.list, crate::cli::setup::starter::allowlist)?;
    desk.edit(&arguments.list, |editor| {
        arguments.packages.iter().try_for_each(|wish| editor.allow(wish, &arguments.terms))?;
        arguments.from.iter().try_for_each(|path| editor.add_path("lockfiles", path))?;
        arguments.project.iter().try_for_each(|path| editor.add_path("projects", path))
    })?;
    for list in desk.lists().family(&arguments.list)? {
        let patterns = || list.allowlist.deny.iter().chain(&list.allowlist.tripwires);
        for wish in &arguments.packages {
            let named = wish.as_package();
            if let Some(pattern) = patterns().find(|pattern| pattern.matches(&named)) {
                let place = list.allowlist.path.display();
                return Err(Error::failed(format!(
                    "{wish} is denied by \"{pattern}\" in {place}, which beats every rule. Remove that first"
                )));
            }
        }
    }
    let options = Options { dry_run: arguments.dry_run, ..Options::default() };
    summary::lock_and_report(context, &config, &mut desk, &[arguments.list], options)
}
