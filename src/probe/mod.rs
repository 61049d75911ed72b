//! The negative tests that run inside a sandbox.
//!
//! The probe dials the door and the operator's targets, and has no address or name of its own to try.

mod client;
mod clients;
mod credentials;
mod door;
mod host;
mod inside;
mod reach;
mod report;
mod routes;
mod secrets;

use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use self::client::Client;
use self::inside::Inside;
pub use self::reach::Target;
pub use self::report::{Check, Kind, Outcome, Report};
use crate::error::Result;

/// What the operator asked for.
pub struct Plan {
    pub url: Url,
    pub token: Option<String>,
    pub ca: Option<PathBuf>,
    /// Paths of the door that must arrive, and that must not.
    pub allowed: Vec<String>,
    pub refused: Vec<String>,
    pub targets: Vec<Target>,
    /// A port to dial at the first address of each local network.
    pub host_port: Option<u16>,
    pub names: Vec<String>,
    /// Subjects, or whole checks, that are open on purpose.
    pub accepted: Vec<String>,
    /// How long a target may stay silent before it counts as out of reach.
    pub timeout: Duration,
    pub root: PathBuf,
}

/// Runs every check. It fails only if the plan itself is unusable.
pub async fn run(plan: &Plan) -> Result<Report> {
    let inside = Inside::new(&plan.root);
    let token = plan.token.clone().or_else(|| clients::token_for(&plan.url, &inside));
    let client = Client::new(&plan.url, token.as_deref(), plan.ca.as_deref())?;
    let (mut checks, routes, targets, names) = tokio::join!(
        door::check(&client, &plan.allowed, &plan.refused),
        routes::check(&inside, plan),
        reach::targets(&plan.targets, plan.timeout),
        reach::names(&plan.names),
    );
    checks.extend(routes);
    checks.extend(targets);
    checks.extend(names);
    checks.extend(credentials::check(&inside, token.as_deref()));
    checks.extend(host::sockets(&inside));
    checks.extend(host::mounts(&inside));
    checks.extend(clients::check(&plan.url, &inside));
    checks.push(host::capabilities(&inside));
    let is_accepted =
        |check: &Check| [&check.subject, &check.check.to_string()].iter().any(|name| plan.accepted.contains(name));
    checks.iter_mut().filter(|check| is_accepted(check)).for_each(Check::accept);
    Ok(Report::new(&plan.url, checks))
}
