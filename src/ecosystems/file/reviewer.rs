//! What operators learn of a plain file, which may be any other ecosystem's package.

use std::fs::File;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use percent_encoding::percent_decode_str;

use super::{PlainFiles, inspect};
use crate::archive::{Container, Doubt, Signature, read_members};
use crate::ecosystems::pypi::inspect::confined::{paths_of_code, wheel_code};
use crate::ecosystems::{FILE, apt, cargo, npm, pypi};
use crate::error::Result;
use crate::inspect::{Code, Contents, Subject};
use crate::model::{Package, Row};
use crate::resolve::{Reviewer, State};
use crate::upstream::Upstreams;

const FORGE: &str = "forge";
/// pnpm builds any archive of these hosts if a dependency adds `#tar.gz` to its URL.
const FORGE_HOSTS: [&str; 3] = ["codeload.github.com", "bitbucket.org", "gitlab.com"];
/// By which forges name a repository's archive.
const FORGE_PATHS: [&str; 3] = ["/tar.gz/", "/archive/", "/archive.tar.gz"];

fn is_at_a_forge(url: &str) -> bool {
    url.split('/').nth(2).is_some_and(|host| FORGE_HOSTS.contains(&host))
        || FORGE_PATHS.iter().any(|it| url.contains(it))
}

impl Reviewer for PlainFiles {
    fn subject(&self, row: Row<'_>) -> Option<Subject> {
        let name = &row.artifact.name;
        let goes_by_signature = !name.ends_with(".whl") && !inspect::is_named_for_conda(name);
        let fields = [name.as_str()].into_iter().chain(is_at_a_forge(&row.package().name).then_some(FORGE));
        Some(Subject { goes_by_signature, ..Subject::new(FILE, "file", fields) })
    }

    fn inspect(&self, subject: &Subject, file: &File) -> Contents {
        match subject.kind.as_str() {
            "file" if subject.field(1) == FORGE => inspect::forges_file(file, subject.field(0)),
            "file" => inspect::plain_file(file, subject.field(0)),
            "part" => inspect::part(file),
            "code" => code(file, &subject.fields).into(),
            _ => Contents::unknown(),
        }
    }

    fn code_subject(&self, row: Row<'_>) -> Option<Subject> {
        Some(Subject::new(FILE, "code", paths_of_code(row.findings())))
    }

    /// Only downloading it again could tell.
    fn look_up<'a>(&self, _: &'a Upstreams, _: Row<'a>) -> BoxFuture<'a, Result<Option<(State, String)>>> {
        async { Ok(None) }.boxed()
    }

    /// It is a release if it is named as a wheel, an sdist, a crate or a tarball of npm's.
    fn releases(&self, row: Row<'_>) -> Vec<Package> {
        // As pip names it. Some hosts encode the slashes of a path.
        let path = percent_decode_str(row.package().name.split('?').next().unwrap_or_default()).decode_utf8_lossy();
        let mut parts = path.trim_end_matches('/').rsplit('/');
        let name = parts.next().unwrap_or_default();
        // A name may hold a version, and a version a hyphen.
        let read = |start: &str, stem: &str| -> Vec<Package> {
            let readings = stem.match_indices('-').map(|(at, _)| format!("{start}{}@{}", &stem[..at], &stem[at + 1..]));
            readings.filter_map(|reading| reading.parse().ok()).collect()
        };
        match name.rsplit_once('.') {
            Some((stem, "crate")) => read("cargo:", stem),
            Some((stem, "tgz")) => {
                // A registry's path ends in `@SCOPE/NAME/-/FILE`, or has the scope again before the file.
                let scope = parts.take(3).find(|part| part.starts_with('@')).map(|scope| format!("{scope}/"));
                let is_sdist = row.findings().iter().any(|finding| finding.kind == pypi::findings::SDIST);
                let of_npm = read(&format!("npm:{}", scope.unwrap_or_default()), stem);
                let of_pypi = if is_sdist || of_npm.is_empty() { pypi::packages_of_file(name) } else { Vec::new() };
                [of_npm, of_pypi].concat()
            }
            _ => pypi::packages_of_file(name),
        }
    }
}

/// One archive may be both a crate and a Python project. `paths` are those that its findings name.
fn code(file: &File, paths: &[String]) -> Result<Code, Doubt> {
    if Signature::of(file)?.is_deb {
        return apt::inspect::code(file);
    }
    let Some((container, layout)) = inspect::layout(file)? else { return Ok(Code::default()) };
    let mut code = match container {
        Container::Zip => wheel_code(file, paths)?,
        Container::GzippedTar if layout.crate_folder.is_some() => cargo::inspect::crate_code(file)?,
        _ => Code::default(),
    };
    if (layout.is_npm_package || layout.has_node_settings) && container != Container::Zip {
        code.add(npm::inspect::plain_code(file)?);
    }
    #[cfg(feature = "conda")]
    if layout.is_conda_package && container == Container::Zip {
        code.add(crate::ecosystems::conda::inspect::code(file));
    }
    if layout.is_python_project {
        code.add(pypi::inspect::sdist_code(file, container.ending())?);
    }
    if layout.project_file.is_some() && layout.wheel.is_none() {
        code.add(read_members(file, container, inspect::is_project_file)?.into());
    }
    Ok(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forge_is_known_by_its_host_or_its_path() {
        let urls =
            ["https://gitlab.com/u/r/-/raw/main/a.tgz", "https://a.example/u/r/tar.gz/1", "https://a.example/b.tar.gz"];
        assert_eq!(urls.map(is_at_a_forge), [true, true, false]);
    }
}
