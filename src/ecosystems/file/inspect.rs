//! Files that no registry vouches for, inspected as whatever their content is.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, Read, Seek};
use std::ops::ControlFlow;

use percent_encoding::percent_decode_str;

use crate::archive::compression::{self, Compression};
use crate::archive::conda_parts::CondaParts;
use crate::archive::zip::Zip;
use crate::archive::{
    Container, Doubt, Signature, condense, fold, is_old_zstd, layers, lenient, old_lzma, resolve, tar,
};
use crate::ecosystems::pypi::findings::SDIST;
use crate::ecosystems::{apt, cargo, npm, oci, pypi};
use crate::inspect::Contents;
use crate::model::Finding;

/// With one of these at its top, an archive is a project that pip and uv build. The last makes it an egg.
const PYTHON_PROJECT: [&str; 3] = ["setup.py", "pyproject.toml", "egg-info/pkg-info"];

/// The kinds of package that an archive's names show it to be.
#[derive(Debug, Default, PartialEq)]
pub struct Layout {
    /// The `NAME-VERSION` of its `.dist-info` folder.
    pub wheel: Option<String>,
    pub is_python_project: bool,
    /// The first `setup.py` or `pyproject.toml`, however deep.
    pub project_file: Option<String>,
    /// The `NAME-VERSION` that holds its `Cargo.toml`.
    pub crate_folder: Option<String>,
    pub is_npm_package: bool,
    /// They matter only where a client takes it for a forge's archive.
    pub has_node_settings: bool,
    /// The first manifest of a Node package below the top folder.
    pub node_manifest: Option<String>,
    pub is_conda_package: bool,
}

/// Collects a [`Layout`]. An installer strips an archive's top folder only if everything is in it.
#[derive(Default)]
struct Names {
    tops: BTreeSet<String>,
    at_root: Layout,
    below_top: Layout,
}

