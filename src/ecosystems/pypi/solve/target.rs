//! One minor version of CPython on one platform: the markers that hold there, and the wheels that fit.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;

use pubgrub::Ranges;
use uv_distribution_filename::WheelFilename;
use uv_normalize::ExtraName;
use uv_pep440::{Version, VersionSpecifiers, release_specifiers_to_ranges};
use uv_pep508::{CanonicalMarkerValueString, MarkerEnvironment, MarkerEnvironmentBuilder, MarkerTree, MarkerTreeKind};
use uv_platform_tags::{AbiTag, LanguageTag, PlatformTag};
use uv_pypi_types::LenientVersionSpecifiers;

use super::pythons::Pythons;
use super::quietly;
use crate::ecosystems::pypi::{SPECIFIERS_LIMIT, Specifiers};

/// Where a range of Pythons has an open end, it stops at these minors.
const USUAL_MINORS: RangeInclusive<u8> = 8..=15;
const LAST_MINOR: u8 = 99;

/// What "all" platforms are solved for. The first four are common enough for a missing wheel to call for the sdist.
const EVERY_PLATFORM: [(&str, &str); 12] = [
    ("linux", "amd64"),
    ("linux", "arm64"),
    ("darwin", "arm64"),
    ("windows", "amd64"),
    ("darwin", "amd64"),
    ("windows", "arm64"),
    ("windows", "386"),
    ("linux", "386"),
    ("linux", "arm"),
    ("linux", "ppc64le"),
    ("linux", "s390x"),
    ("linux", "riscv64"),
];

/// A platform, in the spelling of image indexes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Host {
    os: String,
    arch: String,
    musl: bool,
    /// It stands for all platforms, so every wheel is taken.
    every_wheel: bool,
}

#[derive(Debug, Clone)]
pub struct Target {
    pythons: Pythons,
    host: Host,
    environment: MarkerEnvironment,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Truth {
    Yes,
    No,
    /// It depends on the patch release or the kernel.
    Undecided,
}

impl Host {
    pub fn new(os: &str, arch: &str, musl: bool) -> Self {
        Self { os: os.to_owned(), arch: arch.to_owned(), musl, every_wheel: false }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        EVERY_PLATFORM.into_iter().map(|(os, arch)| Self { every_wheel: true, ..Self::new(os, arch, false) })
    }

    /// What `platform.machine()` says.
    fn machine(&self) -> &str {
        match (self.os.as_str(), self.arch.as_str()) {
            ("windows", "amd64") => "AMD64",
            ("windows", "arm64") => "ARM64",
            ("windows", "386") => "x86",
            ("linux", "arm64") => "aarch64",
            (_, "amd64") => "x86_64",
            (_, "386") => "i686",
            (_, "arm") => "armv7l",
            (_, other) => other,
        }
    }

    fn runs(&self, tag: &PlatformTag) -> bool {
        let linux = self.os == "linux";
        match tag {
            PlatformTag::Any => true,
            PlatformTag::Musllinux { arch, .. } => linux && self.musl && arch.name() == self.machine(),
            PlatformTag::Linux { arch } => linux && arch.name() == self.machine(),
            PlatformTag::Manylinux { arch, .. }
            | PlatformTag::Manylinux1 { arch }
            | PlatformTag::Manylinux2010 { arch }
            | PlatformTag::Manylinux2014 { arch } => {
                // pip counts down only as far as the glibc of the architecture's first manylinux.
                let oldest = if matches!(self.arch.as_str(), "amd64" | "386") { (2, 5) } else { (2, 17) };
                linux && !self.musl && arch.name() == self.machine() && glibc(tag) >= Some(oldest)
            }
            // From macOS 11 on, pip knows only whole versions.
            PlatformTag::Macos { major, minor, binary_format }
                if self.os == "darwin" && (*major < 11 || *minor == 0) =>
            {
                match binary_format.name() {
                    "universal2" => true,
                    "intel" | "fat32" | "fat64" | "universal" => self.arch == "amd64",
                    machine => machine == self.machine() && (*major >= 11 || self.arch == "amd64"),
                }
            }
            PlatformTag::Win32 => self.os == "windows" && self.arch == "386",
            PlatformTag::WinAmd64 => self.os == "windows" && self.arch == "amd64",
            PlatformTag::WinArm64 => self.os == "windows" && self.arch == "arm64",
            _ => false,
        }
    }
}

impl Target {
    /// One for each host and each minor of Python 3 that `python` admits, newest first.
    pub fn every(python: &Specifiers, hosts: &[Host]) -> Vec<Self> {
        let admitted = release_specifiers_to_ranges(python.parsed().clone());
        let admits = |minor: u8| !Pythons::all_of(minor).within(&admitted).is_empty();
        let named = |minor: u8| if minor < *USUAL_MINORS.start() { !admits(0) } else { !admits(LAST_MINOR) };
        let candidates = || (0..LAST_MINOR).filter(|minor| admits(*minor));
        let mut minors: Vec<_> = candidates().filter(|minor| USUAL_MINORS.contains(minor) || named(*minor)).collect();
        if minors.is_empty() {
            minors.extend(candidates().min_by_key(|minor| minor.abs_diff(*USUAL_MINORS.start())));
        }
        let of_minor = |minor: u8| {
            let pythons = Pythons::all_of(minor).within(&admitted);
            // "3.11" and "<=3.11" are meant for the whole minor, not for 3.11.0 alone.
            let pythons = if pythons.is_only_the_first() { Pythons::all_of(minor) } else { pythons };
            hosts.iter().map(move |host| Self::new(pythons, host.clone()))
        };
        minors.into_iter().rev().flat_map(of_minor).collect()
    }

