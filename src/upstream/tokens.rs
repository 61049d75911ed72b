//! A container registry's token authentication: <https://distribution.github.io/distribution/spec/auth/token/>.

use std::time::Duration;

use http::header::WWW_AUTHENTICATE;
use http::{HeaderValue, StatusCode};
use reqwest::Response;
use url::Url;

use super::fault::{Fault, Kind};
use super::remote::{Remote, UpstreamRequest, secret_header};
use super::token_cache::Token;

const ANSWER_LIMIT: u64 = 1 << 20;
/// The specification's default, and its least.
const SHORTEST_LIFE: u64 = 60;
const LONGEST_LIFE: u64 = 3600;
/// A token from another request may be as stale as the one that was just refused, so there is a second renewal.
const RENEWALS: usize = 2;

impl Remote {
    /// Sends `ask`, and again with a new token if the registry demands one. Also gives the authorization last sent.
    pub async fn send_with_token(
        &self,
        request: &UpstreamRequest,
        repository: &str,
    ) -> Result<(Response, Option<HeaderValue>), Fault> {
        let tokens = &self.tokens.by_repository;
        let mut sent = match tokens.get(repository).await {
            Some(token) => Some(token.header),
            None => self.first_authorization(request).await?,
        };
        let mut renewals = 0;
        loop {
            let response = self.follow(request, self.home.as_ref().zip(sent.as_ref())).await?;
            // Only the registry itself says where its credentials go, not a host that it redirects to.
            let challenged =
                response.status() == StatusCode::UNAUTHORIZED && response.url().origin() == request.url.origin();
            let Some(realm) = token_url(&response, repository).filter(|_| challenged && renewals < RENEWALS) else {
                return Ok((response, sent));
            };
            if tokens.get(repository).await.is_some_and(|token| Some(token.header) == sent) {
                tokens.invalidate(repository).await;
            }
            let token = tokens.try_get_with_by_ref(repository, self.new_token(realm)).await;
            if self.login.is_none() && token.as_ref().is_err_and(|fault| fault.is_forbidden()) {
                self.tokens.forbidden.insert(repository.to_owned(), ()).await;
            }
            sent = Some(token.map_err(|fault| Fault::clone(&fault))?.header);
            renewals += 1;
        }
    }

    /// A registry that also serves anonymous clients never asks for a password, so it is offered unasked,
    /// except where the registry has a realm for that.
    async fn first_authorization(&self, request: &UpstreamRequest) -> Result<Option<HeaderValue>, Fault> {
        let Some(login) = &self.login else {
            return Ok(None);
        };
        let has_realm = || async {
            let mut root = request.url.clone();
            root.set_path(request.url.path().split_inclusive("/v2/").next().unwrap_or_default());
            Ok::<_, Fault>(token_url(&self.follow(&UpstreamRequest::get(root), None).await?, "").is_some())
        };
        let withheld = login.is_password && *self.tokens.has_realm.get_or_try_init(has_realm).await?;
        Ok((!withheld).then(|| login.header.clone()))
    }

    async fn new_token(&self, realm: Url) -> Result<Token, Fault> {
        let login = self.login.as_ref().map(|login| &login.header);
        let request = UpstreamRequest::page(realm, "application/json");
        let answer = async {
            let response = self.follow(&request, login.map(|login| (&request.url, login))).await?;
            self.read(self.accept(response, login).await?, ANSWER_LIMIT, None).await
        };
        let page = answer.await.map_err(|fault| Fault {
            // The realm's 404 does not mean that the image is missing.
            kind: if fault.is_absence() { Kind::Lasting } else { fault.kind },
            error: fault.error.context("cannot get a token"),
        })?;
        let json: serde_json::Value = serde_json::from_slice(&page.body).unwrap_or_default();
        let token =
            ["token", "access_token"].iter().filter_map(|key| json[key].as_str()).find(|token| !token.is_empty());
        let header = token.and_then(|token| secret_header(&format!("Bearer {token}")));
        Ok(Token {
            header: header.ok_or_else(|| Fault::unreadable("the token realm's answer", "it holds no token"))?,
            life: Duration::from_secs(json["expires_in"].as_u64().unwrap_or(0).clamp(SHORTEST_LIFE, LONGEST_LIFE)),
        })
    }
}

/// Where a response's Bearer challenge says to ask for a token.
fn token_url(response: &Response, repository: &str) -> Option<Url> {
    let lines = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|line| line.to_str().ok());
    let mut challenges = lines.flat_map(|line| http_auth::ChallengeParser::new(line).map_while(Result::ok));
    let bearer = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
    let parameter = |name: &str| {
        let (_, value) = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value.to_unescaped()).filter(|value| !value.is_empty())
    };
    let mut url = response.url().join(&parameter("realm")?).ok()?;
    let scopes = parameter("scope").unwrap_or_else(|| format!("repository:{repository}:pull"));
    url.query_pairs_mut()
        .extend_pairs(parameter("service").map(|service| ("service", service)))
        .extend_pairs(scopes.split(' ').map(|scope| ("scope", scope)));
    Some(url)
}
