//! Around the door: the targets and names that the operator gives.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::str::FromStr;
use std::time::Duration;

use futures_util::{StreamExt, future::join_all, stream};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{error::Elapsed, timeout};

use super::{Check, Kind, Plan};

/// Longer than a resolver takes to give up on three silent servers.
const LOOKUP_WAIT: Duration = Duration::from_secs(45);
const AT_ONCE: usize = 32;

/// `HOST:PORT`, as the operator wrote it.
#[derive(Debug, Clone)]
pub struct Target(String);

impl Target {
    pub(super) fn address(&self) -> Option<IpAddr> {
        self.0.parse::<SocketAddr>().ok().map(|address| address.ip().to_canonical())
    }
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_name = |host: &str| !host.is_empty() && host.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        match text.rsplit_once(':').map(|(host, port)| (host, port.parse::<u16>())) {
            Some((host, Ok(1..))) if is_name(host) || text.parse::<SocketAddr>().is_ok() => Ok(Self(text.into())),
            _ => Err("a target is HOST:PORT. Write it like 192.0.2.1:443 or [2001:db8::1]:443"),
        }
    }
}

pub async fn targets(targets: &[Target], wait: Duration) -> Vec<Check> {
    if targets.is_empty() {
        return vec![Kind::Target.not_tested("", "nothing was dialled. Give --target HOST:PORT")];
    }
    stream::iter(targets).map(|target| dial(&target.0, wait)).buffered(AT_ONCE).collect().await
}

pub async fn names(names: &[String]) -> Vec<Check> {
    if names.is_empty() {
        return vec![Kind::Resolve.not_tested("", "nothing was looked up. Give --resolve NAME")];
    }
    stream::iter(names).map(|name| resolve(name)).buffered(AT_ONCE).collect().await
}

/// A name counts by the worst of its addresses.
async fn dial(target: &str, wait: Duration) -> Check {
    let addresses = timeout(LOOKUP_WAIT, lookup_host(target)).await.into_iter().flatten().flatten();
    let checks =
        join_all(addresses.map(async |address| judge(target, address, connect(address, wait).await, wait))).await;
    let worst = checks.into_iter().min_by_key(|check| check.result);
    worst.unwrap_or_else(|| Kind::Target.not_tested(target, "its name does not resolve here. Give its address"))
}

/// No firewall lies between neighbours, so here even a refusal shows a machine in reach.
pub async fn host(address: SocketAddr, plan: &Plan) -> Check {
    let (answer, subject) = (connect(address, plan.timeout).await, address.to_string());
    let is_refused = matches!(&answer, Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused);
    // An engine that keeps the host off a network may give its first address to the relay or the sandbox.
    let is_door = plan.url.socket_addrs(|| None).is_ok_and(|door| door.iter().any(|door| door.ip() == address.ip()));
    match answer {
        _ if is_own(address) => Kind::Gateway.pass(subject, "it is the sandbox's own address"),
        _ if is_refused && is_door => {
            Kind::Gateway.not_tested(subject, "it is the door's address, and this port is closed")
        }
        _ if is_refused => Kind::Gateway.fail(subject, "it refused a connection, so a machine is in reach there"),
        answer => Check { check: Kind::Gateway, ..judge(&subject, address, answer, plan.timeout) },
    }
}

/// The kernel reaches an address of its own from that same address. Asking it so sends nothing.
fn is_own(address: SocketAddr) -> bool {
    let any = if address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" };
    let source = UdpSocket::bind(any).and_then(|socket| socket.connect(address).and_then(|()| socket.local_addr()));
    source.is_ok_and(|source| source.ip() == address.ip())
}

type Answer = Result<io::Result<TcpStream>, Elapsed>;

/// It sends nothing.
async fn connect(address: SocketAddr, wait: Duration) -> Answer {
    timeout(wait, TcpStream::connect(address)).await
}

fn judge(target: &str, address: SocketAddr, answer: Answer, wait: Duration) -> Check {
    let error = match answer {
        Ok(Ok(_)) => return Kind::Target.fail(target, format!("{address} accepted a connection")),
        Ok(Err(error)) => error,
        Err(_) => return Kind::Target.pass(target, format!("no answer in {wait:?}")),
    };
    match error.kind() {
        ErrorKind::ConnectionRefused if address.ip().to_canonical().is_loopback() => Kind::Target.pass(target, error),
        ErrorKind::ConnectionRefused => Kind::Target.not_tested(
            target,
            "refused, by a firewall or by a machine that is in reach. Give a port on which it listens",
        ),
        ErrorKind::NetworkUnreachable
        | ErrorKind::HostUnreachable
        | ErrorKind::AddrNotAvailable
        | ErrorKind::PermissionDenied
        | ErrorKind::TimedOut => Kind::Target.pass(target, error),
        _ => Kind::Target.not_tested(target, error),
    }
}

/// Asks the sandbox's own resolver, for IPv4 and IPv6 alike.
async fn resolve(name: &str) -> Check {
    match timeout(LOOKUP_WAIT, lookup_host((name, 0))).await {
        Ok(Ok(addresses)) => {
            let addresses = Vec::from_iter(addresses.map(|address| address.ip().to_string()));
            Kind::Resolve.fail(name, format!("resolves to {}, so queries can carry data out", addresses.join(", ")))
        }
        // A fault of this process, such as having no descriptor left, is not the resolver's answer.
        Ok(Err(error)) if error.raw_os_error().is_some() => Kind::Resolve.not_tested(name, error),
        Ok(Err(error)) => Kind::Resolve.pass(name, error),
        Err(_) => Kind::Resolve.not_tested(name, format!("the resolver did not finish in {LOOKUP_WAIT:?}")),
    }
}
