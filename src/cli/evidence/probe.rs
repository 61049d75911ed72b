//! `door probe`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::cli::{Context, output};
use crate::config::HttpUrl;
use crate::config::units::Period;
use crate::error::{Error, Result};
use crate::probe::{self, Outcome, Plan, Target};
use crate::text::printable;

#[derive(clap::Args)]
pub struct Arguments {
    /// The door, as the sandbox reaches it
    #[arg(env = "DOOR_URL", hide_env_values = true)]
    url: String,
    /// An address that must be out of reach. None is dialled unless it is given; repeat for more
    #[arg(long, value_name = "HOST:PORT")]
    target: Vec<Target>,
    /// Dial this port at the first address of each local network, where a host would be. Any answer is a seam
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    host_port: Option<u16>,
    /// A name that exists outside and must not resolve here; repeat for more
    #[arg(long, value_name = "NAME", value_parser = name)]
    resolve: Vec<String>,
    /// A path of the door that must arrive [default: a small Python file from its index]
    #[arg(long, value_name = "PATH", value_parser = path)]
    allowed: Vec<String>,
    /// A further path that must be refused, such as /pypi/simple/NAME/. A tripwire would be tripped
    #[arg(long, value_name = "PATH", value_parser = path)]
    refused: Vec<String>,
    /// Report a failure with this subject, or of this check, as not tested, such as a mount that is meant to be there
    #[arg(long, value_name = "SUBJECT")]
    accept: Vec<String>,
    /// The sandbox's token [default: the one in its clients' variables]
    #[arg(long, env = "DOOR_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    token: Option<String>,
    /// The certificate authority to trust [default: SSL_CERT_FILE, or the system's]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// How long a target may stay silent before it counts as out of reach
    #[arg(long, value_name = "TIME", default_value = "3s")]
    timeout: Period,
    /// Read every file below this folder, as for an unpacked image
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let report = context.block_on(probe::run(&self.plan()?))?;
        output::json(&report)?;
        for check in report.checks.iter().filter(|check| check.result != Outcome::Pass) {
            let what = format!("{} {}", check.check, check.subject);
            output::note(printable(&format!("{}: {}: {}", check.result, what.trim_end(), check.detail)));
        }
        output::note(format_args!("door probe: {}", report.totals()));
        Ok(super::exit_code(&report))
    }

    fn plan(self) -> Result<Plan> {
        // Parsed here, since clap would repeat a URL's password in its error.
        let url = self.url.parse::<HttpUrl>().ok().filter(|url| url.query().is_none() && url.fragment().is_none());
        let url = url.ok_or_else(|| {
            Error::usage("the URL is a plain address like http://door.internal:8417. A token goes in --token")
        })?;
        let token = self.token.map(|token| token.trim().to_owned());
        if token.as_ref().is_some_and(|token| token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Error::usage("--token or DOOR_TOKEN is empty or is not a token. Give the sandbox's own"));
        }
        if self.timeout.0.is_zero() {
            return Err(Error::usage("with no time to answer, every target would pass. Give --timeout 1s or more"));
        }
        if !self.root.is_dir() {
            return Err(Error::usage(format!("{} is not a folder. Check --root", self.root.display())));
        }
        Ok(Plan {
            url: (*url).clone(),
            token,
            ca: self.ca,
            allowed: self.allowed,
            refused: self.refused,
            targets: self.target,
            host_port: self.host_port,
            names: self.resolve,
            accepted: self.accept,
            timeout: self.timeout.0,
            root: self.root,
        })
    }
}

/// What is no name would never resolve, and so would pass.
fn name(text: &str) -> Result<String, &'static str> {
    match url::Host::parse(text) {
        Ok(url::Host::Domain(name)) if name.eq_ignore_ascii_case(text) => Ok(text.into()),
        _ => Err("give a bare ASCII name, like www.example.com. An address goes in --target"),
    }
}

fn path(text: &str) -> Result<String, &'static str> {
    let valid = text.starts_with('/') && text.parse::<http::uri::PathAndQuery>().is_ok();
    valid.then(|| text.into()).ok_or("give a path below the door's URL, like /pypi/simple/six/")
}
