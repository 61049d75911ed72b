//! The settings and tables in force, which a reload replaces whole.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;

use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::link::{Certificates, Settings};
use crate::model::Pin;
use crate::policy::{Snapshot, Table};

#[derive(Default)]
pub struct ActiveConfig {
    pub settings: Settings,
    pub lists: HashMap<String, Arc<Policy>>,
    pub tls: Option<Tls>,
    pub proxy_tls: HashMap<String, Tls>,
}

/// One certificate, offered with HTTP/2 and without.
#[derive(Clone)]
pub struct Tls {
    pub multiplexing: TlsAcceptor,
    pub serial: TlsAcceptor,
}

pub struct Policy {
    pub digest: Digest,
    pub table: Table,
}

/// Every table that the keeper has sent. Lists that pin the same release share its row.
#[derive(Default)]
pub struct Tables {
    policies: HashMap<Digest, Arc<Policy>>,
    pins: HashSet<Arc<Pin>>,
}

impl ActiveConfig {
    /// Drops from `tables` what `settings` no longer name.
    pub fn new(settings: Settings, tables: &mut Tables) -> Result<Self> {
        let policy =
            |digest| tables.policies.get(digest).cloned().ok_or_else(|| Error::failed(format!("no table {digest}")));
        let lists =
            settings.lists.iter().map(|(name, digest)| Ok((name.clone(), policy(digest)?))).collect::<Result<_>>()?;
        tables.keep(&settings.lists.values().collect());

        let tls = settings.tls.as_ref().map(|certificates| Tls::new(certificates, true)).transpose()?;
        let proxy_tls =
            settings.proxy_tls.iter().map(|(host, certificates)| Ok((host.clone(), Tls::new(certificates, false)?)));
        Ok(Self { lists, tls, proxy_tls: proxy_tls.collect::<Result<_>>()?, settings })
    }
}

impl Tls {
    fn new(certificates: &Certificates, for_relays: bool) -> Result<Self> {
        let mut serial = Arc::unwrap_or_clone(certificates.server_config()?);
        serial.alpn_protocols.extend(for_relays.then(|| crate::link::relay::PROTOCOL.to_vec()));
        let mut multiplexing = serial.clone();
        multiplexing.alpn_protocols.insert(0, b"h2".to_vec());
        Ok(Self { multiplexing: Arc::new(multiplexing).into(), serial: Arc::new(serial).into() })
    }
}

impl Tables {
    pub fn add(&mut self, digest: Digest, json: &str) -> Result<()> {
        let mut snapshot = Snapshot::from_json(json.as_bytes())?;
        for pin in &mut snapshot.pins {
            match self.pins.get(pin) {
                Some(shared) => *pin = shared.clone(),
                None => drop(self.pins.insert(pin.clone())),
            }
        }
        self.policies.insert(digest, Arc::new(Policy { digest, table: Table::new(snapshot) }));
        Ok(())
    }

    fn keep(&mut self, named: &HashSet<&Digest>) {
        self.policies.retain(|digest, _| named.contains(digest));
        self.pins.retain(|pin| Arc::strong_count(pin) > 1);
    }
}
