//! `door.toml`: every key is optional, and an unknown one is an error.

mod alert_kind;
mod fleet;
pub mod gitignore;
mod limits;
mod measure;
mod state;
pub mod units;
mod upstream;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use ipnet::IpNet;
use secrecy::SecretString;
use serde::{Deserialize, Deserializer, Serialize, de};

pub use self::alert_kind::AlertKind;
#[cfg(feature = "fleet")]
pub use self::fleet::{BucketCredentials, fits_a_header};
pub use self::fleet::{BucketUrl, Fleet};
pub use self::limits::Limits;
pub use self::measure::Measure;
pub use self::state::State;
use self::units::{Period, Size};
pub use self::upstream::{Credentials, Repository, Upstream, UpstreamTables, Use};
use crate::digest::Digest;
use crate::error::{Error, Result};
pub use crate::http_url::HttpUrl;
use crate::source_file::SourceFile;

pub const FILE_NAME: &str = "door.toml";
pub const DEFAULT_LIST: &str = "default";
/// Each has caches of its own, and one thread writes the records of all.
const MOST_EVENT_LOOPS_UNASKED: usize = 8;

/// The configuration, with every path already relative to the working directory.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where this was read from, or would be written.
    #[serde(skip)]
    pub path: PathBuf,
    /// Of that file's text, if there was one.
    #[serde(skip)]
    pub digest: Option<Digest>,
    #[serde(deserialize_with = "listen_address")]
    pub listen: SocketAddr,
    /// Whether `listen` came from the command line, and so outlasts a reload.
    #[serde(skip)]
    pub listen_is_a_flag: bool,
    /// The same for `proxy`.
    #[serde(skip)]
    pub proxy_is_a_flag: bool,
    /// How sandboxes reach the door.
    pub url: Option<HttpUrl>,
    pub state: State,
    pub allowlists: PathBuf,
    /// The allowlist of clients with no identity; `None` refuses them.
    #[serde(deserialize_with = "list_or_false")]
    pub anonymous: Option<String>,
    /// How long after its issue every pass is ended, which is what lets revocations be dropped.
    pub revoke_after: Option<Period>,
    pub fill: Fill,
    pub fill_wait: Period,
    /// How many the gate runs, if not one for each core.
    pub event_loops: Option<usize>,
    pub confine: bool,
    /// The measures that the gate may go without, where the system lacks them.
    pub waive_confinement: BTreeSet<Measure>,
    /// Whether a change of the files causes a reload.
    pub watch: bool,
    pub upstream: UpstreamTables,
    pub tls: Option<Tls>,
    pub proxy: Option<Proxy>,
    pub metrics: Option<Metrics>,
    pub fleet: Option<Fleet>,
    pub alerts: Alerts,
    pub audit: Audit,
    pub network: Vec<Network>,
    pub limits: Limits,
}

/// When files come from the upstream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fill {
    Ahead,
    OnDemand,
    Never,
}

/// With neither file, the door's own CA signs a certificate.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Proxy {
    #[serde(deserialize_with = "listen_address")]
    pub listen: SocketAddr,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Metrics {
    #[serde(deserialize_with = "listen_address")]
    pub listen: SocketAddr,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    webhook: Option<HttpUrl>,
    webhook_env: Option<String>,
    pub revoke_on_tripwire: bool,
    pub lockdown_on: BTreeSet<AlertKind>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    webhook: Option<HttpUrl>,
    webhook_env: Option<String>,
    /// How often the newest checkpoint goes to the webhook.
    pub webhook_every: Period,
    /// The log is rotated once it has grown by this much, or is this old.
    pub rotate_size: Option<Size>,
    pub rotate_every: Option<Period>,
    /// Whether the segments of sealed logs are compressed.
    pub compress: bool,
    /// How long a log is kept once it is sealed.
    pub delete_after: Option<Period>,
}

/// Identity by source address.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    #[serde(deserialize_with = "cidr")]
    pub cidr: IpNet,
    pub list: String,
    /// What records call these clients; the default is the `cidr`.
    pub name: Option<String>,
}

impl Network {
    pub fn name(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.cidr.to_string())
    }
}

impl Config {
    pub const MOST_EVENT_LOOPS: usize = 64;

