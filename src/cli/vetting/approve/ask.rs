//! The person at the terminal.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use super::Arguments;
use crate::config::units::Moment;
use crate::error::{Error, Result};
use crate::model::Package;

pub enum Answer {
    Approve { reason: String, expires: Option<Moment> },
    Skip,
    Quit,
}

pub fn about(package: &Package, arguments: &Arguments) -> Result<Answer> {
    if !io::stdin().is_terminal() {
        let one = arguments.command(&[&package.to_string(), "--reason", "TEXT"]);
        let all = arguments.command(&["--pending", "--all", "--reason", "TEXT"]);
        return Err(Error::usage(format!(
            "there is no terminal to ask on, so nothing was approved. Run `{one}`, or for all that wait `{all}`. --dry-run only shows the code"
        )));
    }
    loop {
        let Some(answer) = line(&format!("\nApprove {package}? [y]es, [N]o, [q]uit: "))? else {
            return Ok(Answer::Quit);
        };
        match answer.to_lowercase().as_str() {
            "y" | "yes" => break,
            "" | "n" | "no" => return Ok(Answer::Skip),
            "q" | "quit" => return Ok(Answer::Quit),
            _ => {}
        }
    }
    let mut reason = arguments.reason.clone().or(Some(String::new()));
    while reason.as_ref().is_some_and(String::is_empty) {
        reason = line("Why is it safe? ")?;
    }
    Ok(reason.map_or(Answer::Quit, |reason| Answer::Approve { reason, expires: arguments.expires }))
}

/// `None` at the end of input.
fn line(prompt: &str) -> Result<Option<String>> {
    let mut answer = String::new();
    let length = write!(io::stderr(), "{prompt}").and_then(|()| io::stdin().read_line(&mut answer));
    let length = length.map_err(|error| Error::failed(format!("cannot read the answer: {error}")))?;
    Ok((length > 0).then(|| answer.trim().to_owned()))
}

/// Git's `user.email` where the allowlists are, or else the login name.
pub fn approver(folder: &Path) -> Result<String> {
    let present = |text: String| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    let printed = |program: &str, arguments: &[&str]| {
        let output = Command::new(program).args(arguments).current_dir(folder).stdin(Stdio::null()).output().ok()?;
        present(String::from_utf8(output.stdout).ok().filter(|_| output.status.success())?)
    };
    printed("git", &["config", "user.email"])
        .or_else(|| ["LOGNAME", "USER"].into_iter().find_map(|name| present(std::env::var(name).ok()?)))
        .or_else(|| printed("id", &["-un"]))
        .ok_or_else(|| Error::usage("neither git's user.email nor a login name says who you are. Give --by NAME"))
}
