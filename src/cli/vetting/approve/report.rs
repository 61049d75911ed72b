//! What `door approve` ends with.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Arguments;
use crate::cli::vetting::listed;
use crate::curate::vet::Pending;
use crate::curate::vet::code::Review;
use crate::curate::vet::reach::Reach;
use crate::error::Result;
use crate::model::Package;
use crate::policy::{Approval, Lists};
use crate::text::{count, printable};

#[derive(Default, Serialize)]
pub struct Report {
    list: String,
    dry_run: bool,
    /// Whether the approvals count for every list.
    shared: bool,
    /// The command that goes through what still waits.
    #[serde(skip)]
    next: String,
    pub reviewed: Vec<Reviewed>,
    pub approved: Vec<Approval>,
    pub would_approve: Vec<Package>,
    /// The build requirements of approved sdists.
    pub pinned: Vec<Package>,
    pending: Vec<Pending>,
    /// Blocked, but never needed on the listed platforms.
    set_aside: Vec<Pending>,
}

/// A file whose code was shown.
#[derive(Serialize)]
pub struct Reviewed {
    #[serde(flatten)]
    file: Pending,
    reach: Option<Reach>,
    code: BTreeMap<String, String>,
    compared_with: Option<Package>,
    /// Whether `code` is that of `compared_with`.
    unchanged: bool,
    error: Option<String>,
}

impl Reviewed {
    pub fn new(file: &Pending, review: &Result<Review>) -> Self {
        let error = review.as_ref().err().map(ToString::to_string);
        let review = review.as_ref().ok();
        let earlier = review.and_then(|review| review.earlier.as_ref());
        let code = review.into_iter().flat_map(|review| &review.code.files);
        Self {
            file: file.clone(),
            reach: review.map(|review| review.reach.clone()),
            code: code.map(|(path, bytes)| (path.clone(), String::from_utf8_lossy(bytes).into_owned())).collect(),
            compared_with: earlier.map(|(approval, _)| approval.package.clone()),
            unchanged: review.zip(earlier).is_some_and(|(review, (_, earlier))| review.code == *earlier),
            error,
        }
    }
}

impl Report {
    pub fn new(arguments: &Arguments) -> Self {
        let list = if arguments.all_lists { Lists::SHARED.into() } else { arguments.list.clone() };
        let next = arguments.command(&["--pending"]);
        Self { list, dry_run: arguments.dry_run, shared: arguments.shares(), next, ..Self::default() }
    }

    pub fn still_waiting(&mut self, waiting: Vec<Pending>) {
        (self.pending, self.set_aside) = waiting.into_iter().partition(|file| file.needed);
    }

    pub fn text(&self) -> String {
        let mut lines = Vec::from_iter((!self.reviewed.is_empty()).then(String::new));
        lines.extend(self.approved.iter().map(|approval| {
            let what = match (approval.sha256, approval.finding_sha256) {
                (Some(file), _) => format!("sha256 {file:.12}"),
                (None, code) => format!("any release with the code {:.12}", listed(code)),
            };
            let scope = if self.shared { " for every list" } else { "" };
            format!("Approved {} ({what}){scope} as {}", approval.package, printable(&approval.by))
        }));
        lines.extend(self.would_approve.iter().map(|package| format!("Would approve {package}")));
        if self.approved.is_empty() && self.would_approve.is_empty() {
            lines.push(
                if self.pending.is_empty() { "Nothing waits for approval." } else { "Nothing was approved." }.into(),
            );
        }
        if !self.pinned.is_empty() {
            lines.push(format!("Pinned for building: {}", listed(&self.pinned)));
        }
        for (files, title, flag) in [
            (&self.pending, "Still waiting", ""),
            (&self.set_aside, "Set aside, since the listed platforms never need them", " --unneeded"),
        ] {
            if !files.is_empty() {
                lines.push(format!("{title}: {}. To review them: {}{flag}", count(files.len(), "file"), self.next));
                lines.extend(files.iter().map(|file| format!("  {file}")));
            }
        }
        if !self.approved.is_empty() {
            lines.push("A running door serves this after `door reload`.".into());
        }
        lines.join("\n")
    }
}