    /// Reads `path`, or gives the defaults if there is no such file.
    pub fn load(path: &Path) -> Result<Self> {
        let mut config = Self::default();
        if path.exists() {
            let file = SourceFile::read(path)?;
            config = file.parse()?;
            config.check(&file)?;
            config.digest = Some(Digest::of(&file.text));
        }
        config.path = path.to_owned();
        let folder = path.parent().unwrap_or(Path::new(""));
        let relocate = |path: &mut PathBuf| *path = folder.join(&*path);
        [&mut config.state.0, &mut config.allowlists].into_iter().for_each(relocate);
        config.named_files().for_each(relocate);
        Ok(config)
    }

    /// Every file that a reload reads, but the allowlists.
    pub fn files(&self) -> Vec<PathBuf> {
        let own = [self.path.clone(), self.state.pass_key(), self.state.ca_key(), self.state.ca_certificate()];
        self.clone().named_files().map(|path| path.clone()).chain(own).collect()
    }

    fn named_files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let tls = self.tls.iter_mut().flat_map(|tls| tls.cert.iter_mut().chain(&mut tls.key));
        tls.chain(self.upstream.paths_mut()).chain(self.fleet.iter_mut().flat_map(Fleet::paths_mut))
    }

    /// The defaults, with the `state` of a file that cannot be loaded as far as that can be made out.
    pub fn state_alone(path: &Path) -> Self {
        // Line by line, so that a mistake in another does not hide it.
        let bytes = std::fs::read(path).unwrap_or_default();
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let named = |line: &str| Some(PathBuf::from(line.parse::<toml::Table>().ok()?.get("state")?.as_str()?));
        let state = text.lines().filter(|line| line.len() < 8192).find_map(named).unwrap_or(Self::default().state.0);
        Self { state: State(crate::files::parent(path).join(state)), ..Self::default() }
    }

    /// The standard library counts only the cores that this process's affinity and cgroup quota allow.
    pub fn event_loops(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.event_loops.unwrap_or_else(|| cores().min(MOST_EVENT_LOOPS_UNASKED))
    }

    pub fn waived(&self) -> Vec<String> {
        self.waive_confinement.iter().map(|measure| measure.name().into()).collect()
    }

    /// The address to give clients, without a final slash.
    pub fn client_url(&self) -> String {
        match &self.url {
            Some(url) => url.as_str().trim_end_matches('/').to_owned(),
            None => format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, reachable(self.listen)),
        }
    }

    fn check(&self, file: &SourceFile) -> Result<()> {
        if self.tls.as_ref().is_some_and(|tls| tls.cert.is_some() != tls.key.is_some()) {
            return Err(file.error_at_key(&["tls"], "give both `cert` and `key`, or neither to use the door's own CA"));
        }
        if self.url.as_ref().is_some_and(|url| url.query().is_some() || url.fragment().is_some()) {
            return Err(file.error_at_key(&["url"], "`url` cannot have a query or a fragment. Remove it"));
        }
        for (table, both) in [
            ("alerts", self.alerts.webhook.is_some() && self.alerts.webhook_env.is_some()),
            ("audit", self.audit.webhook.is_some() && self.audit.webhook_env.is_some()),
        ] {
            if both {
                return Err(file.error_at_key(&[table], "give `webhook` or `webhook_env`, not both"));
            }
        }
        if self.revoke_after.is_some_and(|after| after < Period::from_secs(1)) {
            return Err(
                file.error_at_key(&["revoke_after"], "this would end every pass at once. Give a time like \"7d\"")
            );
        }
        if self.event_loops.is_some_and(|count| !(1..=Self::MOST_EVENT_LOOPS).contains(&count)) {
            let advice = format!("give 1 to {}, or leave it out for one on each core", Self::MOST_EVENT_LOOPS);
            return Err(file.error_at_key(&["event_loops"], &advice));
        }
        self.audit.check(file)?;
        self.fleet.iter().try_for_each(|fleet| fleet.check(file))?;
        self.upstream.check(file)
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            path: FILE_NAME.into(),
            digest: None,
            listen: ([127, 0, 0, 1], 8417).into(),
            listen_is_a_flag: false,
            proxy_is_a_flag: false,
            url: None,
            state: State(".door".into()),
            allowlists: "allowlists".into(),
            anonymous: Some(DEFAULT_LIST.into()),
            revoke_after: None,
            fill: Fill::Ahead,
            fill_wait: Period::from_secs(300),
            event_loops: None,
            confine: true,
            waive_confinement: BTreeSet::new(),
            watch: false,
            upstream: UpstreamTables::default(),
            tls: None,
            proxy: None,
            metrics: None,
            fleet: None,
            alerts: Alerts::default(),
            audit: Audit::default(),
            network: Vec::new(),
            limits: Limits::default(),
        }
    }
}