    fn new(pythons: Pythons, host: Host) -> Self {
        let minor = pythons.minor;
        let (os_name, sys_platform, platform_system) = match host.os.as_str() {
            "windows" => ("nt", "win32", "Windows"),
            "darwin" => ("posix", "darwin", "Darwin"),
            _ => ("posix", "linux", "Linux"),
        };
        let (short, full) = (format!("3.{minor}"), format!("3.{minor}.0"));
        let environment = MarkerEnvironmentBuilder {
            implementation_name: "cpython",
            implementation_version: &full,
            os_name,
            platform_machine: host.machine(),
            platform_python_implementation: "CPython",
            platform_release: "",
            platform_system,
            platform_version: "",
            python_full_version: &full,
            python_version: &short,
            sys_platform,
        };
        Self { pythons, environment: environment.try_into().expect("3.N is a version"), host }
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Whether a `Requires-Python` lets in any of its patch releases.
    pub fn meets(&self, requires_python: Option<&str>) -> bool {
        !self.admitted_by(requires_python).is_empty()
    }

    /// Itself in two parts, if a `Requires-Python` lets in some of its patch releases and not the others.
    pub fn divide_by_python(&self, requires_python: Option<&str>) -> Option<[Self; 2]> {
        self.divide(self.admitted_by(requires_python))
    }

    pub(super) fn divide_by_marker(&self, marker: MarkerTree, extras: &[ExtraName]) -> Option<[Self; 2]> {
        if self.decide(marker, extras) != Truth::Undecided {
            return None;
        }
        let truth_on = |pythons| Self { pythons, ..self.clone() }.decide(marker, extras);
        [Truth::Yes, Truth::No]
            .into_iter()
            .find_map(|truth| self.divide(self.pythons.filter(|one| truth_on(one) == truth)))
    }

    fn divide(&self, part: Pythons) -> Option<[Self; 2]> {
        Some(self.pythons.divide(part)?.map(|pythons| Self { pythons, ..self.clone() }))
    }

    /// Installers pass over a `Requires-Python` that they cannot read. One that is over the limit admits nothing.
    fn admitted_by(&self, requires_python: Option<&str>) -> Pythons {
        let range = |text: &str| match text.len() > SPECIFIERS_LIMIT {
            true => Some(Ranges::<Version>::empty()),
            false => quietly(|| text.parse::<LenientVersionSpecifiers>())
                .ok()
                .map(|parsed| release_specifiers_to_ranges(VersionSpecifiers::from(parsed))),
        };
        requires_python.and_then(range).map_or(self.pythons, |range| self.pythons.within(&range))
    }

    /// Whether pip could use the wheel here. uv takes all that pip does.
    pub fn installs(&self, wheel: &str) -> bool {
        !self.fitting_platforms(wheel).is_empty()
    }

    /// The oldest glibc with which the wheel installs here, if it needs one at all.
    pub fn glibc_for(&self, wheel: &str) -> Option<(u16, u16)> {
        self.fitting_platforms(wheel).iter().map(glibc).min()?
    }

    fn fitting_platforms(&self, wheel: &str) -> Vec<PlatformTag> {
        let Ok(wheel) = wheel.parse::<WheelFilename>() else { return Vec::new() };
        let fits = |platform: &&PlatformTag| {
            self.host.runs(platform) && pairs(&wheel, platform).any(|(language, abi)| self.speaks(language, abi))
        };
        wheel.platform_tags().iter().filter(fits).cloned().collect()
    }

    /// Whether the wheel is to be pinned: under "all", that of any platform and any build of this Python is.
    pub(super) fn takes(&self, wheel: &str) -> bool {
        if !self.host.every_wheel {
            return self.installs(wheel);
        }
        let is_for_this_minor = |(language, abi): (&LanguageTag, &AbiTag)| match *language {
            LanguageTag::CPython { python_version }
            | LanguageTag::PyPy { python_version }
            | LanguageTag::GraalPy { python_version }
                if python_version == (3, self.pythons.minor) =>
            {
                true
            }
            _ => self.speaks(language, abi),
        };
        wheel.parse::<WheelFilename>().is_ok_and(|wheel| {
            let mut platforms = wheel.platform_tags().iter();
            platforms.any(|platform| pairs(&wheel, platform).any(is_for_this_minor))
        })
    }

    /// Whether it calls for the sdist when it can install none of the wheels that it takes.
    pub fn is_common(&self) -> bool {
        !self.host.every_wheel || EVERY_PLATFORM[..4].contains(&(&self.host.os, &self.host.arch))
    }

    fn speaks(&self, language: &LanguageTag, abi: &AbiTag) -> bool {
        let own = self.pythons.minor;
        match (*language, abi) {
            (LanguageTag::Python { major: 3, minor }, AbiTag::None) => minor.is_none_or(|minor| minor <= own),
            (LanguageTag::CPython { python_version: (3, minor) }, AbiTag::Abi3) => (2..=own).contains(&minor),
            (LanguageTag::CPython { python_version: (3, minor) }, abi) if minor == own => {
                let usual = format!("cp3{minor}{}", if minor < 8 { "m" } else { "" });
                *abi == AbiTag::None || abi.to_string() == usual
            }
            _ => false,
        }
    }

    pub fn decide(&self, marker: MarkerTree, extras: &[ExtraName]) -> Truth {
        use CanonicalMarkerValueString::{PlatformRelease, PlatformVersion};
        let unknown = |key| matches!(key, PlatformRelease | PlatformVersion);
        let branches: Vec<MarkerTree> = match marker.kind() {
            MarkerTreeKind::Version(node) => {
                node.edges().filter(|(range, _)| !self.pythons.within(range).is_empty()).map(|(_, next)| next).collect()
            }
            MarkerTreeKind::String(node) => {
                let value = self.environment.get_string(node.key());
                let open = node.children().filter(|(range, _)| unknown(node.key()) || range.contains(value));
                open.map(|(_, next)| next).collect()
            }
            MarkerTreeKind::In(node) if unknown(node.key()) => node.children().map(|(_, next)| next).collect(),
            MarkerTreeKind::Contains(node) if unknown(node.key()) => node.children().map(|(_, next)| next).collect(),
            _ if marker.evaluate(&self.environment, extras) => return Truth::Yes,
            _ => return Truth::No,
        };
        let truths = branches.into_iter().map(|next| self.decide(next, extras));
        truths.reduce(|a, b| if a == b { a } else { Truth::Undecided }).unwrap_or(Truth::No)
    }
}

/// A wheel's languages and ABIs on one of its platforms. No installer pairs an ABI with `any`.
fn pairs<'a>(
    wheel: &'a WheelFilename,
    platform: &'a PlatformTag,
) -> impl Iterator<Item = (&'a LanguageTag, &'a AbiTag)> {
    let abis =
        move || wheel.abi_tags().iter().filter(move |abi| **abi == AbiTag::None || *platform != PlatformTag::Any);
    wheel.python_tags().iter().flat_map(move |language| abis().map(move |abi| (language, abi)))
}

fn glibc(tag: &PlatformTag) -> Option<(u16, u16)> {
    match *tag {
        PlatformTag::Manylinux { major, minor, .. } => Some((major, minor)),
        PlatformTag::Manylinux1 { .. } => Some((2, 5)),
        PlatformTag::Manylinux2010 { .. } => Some((2, 12)),
        PlatformTag::Manylinux2014 { .. } => Some((2, 17)),
        _ => None,
    }
}

/// The environment follows from the rest.
impl Hash for Target {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.pythons, &self.host).hash(state);
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}{}", self.os, self.arch, if self.musl { "/musl" } else { "" })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Python {} on {}", self.pythons, self.host)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(python: &str, host: Host) -> Target {
        Target::every(&python.parse().unwrap(), &[host]).remove(0)
    }

    #[test]
    fn a_range_of_pythons_gives_its_minors() {
        for (python, minors) in [
            (">=3.10,<3.13", &[12, 11, 10][..]),
            ("3.11", &[11]),
            ("==3.11.7", &[11]),
            (">=3.14,<4", &[15, 14]),
            ("<3.10", &[9, 8]),
            (">=3.6,<3.9", &[8, 7, 6]),
            (">=3.20", &[20]),
            ("==2.7.*", &[]),
        ] {
            let targets = Target::every(&python.parse().unwrap(), &[Host::new("linux", "amd64", false)]);
            assert_eq!(targets.iter().map(|target| target.pythons.minor).collect::<Vec<_>>(), minors, "{python}");
        }
    }

    #[test]
    fn wheels_fit_by_their_tags() {
        for (os, arch, musl, tags, fits) in [
            ("linux", "amd64", false, "py2.py3-none-any", true),
            ("linux", "amd64", false, "py2-none-any", false),
            ("linux", "amd64", false, "py313-none-any", false),
            ("linux", "amd64", false, "cp312-cp312-manylinux_2_17_x86_64.manylinux2014_x86_64", true),
            ("linux", "amd64", false, "cp311-cp311-manylinux_2_17_x86_64", false),
            ("linux", "amd64", false, "cp312-cp312t-manylinux_2_17_x86_64", false),
            ("linux", "amd64", false, "cp38-abi3-manylinux1_x86_64", true),
            ("linux", "amd64", false, "cp313-abi3-manylinux1_x86_64", false),
            ("linux", "amd64", false, "cp312-cp312-linux_x86_64", true),
            ("linux", "amd64", false, "cp312-cp312-musllinux_1_2_x86_64", false),
            ("linux", "amd64", false, "pp312-pypy312_pp73-manylinux1_x86_64", false),
            ("linux", "amd64", false, "cp312-none-any", true),
            ("linux", "amd64", false, "cp311-none-any", false),
            ("linux", "amd64", false, "cp312-cp312-any", false),
            ("linux", "amd64", false, "cp312-abi3-any", false),
            ("linux", "amd64", false, "cp312-abi3.none-any", true),
            ("linux", "amd64", false, "py3-abi3-linux_x86_64", false),
            ("darwin", "arm64", false, "py3-none-macosx_10_9_arm64", false),
            ("linux", "amd64", false, "py3-none-plan9_mips", false),
            ("linux", "arm64", true, "cp312-cp312-musllinux_1_2_aarch64", true),
            ("linux", "arm64", true, "cp312-cp312-manylinux2014_aarch64", false),
            ("linux", "386", false, "py3-none-manylinux2014_i686", true),
            ("linux", "arm", false, "py3-none-manylinux2014_armv7l", true),
            ("linux", "ppc64le", false, "py3-none-manylinux2014_ppc64le", true),
            ("darwin", "arm64", false, "cp312-cp312-macosx_11_0_arm64", true),
            ("darwin", "arm64", false, "cp312-cp312-macosx_10_9_universal2", true),
            ("darwin", "arm64", false, "cp312-cp312-macosx_10_9_x86_64", false),
            ("darwin", "amd64", false, "cp312-cp312-macosx_10_9_x86_64", true),
            ("windows", "amd64", false, "cp312-cp312-win_amd64", true),
            ("windows", "amd64", false, "cp312-cp312-win32", false),
        ] {
            let found = target("3.12", Host::new(os, arch, musl)).installs(&format!("a-1-{tags}.whl"));
            assert_eq!(found, fits, "{tags} on {os}/{arch}");
        }
    }

    #[test]
    fn markers_hold_or_not_or_stay_undecided() {
        let target = target("3.11", Host::new("linux", "arm64", false));
        for (marker, truth) in [
            ("python_version < '3.11'", Truth::No),
            ("python_version == '3.11'", Truth::Yes),
            ("python_full_version < '3.11.3'", Truth::Undecided),
            ("python_full_version < '3.11.3' and os_name == 'nt'", Truth::No),
            ("platform_system == 'Linux' and platform_machine == 'aarch64'", Truth::Yes),
            ("'win' in sys_platform", Truth::No),
            ("platform_machine in 'x86_64 aarch64'", Truth::Yes),
            ("'win' in sys_platform or python_full_version >= '3.11.3'", Truth::Undecided),
            ("platform_release >= '20'", Truth::Undecided),
            ("'Ubuntu' in platform_version", Truth::Undecided),
            ("platform_python_implementation != 'PyPy'", Truth::Yes),
            ("extra == 'test'", Truth::No),
        ] {
            assert_eq!(target.decide(marker.parse().unwrap(), &[]), truth, "{marker}");
        }
    }
}
