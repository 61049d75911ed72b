//! The approvals that a log's snapshots held, and the install-time code that each let through.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use maud::{Markup, html};

use super::counts::Seen;
use super::markup::{inert, left_out, not_whole, number, table, time, unsigned};
use crate::audit::Folder;
use crate::audit::record::Request;
use crate::digest::Digest;
use crate::model::{Finding, Package, Row};
use crate::policy::allowlist::Scripts;
use crate::policy::{Approval, Recorded, RecordedAnswer, Snapshot, unapproved};
use crate::review::describe::Extent;

const APPROVALS_SHOWN: usize = 2000;
const SERVED_LIMIT: usize = 2000;

#[derive(Default)]
pub struct Approvals {
    grants: Vec<Grant>,
    /// By list and wording, so that a later approval of the same file never stands in for an earlier one.
    places: BTreeMap<(String, String), usize>,
    /// `None` for a snapshot that cannot be read.
    snapshots: HashMap<Digest, Option<Approved>>,
    /// The last snapshot to let each file through, and a signed one if any did. A replay's own has answers, and no findings.
    last_approved: HashMap<(String, Digest), Code>,
    pub served: Vec<Served>,
    served_places: HashMap<ServedKey, usize>,
    served_overflowed: bool,
}

/// The package, its digest, its approvals, how much was asked for, and whether it ended early and is signed.
type ServedKey = (String, Digest, Vec<usize>, Extent, [bool; 2]);

/// One approval in one list.
struct Grant {
    list: String,
    /// `None` for `scripts = "allow"`.
    approval: Option<Approval>,
    /// The first record to name a snapshot that has it, and a signed one if there is any.
    since: Seen,
    /// At the log's end, as opposed to only earlier.
    in_force: bool,
}

/// What one snapshot lets through. The numbers are places in [`Approvals::grants`].
struct Approved {
    grants: Vec<usize>,
    /// By package and digest, as a request has them.
    files: HashMap<(String, Digest), Code>,
}

#[derive(Clone)]
struct Code {
    package: String,
    sha256: Digest,
    findings: String,
    grants: Vec<usize>,
}

pub struct Served {
    code: Code,
    first: Seen,
    extent: Extent,
    ended_early: bool,
    requests: u64,
}

impl Approvals {
    /// Takes note of a record that names a snapshot. Returns false the first time that one proves unreadable.
    pub fn name(&mut self, folder: &Folder, policy: Digest, seen: Seen) -> bool {
        let is_new = !self.snapshots.contains_key(&policy);
        if is_new {
            let snapshot = folder.policy(policy).and_then(|json| Snapshot::from_json(&json));
            let approved = snapshot.ok().map(|snapshot| self.read(&snapshot, seen));
            self.snapshots.insert(policy, approved);
        }
        let Some(approved) = &self.snapshots[&policy] else { return !is_new };
        if seen.signed {
            approved.grants.iter().for_each(|grant| self.grants[*grant].date(seen));
        }
        for (file, code) in approved.files.iter().filter(|(_, code)| !code.grants.is_empty()) {
            if seen.signed || !self.last_approved.contains_key(file) {
                self.last_approved.insert(file.clone(), code.clone());
            }
        }
        true
    }

    pub fn knows(&self, policy: Digest) -> bool {
        self.snapshots.contains_key(&policy)
    }

    pub fn mark_in_force(&mut self, policy: Digest) {
        for grant in self.snapshots.get(&policy).into_iter().flatten().flat_map(|approved| &approved.grants) {
            self.grants[*grant].in_force = true;
        }
    }

