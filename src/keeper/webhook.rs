//! Posts JSON to an operator's hook, in the background and with retries.

use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Semaphore;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::text::count;

const ATTEMPTS: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const ANSWER_WAIT: Duration = Duration::from_secs(5);
const MOST_WAITING: usize = 4096;
const MOST_CONNECTIONS: usize = 32;

#[derive(Clone, Default)]
pub struct Hooks {
    pub alerts: Option<Hook>,
    pub checkpoints: Option<Hook>,
}

#[derive(Clone)]
pub struct Hook(Arc<Target>);

struct Target {
    url: SecretString,
    client: reqwest::Client,
    waiting: Semaphore,
    connections: Semaphore,
}

impl Hooks {
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self {
            alerts: config.alerts.webhook()?.map(Hook::new).transpose()?,
            checkpoints: config.audit.webhook()?.map(Hook::new).transpose()?,
        })
    }

    /// Gives calls that are under way a moment to finish.
    pub async fn settle(&self) {
        for Hook(target) in [&self.alerts, &self.checkpoints].into_iter().flatten() {
            tokio::task::yield_now().await;
            let all_done = target.waiting.acquire_many(MOST_WAITING as u32);
            if tokio::time::timeout(Duration::from_secs(1), all_done).await.is_err() {
                let dropped = count(MOST_WAITING - target.waiting.available_permits(), "call");
                tracing::error!("the door closes with {dropped} to a webhook unanswered. Look at the log's end");
            }
        }
    }
}

impl Hook {
    fn new(url: SecretString) -> Result<Self> {
        let client =
            reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(ANSWER_WAIT).build();
        let client = client.map_err(|error| Error::failed(format!("cannot set up the webhook's client: {error}")))?;
        Ok(Self(Arc::new(Target {
            url,
            client,
            waiting: Semaphore::new(MOST_WAITING),
            connections: Semaphore::new(MOST_CONNECTIONS),
        })))
    }

    pub fn send(&self, body: serde_json::Value) {
        let Ok(place) = self.0.waiting.try_acquire() else {
            return tracing::error!(
                "{MOST_WAITING} calls to a webhook are waiting, so one is dropped. The log still has it"
            );
        };
        place.forget();
        let target = self.0.clone();
        tokio::spawn(async move {
            for attempt in 0..ATTEMPTS {
                let Err(why) = target.post(body.to_string()).await else { break };
                tracing::warn!("a webhook failed (attempt {} of {ATTEMPTS}): {why}", attempt + 1);
                tokio::time::sleep(FIRST_PAUSE * 2u32.pow(attempt.min(7))).await;
            }
            target.waiting.add_permits(1);
        });
    }
}

impl Target {
    /// Errors leave the URL out: it is the hook's password.
    async fn post(&self, body: String) -> Result<(), String> {
        let _connection = self.connections.acquire().await;
        let request = self.client.post(self.url.expose_secret()).header("content-type", "application/json").body(body);
        match request.send().await {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(format!("it answered {}", response.status())),
            Err(error) if error.is_timeout() => Err(format!("no answer in {} s", ANSWER_WAIT.as_secs())),
            Err(error) if error.is_connect() => Err("no connection, or its certificate is not trusted".into()),
            Err(error) => Err(error.without_url().to_string()),
        }
    }
}
