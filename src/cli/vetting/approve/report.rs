//! What `door approve` ends with.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::cli::vetting::listed;
use crate::curate::vet::code::Review;
use crate::curate::vet::{Pending, command};
use crate::ecosystem::Package;
use crate::error::Result;
use crate::policy::Approval;
use crate::text::{count, printable};

#[derive(Default, Serialize)]
pub struct Report {
    list: String,
    dry_run: bool,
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
            code: code.map(|(path, bytes)| (path.clone(), String::from_utf8_lossy(bytes).into_owned())).collect(),
            compared_with: earlier.map(|(approval, _)| approval.package.clone()),
            unchanged: review.zip(earlier).is_some_and(|(review, (_, earlier))| review.code == *earlier),
            error,
        }
    }
}

impl Report {
    pub fn new(list: &str, dry_run: bool) -> Self {
        Self { list: list.to_owned(), dry_run, ..Self::default() }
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
            format!("Approved {} ({what}) as {}", approval.package, printable(&approval.by))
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
        for (files, title, words) in [
            (&self.pending, "Still waiting", &["approve", "--pending"][..]),
            (
                &self.set_aside,
                "Set aside, since the listed platforms never need them",
                &["approve", "--pending", "--unneeded"],
            ),
        ] {
            if !files.is_empty() {
                lines.push(format!(
                    "{title}: {}. To review them: {}",
                    count(files.len(), "file"),
                    command(&self.list, words)
                ));
                lines.extend(files.iter().map(|file| format!("  {file}")));
            }
        }
        if !self.approved.is_empty() {
            lines.push("A running door serves this after `door reload`.".into());
        }
        lines.join("\n")
    }
}
