//! The Pythons and platforms that a list is solved for.

use crate::ecosystems::pypi::solve::{Host, Target};
use crate::error::Error;
use crate::model::Platform;
use crate::resolve::{Request, fault_at_key};

pub fn targets(request: &Request) -> Result<Vec<Target>, Error> {
    let allowlist = request.allowlist();
    let mut hosts = Vec::new();
    for platform in &allowlist.platforms {
        match platform {
            Platform::All => hosts.extend(Host::all()),
            Platform::One { os, arch, musl, .. } => hosts.push(Host::new(os, arch, *musl)),
        }
    }
    let targets = Target::every(&allowlist.python, &hosts);
    if targets.is_empty() {
        let fault = "`python` admits no version of Python 3. Write it like \">=3.10,<3.15\"";
        return Err(fault_at_key(&allowlist.path, "python", fault.into()));
    }
    Ok(targets)
}
