//! What operators and auditors learn of a deb.

use std::fs::File;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use toml_edit::{InlineTable, Value};

use super::deb::{self, Listing};
use super::upstream::{Source, Suite};
use super::{APT, Apt, inspect};
use crate::error::Result;
use crate::inspect::{Contents, Subject};
use crate::model::{Package, Row};
use crate::resolve::{Reviewer, State};
use crate::upstream::Upstreams;

impl Reviewer for Apt {
    fn subject(&self, row: Row<'_>) -> Option<Subject> {
        Some(Subject::new(APT, "deb", [&row.package().name, row.package().version_text()]))
    }

    fn inspect(&self, subject: &Subject, file: &File) -> Contents {
        match subject.kind.as_str() {
            "deb" => inspect::findings(file, Some([subject.field(0), subject.field(1)])).into(),
            "code" => inspect::code(file).into(),
            _ => Contents::unknown(),
        }
    }

    fn may_hide_a_zip(&self, subject: &Subject) -> bool {
        subject.kind == "deb"
    }

    fn code_subject(&self, _: Row<'_>) -> Option<Subject> {
        Some(Subject::new(APT, "code", None::<String>))
    }

    fn look_up<'a>(&self, upstreams: &'a Upstreams, row: Row<'a>) -> BoxFuture<'a, Result<Option<(State, String)>>> {
        look_up(upstreams, row).boxed()
    }

    /// Advisories name the source package, as in `Source: glibc (2.36-9)`.
    fn releases(&self, row: Row<'_>) -> Vec<Package> {
        let mut words = deb::field(row.artifact, "Source").split([' ', '(', ')']).filter(|word| !word.is_empty());
        let name = words.next().unwrap_or(&row.package().name);
        vec![Package::new(APT, name, words.next().or(row.package().version.as_deref()))]
    }

    /// They are for one release of one distribution: `Debian:12`, `Ubuntu:24.04:LTS` or `Ubuntu:Pro:22.04:LTS`.
    fn is_meant_by(&self, row: Row<'_>, osv_ecosystem: &str) -> bool {
        let (origin, rest) = osv_ecosystem.split_once(':').unwrap_or((osv_ecosystem, ""));
        let release = rest.trim_start_matches("Pro:").trim_end_matches(":LTS");
        let is_release = |version: &str| {
            version.strip_prefix(release).is_some_and(|rest| release.is_empty() || !rest.starts_with(char::is_numeric))
        };
        // A suite that is not released yet has no version, and may have the faults of any.
        let is_origin = |own: &str| own.split(' ').next() == Some(origin);
        Listing::all(row.artifact).any(|it| {
            it.suite_field("Origin").is_some_and(is_origin) && it.suite_field("Version").is_none_or(is_release)
        })
    }

    fn exact_rule(&self, row: Row<'_>) -> Value {
        let suite = Listing::all(row.artifact).next().map(Listing::suite_name).unwrap_or_default();
        let upstream = deb::location(&row.artifact.name).0;
        let mut rule = InlineTable::from_iter([
            ("version", row.package().version_text()),
            ("upstream", upstream),
            ("suite", &suite),
        ]);
        rule.insert("dependencies", false.into());
        let same_upstream = row.pin.rows().filter(|other| deb::location(&other.artifact.name).0 == upstream);
        rule.insert("sha256", Value::from_iter(same_upstream.map(|other| other.sha256().to_string())));
        rule.into()
    }
}

async fn look_up(upstreams: &Upstreams, row: Row<'_>) -> Result<Option<(State, String)>> {
    let upstream = deb::location(&row.artifact.name).0;
    for listing in Listing::all(row.artifact) {
        let flat = ("", deb::field(row.artifact, "Architecture"));
        let (component, arch) = listing.part.rsplit_once("/binary-").unwrap_or(flat);
        let source =
            Source { upstream: upstream.into(), suite: listing.suite_name(), components: vec![component.into()] };
        for (_, index) in Suite::read(upstreams, &source, arch, None).await?.indexes {
            let debs = index.debs(&row.package().name, arch, upstream, listing).unwrap_or_default();
            if let Some((_, now)) = debs.iter().find(|(_, now)| now.name == row.artifact.name) {
                let changed = || (State::Changed, format!("its index now gives sha256 {}", now.blob.sha256));
                return Ok((now.blob != row.artifact.blob).then(changed));
            }
        }
    }
    Ok(Some((State::Vanished, "its suite no longer lists it, which mostly means that it has a newer version".into())))
}
