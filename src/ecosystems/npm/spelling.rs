//! Names, versions, and what a dependency may ask for: <https://github.com/npm/npm-package-arg>.

use nodejs_semver::{Range, Version};

use super::key;
use crate::model::Artifact;
use crate::text::clip;

pub const LATEST: &str = "latest";
/// npm's own.
const NAME_LIMIT: usize = 214;
const RANGE_LIMIT: usize = 1024;

/// Which versions of a name are asked for.
#[derive(Debug, Clone)]
pub enum Wish {
    /// The tag `latest`, or else the newest.
    Any,
    Range(Range),
    Tag(String),
}

/// Where a dependency comes from.
pub enum Source<'a> {
    /// With the name that is asked of the registry, which an alias changes.
    Registry(&'a str, &'a str),
    Local,
    /// A repository, a URL, or a protocol of one client's own.
    Other,
}

pub fn parse_name(text: &str) -> Result<String, String> {
    let is_part = |part: &str| {
        !matches!(part, "" | "." | "..")
            && part.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._~!'()".contains(&it))
    };
    let is_valid = match text.strip_prefix('@') {
        Some(scoped) => scoped.split_once('/').is_some_and(|(scope, name)| is_part(scope) && is_part(name)),
        None => is_part(text) && !text.starts_with('.'),
    };
    (is_valid && text.len() <= NAME_LIMIT).then(|| text.to_owned()).ok_or_else(|| {
        format!("{:?} is not an npm package's name. Write it like left-pad or @scope/name", clip(text, 80))
    })
}

/// Only the registry's own spelling, so that one version has one name.
pub fn parse_version(text: &str) -> Result<Version, String> {
    let parsed = Version::parse(text).ok().filter(|version| version.to_string() == text);
    parsed.ok_or_else(|| format!("{:?} is not a whole version. Write it like 1.2.3", clip(text, 80)))
}

