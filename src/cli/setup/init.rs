//! `door init`

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use url::Position;

use super::image_tree::ImageTree;
use super::{base, starter, tables};
use crate::cli::{Context, output};
use crate::clients::{Found, Index};
use crate::config::{Config, DEFAULT_LIST, State, gitignore};
use crate::error::{AtPath, Error, Result};
use crate::model::{DEFAULT_UPSTREAM, Ecosystem, Platform};
use crate::policy::Lists;
use crate::store::Store;
use crate::text::{printable_lines, redact};
use crate::upstream::Upstreams;
use crate::{ecosystems, files};

/// How long the indexes get to say which hosts their files are on.
const ALIAS_WAIT: Duration = Duration::from_secs(8);

const SETTINGS: &str = r#"# The door reaches only what this file names. It names this machine's indexes, so keep it out of version control.

listen = "127.0.0.1:8417"
# url = "https://door.internal:8417"  # how sandboxes reach the door
# anonymous = false                   # refuse clients that have no pass

# [tls]                               # HTTPS, with a certificate from the door's own CA
# [proxy]                             # a second port for HTTPS_PROXY, which answers to the aliases below
"#;

#[derive(Default, clap::Args)]
pub struct Arguments {
    /// The Python index to use, in place of this machine's
    #[arg(long, value_name = "URL")]
    pypi: Option<String>,
    /// The sparse cargo index to use, in place of this machine's
    #[arg(long, value_name = "URL")]
    cargo: Option<String>,
    /// Replace the configuration file if there is one. Allowlists and state are kept
    #[arg(long)]
    force: bool,
    /// Keep the configuration file, and add the upstreams that it lacks
    #[arg(long, conflicts_with = "force")]
    add: bool,
    /// With --add, take the apt sources and keyrings of this image, in place of this machine's indexes
    #[arg(long, value_name = "IMAGE", requires = "add", conflicts_with_all = ["pypi", "cargo"])]
    base: Vec<String>,
}

#[derive(Serialize)]
struct Report {
    config: PathBuf,
    /// Missing where there were allowlists already.
    allowlist: Option<PathBuf>,
    upstreams: Vec<Index>,
    notes: Vec<String>,
}

pub fn run(context: &Context, arguments: Arguments) -> Result<()> {
    if arguments.add {
        return context.report(&add(context, &arguments)?, Report::text_of_additions);
    }
    let report = initialise(context, arguments)?;
    context.report(&report, |report| {
        format!("{}Next: `door allow pypi:requests`, then `door serve --proxy`.", report.text())
    })
}

/// `door init` with no flags, speaking on standard error.
pub fn init_with_defaults(context: &Context) -> Result<()> {
    output::note(initialise(context, Arguments::default())?.text().trim_end());
    Ok(())
}

fn initialise(context: &Context, arguments: Arguments) -> Result<Report> {
    let path = context.config_path();
    if path.symlink_metadata().is_ok() && !arguments.force {
        return Err(Error::usage(format!(
            "{} is already there. Edit it, add to it with `door init --add`, or replace it with `door init --force`",
            path.display()
        )));
    }
    let found = discover(context, &arguments, Found::default())?;

    let folder = path.parent().unwrap_or(Path::new(""));
    fs::create_dir_all(folder).at("create", folder)?;
    let allowlist = start_allowlists(&folder.join(Config::default().allowlists))?;
    let state = format!("/{}/", Config::default().state.root().display());
    gitignore::add(folder, &[&state, "/door.toml"])?;
    tables::write_files(&path, &found.indexes)?;
    files::replace(&path, configuration(&found.indexes).as_bytes())?;
    Ok(Report { config: path, allowlist, upstreams: found.indexes, notes: found.notes })
}

fn add(context: &Context, arguments: &Arguments) -> Result<Report> {
    let config = context.config_or_init()?;
    let mut found = Found::beside(&config);
    for image in &arguments.base {
        let tree = ImageTree::open(context, &config, image, &Platform::default(), &[]);
        tree.and_then(|tree| base::describe(image, &tree, &mut found)).map_err(|error| error.context(image))?;
    }
    if arguments.base.is_empty() {
        found = discover(context, arguments, found)?;
    }
    tables::add(&config.path, &found.indexes)?;
    Ok(Report { config: config.path, allowlist: None, upstreams: found.indexes, notes: found.notes })
}