    /// For a request that was given a package's bytes: its place in [`Self::served`], if they hold install-time code.
    pub fn serve(&mut self, request: &Request, seen: Seen, ended_early: bool) -> Option<usize> {
        let approved = self.snapshots.get(&request.policy?)?.as_ref().filter(|approved| !approved.files.is_empty())?;
        let code = approved.files.get(&(request.package.clone()?, request.sha256?))?;
        let extent = Extent::of(request);
        let key = (code.package.clone(), code.sha256, code.grants.clone(), extent, [ended_early, seen.signed]);
        if self.served.len() < SERVED_LIMIT && !self.served_places.contains_key(&key) {
            self.served_places.insert(key.clone(), self.served.len());
            self.served.push(Served { code: code.clone(), first: seen, extent, ended_early, requests: 0 });
        }
        let place = self.served_places.get(&key).copied();
        self.served_overflowed |= place.is_none();
        place.inspect(|place| self.served[*place].requests += 1)
    }

    fn read(&mut self, snapshot: &Snapshot, seen: Seen) -> Approved {
        let open = (snapshot.scripts == Scripts::Allow).then(|| self.grant(&snapshot.list, None, seen));
        let grants: Vec<_> =
            snapshot.approvals.iter().map(|approval| self.grant(&snapshot.list, Some(approval), seen)).collect();
        let mut files = HashMap::new();
        for Flagged { package, sha256, findings, served_as } in flagged(snapshot) {
            let blocking = |approvals| unapproved(approvals, &package, sha256, findings);
            let covers = |approval| blocking(std::slice::from_ref(approval)).count() < blocking(&[]).count();
            let own = snapshot.approvals.iter().zip(&grants).filter(|(approval, _)| covers(approval));
            let without_approval = open.filter(|_| blocking(&snapshot.approvals).next().is_some());
            let code = Code {
                package: package.to_string(),
                sha256,
                findings: blocking(&[]).map(Finding::to_string).collect::<Vec<_>>().join("; "),
                grants: BTreeSet::from_iter(own.map(|(_, grant)| *grant).chain(without_approval)).into_iter().collect(),
            };
            files.extend(served_as.into_iter().map(|digest| ((code.package.clone(), digest), code.clone())));
        }
        for Recorded { package, answer, .. } in &snapshot.recorded {
            let (Some(package), RecordedAnswer::File(blob)) = (package, answer) else { continue };
            let known = self.last_approved.get_key_value(&(package.to_string(), blob.sha256));
            files.extend(known.map(|(key, code)| (key.clone(), code.clone())));
        }
        Approved { grants: grants.into_iter().chain(open).collect(), files }
    }

    fn grant(&mut self, list: &str, approval: Option<&Approval>, seen: Seen) -> usize {
        let wording = approval.map(|approval| serde_json::json!([approval.package, approval]).to_string());
        let place = *self.places.entry((list.to_owned(), wording.unwrap_or_default())).or_insert_with(|| {
            self.grants.push(Grant {
                list: list.to_owned(),
                approval: approval.cloned(),
                since: seen,
                in_force: false,
            });
            self.grants.len() - 1
        });
        self.grants[place].date(seen);
        place
    }

    /// The package and its approvals, as two cells.
    pub fn cells(&self, Served { code, first, extent, ended_early, .. }: &Served) -> Markup {
        html! {
            td {
                code { (inert(&code.package)) } (unsigned(first.signed)) (not_whole(*extent))
                @if *ended_early { " " span.tag.warn { "ended early" } }
            }
            td.wide {
                @for place in &code.grants {
                    @let Grant { list, approval, since, .. } = &self.grants[*place];
                    div {
                        a href={ "#approval-" (place) } {
                            @if let Some(approval) = approval { (inert(&approval.by)) } @else { "nobody" }
                        }
                        " " span.dim { "in " (inert(list)) " since " (time(since.time)) } (unsigned(since.signed))
                    }
                }
                @if code.grants.is_empty() { span.tag.alarm { "not approved" } }
            }
        }
    }

