//! The code that an approval would let run, and the code that was approved before it.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::{Arc, OnceLock};

use super::Pending;
use super::pin::Pin;
use super::reach::{Reach, Risk};
use crate::audit::Sink;
use crate::config::Config;
use crate::digest::Digest;
use crate::ecosystem::inspect::{Container, Doubt, read_members};
use crate::ecosystem::{Finding, FindingKind, cargo, file, oci, pypi};
use crate::error::{Error, Result};
use crate::policy::{Approval, Snapshot, Wanted};
use crate::store::Store;
use crate::upstream::Upstreams;

/// The files in which a package's install-time code starts.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Code {
    pub files: BTreeMap<String, Vec<u8>>,
    /// Whether the code may pull in files that could not be found.
    pub has_gaps: bool,
}

pub struct Review {
    pub code: Code,
    pub reach: Reach,
    /// The last approval of the same name, if its file can still be had, and the code that it covered.
    pub earlier: Option<(Approval, Code)>,
}

/// Reads from the store, and asks an upstream only for what the store lacks.
pub struct Reviewer<'a> {
    config: &'a Config,
    store: Store,
    journal: Arc<dyn Sink>,
    upstreams: OnceLock<Result<Upstreams>>,
}

impl<'a> Reviewer<'a> {
    pub fn new(config: &'a Config, journal: Arc<dyn Sink>) -> Result<Self> {
        Ok(Self { config, store: Store::open(config)?, journal, upstreams: OnceLock::new() })
    }

    pub async fn review(&self, snapshot: &Snapshot, pending: &Pending) -> Result<Review> {
        let (pin, code) = (pin_of(snapshot, pending)?, self.code(snapshot, pending).await?);
        let earlier = self.earlier(snapshot, pin).await.unwrap_or_else(|error| {
            tracing::warn!("cannot compare {} with its last approved release: {error}", pending.package);
            None
        });
        Ok(Review { reach: Reach::of(&code), code, earlier })
    }

    /// Code that cannot be had, or not all of it, could do anything.
    pub async fn risk(&self, snapshot: &Snapshot, pending: &Pending) -> Risk {
        let code = self.code(snapshot, pending).await.unwrap_or(Code { has_gaps: true, ..Code::default() });
        let is_doubted = pending.findings.iter().any(|finding| finding.kind == FindingKind::AmbiguousArchive);
        let risk = Reach::of(&code).risk();
        if code.has_gaps || is_doubted { risk.unknown() } else { risk }
    }

    async fn code(&self, snapshot: &Snapshot, pending: &Pending) -> Result<Code> {
        let pin = pin_of(snapshot, pending)?;
        let wanted = match pin {
            Pin::Distribution(release, file) => Wanted::distribution(release, file),
            Pin::Crate(pin) => Wanted::of_crate(pin),
            Pin::Image(image) => return self.image_code(image).await,
            Pin::File(pin) => Wanted::of_file(pin),
        };
        code(pin, &self.open(&wanted).await?).map_err(|doubt| Error::failed(doubt.to_string()))
    }

    async fn earlier(&self, snapshot: &Snapshot, pin: Pin<'_>) -> Result<Option<(Approval, Code)>> {
        let Some((approval, digest)) = last_approval(snapshot, pin).filter(|_| !matches!(pin, Pin::Image(_))) else {
            return Ok(None);
        };
        if self.store.read(digest)?.is_none() {
            self.download_again(pin, digest).await?;
        }
        let file = self.store.read(digest)?.ok_or_else(|| Error::failed("the upstream no longer has that file"))?;
        // It may be a file of another kind, such as a wheel before an sdist.
        Ok(code(pin, &file).ok().filter(|code| !code.files.is_empty()).map(|code| (approval.clone(), code)))
    }

    /// An approved file that has left the lock is known only by its digest.
    async fn download_again(&self, successor: Pin<'_>, digest: Digest) -> Result<()> {
        let upstreams = self.upstreams()?;
        match successor {
            Pin::Distribution(release, _) => {
                let project = upstreams.pypi_project(&release.upstream, &release.name).await?.unwrap_or_default();
                if let Some(file) = project.files.iter().find(|file| file.sha256 == Some(digest)) {
                    let package =
                        crate::ecosystem::Package { version: Some(file.version.to_string()), ..release.package() };
                    upstreams.pypi_download(&release.upstream, &package, file).await?;
                }
            }
            Pin::Crate(pin) => {
                let entries = upstreams.cargo_index(&pin.upstream, &pin.name).await?.unwrap_or_default();
                if let Some(entry) = entries.iter().find(|entry| entry.sha256 == digest) {
                    upstreams.cargo_download(&pin.upstream, entry).await?;
                }
            }
            Pin::Image(_) | Pin::File(_) => {}
        }
        Ok(())
    }

    /// The instructions of each platform's configuration.
    async fn image_code(&self, image: &oci::Image) -> Result<Code> {
        let parts: Vec<_> = Wanted::of_image(image).collect();
        let mut code = Code::default();
        for manifest in &parts[..image.manifests.len()] {
            let document: serde_json::Value =
                serde_json::from_reader(std::io::BufReader::new(self.open(manifest).await?)).unwrap_or_default();
            let digest = document["config"]["digest"].as_str().and_then(|digest| digest.parse().ok());
            let Some(config) = parts.iter().find(|part| Some(part.blob.sha256) == digest) else { continue };
            let instructions = oci::inspect::onbuild(self.open(config).await?).unwrap_or_default();
            let text: String = instructions.iter().map(|instruction| format!("ONBUILD {instruction}\n")).collect();
            if !text.is_empty() && !code.files.values().any(|known| known == text.as_bytes()) {
                code.files.insert(format!("configuration {}", config.blob.sha256.prefixed()), text.into());
            }
        }
        Ok(code)
    }

