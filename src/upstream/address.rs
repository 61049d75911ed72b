//! Which addresses an upstream may send the door to. Nothing here touches the network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use ipnet::IpNet;
use url::{Host, Url};

/// IANA's special-purpose registries, and multicast. IPv6 outside 2000::/3 needs no row.
const SPECIAL: [&str; 20] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "168.63.129.16/32", // Public on paper, but every Azure machine has its host's agent there.
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/4",
    "240.0.0.0/4",
    "2001::/23", // Teredo among others
    "2001:db8::/32",
    "2002::/16", // 6to4
    "3fff::/20",
];

/// Endings that no public name has.
const PRIVATE_NAMES: [&str; 5] = [".localhost", ".local", ".localdomain", ".internal", ".arpa"];

/// Where one upstream's requests may go besides public HTTPS.
#[derive(Debug, Clone)]
pub struct Reach {
    own: Vec<(Host, u16)>,
    trusted: Vec<(Host, u16)>,
}

/// What must hold of the addresses that a URL's host resolves to.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Rule {
    /// The configuration names the host, or a proxy resolves it.
    Any,
    /// Each must be public, if `public`, or an address of one of `hosts`.
    Only { public: bool, hosts: Vec<Host> },
}

impl Reach {
    /// `trusted` are `host:port` pairs.
    pub fn new<'a>(own: impl IntoIterator<Item = &'a Url>, trusted: &[String]) -> Self {
        let pair = |text: &String| endpoint(&Url::parse(&format!("https://{text}")).ok()?);
        Self { own: own.into_iter().filter_map(endpoint).collect(), trusted: trusted.iter().filter_map(pair).collect() }
    }

    /// `None` refuses the URL, whatever its host resolves to.
    pub fn rule(&self, url: &Url, proxied: bool) -> Option<Rule> {
        let target = endpoint(url)?;
        if self.own.contains(&target) || self.trusted.contains(&target) {
            return Some(Rule::Any);
        }
        let (host, port) = target;
        let public = url.scheme() == "https";
        if proxied {
            return (public && looks_public(&host)).then_some(Rule::Any);
        }
        let hosts: Vec<_> = self.own.iter().filter(|own| own.1 == port).map(|own| own.0.clone()).collect();
        (public || !hosts.is_empty()).then_some(Rule::Only { public, hosts })
    }
}

fn endpoint(url: &Url) -> Option<(Host, u16)> {
    let port = url.port_or_known_default().filter(|_| matches!(url.scheme(), "http" | "https"))?;
    Some((url.host()?.to_owned(), port))
}

pub fn literal(host: &Host<impl AsRef<str>>) -> Option<IpAddr> {
    match host {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some((*address).into()),
        Host::Ipv6(address) => Some(address.to_canonical()),
    }
}

/// All that can be told without resolving.
fn looks_public(host: &Host) -> bool {
    let Host::Domain(name) = host else {
        return literal(host).is_some_and(is_public);
    };
    let name = name.trim_end_matches('.');
    name.contains('.') && !PRIVATE_NAMES.iter().any(|ending| name.ends_with(ending))
}

pub fn is_public(address: IpAddr) -> bool {
    static NETWORKS: LazyLock<[IpNet; SPECIAL.len()]> =
        LazyLock::new(|| SPECIAL.map(|network| network.parse().expect("the table holds networks")));
    let address = match address.to_canonical() {
        IpAddr::V6(address) => match behind_nat64(address) {
            Some(inner) => inner.into(),
            None if address.segments()[0] >> 13 != 1 => return false,
            None => address.into(),
        },
        address => address,
    };
    !NETWORKS.iter().any(|network| network.contains(&address))
}

/// An IPv6-only machine reaches every IPv4 host this way, so the address inside decides.
fn behind_nat64(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let [.., a, b, c, d] = address.octets();
    address.segments().starts_with(&[0x64, 0xff9b, 0, 0, 0, 0]).then_some(Ipv4Addr::new(a, b, c, d))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn special_addresses_are_not_public_however_they_are_wrapped() {
        let special = "0.0.0.0 0.1.2.3 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 168.63.129.16 169.254.169.254 \
            172.16.0.0 172.31.255.255 192.0.0.192 192.0.2.1 192.88.99.1 192.168.0.1 198.19.255.255 198.51.100.1 \
            203.0.113.1 224.0.0.1 255.255.255.255";
        let public =
            "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255";
        for (addresses, expected) in [(special, false), (public, true)] {
            for address in addresses.split(' ') {
                for form in [address.to_owned(), format!("::ffff:{address}"), format!("64:ff9b::{address}")] {
                    assert_eq!(is_public(form.parse().unwrap()), expected, "{form}");
                }
            }
        }
    }

    #[test]
    fn only_global_unicast_ipv6_is_public() {
        let special = ":: ::1 ::1.0.0.1 ::ffff:0:1.0.0.1 64:ff9b:1::1 100::1 2001::1 2001:0:100:1::80ff:fffe 2001:2::1 \
            2001:db8::1 2002:7f00:1:: 2002:100:1:: 3fff::1 5f00::1 fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        for address in special.split(' ') {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in ["2001:200::1", "2600::1", "2a00::1"] {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }

    fn rule(url: &str, proxied: bool) -> Option<Rule> {
        let own = Url::parse("http://mirror.example:3141/simple/").unwrap();
        Reach::new([&own], &["Files.example:443".into(), "[::1]:80".into()]).rule(&url.parse().unwrap(), proxied)
    }

    #[test]
    fn a_url_is_trusted_checked_or_refused() {
        let only = |public, hosts: &[&str]| {
            Some(Rule::Only { public, hosts: hosts.iter().map(|host| Host::parse(host).unwrap()).collect() })
        };
        for (url, expected) in [
            ("http://MIRROR.example:3141/a", Some(Rule::Any)),
            ("https://files.example/a", Some(Rule::Any)),
            ("http://[0::1]/a", Some(Rule::Any)),
            ("https://cdn.example/a", only(true, &[])),
            ("https://mirror.example:3141@cdn.example/a", only(true, &[])),
            ("http://alias.example:3141/a", only(false, &["mirror.example"])),
            ("http://mirror.example/a", None),
            ("http://files.example/a", None),
            ("ftp://mirror.example:3141/a", None),
            ("file:///a", None),
        ] {
            assert_eq!(rule(url, false), expected, "{url}");
        }
    }

    #[test]
    fn behind_a_proxy_the_url_decides() {
        for url in ["https://cdn.example/a", "https://1.0.0.1/a", "http://mirror.example:3141/a"] {
            assert_eq!(rule(url, true), Some(Rule::Any), "{url}");
        }
        for host in ["localhost", "a.localhost.", "intranet", "a.internal", "0x7f.1", "2130706433", "[::ffff:10.0.0.1]"]
        {
            assert_eq!(rule(&format!("https://{host}/a"), true), None, "{host}");
        }
        assert_eq!(rule("http://cdn.example/a", true), None);
    }
}
