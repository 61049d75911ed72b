//! Holds new pins to the digests that their rules list.

use super::job::Job;
use crate::digest::Digest;
use crate::ecosystem::Package;
use crate::error::{Error, Result};
use crate::policy::{Hashes, Lock};

/// As in pip, a file that is not listed is left out, and a release of which none is listed is an error.
pub fn enforce(job: &Job, lock: &mut Lock) -> Result<()> {
    let (allowlist, path) = (job.request.allowlist(), job.request.allowlist().path.display());
    let hashes = Hashes::of(allowlist);
    let mismatch = |line, package: Package, found: Digest| {
        Error::failed(format!(
            "{path}:{line}: the upstream's {package} has sha256 {found}, which the rule does not list. Find out why \
             it has other bytes. To accept them, add that digest to `sha256`"
        ))
    };
    for release in &mut lock.pypi {
        let excluded =
            release.files.iter().filter_map(|file| Some((hashes.excluding_file(release, file)?, file.clone())));
        for (line, file) in excluded.collect::<Vec<_>>() {
            release.files.retain(|kept| kept.name != file.name);
            if release.files.is_empty() {
                return Err(mismatch(line, release.package(), file.sha256));
            }
            job.warn(format!("{path}:{line}: {} is not pinned: the rule lacks its sha256 {}", file.name, file.sha256));
        }
    }
    lock.cargo.iter().try_for_each(|pin| {
        hashes.excluding_crate(pin).map_or(Ok(()), |line| Err(mismatch(line, pin.package(), pin.sha256)))
    })
}
