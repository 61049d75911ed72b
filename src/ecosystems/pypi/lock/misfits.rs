//! Why a pin may fail to install although it solves, in the words of a warning.

use crate::ecosystems::pypi::solve::{Choice, Metadata, Target, Version};

/// That of Ubuntu 22.04, the oldest on which sandboxes are commonly built.
const USUAL_GLIBC: (u16, u16) = (2, 35);
/// The Pythons that dropped something which setuptools imported, each with the release that stopped importing it.
const OLDEST_SETUPTOOLS: [(&str, [u64; 2]); 2] = [(">=3.9", [41, 1]), (">=3.12", [66, 1])];

pub fn of_files(choice: &Choice, target: &Target) -> Option<String> {
    if !choice.files.iter().all(|file| file.is_wheel()) {
        return None;
    }
    let fitting = choice.files.iter().filter(|wheel| target.installs(&wheel.name));
    match fitting.map(|wheel| target.glibc_for(&wheel.name)).min() {
        None if target.is_common() => Some(format!(
            "{} has no file that installs on {target}. If that matters, ask for a version that has",
            choice.package()
        )),
        Some(Some(glibc @ (major, minor))) if glibc > USUAL_GLIBC => Some(format!(
            "{} needs glibc {major}.{minor} on {}. If the sandboxes have an older one, ask for an older version",
            choice.package(),
            target.host()
        )),
        _ => None,
    }
}

pub fn of_metadata(choice: &Choice, metadata: &Metadata, dry_run: bool) -> Option<String> {
    let package = choice.package();
    if metadata.is_dynamic && dry_run {
        Some(format!("{package} is an sdist, whose dependencies a dry run may not know"))
    } else if metadata.is_dynamic {
        Some(format!(
            "{package} is an sdist without static metadata, so it may need more than is pinned. Read its setup.py, \
             and write all that it needs, or an empty list, under [pypi]: {}",
            choice.rule_with("requires")
        ))
    } else {
        let repaired = metadata.requires.iter().find(|requirement| requirement.is_repaired)?;
        Some(format!(
            "{package} states its need of {} against the standard, so pip 24.1 and later refuse it. Install it with \
             uv or an older pip, or ask for another version",
            repaired.name
        ))
    }
}

/// No release of setuptools says which later Pythons it fails on, so an old `as_of` can choose such a one.
pub fn of_setuptools(sdist: &Choice, setuptools: &Choice, target: &Target) -> Option<String> {
    let fails =
        |(python, oldest): &(&str, [u64; 2])| target.meets(Some(python)) && setuptools.version < Version::new(oldest);
    OLDEST_SETUPTOOLS.iter().any(fails).then(|| {
        format!(
            "{} would be built with {}, which does not run on {target}. Set an older `python`, or a later `as_of`",
            sdist.package(),
            setuptools.package()
        )
    })
}
