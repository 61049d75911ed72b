//! What a client is told where no row is served, and what only the log learns.

use super::view::{Standing, View};
use crate::audit::Reason;
use crate::model::{Package, Route, file_url};
use crate::policy::Denial;
use crate::policy::denial::Cause;

/// The refusal for a request whose rows, if it has any, stand like this and are not served.
pub fn refuse(view: &View<'_>, route: &Route, rows: impl IntoIterator<Item = (Package, Standing)>) -> Denial {
    let mut hidden = None;
    for (package, standing) in rows {
        match standing {
            Standing::Refused(cause) => return Denial::new(&view.snapshot.list, route, Some(package), &cause),
            standing => hidden = hidden.or(Some(standing)),
        }
    }
    let Some(package) = route.package() else {
        return Denial::new(&view.snapshot.list, route, None, &Cause::NoRule);
    };
    let names = spellings(&package);
    let mut denial = Denial::new(&view.snapshot.list, route, Some(package), &cause_of_absence(view, &names));
    let by_patterns = Some(view.by_patterns(&names)).filter(|standing| *standing != Standing::Served);
    match by_patterns.or(hidden) {
        Some(Standing::Hidden(reason, tripwire)) => (denial.reason, denial.tripwire) = (reason, tripwire),
        Some(Standing::Refused(_)) => denial.reason = Reason::Denied,
        Some(Standing::Served) | None => {}
    }
    denial
}

/// It comes from the names that were asked for and the rows that the client can see, never from a hidden one.
fn cause_of_absence(view: &View<'_>, names: &[Package]) -> Cause {
    let bare_names: Vec<_> = names.iter().map(Package::without_version).collect();
    let has_rule = view.snapshot.unlocked.iter().any(|name| names.iter().any(|asked| name.same_name(asked)));
    let is_unlocked = has_rule && !view.by_patterns(&bare_names).is_hidden();
    if !is_unlocked && !sees_other_rows(view, &names[0]) {
        return Cause::NoRule;
    }
    match view.snapshot.deny.iter().find(|rule| names.iter().any(|name| rule.matches(name))) {
        Some(rule) => Cause::Denied { rule: rule.to_string() },
        None if is_unlocked => Cause::NotLocked,
        None => Cause::NotPinned,
    }
}

/// A request for a plain file does not say its scheme.
fn spellings(package: &Package) -> Vec<Package> {
    let plain = || Package::new(package.ecosystem, &format!("http://{}", file_url::location(&package.name)), None);
    [package.clone()].into_iter().chain(package.ecosystem.names_are_urls().then(plain)).collect()
}

/// A URL has no other versions.
fn sees_other_rows(view: &View<'_>, package: &Package) -> bool {
    let mut rows = view.pins(package.ecosystem).named(&package.name);
    !package.ecosystem.names_are_urls() && rows.any(|row| !view.standing(row).is_hidden())
}
