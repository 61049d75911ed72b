//! `door approve`

mod ask;
mod report;
mod show;
mod waiting;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::process::ExitCode;

use jiff::Timestamp;

use self::ask::Answer;
use self::report::{Report, Reviewed};
use self::waiting::{Release, Waiting};
use super::Context;
use crate::cli::output;
use crate::config::units::{Moment, Period};
use crate::config::{Config, DEFAULT_LIST};
use crate::curate::lock::{Options, Transaction};
use crate::curate::vet::code::CodeReader;
use crate::curate::vet::reach::Risk;
use crate::curate::vet::{Pending, command};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::model::{Finding, Package};
use crate::policy::allowlist::Sharing;
use crate::policy::{Approval, Lists, Snapshot};

const SHARED_LIST: &str = "\
    # These approvals count in every allowlist of this folder. `door approve --shared` adds to them.\n\
    shared_approvals = \"give\"\n";

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("what").required(true).multiple(true)))]
pub struct Arguments {
    /// Such as cargo:syn@1.0.109. Without a version, every pinned version that waits
    #[arg(value_name = "PACKAGE", group = "what", conflicts_with_all = ["pending", "all"])]
    packages: Vec<Package>,
    /// Go through every file that waits and that the listed platforms need
    #[arg(long, group = "what")]
    pending: bool,
    /// Approve all that is pending without showing it or asking
    #[arg(long, group = "what", requires = "reason", conflicts_with = "unchanged")]
    all: bool,
    /// Approve, without asking, each script, or model's code, that equals the one last approved for its package
    #[arg(long, group = "what")]
    unchanged: bool,
    /// Take only the files whose maintainer scripts are all boilerplate from packaging tools
    #[arg(long)]
    generated: bool,
    /// Also take the files that the listed platforms never need
    #[arg(long)]
    unneeded: bool,
    /// Why the code is safe. With a PACKAGE, nothing is asked
    #[arg(long, value_name = "TEXT", value_parser = words)]
    reason: Option<String>,
    /// Who read it [default: git's user.email, else the login name]
    #[arg(long, value_name = "NAME", value_parser = words)]
    by: Option<String>,
    /// When the approval ends: a date, or a length of time such as 90d
    #[arg(long, value_name = "WHEN", value_parser = expiry)]
    expires: Option<Moment>,
    /// Approve the same .pth file, start-up file, maintainer script or ONBUILD instructions in later releases too
    #[arg(long, conflicts_with = "unchanged")]
    any_release: bool,
    /// Show all of the code, however long
    #[arg(long)]
    full: bool,
    /// Show the code, and approve nothing
    #[arg(long)]
    dry_run: bool,
    /// The allowlist
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LIST, value_parser = Lists::parse_name)]
    list: String,
    /// Write the approvals where they count for every allowlist
    #[arg(long)]
    shared: bool,
    /// Go through what waits in any allowlist, each file once. Implies --shared
    #[arg(long, conflicts_with = "list")]
    all_lists: bool,
}

struct Approver<'a> {
    context: &'a Context,
    config: &'a Config,
    arguments: &'a Arguments,
    reader: CodeReader<'a>,
    /// What inspection finds in each file that it could have. The lock's findings are only its author's word.
    inspected: HashMap<(Package, Digest), Vec<Finding>>,
    report: Report,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<ExitCode> {
    let config = &context.config()?;
    let waiting = Waiting::read(config, arguments)?;
    waiting.check(arguments)?;
    let reader = CodeReader::new(config, context.journal(config))?;
    let (inspected, report) = (HashMap::new(), Report::new(arguments));
    let mut approver = Approver { context, config, arguments, reader, inspected, report };
    let outcome = context.block_on(approver.go_through(waiting));
    // What was approved before a failure stays approved, and is reported.
    if outcome.is_ok() || !approver.report.approved.is_empty() {
        approver.report.still_waiting(Waiting::read(config, arguments)?.files());
        context.report(&approver.report, Report::text)?;
    }
    outcome.map(|()| ExitCode::SUCCESS)
}

impl Arguments {
    /// Whether a person is asked about each release.
    fn asks(&self) -> bool {
        !self.unchanged && (self.reason.is_none() || !self.all && self.packages.is_empty())
    }

