//! What happens when the system refuses memory. Each kind of input has its own limit, but several together can pass a
//! cap on the process, and Rust would then abort without naming a cause. Stable Rust has no hook but the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Resource, getrlimit};

/// Made ahead, since nothing can be allocated by then.
static LAST_LINE: OnceLock<String> = OnceLock::new();
static IS_ENDING: AtomicBool = AtomicBool::new(false);

/// The system's allocator, which obeys [`exit_when_refused`].
pub struct Allocator;

/// The bytes that `ulimit -d` or `-v` leaves this process.
pub fn cap() -> Option<u64> {
    [Resource::Data, Resource::As].into_iter().filter_map(|resource| getrlimit(resource).current).min()
}

/// From now on a refusal ends the process with status 1. `as_line` makes the line for standard error of a message.
pub fn exit_when_refused(as_line: impl FnOnce(&str) -> String) {
    let limit = match cap() {
        Some(bytes) => format!("the limit of {} MiB of memory that `ulimit` sets. Raise that", bytes >> 20),
        None => "the memory that this machine gives. Use a larger one".into(),
    };
    let message = format!("this command's input needs more than {limit}, or split the lists, lockfiles or logs");
    LAST_LINE.get_or_init(|| as_line(&message) + "\n");
}

#[expect(unsafe_code, reason = "an allocator cannot be written without it")]
// SAFETY: each call goes to the system's allocator unchanged, its answer comes back unchanged, and nothing unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        checked(unsafe { System.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline]
fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null()
        && let Some(line) = LAST_LINE.get()
    {
        end_with(line);
    }
    block
}

/// It takes no lock, since this thread may hold any. Files are replaced by renaming, so each is left old or new.
#[cold]
#[expect(unsafe_code, reason = "`exit` would run handlers that may allocate")]
fn end_with(line: &str) -> ! {
    while IS_ENDING.swap(true, Ordering::Relaxed) {
        std::thread::yield_now();
    }
    // SAFETY: the pointer and the length are those of one string, and `_exit` asks nothing of its caller.
    unsafe {
        libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len());
        libc::_exit(1)
    }
}
