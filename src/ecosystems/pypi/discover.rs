//! The indexes of this machine's pip and uv.

use std::env;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::clients::{Found, Index, ask};
use crate::ecosystems::PYPI;
use crate::error::{Error, Result};
use crate::files;
use crate::model::DEFAULT_UPSTREAM;

/// `-I` keeps a `pip.py` in the working directory from being run.
const PIPS: [&[&str]; 3] = [&["pip"], &["pip3"], &["python3", "-I", "-m", "pip"]];

/// What one client uses, as it spells it.
#[derive(Default)]
struct Installer {
    default: Option<Setting>,
    /// With the keys that they should have.
    others: Vec<(String, Setting)>,
    certificates: Option<String>,
}

struct Setting {
    url: String,
    source: String,
}

pub async fn find(found: &mut Found) -> Result<()> {
    let (pip, uv) = (pip().await, uv(&mut found.notes));
    let index = |key: &str, setting: &Setting| {
        let index = Index::new(PYPI, key, &setting.url, &setting.source)?;
        Some(index.trusting(pip.certificates.as_deref()))
    };
    let mut settings = Vec::from_iter(pip.default.iter().chain(&uv.default));
    let built_in = if settings.is_empty() { uv_built_in().await } else { None };
    settings.extend(&built_in);
    let mut defaults = settings.iter().filter_map(|setting| index(DEFAULT_UPSTREAM, setting));
    match (defaults.next(), defaults.next()) {
        // Taking the public index for the private one would invite dependency confusion.
        (Some(one), Some(other)) if one.url != other.url => {
            return Err(Error::usage(format!(
                "pip and uv use different indexes: {} ({}) and {} ({}). Choose one with `door init --pypi URL`",
                one.url, one.source, other.url, other.source
            )));
        }
        (Some(one), _) => drop(found.add(one)),
        _ if settings.is_empty() => found.lacks(PYPI, "neither pip nor uv was found"),
        _ => found.lacks(PYPI, "this machine's index is not an HTTP one"),
    }
    pip.others
        .iter()
        .chain(&uv.others)
        .filter_map(|(key, setting)| index(key, setting))
        .for_each(|one| drop(found.add(one)));
    Ok(())
}

/// Only pip's help shows the index in effect: `pip config` misses the built-in one.
async fn pip() -> Installer {
    for program in PIPS {
        let (help, config) = tokio::join!(ask(program, &["install", "--help"]), ask(program, &["config", "list"]));
        let Some(url) = help.and_then(|help| default_in_help(&help, "--index-url <")) else { continue };
        let config = config.unwrap_or_default();
        let setting = |name: &str| {
            [":env:", "install", "global"].iter().find_map(|section| {
                let value = config.lines().find_map(|line| line.strip_prefix(&format!("{section}.{name}=")))?;
                let place = match *section {
                    ":env:" => format!("PIP_{}", name.to_uppercase().replace('-', "_")),
                    _ => format!("pip's setting {section}.{name}"),
                };
                Some((value.trim_matches(['\'', '"']).replace("\\n", " "), format!("from {place}")))
            })
        };
        let (extras, extras_source) = setting("extra-index-url").unwrap_or_default();
        let extra = |url: &str| ("extra".into(), Setting { url: url.into(), source: extras_source.clone() });
        return Installer {
            default: Some(Setting { url, source: setting("index-url").map_or("pip's default".into(), |set| set.1) }),
            others: extras.split_whitespace().map(extra).collect(),
            certificates: setting("cert").map(|set| set.0),
        };
    }
    Installer::default()
}

async fn uv_built_in() -> Option<Setting> {
    let url = default_in_help(&ask(&["uv"], &["pip", "install", "--help"]).await?, "--default-index <")?;
    Some(Setting { url, source: "uv's default".into() })
}

/// The word after "(default" or "(by default:" in the help for an option.
fn default_in_help(help: &str, option: &str) -> Option<String> {
    let mut words = help.split_once(option)?.1.split_whitespace();
    words.find(|word| matches!(*word, "(default" | "default:"))?;
    Some(words.next()?.trim_start_matches('<').trim_end_matches(['.', ')', '>']).into())
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct UvSettings {
    index: Vec<UvIndex>,
    index_url: Option<String>,
    extra_index_url: Vec<String>,
    pip: Option<Box<UvSettings>>,
}

#[derive(Deserialize)]
struct UvIndex {
    name: Option<String>,
    url: String,
    #[serde(default)]
    default: bool,
}

/// What uv was told to use. It has no command that says so, so this reads what it reads, strongest first.
fn uv(notes: &mut Vec<String>) -> Installer {
    let mut client = Installer::default();
    for (variable, default) in
        [("UV_DEFAULT_INDEX", true), ("UV_INDEX_URL", true), ("UV_INDEX", false), ("UV_EXTRA_INDEX_URL", false)]
    {
        for word in env::var(variable).unwrap_or_default().split_whitespace() {
            let named = word.split_once('=').filter(|(name, _)| !name.contains(':'));
            let (name, url) = named.map_or((None, word), |(name, url)| (Some(name.into()), url));
            client.take(UvIndex { name, url: url.into(), default }, variable);
        }
    }
    for path in uv_files() {
        match uv_settings(&path) {
            Some(settings) => client.take_all(settings, &path.display().to_string()),
            // The parser's own message would quote the line, which may hold a password.
            None => notes.push(format!("{} could not be read as uv's settings, and was passed over", path.display())),
        }
    }
    client
}

fn uv_files() -> Vec<PathBuf> {
    let path_in = |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(path) = path_in("UV_CONFIG_FILE") {
        return vec![path];
    }
    let here = env::current_dir().unwrap_or_default();
    let project = here.ancestors().flat_map(|folder| ["uv.toml", "pyproject.toml"].map(|name| folder.join(name)));
    let user = path_in("XDG_CONFIG_HOME").or_else(|| Some(path_in("HOME")?.join(".config")));
    let system = path_in("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg".into());
    let system = env::split_paths(&system).chain(["/etc".into()]).map(|folder| folder.join("uv/uv.toml"));
    let first = |paths: Vec<PathBuf>| paths.into_iter().find(|path| path.is_file());
    let user = user.map(|folder| folder.join("uv/uv.toml"));
    [project.collect(), Vec::from_iter(user), system.collect()].into_iter().filter_map(first).collect()
}

fn uv_settings(path: &Path) -> Option<UvSettings> {
    let document = toml::Value::Table(files::read_text(path).ok()?.parse().ok()?);
    let settings = if path.ends_with("pyproject.toml") {
        document.get("tool").and_then(|tool| tool.get("uv"))
    } else {
        Some(&document)
    };
    settings.map_or(Some(UvSettings::default()), |settings| settings.clone().try_into().ok())
}

impl Installer {
    fn take_all(&mut self, settings: UvSettings, place: &str) {
        let unnamed = |default| move |url| UvIndex { name: None, url, default };
        let indexes = settings.index.into_iter().chain(settings.index_url.map(unnamed(true)));
        indexes
            .chain(settings.extra_index_url.into_iter().map(unnamed(false)))
            .for_each(|index| self.take(index, place));
        if let Some(pip) = settings.pip {
            self.take_all(*pip, place);
        }
    }

    fn take(&mut self, index: UvIndex, place: &str) {
        let setting = Setting { url: index.url, source: format!("from {place}") };
        if index.default {
            self.default.get_or_insert(setting);
        } else {
            self.others.push((index.name.filter(|name| name != DEFAULT_UPSTREAM).unwrap_or("extra".into()), setting));
        }
    }
}
