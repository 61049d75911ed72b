//! The process that inspects a file gives up all but reading that file and writing its answer.

use std::io;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[cfg(target_os = "linux")]
const MEMORY_LIMIT: u64 = 768 << 20;
/// Seconds of CPU: this many, and one more for each MiB of the file.
const TIME_FLOOR: u64 = 120;

/// Confines this process, which must have one thread, for a file of `size` bytes. Gives the reason if its system
/// calls cannot be filtered: `serve` acts on that for the gate, and other commands warn.
pub fn confine(size: u64) -> io::Result<Option<String>> {
    for (resource, limit) in [
        (Resource::Core, 0),
        (Resource::Fsize, 0),
        // macOS refuses a limit below what a new process has already mapped.
        #[cfg(target_os = "linux")]
        (Resource::Data, MEMORY_LIMIT),
        (Resource::Cpu, TIME_FLOOR + (size >> 20)),
    ] {
        let limit = Some(getrlimit(resource).current.map_or(limit, |now| now.min(limit)));
        setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    #[cfg(target_os = "linux")]
    return Ok(filter_system_calls().err().map(|why| why.to_string()));
    #[cfg(not(target_os = "linux"))]
    Ok(Some("this is not Linux".into()))
}

/// No call here opens anything or sleeps, so the limit on CPU also bounds the wait for an answer.
#[cfg(target_os = "linux")]
fn filter_system_calls() -> Result<(), Box<dyn std::error::Error>> {
    use std::collections::BTreeMap;

    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    };

    let always = [
        libc::SYS_brk,
        libc::SYS_close,
        libc::SYS_exit_group,
        libc::SYS_getrandom,
        libc::SYS_lseek,
        libc::SYS_madvise,
        libc::SYS_mremap,
        libc::SYS_munmap,
        libc::SYS_pread64,
        libc::SYS_read,
        libc::SYS_rt_sigaction,
        libc::SYS_rt_sigreturn,
        libc::SYS_sigaltstack,
        libc::SYS_write,
    ];
    let mut rules = BTreeMap::from(always.map(|call| (call, Vec::new())));
    for (call, argument, operator, value) in [
        // Shared memory would not count against the limit.
        (libc::SYS_mmap, 3, SeccompCmpOp::Eq, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS),
        // musl's allocator needs it.
        (libc::SYS_mprotect, 2, SeccompCmpOp::MaskedEq(libc::PROT_EXEC as u64), 0),
        (libc::SYS_fcntl, 1, SeccompCmpOp::Eq, libc::F_GETFD),
    ] {
        let condition = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, operator, value as u64)?;
        rules.insert(call, vec![SeccompRule::new(vec![condition])?]);
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let program: BpfProgram =
        SeccompFilter::new(rules, refuse, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?.try_into()?;
    Ok(seccompiler::apply_filter(&program)?)
}
