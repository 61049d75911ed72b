//! The gate gives up, for good, all that it does not need.

use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// More than the most connections and open files together.
const MOST_DESCRIPTORS: u64 = 1 << 20;

/// Takes as many descriptors as the system grants, and says how many that is.
pub(super) fn raise_descriptor_limit() -> u64 {
    let limit = getrlimit(Resource::Nofile);
    let wanted = Some(limit.maximum.map_or(MOST_DESCRIPTORS, |most| most.min(MOST_DESCRIPTORS)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current: wanted, maximum: wanted });
    getrlimit(Resource::Nofile).current.unwrap_or(MOST_DESCRIPTORS)
}

#[cfg(not(target_os = "linux"))]
pub fn confine<T>(_store: &Path, start_threads: impl FnOnce() -> T) -> ([bool; 5], T) {
    ([false; 5], start_threads())
}

/// Confines this process, which must have one thread, and all those that `start_threads` starts. The result says
/// which of [`FromGate::MEASURES`](crate::link::FromGate::MEASURES) hold.
#[cfg(target_os = "linux")]
pub fn confine<T>(store: &Path, start_threads: impl FnOnce() -> T) -> ([bool; 5], T) {
    let no_new_privileges = rustix::thread::set_no_new_privs(true).is_ok();
    // While it can still open a store that root owns by capability alone.
    let landlock = linux::read_only(store).unwrap_or(false);
    let no_capabilities = linux::drop_capabilities().is_ok();
    // After the change of credentials, which clears it, and before the filter, which forbids undoing it.
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
    // Those measures hold for one thread and all that it then starts. The rest reach every thread, and forbid more.
    let threads = start_threads();
    let limited = linux::limit_resources().is_ok();
    ([no_new_privileges, no_capabilities, limited, landlock, linux::filter_system_calls().is_ok()], threads)
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::BTreeMap;
    use std::error::Error;
    use std::path::Path;

    use landlock::{
        ABI, Access, AccessFs, AccessNet, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
        Scope,
    };
    use rustix::process::{Resource, Rlimit, setrlimit};
    use rustix::thread::{CapabilitySet, CapabilitySets};
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    };

    /// Far above the largest tables; it keeps a taken-over gate from starving the keeper.
    const MEMORY_LIMIT: u64 = 8 << 30;

    /// What the event loop, the allocator, TLS and a panic need. None makes a socket, a process or a file.
    const ALWAYS: &[libc::c_long] = &[
        libc::SYS_accept4,
        libc::SYS_brk,
        libc::SYS_clock_gettime,
        libc::SYS_clock_nanosleep,
        libc::SYS_close,
        libc::SYS_epoll_ctl,
        libc::SYS_epoll_pwait,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait,
        libc::SYS_exit,
        libc::SYS_exit_group,
        libc::SYS_fstat,
        libc::SYS_futex,
        libc::SYS_getpid,
        libc::SYS_getrandom,
        libc::SYS_gettid,
        libc::SYS_madvise,
        libc::SYS_mremap,
        libc::SYS_munmap,
        libc::SYS_newfstatat,
        libc::SYS_pread64,
        libc::SYS_read,
        libc::SYS_recvfrom,
        libc::SYS_restart_syscall,
        libc::SYS_rt_sigaction,
        libc::SYS_rt_sigprocmask,
        libc::SYS_rt_sigreturn,
        libc::SYS_sched_yield,
        libc::SYS_sendfile,
        libc::SYS_shutdown,
        libc::SYS_sigaltstack,
        libc::SYS_statx,
        libc::SYS_write,
        libc::SYS_writev,
    ];

    /// Older kernels enforce less than all of this; the filter covers what they leave.
    pub fn read_only(store: &Path) -> Result<bool, Box<dyn Error>> {
        let status = Ruleset::default()
            .handle_access(AccessFs::from_all(ABI::V6))?
            .handle_access(AccessNet::from_all(ABI::V6))?
            .scope(Scope::from_all(ABI::V6))?
            .create()?
            .add_rule(PathBeneath::new(PathFd::new(store)?, AccessFs::ReadFile))?
            .restrict_self()?;
        Ok(status.ruleset != RulesetStatus::NotEnforced)
    }

    pub fn limit_resources() -> rustix::io::Result<()> {
        let memory =
            rustix::process::getrlimit(Resource::Data).maximum.map_or(MEMORY_LIMIT, |most| most.min(MEMORY_LIMIT));
        [
            (Resource::Core, 0),
            (Resource::Fsize, 0),
            (Resource::Nproc, 0),
            (Resource::Memlock, 0),
            (Resource::Data, memory),
        ]
        .into_iter()
        .try_for_each(|(resource, limit)| setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) }))
    }

    pub fn drop_capabilities() -> rustix::io::Result<()> {
        // Only root may shrink the bounding set, and with no `exec` it matters to no one else.
        for capability in CapabilitySet::all().iter() {
            let _ = rustix::thread::remove_capability_from_bounding_set(capability);
        }
        let none = CapabilitySet::empty();
        rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })
    }

    pub fn filter_system_calls() -> Result<(), Box<dyn Error>> {
        let argument = |index, operator, value: libc::c_int| {
            SeccompCondition::new(index, SeccompCmpArgLen::Dword, operator, value as u64)
        };
        let equal = |index, value| argument(index, SeccompCmpOp::Eq, value);
        let without = |index, flags: libc::c_int| argument(index, SeccompCmpOp::MaskedEq(flags as u64), 0);
        let conditional = [
            (libc::SYS_openat, vec![without(2, libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC | libc::O_PATH)?]),
            (libc::SYS_mmap, vec![without(2, libc::PROT_EXEC)?]),
            (libc::SYS_mprotect, vec![without(2, libc::PROT_EXEC)?]),
            // With this flag, sending on a socket that has been shut down connects it anywhere.
            (libc::SYS_sendto, vec![without(3, libc::MSG_FASTOPEN)?]),
            (libc::SYS_sendmsg, vec![without(2, libc::MSG_FASTOPEN)?]),
            (libc::SYS_setsockopt, vec![equal(1, libc::IPPROTO_TCP)?, equal(2, libc::TCP_NODELAY)?]),
            (libc::SYS_setsockopt, vec![equal(1, libc::SOL_SOCKET)?, equal(2, libc::SO_LINGER)?]),
            (libc::SYS_fcntl, vec![equal(1, libc::F_GETFD)?]),
            (libc::SYS_fcntl, vec![equal(1, libc::F_GETFL)?]),
            (libc::SYS_ioctl, vec![equal(1, crate::gate::unsent::REQUEST)?]),
            // `abort` signals its own process.
            (libc::SYS_tgkill, vec![equal(0, std::process::id().try_into()?)?]),
        ];
        let mut config: BTreeMap<_, Vec<SeccompRule>> = ALWAYS.iter().map(|call| (*call, Vec::new())).collect();
        for (call, conditions) in conditional {
            config.entry(call).or_default().push(SeccompRule::new(conditions)?);
        }
        let refuse = SeccompAction::Errno(libc::EPERM as u32);
        let program: BpfProgram =
            SeccompFilter::new(config, refuse, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?.try_into()?;
        Ok(seccompiler::apply_filter_all_threads(&program)?)
    }
}
