//! Closes the routes that a network namespace leaves open, and gives up the privileges that could undo the mounts.

use std::collections::BTreeMap;

use landlock::{
    AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope,
};
use rustix::process::DumpableBehavior;
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::error::{Error, Result};

type Fault = Box<dyn std::error::Error>;

/// Sockets of these stay in the namespace. Others, such as a virtual machine's line to its host, may not.
const FAMILIES: [libc::c_int; 3] = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
/// A ring makes sockets past the filter, and the kernel's key rings hold the user's credentials.
const FORBIDDEN: [libc::c_long; 4] =
    [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];
/// On x86-64, each system call has a second number with this bit.
const X32: libc::c_long = 0x4000_0000;
/// What `ioctl` is called there.
const X32_IOCTL: libc::c_long = X32 | 514;

/// Confines this process, which must have one thread, and all that it starts.
pub fn confine() -> Result<()> {
    let confine = || -> Result<(), Fault> {
        drop_privileges()?;
        // `kill 0` would otherwise reach the harness, whose process group the command is in. Older kernels allow that.
        let _ = restrict(|rules| rules.scope(Scope::Signal));
        // A newer Landlock tells the Unix sockets that were made in here from the host's.
        filter_system_calls(restrict(|rules| rules.handle_access(AccessFs::ResolveUnix)).is_ok())
    };
    confine().map_err(|error| {
        Error::failed(format!(
            "cannot confine the command ({error}), so it was not run. This needs seccomp; or use --image"
        ))
    })
}

fn drop_privileges() -> rustix::io::Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    // Root would get back whatever the bounding set has when it starts a program. A kernel may not know the newest.
    for capability in CapabilitySet::all().iter().filter(|capability| capability.bits().is_power_of_two()) {
        match rustix::thread::remove_capability_from_bounding_set(capability) {
            Err(rustix::io::Errno::INVAL) => {}
            removed => removed?,
        }
    }
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    // The command must not stop this process, whose end is the sandbox's.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
}

/// Fails unless this kernel's Landlock has all that `add` asks for.
fn restrict(add: impl FnOnce(Ruleset) -> Result<Ruleset, RulesetError>) -> Result<(), Fault> {
    add(Ruleset::default().set_compatibility(CompatLevel::HardRequirement))?
        // Any ruleset forbids moving files between folders, unless it grants that.
        .handle_access(AccessFs::Refer)?
        .create()?
        .add_rule(PathBeneath::new(PathFd::new("/")?, AccessFs::Refer))?
        .restrict_self()?;
    Ok(())
}

/// Where Landlock cannot tell them apart, the only Unix sockets are pairs that can dial nothing.
fn filter_system_calls(unix_sockets_are_safe: bool) -> Result<(), Fault> {
    let argument = |index, operator, value: u64| SeccompCondition::new(index, SeccompCmpArgLen::Dword, operator, value);
    let is_not = |family: libc::c_int| argument(0, SeccompCmpOp::Ne, family as u64);
    let families = FAMILIES.into_iter().chain(unix_sockets_are_safe.then_some(libc::AF_UNIX));
    let mut refused: BTreeMap<_, _> = FORBIDDEN.map(|call| (call, Vec::new())).into();
    refused.insert(libc::SYS_socket, vec![SeccompRule::new(families.map(is_not).collect::<Result<_, _>>()?)?]);

    let mut pairs = vec![SeccompRule::new(vec![is_not(libc::AF_UNIX)?])?];
    for datagrams in [libc::SOCK_DGRAM, libc::SOCK_RAW].into_iter().filter(|_| !unix_sockets_are_safe) {
        pairs.push(SeccompRule::new(vec![argument(1, SeccompCmpOp::MaskedEq(0xf), datagrams as u64)?])?);
    }
    refused.insert(libc::SYS_socketpair, pairs);

    // These type into the operator's terminal, whose shell is outside.
    let typing = |request| SeccompRule::new(vec![argument(1, SeccompCmpOp::Eq, request)?]);
    let typing = vec![typing(libc::TIOCSTI as _)?, typing(libc::TIOCLINUX as _)?];
    refused.insert(libc::SYS_ioctl, typing.clone());
    if cfg!(target_arch = "x86_64") {
        refused.extend(refused.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
        refused.insert(X32_IOCTL, typing);
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(refused, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