    /// Whether files are chosen by what they hold.
    fn goes_by_findings(&self) -> bool {
        self.unchanged || self.generated
    }

    fn shares(&self) -> bool {
        self.shared || self.all_lists
    }

    /// `door approve WORDS...` for the same lists.
    fn command(&self, words: &[&str]) -> String {
        let scope = if self.all_lists { Some("--all-lists") } else { self.shared.then_some("--shared") };
        command(&self.list, &[&["approve"], words, scope.as_slice()].concat())
    }
}

impl Approver<'_> {
    /// An approved sdist brings its build requirements, which may wait in their turn. They were not pinned when the
    /// command was given, so only a person who is shown them can approve them.
    async fn go_through(&mut self, mut waiting: Waiting) -> Result<()> {
        let mut seen: HashSet<(Package, Digest)> = HashSet::new();
        loop {
            if self.inspect(&waiting).await {
                waiting = Waiting::read(self.config, self.arguments)?;
            }
            let releases = waiting.releases(|snapshot, file| {
                let is_known = self.inspected.contains_key(&key(file));
                self.is_chosen(snapshot, file)
                    && (is_known || !self.arguments.goes_by_findings())
                    && seen.insert(key(file))
            });
            let (mut stale, mut has_quit) = (BTreeSet::new(), false);
            for Release { snapshot, files } in self.in_order(releases).await {
                match self.decide(snapshot, &files).await? {
                    Answer::Approve { reason, expires } if !self.arguments.dry_run => {
                        self.record(&files, &reason, expires)?;
                        if let Some(sdist) = files.iter().find(|file| file.is_source) {
                            stale.extend(waiting.lists_with(sdist));
                            self.warn_of_other_locks(&sdist.package)?;
                        }
                    }
                    Answer::Approve { .. } => {
                        self.report.would_approve.push(files[0].package.clone());
                        self.report.would_approve.dedup();
                    }
                    Answer::Skip => {}
                    Answer::Quit => {
                        has_quit = true;
                        break;
                    }
                }
            }
            if !stale.is_empty() {
                self.lock_again(&Vec::from_iter(stale.iter().cloned())).await?;
            }
            if has_quit || stale.is_empty() || !self.arguments.asks() {
                return Ok(());
            }
            waiting = Waiting::read(self.config, self.arguments)?;
        }
    }

    /// An approval covers all that is in a file, so that must be known first. True if the lock lacks some of it.
    async fn inspect(&mut self, waiting: &Waiting) -> bool {
        let Arguments { all, any_release, unchanged, .. } = self.arguments;
        if *all && !any_release && !self.arguments.goes_by_findings() {
            return false;
        }
        let mut lacks_some = false;
        let may_be_taken = |snapshot: &Snapshot, file: &Pending| {
            self.is_chosen(snapshot, file) && (!unchanged || was_approved_before(snapshot, file))
        };
        for Release { snapshot, files } in waiting.releases(may_be_taken) {
            for file in files {
                match self.reader.inspect(snapshot, &file).await {
                    Ok(found) => {
                        lacks_some |= found.iter().any(|it| it.kind.blocks() && !file.findings.contains(it));
                        self.inspected.insert(key(&file), found);
                    }
                    Err(error) => tracing::warn!("{} may have more than its lock says: {error}", file.package),
                }
            }
        }
        lacks_some
    }

    /// What is decided together. The riskiest come first, where they are shown.
    async fn in_order<'a>(&self, releases: Vec<Release<'a>>) -> Vec<Release<'a>> {
        if self.arguments.unchanged {
            // Nobody is asked, and one build of a release may have changed where another has not.
            let apart = |Release { snapshot, files }| {
                files.into_iter().map(move |file| Release { snapshot, files: vec![file] })
            };
            return releases.into_iter().flat_map(apart).collect();
        }
        if self.arguments.all || releases.len() < 2 {
            return releases;
        }
        let mut ranked = Vec::new();
        for release in releases {
            let mut risk = Risk::default();
            for file in &release.files {
                risk = risk.max(self.reader.risk(release.snapshot, file).await);
            }
            ranked.push((Reverse(risk), release));
        }
        ranked.sort_by_key(|(risk, _)| *risk);
        ranked.into_iter().map(|(_, release)| release).collect()
    }

    fn is_chosen(&self, snapshot: &Snapshot, file: &Pending) -> bool {
        let Arguments { packages, unchanged, generated, unneeded, .. } = self.arguments;
        let is_named = || {
            let mut pins = snapshot.rows().filter(|pin| pin.sha256() == file.sha256 && pin.is(&file.package));
            pins.any(|pin| packages.iter().any(|asked| pin.is(asked)))
        };
        let is_script = file.findings.iter().all(|finding| finding.kind.approvable_if_unchanged());
        (is_script || !unchanged)
            && (!generated || file.findings.iter().all(|finding| finding.kind.is_generated()))
            && if packages.is_empty() { file.needed || *unneeded || *unchanged } else { is_named() }
    }

    /// `files` are those of one release.
    async fn decide(&mut self, snapshot: &Snapshot, files: &[Pending]) -> Result<Answer> {
        let Arguments { packages, all, unchanged, reason, expires, full, dry_run, .. } = self.arguments;
        if *unchanged {
            return Ok(self.if_unchanged(snapshot, &files[0]).await);
        }
        if !all {
            let mut reviews = Vec::new();
            for file in files {
                reviews.push(self.reader.review(snapshot, file).await);
            }
            let shown = show::release(files, &reviews, *full);
            if !self.context.json {
                output::text(&shown)?;
            } else if !dry_run && (reason.is_none() || packages.is_empty()) {
                output::note(&shown);
            }
            self.report.reviewed.extend(files.iter().zip(&reviews).map(|(file, review)| Reviewed::new(file, review)));
        }
        match reason {
            Some(reason) if *all || !packages.is_empty() => {
                Ok(Answer::Approve { reason: reason.clone(), expires: *expires })
            }
            _ if *dry_run => Ok(Answer::Skip),
            _ => ask::about(&files[0].package, self.arguments),
        }
    }

    /// The new approval ends when the earlier one does, since nobody has read the code again.
    async fn if_unchanged(&self, snapshot: &Snapshot, file: &Pending) -> Answer {
        if !was_approved_before(snapshot, file) {
            return Answer::Skip;
        }
        let review = self.reader.review(snapshot, file).await;
        let review = review.inspect_err(|error| output::note(format_args!("warning: {}: {error}", file.package)));
        let Some(earlier) = review.as_ref().ok().and_then(|review| review.same_build_script(file)) else {
            return Answer::Skip;
        };
        let inherited = match earlier.reason.starts_with("same build script as ") {
            true => earlier.reason.clone(),
            false => {
                format!("same build script as {}, of which {} wrote: {}", earlier.package, earlier.by, earlier.reason)
            }
        };
        Answer::Approve {
            reason: self.arguments.reason.clone().unwrap_or(inherited),
            expires: self.arguments.expires.or(earlier.expires),
        }
    }

    /// Writes at once, so that an interrupted review loses nothing.
    fn record(&mut self, files: &[Pending], reason: &str, expires: Option<Moment>) -> Result<()> {
        let known = self.arguments.by.clone().or_else(|| Some(self.report.approved.first()?.by.clone()));
        let by = known.map_or_else(|| ask::approver(&self.config.allowlists), Ok)?;
        let mut approvals = Vec::new();
        let subjects = self.subjects(files, self.arguments.any_release).or_else(|error| {
            // One such package must not end a review of many.
            self.arguments.packages.is_empty().then_some(()).ok_or(error)?;
            tracing::warn!("not all of {} can be approved in any release, so only its files are", files[0].package);
            self.subjects(files, false)
        })?;
        for (package, sha256, finding_sha256) in subjects {
            let approval =
                Approval { package, sha256, finding_sha256, reason: reason.to_owned(), by: by.clone(), expires };
            if !approvals.contains(&approval) && !self.report.approved.contains(&approval) {
                approvals.push(approval);
            }
        }
        let mut transaction = Transaction::open(self.config)?;
        let list = if self.arguments.shares() { start_shared_list(&mut transaction)? } else { &self.arguments.list };
        transaction.edit(list, |editor| {
            approvals.iter().for_each(|approval| editor.approve(approval));
            Ok(())
        })?;
        transaction.save()?;
        self.report.approved.extend(approvals);
        Ok(())
    }

    fn subjects(&self, files: &[Pending], any_release: bool) -> Result<Vec<Subject>> {
        if !any_release {
            return Ok(files.iter().map(|file| (file.package.clone(), Some(file.sha256), None)).collect());
        }
        let subject = |(file, finding): (&Pending, &Finding)| {
            let fault = match finding.sha256.filter(|_| finding.kind.approvable_in_any_release()) {
                None => "which can be approved for one file only",
                // The digest could be that of other code, in a release that is yet to come.
                Some(_) if !self.inspected.get(&key(file)).is_some_and(|found| found.contains(finding)) => {
                    "which only its lock states"
                }
                Some(digest) => return Ok((file.package.without_version(), None, Some(digest))),
            };
            Err(Error::usage(format!("{} has {finding}, {fault}. Leave out --any-release", file.package)))
        };
        files.iter().flat_map(|file| file.findings.iter().map(move |finding| (file, finding))).map(subject).collect()
    }

    /// A lock holds the build requirements of its own sdists only.
    fn warn_of_other_locks(&self, sdist: &Package) -> Result<()> {
        let list = &self.arguments.list;
        if self.arguments.all_lists {
            return Ok(());
        }
        if self.arguments.shared {
            output::note(format_args!("warning: other lists that pin {sdist} can build it after `door lock --all`"));
            return Ok(());
        }
        let own = Lists::new(&self.config.allowlists).get(list)?;
        if !own.lock.pins.iter().any(|pin| pin.package == *sdist) {
            let allow = command(list, &["allow", &sdist.to_string()]);
            output::note(format_args!(
                "warning: {sdist} is pinned by a list that `{list}` extends, so what builds it is not pinned yet. \
                 Approve it in that list too, or run `{allow}`"
            ));
        }
        Ok(())
    }

    async fn lock_again(&mut self, lists: &[String]) -> Result<()> {
        let journal = self.context.journal(self.config);
        let mut transaction = Transaction::open(self.config)?;
        let locked = transaction.lock(lists, Options::default(), journal, output::progress("locking", 0)).await;
        let locked = locked.map_err(|error| {
            let lock = if let [list] = lists { command(list, &["lock"]) } else { "door lock --all".into() };
            error.context(format!(
                "the approval is written, but the build requirements are not pinned until `{lock}` succeeds"
            ))
        })?;
        for outcome in locked.outcomes {
            outcome.warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
            self.report.pinned.extend(outcome.added);
        }
        Ok(())
    }
}

