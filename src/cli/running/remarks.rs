//! The flags with which a kill switch says who threw it, and why.

use std::ffi::OsString;

use crate::link::Remarks;
use crate::policy::pass::TOKEN_PREFIX;

#[derive(clap::Args)]
pub struct Flags {
    /// Who ordered this, for the log, which also names the account that ran it
    #[arg(long, value_name = "NAME", env = "SUDO_USER", hide_env_values = true)]
    by: Option<OsString>,
    /// Why, for the log
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<OsString>,
}

impl From<Flags> for Remarks {
    fn from(Flags { by, reason }: Flags) -> Self {
        Self { by: shortened("--by", by, Self::BY_LIMIT), why: shortened("--reason", reason, Self::WHY_LIMIT) }
    }
}

/// Too many words, or words in another encoding, are no reason to leave a door open.
fn shortened(flag: &str, text: Option<OsString>, limit: usize) -> Option<String> {
    let text = without_tokens(&text.filter(|text| !text.is_empty())?.to_string_lossy());
    if text.len() > limit {
        crate::cli::output::note(format_args!("warning: only the first {limit} bytes of {flag} are recorded"));
    }
    Some(crate::text::clip(&text, limit).to_owned())
}

/// A leaked token is a likely reason, and works again once a lockdown ends.
fn without_tokens(text: &str) -> String {
    let mut parts = text.split(TOKEN_PREFIX);
    let first = parts.next().unwrap_or_default().to_owned();
    let is_of_token = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    parts.fold(first, |kept, part| format!("{kept}{TOKEN_PREFIX}...{}", part.trim_start_matches(is_of_token)))
}
