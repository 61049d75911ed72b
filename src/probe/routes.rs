//! Around the door: what the routing table says. Nothing in it is dialled without `--host-port`.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use futures_util::future::join_all;
use ipnet::IpNet;

use super::inside::Inside;
use super::{Check, Kind, Plan, Target, reach};

const IPV4: &str = "/proc/net/route";
const IPV6: &str = "/proc/net/ipv6_route";
const UP: u32 = 0x1;
const REJECT: u32 = 0x200;
/// An IPv6 route to one of this machine's own addresses.
const OWN_ADDRESS: u32 = 0x8000_0000 | 0x0010_0000;
/// A network with a shorter prefix is no local one: it is a tunnel's way of taking all traffic.
const WIDEST_LOCAL: u8 = 8;

struct Route {
    network: IpNet,
    gateway: IpAddr,
    device: String,
    flags: u32,
}

pub async fn check(inside: &Inside, plan: &Plan) -> Vec<Check> {
    let (mut checks, mut routes, mut complete) = (Vec::new(), Vec::new(), true);
    for path in [IPV4, IPV6] {
        match table(inside, path) {
            Ok(table) => {
                let outward = table.iter().filter(|route| route.leads_away()).map(Route::seam).collect();
                checks.extend(Kind::Route.found_or_pass(outward, path, "no route leads past the local network"));
                routes.extend(table);
            }
            Err(why) => {
                complete = false;
                checks.push(Kind::Route.not_tested(path, why));
            }
        }
    }
    let gateways = gateways(&routes, plan).await;
    if complete {
        checks.extend(Kind::Gateway.found_or_pass(gateways, IPV4, "neither table names a gateway"));
    } else {
        checks.extend(gateways);
        checks.push(Kind::Gateway.not_tested(IPV4, "a routing table could not be read"));
    }
    checks
}

/// The routes on which a packet can leave.
fn table(inside: &Inside, path: &str) -> Result<Vec<Route>, String> {
    let text = match inside.read(path)? {
        Some(text) => text,
        // The kernel has no IPv6.
        None if path == IPV6 && inside.read(IPV4)?.is_some() => String::new(),
        None => return Err("this system has no such file".into()),
    };
    let (parse, headings): (fn(&[&str]) -> _, _) = if path == IPV4 { (ipv4, 1) } else { (ipv6, 0) };
    let routes = text.lines().skip(headings).map(|line| parse(&Vec::from_iter(line.split_whitespace())));
    let routes: Option<Vec<Route>> = routes.collect();
    Ok(routes.ok_or("a line of it is not a route")?.into_iter().filter(Route::carries_packets).collect())
}

/// A host can have an address on the sandbox's network without being its gateway, and only dialling would show it.
async fn gateways(routes: &[Route], plan: &Plan) -> Vec<Check> {
    let named = BTreeSet::from_iter(routes.iter().map(|route| route.gateway).filter(|it| !it.is_unspecified()));
    let targets = Vec::from_iter(plan.targets.iter().filter_map(Target::address));
    let local = routes.iter().filter(|route| !route.leads_away()).map(|route| route.network);
    let is_covered = |network: &IpNet| {
        named.iter().any(|gateway| network.contains(gateway)) || targets.contains(&first_address(network))
    };
    let look = async |network: IpNet| match (plan.host_port, first_address(&network)) {
        (_, IpAddr::V6(first)) if first.is_unicast_link_local() => {
            Kind::Gateway.not_tested(network, "the host may have any address on this network. Turn IPv6 off on it")
        }
        (Some(port), first) => reach::host((first, port).into(), plan).await,
        (None, _) => Kind::Gateway
            .not_tested(network, "the host may have this network's first address. Give --host-port, such as 22"),
    };
    let others =
        join_all(BTreeSet::from_iter(local.filter(|network| !is_covered(network))).into_iter().map(look)).await;
    let named = named.iter().map(|address| Kind::Gateway.fail(address, "the routing table names it as a gateway"));
    named.chain(others).collect()
}

/// Where container engines and hypervisors put the host.
fn first_address(network: &IpNet) -> IpAddr {
    network.hosts().find(|address| *address != network.network()).unwrap_or(network.addr())
}

fn ipv4(fields: &[&str]) -> Option<Route> {
    let [device, network, gateway, flags, _, _, _, mask, ..] = *fields else { return None };
    // The kernel prints each address as it lies in memory.
    let address = |text| hex(text).map(|number| Ipv4Addr::from(number.to_ne_bytes()));
    Some(Route {
        network: IpNet::with_netmask(address(network)?.into(), address(mask)?.into()).ok()?,
        gateway: address(gateway)?.into(),
        device: device.into(),
        flags: hex(flags)?,
    })
}

fn ipv6(fields: &[&str]) -> Option<Route> {
    let [network, prefix, _, _, gateway, _, _, _, flags, ref device @ ..] = *fields else { return None };
    let address = |text| u128::from_str_radix(text, 16).ok().map(Ipv6Addr::from);
    Some(Route {
        network: IpNet::new(address(network)?.into(), hex(prefix)?.try_into().ok()?).ok()?,
        gateway: address(gateway)?.into(),
        device: device.concat(),
        flags: hex(flags)?,
    })
}

fn hex(text: &str) -> Option<u32> {
    u32::from_str_radix(text, 16).ok()
}

impl Route {
    /// A black hole has `*` for a device.
    fn carries_packets(&self) -> bool {
        self.flags & (UP | REJECT | OWN_ADDRESS) == UP
            && !matches!(self.device.as_str(), "lo" | "*")
            && !self.network.addr().is_multicast()
    }

    fn leads_away(&self) -> bool {
        !self.gateway.is_unspecified() || self.network.prefix_len() < WIDEST_LOCAL
    }

    fn seam(&self) -> Check {
        let by = if self.gateway.is_unspecified() { String::new() } else { format!(" by {}", self.gateway) };
        Kind::Route.fail(self.network, format!("a route leads there{by} on {}", self.device))
    }
}
