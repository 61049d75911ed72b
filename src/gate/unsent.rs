//! Asks the kernel how much of what was written to a socket it has yet to send. No kept library offers the call.

use tokio::net::TcpStream;

/// `SIOCOUTQNSD`, which is the same on every architecture.
#[cfg(target_os = "linux")]
pub const REQUEST: libc::c_int = 0x894b;

/// `None` where the system does not tell. It still answers after the peer has reset the connection.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "an ioctl's type cannot be checked")]
pub fn unsent_bytes(socket: &TcpStream) -> Option<u64> {
    use rustix::ioctl::{Getter, Opcode, ioctl};
    // SAFETY: on a TCP socket this request writes one `int` to its argument, and changes nothing else.
    let unsent = unsafe { ioctl(socket, Getter::<{ REQUEST as Opcode }, libc::c_int>::new()) };
    unsent.ok()?.try_into().ok()
}

#[cfg(not(target_os = "linux"))]
pub fn unsent_bytes(_socket: &TcpStream) -> Option<u64> {
    None
}
