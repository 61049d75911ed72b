//! The tokens that a registry has given, for as long as each lasts.

use std::time::{Duration, Instant};

use http::HeaderValue;
use moka::future::Cache;
use tokio::sync::OnceCell;

pub struct Tokens {
    pub by_repository: Cache<String, Token>,
    /// The repositories for which the realm forbade a client without a login to have a token.
    pub forbidden: Cache<String, ()>,
    /// Whether the registry sends passwords to a realm, as opposed to taking them itself.
    pub has_realm: OnceCell<bool>,
}

#[derive(Clone)]
pub struct Token {
    pub header: HeaderValue,
    pub life: Duration,
}

struct Expiry;

impl moka::Expiry<String, Token> for Expiry {
    fn expire_after_create(&self, _: &String, token: &Token, _: Instant) -> Option<Duration> {
        Some(token.life)
    }
}

impl Tokens {
    pub fn new() -> Self {
        let by_repository = Cache::builder().max_capacity(1024).expire_after(Expiry).build();
        Self { by_repository, forbidden: Cache::new(1024), has_realm: OnceCell::new() }
    }

    /// Whether the realm has decided on this repository, and had no quarrel with the credentials.
    pub fn was_decided(&self, repository: &str) -> bool {
        self.by_repository.contains_key(repository) || self.forbidden.contains_key(repository)
    }
}
