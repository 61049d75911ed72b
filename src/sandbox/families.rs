//! Narrows a container's seccomp profile to the sockets that stay in its network namespace.
//!
//! The profile that podman and Buildah share allows every family, and with it a virtual machine's line to its host.

use serde_json::{Value, json};

use crate::error::{Error, Result};

/// `profile` is in the form of an OCI runtime's `linux.seccomp`, or in the engines' own, which adds to that.
pub fn narrow(profile: &mut Value) -> Result<()> {
    let refuses_the_rest = profile["defaultAction"] == "SCMP_ACT_ERRNO";
    let Some(rules) = profile.get_mut("syscalls").and_then(Value::as_array_mut).filter(|_| refuses_the_rest) else {
        return Err(Error::failed(
            "the seccomp profile in containers.conf does not refuse what it does not name. Use the one that came with it",
        ));
    };
    rules.retain_mut(|rule| {
        rule.get_mut("names").and_then(Value::as_array_mut).is_some_and(|names| {
            names.retain(|name| name != "socket");
            !names.is_empty()
        })
    });
    let argument = |index, op, value| json!({"index": index, "op": op, "value": value});
    let family = |family| argument(0, "SCMP_CMP_EQ", family);
    let allow = |arguments: Value| json!({"names": ["socket"], "action": "SCMP_ACT_ALLOW", "args": arguments});
    let audit = |op| json!([family(libc::AF_NETLINK), argument(2, op, libc::NETLINK_AUDIT)]);
    rules.extend([libc::AF_UNIX, libc::AF_INET, libc::AF_INET6].map(|each| allow(json!([family(each)]))));
    rules.push(allow(audit("SCMP_CMP_NE")));
    // Programs such as useradd take this error for a kernel that has no audit, and go on.
    rules.push(
        json!({"names": ["socket"], "action": "SCMP_ACT_ERRNO", "errnoRet": libc::EINVAL, "args": audit("SCMP_CMP_EQ")}),
    );
    Ok(())
}
