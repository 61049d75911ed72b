//! Inside: client settings that lead to an index other than the door.

use url::Url;

use super::inside::Inside;
use super::{Check, Kind};

pub const PYTHON: &[&str] = &[
    "/etc/pip.conf",
    "/etc/xdg/pip/pip.conf",
    "~/.pip/pip.conf",
    "$CONFIG/pip/pip.conf",
    "$VIRTUAL_ENV/pip.conf",
    "$PIP_CONFIG_FILE",
    "/etc/uv/uv.toml",
    "$CONFIG/uv/uv.toml",
    "./uv.toml",
    "$UV_CONFIG_FILE",
    "$CONFIG/pdm/config.toml",
];

pub const OTHERS: &[&str] = &[
    "$CARGO_HOME/config",
    "$CARGO_HOME/config.toml",
    "./.cargo/config.toml",
    "/etc/containerd/certs.d/*/hosts.toml",
    "~/.npmrc",
    "./.npmrc",
    "$npm_config_userconfig",
    "~/.yarnrc",
    "./.yarnrc",
    "~/.yarnrc.yml",
    "./.yarnrc.yml",
    "$CONFIG/go/env",
    "/etc/conda/.condarc",
    "~/.condarc",
    "~/.mambarc",
    "$CONDARC",
];

pub const DOCKER: &[&str] = &["/etc/docker/daemon.json", "$CONFIG/docker/daemon.json"];

const INDEXES: [&str; 17] = [
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_FIND_LINKS",
    "UV_DEFAULT_INDEX",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
    "PDM_PYPI_URL",
    "npm_config_registry",
    "NPM_CONFIG_REGISTRY",
    "YARN_REGISTRY",
    "YARN_NPM_REGISTRY_SERVER",
    "GOPROXY",
    "CONDA_CHANNEL_ALIAS",
    "CONDA_CHANNELS",
    "MAMBA_CHANNEL_ALIAS",
];
/// Below `[tool]` in `pyproject.toml`, whose other URLs are no indexes.
const PROJECT_INDEXES: [(&str, &str); 6] = [
    ("uv", "index"),
    ("uv", "index-url"),
    ("uv", "extra-index-url"),
    ("uv", "find-links"),
    ("poetry", "source"),
    ("pdm", "source"),
];
const PROXIES: [&str; 5] = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "PIP_PROXY", "CARGO_HTTP_PROXY"];

/// The token that the sandbox's variables send to this door, so that no other's is sent to it.
pub fn token_for(door: &Url, inside: &Inside) -> Option<String> {
    let mut named = inside.variables.values().flat_map(|value| urls(value));
    named.find_map(|url| url.password().filter(|_| url.origin() == door.origin()).map(str::to_owned))
}

pub fn check(door: &Url, inside: &Inside) -> Vec<Check> {
    let variable = |(name, value): (&String, &String)| Some(Kind::IndexFallback.fail(name, stray(door, name, value)?));
    // In proxy mode `door env` names Go's usual proxy, to which the door answers.
    let is_ours = |(name, value): &(&String, &String)| {
        *name == "GOPROXY" && *value == "https://proxy.golang.org" && inside.variables.contains_key("HTTPS_PROXY")
    };
    let mut found = Vec::from_iter(inside.variables.iter().filter(|it| !is_ours(it)).filter_map(variable));
    found.extend(inside.search(Kind::IndexFallback, &[PYTHON, OTHERS].concat(), |text| {
        settings(text).find_map(|(line, number)| Some(format!("line {number}: {}", elsewhere(door, line)?)))
    }));
    found.extend(inside.search(Kind::IndexFallback, DOCKER, |text| {
        serde_json::from_str::<serde_json::Value>(text).ok()?["registry-mirrors"].get(0)?;
        Some("Docker turns to Docker Hub whenever a mirror refuses".into())
    }));
    found.extend(inside.search(Kind::IndexFallback, &["./pyproject.toml"], |text| {
        let tools = text.parse::<toml::Table>().ok()?.remove("tool")?;
        let setting = |(tool, key): (&str, &str)| Some(tools.get(tool)?.get(key)?.to_string());
        PROJECT_INDEXES.into_iter().filter_map(setting).find_map(|value| elsewhere(door, &value))
    }));
    for (client, variables) in [("pip", &["PIP_INDEX_URL"][..]), ("uv", &["UV_DEFAULT_INDEX", "UV_INDEX_URL"])] {
        if !has_the_door_as_its_index(door, inside, client, variables) {
            let advice =
                format!("no setting makes the door {client}'s own index, so it may try its default. Apply `door env`");
            found.push(Kind::IndexFallback.not_tested(variables[0], advice));
        }
    }
    Kind::IndexFallback.found_or_pass(found, INDEXES[0], "the clients' settings name the door and nothing else")
}

fn stray(door: &Url, name: &str, value: &str) -> Option<String> {
    if name == "GOPROXY" && value.split([',', '|']).any(|entry| entry.trim() == "direct") {
        return Some("`direct` has the go command turn to a module's own host".into());
    }
    if INDEXES.contains(&name) || name.starts_with("CARGO_REGISTRIES_") && name.ends_with("_INDEX") {
        return elsewhere(door, value);
    }
    // The door's proxy port is another port of its host. A proxy may be written without a scheme.
    let proxy = urls(value).next().or_else(|| format!("http://{value}").parse().ok());
    (PROXIES.contains(&name.to_uppercase().as_str()) && proxy.is_none_or(|proxy| proxy.host() != door.host()))
        .then(|| "it names a proxy that is not on the door's host".into())
}

/// Gives the origin alone, since a login or a path may be a secret.
fn elsewhere(door: &Url, text: &str) -> Option<String> {
    let other = urls(text).find(|url| url.origin() != door.origin())?;
    Some(format!("it names {}, which is not the door", other.origin().ascii_serialization()))
}

/// An extra index leaves the default one in use, and a proxy is not probed, so neither counts.
fn has_the_door_as_its_index(door: &Url, inside: &Inside, client: &str, variables: &[&str]) -> bool {
    let is_door = |text: &str| urls(text).any(|url| url.origin() == door.origin());
    let sets_index = |text: String| {
        let is_default = settings(&text).any(|(line, _)| line.replace(' ', "") == "default=true");
        settings(&text).any(|(line, _)| is_door(line) && (is_default || line.trim_start().starts_with("index")))
    };
    let places = PYTHON.iter().filter(|place| place.to_lowercase().contains(client));
    variables.iter().filter_map(|name| inside.variables.get(*name)).any(|value| is_door(value))
        || places.flat_map(|place| inside.paths(place)).filter_map(|path| inside.read(path).ok()?).any(sets_index)
}

/// The lines that are not comments, with their numbers.
fn settings(text: &str) -> impl Iterator<Item = (&str, usize)> {
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim_start().starts_with(['#', ';']));
    lines.map(|(line, number)| (line.split(" #").next().unwrap_or(line), number))
}

fn urls(text: &str) -> impl Iterator<Item = Url> {
    let words = text.split(|c: char| c.is_whitespace() || "\"',".contains(c));
    words.filter_map(|word| word[word.find("http://").or(word.find("https://"))?..].parse().ok())
}
