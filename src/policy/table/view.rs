//! One client's view of a table: how each row stands, and what is said where there is none.

use std::sync::Arc;

use jiff::Timestamp;

use super::Narrowing;
use crate::audit::Reason;
use crate::digest::Digest;
use crate::ecosystem::{Ecosystem, Finding, Package, Pattern, Route, cargo, file, oci, pypi};
use crate::policy::allowlist::Scripts;
use crate::policy::compose::published_by;
use crate::policy::denial::Cause;
use crate::policy::{Denial, Snapshot, unapproved};
use crate::text::redact;

pub(super) struct View<'a> {
    pub snapshot: &'a Snapshot,
    pub narrowing: &'a Narrowing,
    pub route: &'a Route,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Standing {
    Served,
    Refused(Cause),
    /// To the client it is as if there were no such row. The log gets the reason, and a tripwire's rule.
    Hidden(Reason, Option<String>),
}

impl Standing {
    /// Whether pages may name it, so that its download can explain.
    pub fn is_listed(&self) -> bool {
        matches!(self, Self::Served | Self::Refused(Cause::Blocked(_)))
    }

    fn is_hidden(&self) -> bool {
        matches!(self, Self::Hidden(..))
    }
}

impl<'a> View<'a> {
    pub fn releases(&self, name: &str) -> &'a [Arc<pypi::Release>] {
        equal_range(&self.snapshot.pypi, |pin| pin.name.as_str().cmp(name))
    }

    pub fn crates(&self, name: &str) -> &'a [Arc<cargo::Crate>] {
        let name = cargo::fold(name);
        equal_range(&self.snapshot.cargo, |pin| cargo::fold(&pin.name).cmp(&name))
    }

    pub fn images(&self, name: &str) -> &'a [Arc<oci::Image>] {
        equal_range(&self.snapshot.oci, |pin| pin.name.as_str().cmp(name))
    }

    /// Either side may be redacted or whole: a lock's pins are whole, and so is all that older logs hold.
    pub fn plain_file(&self, location: &str) -> Option<&'a file::PlainFile> {
        let location = redact::url(location);
        let pins = equal_range(&self.snapshot.files, |pin| redact::url(file::location(&pin.url)).cmp(&location));
        pins.first().map(Arc::as_ref)
    }

    pub fn of_distribution(&self, release: &pypi::Release, file: &pypi::Distribution) -> Standing {
        self.dated(self.standing(&[release.package()], file.sha256, &file.findings), file.uploaded)
    }

    pub fn of_crate(&self, pin: &cargo::Crate) -> Standing {
        self.dated(self.standing(&[pin.package()], pin.sha256, &pin.findings), pin.uploaded)
    }

    /// An image goes by its tag, and by the digest of each of its manifests.
    pub fn of_image(&self, image: &oci::Image) -> Standing {
        let by_digest = image
            .manifests
            .iter()
            .map(|manifest| Package::new(Ecosystem::Oci, &image.name, Some(&manifest.sha256.prefixed())));
        let names: Vec<_> = [image.package()].into_iter().chain(by_digest).collect();
        self.standing(&names, image.sha256, &image.findings)
    }

    pub fn of_file(&self, pin: &file::PlainFile) -> Standing {
        self.standing(&[pin.package()], pin.sha256, &pin.findings)
    }

    /// How a name or a version stands by the patterns alone.
    pub fn by_patterns(&self, names: &[Package]) -> Standing {
        let first = |patterns: &[Pattern]| {
            patterns.iter().find(|pattern| names.iter().any(|name| pattern.matches(name))).map(Pattern::to_string)
        };
        if let Some(tripwire) = first(&self.snapshot.tripwires) {
            Standing::Hidden(Reason::Tripwire, Some(tripwire))
        } else if first(&self.narrowing.deny).is_some() {
            Standing::Hidden(Reason::Denied, None)
        } else if let Some(rule) = first(&self.snapshot.deny) {
            Standing::Refused(Cause::Denied { rule })
        } else {
            Standing::Served
        }
    }

    fn standing(&self, names: &[Package], digest: Digest, findings: &[Finding]) -> Standing {
        match self.by_patterns(names) {
            Standing::Served if self.snapshot.scripts == Scripts::Block => {
                let blocking = unapproved(&self.snapshot.approvals, &names[0], digest, findings).next();
                blocking.map_or(Standing::Served, |finding| Standing::Refused(Cause::Blocked(finding.kind)))
            }
            other => other,
        }
    }

    fn dated(&self, standing: Standing, uploaded: Option<Timestamp>) -> Standing {
        if standing.is_hidden() || published_by(uploaded, self.narrowing.as_of) {
            standing
        } else {
            Standing::Hidden(Reason::NotPinned, None)
        }
    }

    /// The refusal for a request whose rows, if it has any, stand like this and are not served.
    pub fn refuse(&self, rows: impl IntoIterator<Item = (Package, Standing)>) -> Denial {
        let mut hidden = None;
        for (package, standing) in rows {
            match standing {
                Standing::Refused(cause) => return Denial::new(&self.snapshot.list, self.route, Some(package), &cause),
                standing => hidden = hidden.or(Some(standing)),
            }
        }
        self.absent(hidden)
    }

    /// What the client is told comes from the route and the rows that it can see, never from `hidden`.
    fn absent(&self, hidden: Option<Standing>) -> Denial {
        let Some(package) = self.route.package() else {
            return Denial::new(&self.snapshot.list, self.route, None, &Cause::NoRule);
        };
        let names = self.spellings(&package);
        let unlocked = self.snapshot.unlocked.iter().any(|name| names.iter().any(|asked| name.same_name(asked)))
            && !self.by_patterns(&names.iter().map(Package::without_version).collect::<Vec<_>>()).is_hidden();
        let denied = self.snapshot.deny.iter().find(|rule| names.iter().any(|name| rule.matches(name)));
        let cause = match denied {
            _ if !unlocked && !self.sees_name(&package) => Cause::NoRule,
            Some(rule) => Cause::Denied { rule: rule.to_string() },
            None if unlocked => Cause::NotLocked,
            None => Cause::NotPinned,
        };
        let mut denial = Denial::new(&self.snapshot.list, self.route, Some(package), &cause);
        let by_patterns = Some(self.by_patterns(&names)).filter(|standing| *standing != Standing::Served);
        match by_patterns.or(hidden) {
            Some(Standing::Hidden(reason, tripwire)) => (denial.reason, denial.tripwire) = (reason, tripwire),
            Some(Standing::Refused(_)) => denial.reason = Reason::Denied,
            _ => {}
        }
        denial
    }

    /// A request for a plain file does not say its scheme.
    fn spellings(&self, package: &Package) -> Vec<Package> {
        let plain = |location| Package::new(Ecosystem::File, &format!("http://{location}"), None);
        let other = if let Route::File { location } = self.route { Some(plain(location)) } else { None };
        [package.clone()].into_iter().chain(other).collect()
    }

    fn sees_name(&self, package: &Package) -> bool {
        match package.ecosystem {
            Ecosystem::Pypi => self
                .releases(&package.name)
                .iter()
                .any(|release| release.files.iter().any(|file| !self.of_distribution(release, file).is_hidden())),
            Ecosystem::Cargo => self.crates(&package.name).iter().any(|pin| !self.of_crate(pin).is_hidden()),
            Ecosystem::Oci => self.images(&package.name).iter().any(|image| !self.of_image(image).is_hidden()),
            Ecosystem::File => false,
        }
    }
}

/// The run of a sorted slice that compares equal.
pub(super) fn equal_range<T>(sorted: &[T], compare: impl Fn(&T) -> std::cmp::Ordering) -> &[T] {
    let rest = &sorted[sorted.partition_point(|item| compare(item).is_lt())..];
    &rest[..rest.partition_point(|item| compare(item).is_eq())]
}