    pub fn served_section(&self) -> Markup {
        let mut served: Vec<_> = self.served.iter().collect();
        served.sort_by_key(|served| (&served.code.package, served.first.time));
        let rows = served.into_iter().map(|served| {
            html! {
                (self.cells(served))
                td.wide { (inert(&served.code.findings)) }
                td { code.digest { (served.code.sha256) } }
                td.dim { (time(served.first.time)) }
                td.num { (number(served.requests)) }
            }
        });
        let titles = ["Package", "Approved by", "Code", "SHA-256", "First served", "#Times"];
        html! {
            section #code {
                h2 { "Install-time code served" }
                (table(&titles, rows, "None was served."))
                @if self.served_overflowed { p.dim.partial { "There was more. Report on one sandbox at a time." } }
            }
        }
    }

    pub fn section(&self) -> Markup {
        let used: BTreeSet<_> = self.served.iter().flat_map(|served| &served.code.grants).collect();
        let mut places: Vec<_> = self.places.values().collect();
        // What the table of served code links to comes first, so that no limit hides it.
        places.sort_by_key(|place| (self.grants[**place].approval.is_some(), !used.contains(place)));
        places.truncate(APPROVALS_SHOWN);
        let rows = places.iter().map(|place| self.grants[**place].cells(**place));
        html! {
            section #approvals {
                h2 { "Approvals" }
                (table(&["Package", "List", "Reason", "By", "In force since", "SHA-256"], rows, "Nothing was approved."))
                (left_out(places.len(), self.grants.len() as u64, "door audit policy DIGEST"))
            }
        }
    }
}

/// A pin with install-time code.
struct Flagged<'a> {
    package: Package,
    sha256: Digest,
    findings: &'a [Finding],
    /// The digests that a request for it may have.
    served_as: Vec<Digest>,
}

fn flagged(snapshot: &Snapshot) -> impl Iterator<Item = Flagged<'_>> {
    let flagged = snapshot.rows().filter(|row| row.findings().iter().any(|finding| finding.kind.blocks()));
    flagged.map(|row| Flagged {
        package: row.package().clone(),
        sha256: row.sha256(),
        findings: row.findings(),
        served_as: served_as(row),
    })
}

/// An image's instructions are in its configuration, which a client finds through any of its manifests: the parts of
/// the same kind as the artifact's own file. A repository's own file is never sent, and its code is in its part.
fn served_as(row: Row<'_>) -> Vec<Digest> {
    match row.downloads().find(|(blob, _)| *blob == row.artifact.blob).and_then(|(_, part)| part) {
        Some(own) => row.artifact.parts_of_kind(&own.kind).map(|part| part.blob.sha256).collect(),
        None => row.downloads().map(|(blob, _)| blob.sha256).collect(),
    }
}

impl Grant {
    fn date(&mut self, seen: Seen) {
        let rank = |seen: Seen| -> (bool, Timestamp) { (!seen.signed, seen.time) };
        if rank(seen) < rank(self.since) {
            self.since = seen;
        }
    }

    fn cells(&self, place: usize) -> Markup {
        let Self { list, approval, since, in_force } = self;
        html! {
            td id={ "approval-" (place) } {
                @match approval {
                    Some(approval) => code { (inert(&approval.package.to_string())) },
                    None => span.tag.alarm { "every package" },
                }
                @if !in_force && since.signed { " " span.tag { "no longer" } }
            }
            td { (inert(list)) }
            td.wide {
                @if let Some(approval) = approval {
                    (inert(&approval.reason))
                    @if let Some(expires) = approval.expires { span.dim { " Until " (time(expires.0)) } }
                } @else {
                    code { "scripts = \"allow\"" } " serves install-time code without approval"
                }
            }
            td { @if let Some(approval) = approval { (inert(&approval.by)) } }
            td.dim { (time(since.time)) ", record " (since.seq) (unsigned(since.signed)) }
            td {
                @if let Some(digest) = approval.as_ref().and_then(|approval| approval.sha256.or(approval.finding_sha256)) {
                    code.digest { (digest) }
                }
            }
        }
    }
}