fn start_shared_list(transaction: &mut Transaction) -> Result<&'static str> {
    transaction.start(Lists::SHARED, || SHARED_LIST.into())?;
    let list = transaction.lists().get(Lists::SHARED)?;
    if list.allowlist.sharing != Sharing::Give {
        return Err(Error::usage(format!(
            "{} is an ordinary allowlist, so nothing was approved. Rename it, or add shared_approvals = \"give\"",
            list.allowlist.path.display()
        )));
    }
    Ok(Lists::SHARED)
}

/// What the approvals of `files` name: the package, and the digest of either a file or a finding.
type Subject = (Package, Option<Digest>, Option<Digest>);

fn key(file: &Pending) -> (Package, Digest) {
    (file.package.clone(), file.sha256)
}

fn was_approved_before(snapshot: &Snapshot, file: &Pending) -> bool {
    snapshot.approvals.iter().any(|approval| approval.package.same_name(&file.package))
}

fn words(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or("it cannot be empty")
}

fn expiry(text: &str) -> Result<Moment, String> {
    let now = Timestamp::now();
    let from_now = || Timestamp::from_second(now.as_second() + text.parse::<Period>().ok()?.0.as_secs() as i64).ok();
    let moment = text.parse::<Moment>().ok().or_else(|| from_now().map(Moment));
    moment
        .filter(|moment| moment.0 > now)
        .ok_or_else(|| "give a date in the future, or a length of time such as 90d".into())
}
