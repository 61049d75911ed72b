//! The clients that this machine has, which `door init` asks for their settings.

use std::env;
use std::process::Stdio;
use std::time::Duration;

const PROGRAM_WAIT: Duration = Duration::from_secs(30);

pub fn is_installed(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

/// What a program prints, if it is there and succeeds.
pub async fn ask(program: &[&str], arguments: &[&str]) -> Option<String> {
    let mut command = tokio::process::Command::new(program[0]);
    command.args(&program[1..]).args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    command.env("COLUMNS", "4000").env("NO_COLOR", "1").env_remove("FORCE_COLOR").env_remove("CLICOLOR_FORCE");
    let output = tokio::time::timeout(PROGRAM_WAIT, command.output()).await.ok()?.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
