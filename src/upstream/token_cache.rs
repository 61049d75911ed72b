//! The tokens that a registry has given, for as long as each lasts.

use std::time::{Duration, Instant};

use http::HeaderValue;
use moka::future::Cache;
use tokio::sync::OnceCell;

pub struct Tokens {
    pub by_repository: Cache<String, Token>,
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
        Self { by_repository, has_realm: OnceCell::new() }
    }

    /// Whether the realm gave a token for this repository, and so had no quarrel with the credentials.
    pub fn was_granted(&self, repository: &str) -> bool {
        self.by_repository.contains_key(repository)
    }
}