/// A name, and what follows its `@`.
pub fn split(text: &str) -> (&str, Option<&str>) {
    let at = text.match_indices('@').map(|(at, _)| at).find(|at| *at > 0);
    at.map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

pub fn scope(name: &str) -> Option<&str> {
    name.split_once('/').map(|(scope, _)| scope)
}

pub fn without_scope(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

pub fn is_named_as_a_folder_of_packages(name: &str) -> bool {
    without_scope(name).eq_ignore_ascii_case("node_modules")
}

pub fn file_name(name: &str, version: &str) -> String {
    format!("{}-{version}.tgz", without_scope(name))
}

/// Below a registry's URL.
pub fn tarball_path(name: &str, version: &str) -> String {
    format!("{name}/-/{}", file_name(name, version))
}

pub fn is_tag(text: &str) -> bool {
    (1..=128).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

/// The words under one key of an artifact's `meta`.
pub fn words<'a>(artifact: &'a Artifact, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    artifact.meta.get(key).unwrap_or_default().split_whitespace()
}

impl Wish {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let is_plain = text.len() <= RANGE_LIMIT && matches!(Source::of("", text), Source::Registry("", _));
        match is_plain.then(|| Range::parse(text)) {
            _ if matches!(text, "" | "*" | LATEST) => Ok(Self::Any),
            Some(Ok(range)) => Ok(Self::Range(range)),
            Some(Err(_)) if is_tag(text) => Ok(Self::Tag(text.to_owned())),
            _ => Err(format!(
                "{:?} is no range and no tag. Write it like ^1.2 or next. For an alias, give the name that it stands for",
                clip(text, 80)
            )),
        }
    }

    pub fn takes(&self, version: &str, artifact: &Artifact) -> bool {
        match self {
            Self::Any => true,
            Self::Range(range) => parse_version(version).is_ok_and(|version| range.satisfies(&version)),
            Self::Tag(tag) => words(artifact, key::TAGS).any(|own| own == tag),
        }
    }
}

const REMOTE_SCHEMES: [&str; 7] = ["http", "https", "github", "gitlab", "bitbucket", "gist", "sourcehut"];
const GIT_SCHEMES: [&str; 5] = ["git", "git+http", "git+https", "git+ssh", "ssh"];
/// With any other host, older versions of npm take `git@HOST:PATH` for a path.
const FORGES: [&str; 3] = ["git@github.com", "git@gitlab.com", "git@bitbucket.org"];

impl<'a> Source<'a> {
    pub fn of(name: &'a str, wanted: &'a str) -> Self {
        // npm keeps the blanks, and then sees no scheme and no repository.
        if wanted != wanted.trim() && wanted.contains(['/', '\\', ':']) {
            return Self::Local;
        }
        let (wanted, lower) = (wanted.trim(), wanted.trim().to_ascii_lowercase());
        if lower.starts_with("npm:") || lower.starts_with("jsr:") {
            let (real, range) = split(&wanted[4..]);
            // Yarn takes what follows the name for a dependency of any kind, such as `exec:gen.js`.
            if real.contains(':')
                || range.is_some_and(|range| range.contains([':', '/', '\\']) || range.starts_with('.'))
            {
                return Self::Local;
            }
            if lower.starts_with("jsr:") {
                return Self::Other;
            }
            // Yarn writes `npm:^1.0` for a range of the same name.
            let is_range = range.is_none() && Range::parse(real).is_ok();
            return if is_range { Self::Registry(name, real) } else { Self::Registry(real, range.unwrap_or("*")) };
        }
        let (place, revision) = lower.split_once('#').unwrap_or((&lower, ""));
        // npm takes any character for the second dot of `.tar.gz`.
        let stem = lower.strip_suffix("gz").map(|rest| &rest[..rest.char_indices().last().map_or(0, |(at, _)| at)]);
        let is_archive = lower.ends_with(".tgz") || stem.unwrap_or(&lower).ends_with(".tar");
        // What npm cannot read as a repository, it takes for a path.
        let is_of_revision = |c: char| c.is_ascii_alphanumeric() || "-_./:^~*+<>=|& ".contains(c);
        let is_at_a_forge = |path: &str| is_repository(path) && revision.chars().all(is_of_revision) && !is_archive;
        // Clients take for a path whatever has a slash and is nothing else to them.
        let is_path = lower.contains(['/', '\\']) || lower.starts_with('.') || is_archive;
        match place.split_once(':') {
            Some((scheme, _)) if REMOTE_SCHEMES.contains(&scheme) => Self::Other,
            Some((scheme, rest)) if GIT_SCHEMES.contains(&scheme) && names_a_host(rest) => Self::Other,
            Some((host, path)) if FORGES.contains(&&wanted[..host.len()]) && is_at_a_forge(path) => Self::Other,
            None if is_at_a_forge(place) => Self::Other,
            Some(("workspace" | "catalog", rest))
                if !is_path && !rest.starts_with('.') && lower.matches(':').count() == 1 =>
            {
                Self::Other
            }
            // Any scheme that is not known may run code, as `exec:` does.
            _ if is_path || lower.contains(':') => Self::Local,
            _ => Self::Registry(name, wanted),
        }
    }
}

/// Clients may give git only what follows `//`, which must then be no path, and no URL of another kind.
fn names_a_host(rest: &str) -> bool {
    let Some(rest) = rest.strip_prefix("//") else { return false };
    let (site, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let is_of_an_address = |before: &str| before.contains('[');
    let names_a_transport = site.split_once("::").is_some_and(|(before, _)| !is_of_an_address(before))
        || site.ends_with(':') && path.starts_with("//");
    // To git, a slash before the first colon makes it a path.
    let may_be_a_path = !site.contains(':') && path.contains(':');
    site.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[') && !names_a_transport && !may_be_a_path
}

/// `OWNER/NAME`, which alone is short for a repository of GitHub's.
fn is_repository(text: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty()
            && !part.starts_with('.')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    text.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_dependency_has_its_source() {
        for (wanted, expected) in [
            ("^1.2.3 || 2.x", "a ^1.2.3 || 2.x"),
            ("next", "a next"),
            ("npm:@s/b@~1", "@s/b ~1"),
            ("npm:b", "b *"),
            ("npm:^1.0.0", "a ^1.0.0"),
            ("npm:b@exec:gen.js::locator=a%40npm%3A1.0.0", "local"),
            ("npm:b@./sub", "local"),
            ("virtual:0#exec:gen.js::locator=a%40npm%3A1.0.0", "local"),
            ("file:sub", "local"),
            ("./sub", "local"),
            ("vendor/b.tgz", "local"),
            ("a/b/c", "local"),
            ("sub/", "local"),
            ("@x/sub", "local"),
            ("a b/c", "local"),
            ("a#b/c", "local"),
            ("made-up:a/b", "local"),
            ("workspace:.", "local"),
            ("workspace:*", "other"),
            ("git@github.com:o/r.git", "other"),
            ("owner/repo#a/b", "other"),
            ("git+ssh://git@forge.example/o/r.git#1.0.0", "other"),
            ("https://files.example/b.tgz", "other"),
            ("git+ssh://git@forge.example:o/r.git#semver:^1", "other"),
            ("git+https://[::1]:8443/r.git", "other"),
            ("git+ssh://sub/repo:x", "local"),
            ("git+ssh://file:///repo", "local"),
            ("git+ssh://ext::sh", "local"),
            ("jsr:@s/b@^1", "other"),
            ("catalog:", "other"),
            ("made-up:a", "local"),
        ] {
            let found = match Source::of("a", wanted) {
                Source::Registry(name, range) => format!("{name} {range}"),
                Source::Local => "local".into(),
                Source::Other => "other".into(),
            };
            assert_eq!(found, expected, "{wanted}");
        }
    }

    #[test]
    fn names_that_could_leave_their_folder_are_refused() {
        for name in ["", "..", ".bin", "@a", "@a/", "@../a", "@a/..", "@a/b/c", "a/b", "a b", "a%2fb"] {
            assert!(parse_name(name).is_err(), "{name}");
        }
        for name in ["JSONStream", "@types/node", "a.b_c-d"] {
            assert!(parse_name(name).is_ok(), "{name}");
        }
    }
}