    async fn open(&self, wanted: &Wanted) -> Result<File> {
        if self.store.read(wanted.blob.sha256)?.is_none() {
            self.upstreams()?.fill(wanted).await?;
        }
        self.store.read(wanted.blob.sha256)?.ok_or_else(|| Error::failed("the file left the store. Try again"))
    }

    fn upstreams(&self) -> Result<&Upstreams> {
        if self.config.fill == crate::config::Fill::Never {
            return Err(Error::failed("the store lacks the file, and with fill = \"never\" no upstream is asked"));
        }
        let upstreams =
            self.upstreams.get_or_init(|| Upstreams::new(self.config, self.store.clone(), self.journal.clone()));
        upstreams.as_ref().map_err(Error::clone)
    }
}

impl Review {
    /// The approval of a build script that is the same as `pending`'s, with its modules and its dependencies' names.
    pub fn same_build_script(&self, pending: &Pending) -> Option<&Approval> {
        let (approval, earlier) = self.earlier.as_ref()?;
        let only_scripts = pending.findings.iter().all(|finding| finding.kind == FindingKind::BuildScript);
        (only_scripts && !self.code.has_gaps && self.code == *earlier).then_some(approval)
    }
}

fn pin_of<'a>(snapshot: &'a Snapshot, pending: &Pending) -> Result<Pin<'a>> {
    let pin = Pin::in_snapshot(snapshot).find(|pin| pin.sha256() == pending.sha256 && pin.is(&pending.package));
    pin.ok_or_else(|| Error::failed(format!("{} is no longer pinned", pending.package)))
}

/// The code of `file`, which is `pin`'s own or that of another release of it.
fn code(pin: Pin, file: &File) -> Result<Code, Doubt> {
    match pin {
        Pin::Distribution(_, wheel) if wheel.is_wheel() => wheel_code(file, &wheel.findings),
        Pin::Distribution(_, sdist) => Ok(pypi::inspect::sdist_code(file, &sdist.name)?.into()),
        Pin::Crate(_) => crate_code(file),
        Pin::File(pin) => plain_file_code(file, &pin.findings),
        Pin::Image(_) => Ok(Code::default()),
    }
}

fn wheel_code(file: &File, findings: &[Finding]) -> Result<Code, Doubt> {
    let is_code = |finding: &&Finding| finding.kind.blocks() && finding.kind != FindingKind::AmbiguousArchive;
    let findings: Vec<_> = findings.iter().filter(is_code).collect();
    Ok(read_members(file, Container::Zip, |path| findings.iter().any(|finding| finding.is_at(path)))?.into())
}

fn crate_code(file: &File) -> Result<Code, Doubt> {
    let cargo::inspect::BuildCode { mut files, build_dependencies, complete } = cargo::inspect::build_code(file)?;
    if !build_dependencies.is_empty() {
        let names: String = build_dependencies.iter().map(|name| format!("{name}\n")).collect();
        // No member has an absolute path, so none can take this entry's place.
        files.insert("/build-dependencies of Cargo.toml".into(), names.into());
    }
    Ok(Code { files, has_gaps: !complete })
}

/// One archive may be both a crate and a Python project.
fn plain_file_code(file: &File, findings: &[Finding]) -> Result<Code, Doubt> {
    let Some((container, layout)) = file::inspect::layout(file)? else { return Ok(Code::default()) };
    let mut code = match container {
        Container::Zip => wheel_code(file, findings)?,
        Container::GzippedTar if layout.crate_folder.is_some() => crate_code(file)?,
        _ => Code::default(),
    };
    if layout.is_python_project {
        let name_of_its_kind = match container {
            Container::Zip => ".zip",
            Container::Tar => ".tar",
            Container::GzippedTar => ".tar.gz",
        };
        code.files.extend(pypi::inspect::sdist_code(file, name_of_its_kind)?);
    }
    if layout.project_file.is_some() && layout.wheel.is_none() {
        code.files.extend(read_members(file, container, file::inspect::is_project_file)?);
    }
    Ok(code)
}

impl From<BTreeMap<String, Vec<u8>>> for Code {
    fn from(files: BTreeMap<String, Vec<u8>>) -> Self {
        Self { files, has_gaps: false }
    }
}

/// Of the name's approvals, the newest release that is no newer than `pin`, or else the last one written.
fn last_approval<'a>(snapshot: &'a Snapshot, pin: Pin) -> Option<(&'a Approval, Digest)> {
    fn nearest<'a, V: Ord>(
        approvals: &[&'a Approval],
        own: &str,
        parse: fn(&str) -> Result<V, String>,
    ) -> Option<&'a Approval> {
        let own = parse(own).ok()?;
        let versions =
            approvals.iter().filter_map(|approval| Some((parse(approval.package.version.as_ref()?).ok()?, *approval)));
        versions.filter(|(version, _)| *version <= own).max_by(|a, b| a.0.cmp(&b.0)).map(|(_, approval)| approval)
    }
    let package = pin.package();
    let approvals =
        snapshot.approvals.iter().filter(|approval| approval.sha256.is_some() && approval.package.same_name(&package));
    let approvals: Vec<_> = approvals.collect();
    let nearest = match pin {
        Pin::Distribution(release, _) => nearest(&approvals, &release.version, pypi::parse_version),
        Pin::Crate(pin) => nearest(&approvals, &pin.version, cargo::parse_version),
        Pin::Image(_) | Pin::File(_) => None,
    };
    let approval = nearest.or(approvals.last().copied())?;
    Some((approval, approval.sha256?))
}
