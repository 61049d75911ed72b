//! How repositories and revisions are written.

use crate::text::clip;

const TEXT_LIMIT: usize = 200;
const SCHEMES: [&str; 4] = ["https", "http", "ssh", "git"];
/// As git abbreviates.
const SHORTEST_COMMIT: usize = 7;

/// `HOST/PATH`, without `.git`.
pub fn parse_name(text: &str) -> Result<String, String> {
    let (host, path) = text.trim_end_matches('/').split_once('/').unwrap_or_default();
    let path = path.strip_suffix(".git").unwrap_or(path);
    let is_made_of = |text: &str, others: &str| {
        !matches!(text, "" | "." | "..") && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    let is_path = path.split('/').all(|part| is_made_of(part, "-._~+")) && !path.ends_with(".git");
    let (name, port) = host.split_once(':').unwrap_or((host, "0"));
    match text.len() <= TEXT_LIMIT && is_made_of(name, "-.") && port.parse::<u16>().is_ok() && is_path {
        true => Ok(format!("{}/{path}", host.to_ascii_lowercase())),
        false => Err("this is not a repository's name. Write it like forge.example/org/name".into()),
    }
}

/// A branch, a tag, or a commit with at least seven of its digits.
pub fn parse_revision(text: &str) -> Result<String, String> {
    let is_valid = text.len() <= TEXT_LIMIT && is_ref_name(text) && !text.starts_with('-');
    is_valid.then(|| text.to_owned()).ok_or_else(|| format!("{:?} is no branch, tag or commit", clip(text, 80)))
}

/// As `git check-ref-format` has it.
pub fn is_ref_name(text: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    text.split('/').all(is_part)
        && !text.contains(|c: char| c.is_control() || c.is_whitespace() || "~^:?*[\\".contains(c))
        && !["..", "@{"].iter().any(|pair| text.contains(pair))
        && !text.ends_with('.')
}

pub fn is_object(text: &str) -> bool {
    text.len() == 40 && may_be_commit(text)
}

pub fn may_be_commit(text: &str) -> bool {
    (SHORTEST_COMMIT..=40).contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// A name or any of git's URLs, and its revision: after `@` as for pip, or in the query or the fragment as for cargo,
/// uv and Docker. A login is dropped.
pub fn split(text: &str) -> (String, Option<String>) {
    let (text, fragment) = text.split_once('#').unwrap_or((text, ""));
    let (text, query) = text.split_once('?').unwrap_or((text, ""));
    let text = text.strip_prefix("git+").unwrap_or(text);
    let address = match text.split_once("://").filter(|(scheme, _)| SCHEMES.contains(scheme)) {
        Some((_, rest)) => {
            let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
            format!("{}/{path}", authority.rsplit('@').next().unwrap_or_default())
        }
        None => text.strip_prefix("git@").map_or(text.to_owned(), |rest| rest.replacen(':', "/", 1)),
    };
    let (name, after_at) = address.split_once('@').map_or((&*address, None), |(name, rest)| (name, Some(rest)));
    let in_fragment = fragment.split(':').next().filter(|revision| !revision.is_empty() && !revision.contains('='));
    let mut asked = url::form_urlencoded::parse(query.as_bytes());
    let in_query = asked.find(|(key, _)| matches!(&**key, "rev" | "branch" | "tag")).map(|(_, it)| it.into_owned());
    (name.to_owned(), in_fragment.or(after_at).map(str::to_owned).or(in_query))
}

/// The repository that a submodule's URL names, which may be relative to its parent's.
pub fn submodule(parent: &str, url: &str) -> Result<String, String> {
    if !url.starts_with("./") && !url.starts_with("../") {
        return parse_name(&split(url).0);
    }
    let mut parts = Vec::from_iter(parent.split('/'));
    for part in url.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match part {
            ".." if parts.len() > 1 => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    parse_name(&parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_tools_address_gives_its_name_and_revision() {
        for (text, expected) in [
            ("Forge.example/o/r@feature/a", "forge.example/o/r feature/a"),
            ("git+https://me:secret@forge.example/o/r.git@v1#egg=r&subdirectory=a", "forge.example/o/r v1"),
            ("git+https://forge.example/o/r?branch=dev#0123abc", "forge.example/o/r 0123abc"),
            ("https://forge.example:8443/o/r/?subdirectory=a&tag=v%2B1", "forge.example:8443/o/r v+1"),
            ("git@forge.example:o/r.git#main:docs", "forge.example/o/r main"),
            ("git+ssh://git@forge.example/o/r.git", "forge.example/o/r "),
        ] {
            let (name, revision) = split(text);
            assert_eq!(format!("{} {}", parse_name(&name).unwrap(), revision.unwrap_or_default()), expected);
        }
        for text in ["r", "forge.example/../r", "hg+https://forge.example/r", "file:///a/b", "/a/b", "a.example/b c"] {
            assert!(parse_name(&split(text).0).is_err(), "{text}");
        }
        assert_eq!(submodule("forge.example/o/r", "../../p/s.git").unwrap(), "forge.example/p/s");
        assert!(submodule("forge.example/o/r", "../../../other.example/s").is_err());
    }
}
