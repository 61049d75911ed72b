//! Keys that a service gives for a token. The S3 library panics on one that fits no header, and quotes an answer that it
//! cannot read, which may hold a key.

use std::error::Error;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use object_store::CredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};

use crate::config::fits_a_header;

#[derive(Debug)]
pub struct Checked(pub AwsCredentialProvider);

impl CredentialProvider for Checked {
    type Credential = AwsCredential;

    fn get_credential<'own, 'call>(&'own self) -> BoxFuture<'call, object_store::Result<Arc<AwsCredential>>>
    where
        'own: 'call,
        Self: 'call,
    {
        Box::pin(async {
            let why = match self.0.get_credential().await {
                Ok(key) if key.token.iter().chain([&key.key_id]).all(|text| fits_a_header(text)) => return Ok(key),
                Ok(_) => "the service for credentials gave a key or a token with a space or an odd character in it",
                Err(error) if is_unreadable(&error) => "the answer of the service for credentials cannot be read",
                Err(error) => return Err(error),
            };
            Err(object_store::Error::Generic { store: "S3", source: why.into() })
        })
    }
}

/// Of XML the library keeps only words.
fn is_unreadable(error: &(dyn Error + 'static)) -> bool {
    std::iter::successors(Some(error), |cause| (*cause).source())
        .any(|cause| cause.is::<serde_json::Error>() || cause.to_string().starts_with("Invalid AssumeRole"))
}
