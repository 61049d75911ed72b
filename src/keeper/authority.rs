//! The door's own certificate authority, and the certificates that the gate presents.

use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp, tz::Offset};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::config::State;
use crate::error::{Error, Result};
use crate::files;
use crate::link::Certificates;

const AUTHORITY_DAYS: i64 = 3650;
/// The keeper signs new ones every day.
const HOST_DAYS: i64 = 90;

/// Signs certificates for one fresh key of the gate's. The authority's own key never leaves the keeper.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    gate_key: KeyPair,
}

/// Makes the state's authority if there is none, and gives the path of its certificate.
pub fn ensure_authority(state: &State) -> Result<PathBuf> {
    state.create()?;
    Authority::open(state).map(|_| state.ca_certificate())
}

/// Makes an authority's two files, unless they are there.
pub fn ensure_authority_at(key: &Path, certificate: &Path) -> Result<()> {
    Authority::at(key, certificate).map(drop)
}

impl Authority {
    pub fn open(state: &State) -> Result<Self> {
        Self::at(&state.ca_key(), &state.ca_certificate())
    }

    fn at(key_path: &Path, certificate_path: &Path) -> Result<Self> {
        if certificate_path.exists() && !key_path.exists() {
            return Err(Error::failed(format!(
                "{} is missing. Restore it, or delete ca.pem too and give sandboxes the new one",
                key_path.display()
            )));
        }
        crate::config::gitignore::add_new_key(key_path);
        let pem = files::read_or_create_secret(key_path, || Ok(KeyPair::generate().map_err(failed)?.serialize_pem()))?;
        let key = KeyPair::from_pem(&pem)
            .map_err(|error| Error::failed(format!("{} is no key ({error}). Restore it", key_path.display())))?;
        let (name, terms) = authority_terms(&key);
        if !certificate_path.exists() {
            files::replace(certificate_path, terms.self_signed(&key).map_err(failed)?.pem().as_bytes())?;
        }
        let certificate = CertificateDer::from_pem_slice(files::read_text(certificate_path)?.as_bytes());
        if !certificate.is_ok_and(|der| memchr::memmem::find(&der, name.as_bytes()).is_some()) {
            return Err(Error::usage(format!(
                "{} is not the certificate that the door made for {}. Use a pair from `door keys`",
                certificate_path.display(),
                key_path.display()
            )));
        }
        Ok(Self { issuer: Issuer::new(terms, key), gate_key: KeyPair::generate().map_err(failed)? })
    }

    /// One whose key is never written down, with its certificate.
    #[cfg(feature = "record")]
    pub fn throwaway() -> Result<(Self, String)> {
        let key = KeyPair::generate().map_err(failed)?;
        let (_, terms) = authority_terms(&key);
        let certificate = terms.self_signed(&key).map_err(failed)?.pem();
        Ok((Self { issuer: Issuer::new(terms, key), gate_key: KeyPair::generate().map_err(failed)? }, certificate))
    }

    /// One certificate for these names and addresses.
    pub fn certify(&self, hosts: &[&str]) -> Result<Certificates> {
        let hosts: Vec<_> = hosts.iter().map(|host| host.trim_matches(['[', ']']).to_owned()).collect();
        let mut terms = terms("door", HOST_DAYS);
        terms.serial_number = Some(super::random::<16>()?.to_vec().into());
        terms.subject_alt_names = CertificateParams::new(hosts).map_err(failed)?.subject_alt_names;
        terms.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        terms.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python 3.13 refuses a certificate without it.
        terms.use_authority_key_identifier_extension = true;
        let certificate = terms.signed_by(&self.gate_key, &self.issuer).map_err(failed)?;
        Ok(Certificates { chain: vec![certificate.der().to_vec()], key: self.gate_key.serialize_der() })
    }
}

/// Reads the operator's certificate and key, and checks that they go together.
pub fn read_certificates(cert: &Path, key: &Path) -> Result<Certificates> {
    let wrong = |path: &Path, what| {
        Error::usage(format!("{} holds no {what} in PEM form. Check [tls] in door.toml", path.display()))
    };
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(files::read_text(cert)?.as_bytes()).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| wrong(cert, "certificate"))?;
    let private = PrivateKeyDer::from_pem_slice(files::read_text(key)?.as_bytes())
        .map_err(|_| wrong(key, "unencrypted private key"))?;
    let certificates =
        Certificates { chain: chain.iter().map(|der| der.to_vec()).collect(), key: private.secret_der().to_vec() };
    certificates.server_config().map_err(|why| {
        Error::usage(format!(
            "{} cannot be used with {} ({why}). Give the certificate's own key",
            cert.display(),
            key.display()
        ))
    })?;
    Ok(certificates)
}

/// The key's digest is in the name, so that a client that trusts two doors can tell them apart.
fn authority_terms(key: &KeyPair) -> (String, CertificateParams) {
    let name = format!("door CA {:.16}", crate::digest::Digest::of(key.public_key_raw()));
    let mut terms = terms(&name, AUTHORITY_DAYS);
    terms.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    terms.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    (name, terms)
}

/// Valid from yesterday, for sandboxes whose clocks are behind.
fn terms(name: &str, days: i64) -> CertificateParams {
    let date = |days: i64| {
        let day = Offset::UTC.to_datetime(Timestamp::now() + SignedDuration::from_hours(24 * days));
        rcgen::date_time_ymd(day.year().into(), day.month() as u8, day.day() as u8)
    };
    let mut terms = CertificateParams::default();
    terms.distinguished_name = DistinguishedName::new();
    terms.distinguished_name.push(DnType::CommonName, name);
    (terms.not_before, terms.not_after) = (date(-1), date(days));
    terms
}

fn failed(error: rcgen::Error) -> Error {
    Error::failed(format!("cannot make a certificate: {error}"))
}