fn discover(context: &Context, arguments: &Arguments, mut found: Found) -> Result<Found> {
    let given = [(ecosystems::PYPI, &arguments.pypi), (ecosystems::CARGO, &arguments.cargo)];
    for ecosystem in Ecosystem::all() {
        match given.iter().find(|(own, _)| *own == ecosystem).and_then(|(_, url)| url.as_ref()) {
            Some(url) => drop(found.add(Index::given(ecosystem, url)?)),
            None => context.block_on(ecosystems::client(ecosystem).discover(&mut found))?,
        }
    }
    context.block_on(learn_aliases(context, &mut found)).map(|()| found)
}

/// Writes an empty list where there is no list at all.
fn start_allowlists(folder: &Path) -> Result<Option<PathBuf>> {
    let lists = Lists::new(folder);
    if !lists.names()?.is_empty() {
        return Ok(None);
    }
    let path = lists.allowlist_path(DEFAULT_LIST);
    fs::create_dir_all(folder).at("create", folder)?;
    files::replace(&path, starter::allowlist().as_bytes())?;
    Ok(Some(path))
}

/// An index that does not answer keeps its own host as its one alias: only the proxy port needs more.
async fn learn_aliases(context: &Context, found: &mut Found) -> Result<()> {
    let scratch = tempfile::tempdir().at("create a folder in", &std::env::temp_dir())?;
    let mut config: Config =
        toml::from_str(&configuration(&found.indexes)).map_err(|error| Error::failed(error.to_string()))?;
    config.state = State(scratch.path().into());
    let upstreams = Upstreams::new(&config, Store::open(&config)?, context.journal(&config))?;
    let defaults = found.indexes.iter_mut().filter(|index| index.key == DEFAULT_UPSTREAM && !index.needs_credentials);
    let notes = join_all(defaults.map(async |index| {
        let why = match tokio::time::timeout(ALIAS_WAIT, download_hosts(&upstreams, index.ecosystem, &index.key)).await
        {
            Ok(Ok(aliases)) => {
                index.add_aliases(aliases);
                return None;
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {} seconds", ALIAS_WAIT.as_secs()),
        };
        Some(format!(
            "{} did not say which hosts its files are on. To use the proxy port, add them to its `aliases` ({why})",
            index.name()
        ))
    }));
    found.notes.extend(notes.await.into_iter().flatten());
    Ok(())
}

/// The `host` or `host:port` names that a registry's downloads are on.
async fn download_hosts(upstreams: &Upstreams, ecosystem: Ecosystem, key: &str) -> Result<Vec<String>> {
    let links = ecosystems::resolver(ecosystem).sample_links(upstreams, key).await?;
    let hosts = links.iter().map(|url| url[Position::BeforeHost..Position::AfterPort].to_owned());
    Ok(hosts.filter(|host| !host.is_empty()).collect())
}

fn configuration(indexes: &[Index]) -> String {
    format!("{SETTINGS}{}", tables::text(indexes))
}

impl Report {
    fn text(&self) -> String {
        let written = self.allowlist.iter().map(|path| format!("Wrote {}, which allows nothing yet.", path.display()));
        let ignored = ".gitignore keeps door.toml, the keys and the state out of git.".into();
        self.around_table(format!("Wrote {}, with these upstreams:", self.config.display()), written.chain([ignored]))
    }

    fn text_of_additions(&self) -> String {
        let what = if self.upstreams.is_empty() { "nothing to" } else { "these upstreams to" };
        self.around_table(format!("Added {what} {}.", self.config.display()), [])
    }

    fn around_table(&self, heading: String, below: impl IntoIterator<Item = String>) -> String {
        let mut lines = vec![heading];
        let width = self.upstreams.iter().map(|index| index.name().len()).max().unwrap_or(0);
        let row = |index: &Index| format!("  {:width$}  {}  ({})", index.name(), index.url, index.source);
        lines.extend(self.upstreams.iter().map(row).chain(below));
        lines.extend(self.notes.iter().map(|note| format!("note: {note}")));
        redact::message(&printable_lines(&lines.join("\n"))) + "\n"
    }
}