/// Inspects a file that a `files` rule names. Whatever is wrong with a package is a finding.
pub fn plain_file(file: &File, filename: &str) -> Contents {
    gather(|contents| {
        let signature = Signature::of(file)?;
        // Whatever its name: pip tries every way to unpack a file.
        if signature.is_packed_otherwise {
            return Err(Doubt::new("it may be an sdist, and door does not open bzip2, xz, lzma or zstd"));
        }
        deb(file, &signature, contents);
        zip(file, &signature, filename, contents)?;
        // Its clients go by the name, and their libraries unpack many more formats than they should.
        if is_named_for_conda(filename) && !signature.starts_as_zip {
            return Err(Doubt::new("it is named as a conda package, and is packed in another way"));
        }
        layers::require_no_hidden_tar(file)?;
        let Some(container) = signature.tar else { return Ok(()) };
        let mut names = Names::default();
        tar::skim(file, container, |member, content| {
            names.add_member(member);
            // Where `docker save` and OCI layouts keep an image's configuration.
            let is_digest = |name: &str| name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
            if member.path.rsplit('/').next().is_some_and(|name| is_digest(name.trim_end_matches(".json"))) {
                contents.findings.extend(oci::inspect::findings_if_config(content)?);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        if names.tops.is_empty() && [".tar", ".tar.gz", ".tgz"].iter().any(|ending| filename.ends_with(ending)) {
            return Err(Doubt::new("it is named as a tar archive, but door can read no member of it"));
        }
        let layout = names.layout();
        contents.findings.extend(layout.inner_finding());
        tar_package(file, container, filename, layout, contents)
    })
}

/// As [`plain_file`], where pnpm builds the package in any folder that a dependency's `path:` names.
pub fn forges_file(file: &File, filename: &str) -> Contents {
    // It may be named after a branch, which can end in `.tgz`.
    let filename = filename.strip_suffix(".tgz").map_or(filename.to_owned(), |stem| format!("{stem}.tar.gz"));
    let mut contents = plain_file(file, &filename);
    // What keeps its names from being read is a finding already.
    if let Ok(Some((Container::Tar | Container::GzippedTar, layout))) = layout(file) {
        contents.findings.extend(layout.node_manifest.as_deref().map(npm::inspect::built_by_a_client));
    }
    Contents { findings: condense(contents.findings), ..contents }
}

/// As [`plain_file`], where compressed data is so usual that xz and zstd are opened to see that they hold no tar.
pub fn data_file(file: &File, filename: &str) -> Contents {
    let is_data = !is_named_for_conda(filename)
        && Signature::of(file).is_ok_and(|signature| signature.is_packed_otherwise && signature.tar.is_none())
        && matches!(packed_tar(file), Ok(PackedTar::None));
    if is_data { as_zip(file) } else { plain_file(file, filename) }
}

#[derive(PartialEq)]
enum PackedTar {
    None,
    /// A project of Python or npm, in a folder that is named as a release.
    Sdist,
    Other,
}

/// What a stream holds that is packed otherwise than by gzip. bzip2, and a tar in LZMA, are doubts.
fn packed_tar(file: &File) -> Result<PackedTar, Doubt> {
    let (mut packed, limit) = tar::open(file)?;
    if is_old_zstd(packed.fill_buf()?) {
        return Err(Doubt::new("it may be an sdist, and door does not open zstd's old formats"));
    }
    let compression = Compression::of(packed.fill_buf()?);
    if !matches!(compression, Compression::Xz | Compression::Zstd) {
        let has_signature =
            [&b"BZh"[..], b"LZIP"].iter().any(|start| packed.fill_buf().is_ok_and(|it| it.starts_with(start)));
        // Python reads on into another stream.
        let is_short = old_lzma::stated_size(packed.fill_buf()?).is_some_and(|size| size < 512);
        return match has_signature || is_short || lenient::is_tar_header(&compression::lzma_start(packed, 512)?) {
            true => Err(Doubt::new("it may be an sdist, and door does not open bzip2 or lzma")),
            false => Ok(PackedTar::None),
        };
    }
    let (mut unpacked, mut head, mut names) = (compression.unpack(&mut packed), Vec::new(), Names::default());
    unpacked.by_ref().take(512).read_to_end(&mut head)?;
    if !lenient::is_tar_header(&head) {
        return Ok(PackedTar::None);
    }
    tar::skim_stream(head.as_slice().chain(unpacked), limit, |member, _| {
        names.add_member(member);
        Ok(if names.is_one_release() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;
    let is_package =
        |layout: Layout| layout.project_file.is_some() || layout.is_python_project || layout.is_npm_package;
    let is_sdist = names.is_one_release() && is_package(names.layout());
    Ok(if is_sdist { PackedTar::Sdist } else { PackedTar::Other })
}

pub fn is_named_for_conda(filename: &str) -> bool {
    let name = percent_decode_str(filename).decode_utf8_lossy().to_lowercase();
    name.ends_with(".tar.bz2") || name.ends_with(".conda")
}

/// Inspects what a lock calls a blob of an image. A layer may hold any project, so a tar archive counts
/// only if all of it is in one folder `NAME-VERSION`, as in a crate or an sdist, or in npm's `package`.
pub fn part(mut file: &File) -> Contents {
    gather(|contents| {
        let signature = Signature::of(file)?;
        if signature.is_json {
            file.rewind()?;
            contents.findings.extend(oci::inspect::findings_if_config(file)?);
            file.rewind()?;
            contents.findings.extend(oci::embedded::findings(file)?);
        }
        deb(file, &signature, contents);
        let packed = if signature.is_packed_otherwise { packed_tar(file)? } else { PackedTar::None };
        if packed == PackedTar::Sdist {
            return Err(Doubt::new("it may be an sdist, packed with xz or zstd"));
        }
        // A layer may well end with a ZIP that it holds. Nothing else has a reason to.
        if signature.starts_as_zip || signature.tar.is_none() && packed == PackedTar::None {
            zip(file, &signature, "", contents)?;
        }
        layers::require_no_hidden_tar(file)?;
        let Some(container) = signature.tar else { return Ok(()) };
        let mut names = Names::default();
        tar::skim(file, container, |member, _| {
            names.add_member(member);
            Ok(if names.is_one_release() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        if !names.is_one_release() {
            return Ok(());
        }
        // A link can put a deeper project at the top.
        let layout = names.layout();
        contents.findings.extend(layout.inner_finding());
        // A registry's URL is no forge's.
        tar_package(file, container, ".tgz", layout, contents)
    })
}

/// What a plain file is, for showing its code.
pub fn layout(file: &File) -> Result<Option<(Container, Layout)>, Doubt> {
    let (signature, mut names) = (Signature::of(file)?, Names::default());
    if let Some(container) = signature.tar {
        tar::skim(file, container, |member, _| {
            names.add_member(member);
            Ok(ControlFlow::Continue(()))
        })?;
        return Ok(Some((container, names.layout())));
    }
    signature.ends_as_zip.then(|| Ok((Container::Zip, zip_layout(file)?))).transpose()
}

fn gather(find: impl FnOnce(&mut Contents) -> Result<(), Doubt>) -> Contents {
    let mut contents = Contents::default();
    if let Err(doubt) = find(&mut contents) {
        contents.findings.push(doubt.into());
    }
    Contents { findings: condense(contents.findings), metadata: None, ..contents }
}

fn deb(file: &File, signature: &Signature, contents: &mut Contents) {
    contents.findings.extend(signature.is_deb.then(|| apt::inspect::findings(file, None)).into_iter().flatten());
}

/// For a file of another kind, which pip would still unpack if it has a ZIP inside.
pub fn as_zip(file: &File) -> Contents {
    gather(|contents| zip(file, &Signature::of(file)?, "", contents))
}

fn zip(file: &File, signature: &Signature, filename: &str, contents: &mut Contents) -> Result<(), Doubt> {
    let is_named_wheel = filename.ends_with(".whl");
    let claims_to_be_one = signature.starts_as_zip || is_named_wheel;
    let layout = match (claims_to_be_one || signature.ends_as_zip).then(|| zip_layout(file)) {
        Some(Ok(layout)) => layout,
        Some(Err(doubt)) if claims_to_be_one || !lenient::zip_names(file)?.is_empty() => return Err(doubt),
        // Any data may have those four bytes near its end.
        Some(Err(_)) => return require_no_hidden_name(file, &Layout::default()),
        None => return Ok(()),
    };
    if layout.is_conda_package && !signature.starts_as_zip {
        contents.findings.push(Doubt::new("it ends with a ZIP that conda would unpack").into());
    } else if layout.is_conda_package || is_named_for_conda(filename) {
        #[cfg(feature = "conda")]
        contents.findings.extend(crate::ecosystems::conda::inspect::findings(file, ""));
        #[cfg(not(feature = "conda"))]
        contents.findings.push(Doubt::new("it may be a conda package, which this build of door does not open").into());
    }
    // To pip, `.whl` alone has no ending.
    let decoded = percent_decode_str(filename).decode_utf8_lossy();
    let named_project = decoded.rsplit('/').next().and_then(|name| name.split_once('-')).filter(|_| is_named_wheel);
    if layout.wheel.is_some() || is_named_wheel {
        let project = layout.wheel.as_deref().unwrap_or_default();
        let project = project.rsplit_once('-').map_or(project, |(name, _version)| name);
        let wheel = pypi::inspect::unvouched_wheel(file, &pypi::fold(project));
        contents.findings.extend(wheel.findings);
        contents.footprint = wheel.footprint;
        // Where a URL ends in a slash, pip takes the name from before it.
        let is_other =
            filename.is_empty() || named_project.is_some_and(|(name, _)| pypi::fold(name) != pypi::fold(project));
        if layout.wheel.is_some() && is_other {
            contents.findings.push(Doubt::new("the wheel is not named for the project of its folder").into());
        }
    }
    // Installers go by the name, and build no project that lies in a wheel.
    if named_project.is_some() && layout.wheel.is_some() {
        return Ok(());
    }
    contents.findings.extend(layout.inner_finding());
    require_no_hidden_name(file, &layout)?;
    if layout.is_python_project {
        contents.findings.push(Finding::new(SDIST));
        Zip::open(file)?.verify()?;
    }
    Ok(())
}

/// Unpackers find a ZIP's directory in more ways than can be followed, but each needs a header for a name.
fn require_no_hidden_name(file: &File, listed: &Layout) -> Result<(), Doubt> {
    let mut parts = CondaParts::default();
    let is_hidden = |written: &str| {
        listed.project_file.is_none() && is_project_file(resolve(written).as_deref().unwrap_or(written))
            || !listed.is_conda_package && parts.add(written)
    };
    match lenient::any_zip_name(file, is_hidden)? {
        Some(path) => Err(Doubt::at(&path, "this name is in a header that only some unpackers read")),
        None => Ok(()),
    }
}

fn zip_layout(file: &File) -> Result<Layout, Doubt> {
    let mut names = Names::default();
    Zip::open(file)?.members()?.iter().for_each(|member| names.add(&member.path));
    let mut parts = CondaParts::default();
    for written in lenient::zip_names(file)? {
        names.at_root.is_conda_package |= parts.add(&written);
        names.add(&resolve(&written).unwrap_or(written));
    }
    Ok(names.layout())
}

fn tar_package(
    file: &File,
    container: Container,
    filename: &str,
    layout: Layout,
    contents: &mut Contents,
) -> Result<(), Doubt> {
    if let Some(folder) = layout.crate_folder.filter(|_| container == Container::GzippedTar) {
        contents.findings.extend(cargo::inspect::findings_in(file, &folder));
    }
    if layout.is_npm_package || layout.has_node_settings && npm::inspect::may_be_a_forges(filename) {
        let own = npm::inspect::plain_file(file, filename);
        contents.findings.extend(own.into_iter().filter(|finding| finding.kind != SDIST));
    }
    // pip unpacks by content, so it would take a wheel that is a tar archive.
    if layout.wheel.is_some() {
        contents.findings.push(Doubt::new("this is a wheel in a tar archive").into());
    }
    if layout.is_python_project {
        contents.findings.push(Finding::new(SDIST));
        contents.findings.extend(tar::walk(file, container, |_, _| Ok(()))?.into_iter().take(1).map(Finding::from));
    }
    Ok(())
}

/// A name that is absolute has not been normalised, and pip unpacks it all the same. So every part of it counts.
pub fn is_project_file(path: &str) -> bool {
    let is_project = |name: &str| PYTHON_PROJECT.contains(&&*fold(name));
    match resolve(path) {
        Some(path) => path.rsplit('/').next().is_some_and(is_project),
        None => path.split(['/', '\\', ':']).any(is_project),
    }
}

impl Layout {
    /// pip and uv build a project anywhere in an archive whose URL has `#subdirectory=`.
    fn inner_finding(&self) -> Option<Finding> {
        let path = self.project_file.as_ref().filter(|_| !self.is_python_project)?;
        Some(Finding::new(SDIST).at(path))
    }
}

impl Names {
    fn add_member(&mut self, member: &tar::Member) {
        self.add(&member.path);
        // Each client mends a bad name in its own way, so any part of one may come to the top.
        let mut parts = member.name.split(['/', '\\', ':']);
        self.at_root.is_npm_package |= member.doubt.is_some() && parts.any(npm::inspect::marks_a_package);
        // A later member of a link's name is written to where the link leads, which Yarn 1 keeps in the link's folder.
        if let tar::Kind::Symlink(target) = &member.kind {
            let folder = member.path.rsplit_once('/').map_or("", |(folder, _)| folder);
            for part in target.split(['/', '\\']) {
                let path = format!("{folder}/{part}");
                self.at_root.is_npm_package |=
                    npm::inspect::marks_a_package(if member.doubt.is_some() { part } else { &path });
                if is_project_file(part) {
                    self.at_root.project_file.get_or_insert_with(|| member.path.clone());
                }
            }
        }
    }

    fn add(&mut self, path: &str) {
        let (top, rest) = path.split_once('/').unwrap_or((path, ""));
        // Two are as many as any number.
        if self.tops.len() < 2 && !path.is_empty() {
            self.tops.insert(top.to_owned());
        }
        let rest = fold(rest);
        if let Some(release) = top.strip_suffix(".dist-info").filter(|_| ["metadata", "wheel"].contains(&&*rest)) {
            self.at_root.wheel = Some(release.to_owned());
        }
        if is_project_file(path) {
            self.at_root.project_file.get_or_insert_with(|| path.to_owned());
        }
        self.at_root.is_python_project |= PYTHON_PROJECT.contains(&&*fold(path));
        self.below_top.is_python_project |= PYTHON_PROJECT.contains(&&*rest);
        self.at_root.is_npm_package |= npm::inspect::marks_a_package(path);
        if rest.contains('/') && npm::inspect::is_a_manifest(path) {
            self.at_root.node_manifest.get_or_insert_with(|| path.to_owned());
        }
        self.at_root.has_node_settings |= npm::inspect::is_a_clients_settings(path);
        let name = path.rsplit('/').next().unwrap_or(path);
        self.at_root.is_conda_package |= name.starts_with("info-") && name.contains(".tar");
        if rest == "cargo.toml" {
            self.below_top.crate_folder = Some(top.to_owned());
        }
    }

    fn is_one_release(&self) -> bool {
        let has_version =
            |top: &String| top.split('-').skip(1).any(|part| part.starts_with(|c: char| c.is_ascii_digit()));
        self.tops.len() < 2 && self.tops.iter().all(|top| top == "package" || has_version(top))
    }

    fn layout(self) -> Layout {
        if self.tops.len() > 1 {
            return self.at_root;
        }
        let is_python_project = self.at_root.is_python_project || self.below_top.is_python_project;
        Layout { is_python_project, crate_folder: self.below_top.crate_folder, ..self.at_root }
    }
}
