//! Whom a client of the door's TLS port believes.

use std::path::Path;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};

use crate::error::{Error, Result};
use crate::files;

/// Trusts `ca`, or else what other clients do: `SSL_CERT_FILE` or the system's store.
pub fn client_config(ca: Option<&Path>) -> Result<ClientConfig> {
    let certificates = match ca {
        Some(path) => CertificateDer::pem_slice_iter(files::read_text(path)?.as_bytes()).flatten().collect(),
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() {
        return Err(Error::usage("there is no certificate to trust. Give the door's ca.pem with --ca"));
    }
    let builder = ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| Error::failed(error.to_string()))?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}
