//! `door diff`

pub mod render;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output};

use self::render::{Style, render};
use super::Context;
use crate::cli::output;
use crate::config::DEFAULT_LIST;
use crate::curate::vet::diff::Diff;
use crate::error::{Error, Result};
use crate::files;
use crate::policy::{Lists, Lock};
use crate::source_file::SourceFile;

const TWO_FILES: &str = "To compare two files, run `door diff OLD.lock NEW.lock`";

#[derive(clap::Args)]
pub struct Arguments {
    /// The lock before the change: a file, or else a git revision [default: HEAD]
    old: Option<String>,
    /// The lock after the change [default: the allowlist's own]
    new: Option<PathBuf>,
    /// The allowlist
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LIST, value_parser = Lists::parse_name)]
    list: String,
    /// How to write the summary
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    #[value(alias = "md")]
    Markdown,
    Json,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<ExitCode> {
    let (path, new) = match &arguments.new {
        Some(path) => (path.clone(), read(path)?),
        None => {
            let mut lists = Lists::new(&context.config()?.allowlists);
            (lists.lock_path(&arguments.list), lists.get(&arguments.list)?.lock.clone())
        }
    };
    let old = match arguments.old.as_deref() {
        Some(old) if Path::new(old).exists() && !Path::new(old).is_dir() || old.ends_with(".lock") => {
            read(old.as_ref())?
        }
        revision => at_revision(&path, revision)?,
    };
    let diff = Diff::between(&old, &new);
    match arguments.format {
        Format::Json => output::json(&diff)?,
        Format::Text => context.report(&diff, |diff| render(diff, Style::Text))?,
        Format::Markdown => context.report(&diff, |diff| render(diff, Style::Markdown))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn read(path: &Path) -> Result<Lock> {
    Lock::parse(&SourceFile::read(path)?)
}

/// The lock as git has it, which is empty if it had not been committed yet.
fn at_revision(path: &Path, named: Option<&str>) -> Result<Lock> {
    let git = |arguments: &[&str]| -> Result<Output> {
        let output = Command::new("git").arg("-C").arg(files::parent(path)).args(arguments).output();
        output.map_err(|error| Error::usage(format!("cannot run git: {error}. {TWO_FILES}")))
    };
    let succeeding = |arguments: &[&str]| match git(arguments)? {
        output if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        output => {
            let why = String::from_utf8_lossy(&output.stderr);
            Err(Error::usage(format!("git cannot show {}: {}. {TWO_FILES}", path.display(), why.trim())))
        }
    };
    succeeding(&["rev-parse", "--git-dir"])?;
    let revision = named.unwrap_or("HEAD");
    let tree = git(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{tree}}")])?;
    if !tree.status.success() {
        // A repository with no commit has no HEAD.
        return named.map_or(Ok(Lock::default()), |named| {
            Err(Error::usage(format!("{named:?} is neither a file nor a git revision. Check it, or fetch that branch")))
        });
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let tree = String::from_utf8_lossy(&tree.stdout).trim().to_owned();
    if succeeding(&["ls-tree", &tree, "--", &name])?.is_empty() {
        return Ok(Lock::default());
    }
    let text = succeeding(&["cat-file", "blob", &format!("{tree}:./{name}")])?;
    Lock::parse(&SourceFile { path: format!("{revision}:{}", path.display()).into(), text })
}
