//! The text of a new allowlist.

use std::process::{Command, Stdio};

const INTRODUCTION: &str = r#"# What sandboxes may install. Add to it with `door allow PACKAGE`, or write rules and run `door lock`:
#
#   [pypi]
#   requests = "==2.32.3"
#   [cargo]
#   serde_json = "1"
#   [oci]
#   "docker.io/library/alpine" = "3.20"
"#;

/// A list that allows nothing, for this machine's minor version of Python if it has one.
pub fn allowlist() -> String {
    let python = python_minor().map(|minor| format!("\n# The sandboxes' Python.\npython = \"==3.{minor}.*\"\n"));
    format!("{INTRODUCTION}{}", python.unwrap_or_default())
}

fn python_minor() -> Option<u32> {
    let output = Command::new("python3").arg("--version").stdin(Stdio::null()).output().ok()?;
    String::from_utf8(output.stdout).ok()?.strip_prefix("Python 3.")?.split('.').next()?.parse().ok()
}
