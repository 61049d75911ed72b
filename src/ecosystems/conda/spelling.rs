//! Names, versions, match specs and file names: <https://conda.org/learn/ceps/cep-0026>.

use rattler_conda_types::{MatchSpec, ParseStrictness, Version};

use super::CONDA;
use crate::model::Package;
use crate::text::clip;

pub const NOARCH: &str = "noarch";
pub const ENDINGS: [&str; 2] = [".conda", ".tar.bz2"];
const PART_LIMIT: usize = 128;
/// The parsers of specs recurse.
const SPEC_LIMIT: usize = 1024;

/// Where a package is: the three parts of an artifact's name.
#[derive(Debug, Clone, Copy)]
pub struct Location<'a> {
    pub channel: &'a str,
    pub subdir: &'a str,
    pub file: &'a str,
}

fn is_made_of(text: &str, others: &[u8]) -> bool {
    (1..=PART_LIMIT).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || others.contains(&byte))
}

pub fn parse_name(text: &str) -> Result<String, String> {
    is_made_of(text, b"-._").then(|| text.to_ascii_lowercase()).ok_or_else(|| {
        format!(
            "{:?} is not a conda package's name. Give a channel with --upstream, and a version after `=`",
            clip(text, 80)
        )
    })
}

pub fn parse_version(text: &str) -> Result<Version, String> {
    let parsed = is_made_of(text, b"._+!").then(|| text.parse().ok()).flatten();
    parsed.ok_or_else(|| format!("{:?} is not a conda version. Write it like 1.2.3", clip(text, 80)))
}

/// A channel's key, or a subdir.
pub fn is_folder(text: &str) -> bool {
    is_made_of(text, b"-._")
}

/// A name, and what follows it, without the one `=` that a rule leaves out.
pub fn split(text: &str) -> (&str, Option<&str>) {
    let (name, rest) = text.split_at(text.find(['=', '<', '>', '!', '~', ' ']).unwrap_or(text.len()));
    let rest = rest.trim();
    (
        name,
        Some(rest.strip_prefix('=').filter(|_| !rest.starts_with("==")).unwrap_or(rest)).filter(|_| !rest.is_empty()),
    )
}

pub fn separator(wish: &str) -> &'static str {
    if wish.starts_with(['=', '<', '>', '!', '~']) { "" } else { "=" }
}

/// `wish` is what conda takes after a name: `1.2` for any 1.2, `==1.2`, `>=1,<2`, or with a build `1.2=py312*`.
pub fn match_spec(name: &str, wish: &str) -> Result<MatchSpec, String> {
    let text = if wish == "*" { name.to_owned() } else { format!("{name}{}{wish}", separator(wish)) };
    let is_plain =
        !wish.is_empty() && wish.bytes().all(|it| it.is_ascii_alphanumeric() || b".*_+!=<>~,| ".contains(&it));
    let parsed =
        (is_plain && text.len() <= SPEC_LIMIT).then(|| MatchSpec::from_str(&text, ParseStrictness::Lenient).ok());
    parsed.flatten().ok_or_else(|| {
        format!(
            "{:?} is no version that conda takes. Write it like 1.2, ==1.2.3, '>=1,<2' or '1.2=py312*'",
            clip(wish, 80)
        )
    })
}

/// About how much memory a match spec takes beyond its text, if it can be parsed at all. A build may be a regular
/// expression, which is compiled.
pub fn weight(spec: &str) -> Option<usize> {
    let expression = spec.find('^').map_or("", |start| &spec[start..]);
    let is_followed_by = |mark, allowed: &[char]| expression.split(mark).skip(1).all(|rest| rest.starts_with(allowed));
    // Counts, and calls of a group, repeat what they name, and so multiply.
    let is_tame = spec.len() <= SPEC_LIMIT
        && !expression.contains('{')
        && is_followed_by("\\", &['d', 'w', '.', '+'])
        && is_followed_by("(?", &[':', '!', '=']);
    is_tame.then(|| 128 * spec.matches([',', '|']).count() + (64 << 10) * expression.len())
}

pub fn takes(spec: &MatchSpec, version: &str) -> bool {
    spec.version.as_ref().is_none_or(|wanted| parse_version(version).is_ok_and(|version| wanted.matches(&version)))
}

/// The name in an entry of a record's `depends`.
pub fn depended_on(spec: &str) -> String {
    let spec = spec.rsplit("::").next().unwrap_or(spec).trim();
    split(spec.split('[').next().unwrap_or(spec)).0.to_ascii_lowercase()
}

/// `NAME-VERSION-BUILD`, the same for both formats of one build.
pub fn stem(file: &str) -> Option<&str> {
    ENDINGS.iter().find_map(|ending| file.strip_suffix(ending))
}

/// The name, version and build in a file's name.
pub fn parts(file: &str) -> Option<[&str; 3]> {
    let (rest, build) = stem(file)?.rsplit_once('-')?;
    let (name, version) = rest.rsplit_once('-')?;
    Some([name, version, build])
}

pub fn package_of(file: &str) -> Option<Package> {
    let [name, version, build] = parts(file)?;
    let is_valid = is_made_of(build, b"._+") && parse_version(version).is_ok();
    is_valid.then_some(Package::new(CONDA, &parse_name(name).ok()?, Some(version)))
}

impl<'a> Location<'a> {
    pub fn of(artifact: &'a str) -> Self {
        let mut parts = artifact.splitn(3, '/');
        let [channel, subdir, file] = [(); 3].map(|()| parts.next().unwrap_or_default());
        Self { channel, subdir, file }
    }

    pub fn is_valid(self) -> bool {
        is_folder(self.channel) && is_folder(self.subdir) && package_of(self.file).is_some()
    }

    /// Below its channel's URL.
    pub fn path(self) -> String {
        format!("{}/{}", self.subdir, self.file)
    }
}
