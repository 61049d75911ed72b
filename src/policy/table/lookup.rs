//! From a route to its answer. The ecosystem selects rows and renders a page; how each row stands is judged here.

use std::collections::HashMap;

use super::refusal::refuse;
use super::view::{Standing, View};
use super::{Content, Permit};
use crate::model::{FileRow, Listing, Page, Reply, Route, Row, Selection, archive_marks};
use crate::policy::denial::Cause;
use crate::policy::{Denial, Recorded, RecordedAnswer};

type Decision = Result<Permit, Denial>;

pub fn decide(view: &View<'_>, route: &Route) -> Decision {
    let recorded = &view.snapshot.recorded;
    if let Ok(at) = recorded.binary_search_by(|recorded| recorded.route.cmp(route)) {
        return replay(view, route, &recorded[at]);
    }
    match route.ecosystem().protocol().select(route, view.pins(route.ecosystem())) {
        Selection::File(rows) => file(view, route, rows),
        Selection::Page(rows, listing) => page(view, route, rows, listing),
    }
}

/// The first of `rows` that is served. Images share files, so there may be several.
fn file(view: &View<'_>, route: &Route, rows: Vec<FileRow<'_>>) -> Decision {
    let mut refused = Vec::new();
    for file in rows {
        let (package, standing) = (file.row.package().clone(), view.standing(file.row));
        if standing == Standing::Served {
            let content = Content::File { blob: file.blob(), content_type: file.content_type };
            return Ok(Permit { package: Some(package), content });
        }
        refused.push((package, standing));
    }
    Err(refuse(view, route, refused))
}

fn page(view: &View<'_>, route: &Route, rows: Vec<Row<'_>>, listing: Listing) -> Decision {
    let rows: Vec<_> = rows.into_iter().map(|row| (row, view.standing(row))).collect();
    let is_served = |standing: &Standing| *standing == Standing::Served;
    let only_served = listing == Listing::OnlyServed
        || listing == Listing::ServedFirst && rows.iter().any(|(_, standing)| is_served(standing));
    let is_listed = |standing: &Standing| is_served(standing) || !only_served && standing.waits();
    let visible: Vec<_> = rows.iter().filter(|(_, standing)| is_listed(standing)).map(|(row, _)| *row).collect();
    if visible.is_empty() && listing != Listing::Always {
        // Asking for a page touches no tripwire that names only some versions, unless it stands for the pin.
        let counts =
            |standing: &Standing| listing == Listing::OnlyServed || !matches!(standing, Standing::Hidden(_, Some(_)));
        let unlisted = rows.into_iter().filter(|(_, standing)| counts(standing));
        return Err(refuse(view, route, unlisted.filter_map(|(_, standing)| Some((route.package()?, standing)))));
    }
    let content = match route.ecosystem().protocol().render(route, &visible) {
        Reply::Page(page) => require_no_archive(view, route, &page, &visible).map(|()| Content::Page(page))?,
        Reply::Redirect(location) => Content::Redirect(location),
    };
    Ok(Permit { package: route.package(), content })
}

/// A page repeats packages' own text, which can be written so that an installer that is given the page's URL unpacks it.
fn require_no_archive(view: &View<'_>, route: &Route, page: &Page, rows: &[Row<'_>]) -> Result<(), Denial> {
    let unpacked = route.ecosystem().protocol().unpacked(route, page);
    let mut forms = unpacked.as_deref().into_iter().chain([&page.body[..]]);
    let Some(rest) = forms.find_map(|text| Some(&text[archive_marks::find_in_text(text)?..])) else { return Ok(()) };
    // On a page of many packages, an entry has its file's digest after its text.
    let owners =
        HashMap::<_, _>::from_iter(rows.iter().map(|row| (row.sha256().to_string().into_bytes(), row.package())));
    let owner = rest.split(|byte| !byte.is_ascii_hexdigit()).find_map(|word| owners.get(word).copied().cloned());
    Err(Denial::new(&view.snapshot.list, route, owner.or_else(|| route.package()), &Cause::PageIsArchive))
}

fn replay(view: &View<'_>, route: &Route, recorded: &Recorded) -> Decision {
    if let Some(package) = &recorded.package {
        match view.by_patterns(std::slice::from_ref(package)) {
            Standing::Served => {}
            standing => return Err(refuse(view, route, [(package.clone(), standing)])),
        }
    }
    let content_type = recorded.content_type.clone().into();
    let content = match &recorded.answer {
        RecordedAnswer::Redirect(location) => Content::Redirect(location.clone()),
        RecordedAnswer::File(blob) => Content::File { blob: *blob, content_type },
        RecordedAnswer::Page { body, more_after } => {
            Content::Page(Page { content_type, body: body.clone().into(), more_after: more_after.clone() })
        }
    };
    Ok(Permit { package: recorded.package.clone(), content })
}