impl Default for Proxy {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 8418).into() }
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 9417).into() }
    }
}

impl Default for Audit {
    fn default() -> Self {
        Self {
            webhook: None,
            webhook_env: None,
            webhook_every: Period::from_secs(60),
            rotate_size: None,
            rotate_every: None,
            compress: false,
            delete_after: None,
        }
    }
}

impl Fill {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ahead => "ahead",
            Self::OnDemand => "on-demand",
            Self::Never => "never",
        }
    }
}

impl Alerts {
    pub fn webhook(&self) -> Result<Option<SecretString>> {
        webhook(self.webhook.as_ref(), self.webhook_env.as_deref())
    }
}

impl Audit {
    /// A zero could be meant as "never", and would do the opposite.
    fn check(&self, file: &SourceFile) -> Result<()> {
        let is_short = |period: Option<Period>| period.is_some_and(|period| period < Period::from_secs(1));
        let keys = [
            ("rotate_size", "4KiB", self.rotate_size.is_some_and(|size| size < Size(4096))),
            ("rotate_every", "1s", is_short(self.rotate_every)),
            ("delete_after", "1s", is_short(self.delete_after)),
        ];
        keys.into_iter().find(|(.., is_too_low)| *is_too_low).map_or(Ok(()), |(key, least, _)| {
            Err(file.error_at_key(&["audit", key], format!("`{key}` is at least \"{least}\". Leave it out for never")))
        })
    }

    pub fn webhook(&self) -> Result<Option<SecretString>> {
        webhook(self.webhook.as_ref(), self.webhook_env.as_deref())
    }
}

/// A hook's URL is its password, so it is handled as one.
fn webhook(url: Option<&HttpUrl>, variable: Option<&str>) -> Result<Option<SecretString>> {
    use secrecy::ExposeSecret;
    let Some(variable) = variable else {
        return Ok(url.map(|url| url.as_str().into()));
    };
    let secret = upstream::secret_from_env(variable)?;
    match secret.expose_secret().parse::<HttpUrl>() {
        Ok(_) => Ok(Some(secret)),
        Err(why) => Err(Error::usage(format!("the variable {variable}: {why}"))),
    }
}

/// An address that a client on this machine can dial, for a listener that may be on all of them.
pub fn reachable(listen: SocketAddr) -> SocketAddr {
    if listen.ip().is_unspecified() { ([127, 0, 0, 1], listen.port()).into() } else { listen }
}

fn listen_address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(deserializer)?;
    text.parse().map_err(|_| {
        de::Error::custom(format!(
            "{text:?} is not an IP address and port. Write it like \"127.0.0.1:8417\" or \"[::]:8417\""
        ))
    })
}

fn cidr<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IpNet, D::Error> {
    let text = String::deserialize(deserializer)?;
    let network = text.parse().or_else(|_| text.parse::<std::net::IpAddr>().map(IpNet::from));
    let network =
        network.map_err(|_| de::Error::custom(format!("{text:?} is not a network. Write it like \"192.0.2.0/24\"")))?;
    // Peers are compared in their IPv4 form, so a mapped network must be too.
    Ok(match (network.addr().to_canonical(), network.prefix_len().checked_sub(96)) {
        (address, Some(length)) if address.is_ipv4() => IpNet::new_assert(address, length),
        _ => network,
    })
}

fn list_or_false<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::String(list) => Ok(Some(list)),
        toml::Value::Boolean(false) => Ok(None),
        _ => Err(de::Error::custom("`anonymous` takes an allowlist's name in quotes, or false")),
    }
}
