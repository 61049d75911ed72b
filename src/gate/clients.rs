//! Who a client is, and its share of the gate. Nothing here is shared between two identities.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet, VecDeque};
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{AUTHORIZATION, PROXY_AUTHORIZATION};
use http::{HeaderName, HeaderValue};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::oneshot;
use tracing_mutex::parkinglot::{Mutex, RwLock};

use super::Gate;
use super::active_config::{ActiveConfig, Policy};
use super::share::Share;
use crate::audit::record::Detail;
use crate::link::{FromGate, Opened, Who};
use crate::policy::Narrowing;
use crate::policy::pass::{Controls, Pass, PassId, Spent, TOKEN_LIMIT, TOKEN_PREFIX};

pub const TOKEN_HEADERS: [HeaderName; 2] = [AUTHORIZATION, PROXY_AUTHORIZATION];
/// How long a tunnel goes on naming a pass that has ended. The keeper remembers it for longer.
const NAMED_FOR: SignedDuration = SignedDuration::from_hours(1);
/// How many passes that nothing uses may gather, besides one for each that was in use at the last look.
const IDLE_PASSES: usize = 1024;

#[derive(Clone)]
pub enum Identity {
    Pass(Arc<Held>),
    /// The name of a `[[network]]`.
    Network(Rc<str>),
    Anonymous,
    Unauthenticated,
}

/// A pass that the keeper has opened.
pub struct Held {
    pub pass: Pass,
    pub narrowing: Narrowing,
    pub spent: Mutex<Spent>,
    /// Requests in `spent` that the keeper may not have counted yet.
    pub unrecorded: AtomicU32,
    pub share: Arc<Share>,
    /// Set when the key that sealed it is replaced.
    ended: AtomicBool,
    revoked: AtomicBool,
    /// Set when it is let go of for its expiry. No revocation reaches it then, so no clock may bring it back.
    expired: AtomicBool,
    opened: Timestamp,
}

type Opening = (String, oneshot::Sender<Option<Arc<Held>>>);

#[derive(Default)]
pub struct Clients {
    passes: RwLock<Passes>,
    addresses: Mutex<HashMap<IpAddr, Arc<Share>>>,
    /// One for them all, since a client may have any number of addresses.
    nameless: Share,
}

#[derive(Default)]
struct Passes {
    held: HashMap<String, Arc<Held>>,
    last_in_use: usize,
    /// In the order in which the keeper was asked.
    opening: VecDeque<Opening>,
}

impl Identity {
    pub fn who(&self) -> Who<'_> {
        match self {
            Self::Pass(held) => Who::Pass(held.pass.id.0),
            Self::Network(name) => Who::Network(name),
            Self::Anonymous => Who::Anonymous,
            Self::Unauthenticated => Who::Unauthenticated,
        }
    }

    pub fn pass(&self) -> Option<&Held> {
        if let Self::Pass(held) = self { Some(held) } else { None }
    }

    /// The identity of a client that sent no token.
    pub fn of_address(config: &ActiveConfig, address: IpAddr) -> Self {
        match config.settings.networks.iter().find(|network| network.cidr.contains(&address)) {
            Some(network) => Self::Network(network.name.as_str().into()),
            None if config.settings.anonymous.is_some() => Self::Anonymous,
            None => Self::Unauthenticated,
        }
    }

    pub fn policy(&self, config: &ActiveConfig, address: IpAddr) -> Option<Arc<Policy>> {
        config.lists.get(self.list(config, address)?).cloned()
    }

    fn list<'a>(&'a self, config: &'a ActiveConfig, address: IpAddr) -> Option<&'a str> {
        match self {
            Self::Pass(held) => Some(&held.pass.list),
            Self::Network(_) => config
                .settings
                .networks
                .iter()
                .find(|network| network.cidr.contains(&address))
                .map(|network| network.list.as_str()),
            Self::Anonymous => config.settings.anonymous.as_deref(),
            Self::Unauthenticated => None,
        }
    }
}

impl Held {
    pub fn is_valid(&self) -> bool {
        self.why_invalid().is_none()
    }

    pub fn why_invalid(&self) -> Option<Detail> {
        if self.ended.load(Ordering::SeqCst) {
            Some(Detail::Rotated)
        } else {
            (Timestamp::now() >= self.pass.expires || self.expired.load(Ordering::SeqCst)).then_some(Detail::Expired)
        }
    }

    pub fn is_revoked(&self, controls: &Controls) -> bool {
        self.revoked.load(Ordering::SeqCst) || controls.revokes(&self.pass)
    }

    /// Whether the keeper may no longer know its name.
    pub fn is_forgotten(&self) -> bool {
        Timestamp::now().duration_since(self.pass.expires.max(self.opened)) > NAMED_FOR
    }
}

impl Clients {
    pub fn address(&self, address: IpAddr) -> Arc<Share> {
        self.addresses.lock().entry(address).or_default().clone()
    }

    /// Holds a request to `anonymous_per_second`. It has not been decided yet, so it has no record and no answer.
    pub async fn await_turn(&self, gate: &Gate, identity: &Identity) {
        let is_nameless = matches!(identity, Identity::Anonymous | Identity::Unauthenticated);
        let Some(rate) = gate.config().settings.limits.anonymous_per_second.filter(|_| is_nameless) else { return };
        let due = Instant::now() + self.nameless.refuse(rate.get());
        while !gate.draining.get() && Instant::now() < due {
            Box::pin(tokio::time::sleep_until(due.min(Instant::now() + Duration::from_secs(1)).into())).await;
        }
    }

    /// A wrong or expired token is never anonymous.
    pub async fn identify(&self, gate: &Gate, token: &str) -> Identity {
        let known = self.passes.read().held.get(token).cloned();
        let held = match known {
            None if token.starts_with(TOKEN_PREFIX) && token.len() <= TOKEN_LIMIT => {
                self.ask_keeper(gate, token).await.ok().flatten()
            }
            known => known,
        };
        held.map_or(Identity::Unauthenticated, Identity::Pass)
    }

    /// Under one lock, or two loops could ask in one order and wait in the other, and get each other's pass.
    fn ask_keeper(&self, gate: &Gate, token: &str) -> oneshot::Receiver<Option<Arc<Held>>> {
        let ((answer, answered), mut passes) = (oneshot::channel(), self.passes.write());
        passes.opening.push_back((token.to_owned(), answer));
        gate.ask(FromGate::OpenToken(token.to_owned()));
        answered
    }

    /// Takes the keeper's answer for the oldest token that waits.
    pub fn opened(&self, opened: Option<Box<Opened>>) {
        let mut passes = self.passes.write();
        passes.release_idle_passes();
        let Some((token, answer)) = passes.opening.pop_front() else { return };
        let held = opened.map(|opened| {
            let Opened { pass, spent, is_revoked } = *opened;
            let hold = || Held {
                narrowing: pass.narrowing(),
                pass,
                spent: Mutex::new(spent),
                unrecorded: AtomicU32::new(0),
                share: Arc::default(),
                ended: AtomicBool::new(false),
                revoked: AtomicBool::new(is_revoked),
                expired: AtomicBool::new(false),
                opened: Timestamp::now(),
            };
            // Two connections may have asked at once, and must share one budget.
            passes.held.entry(token).or_insert_with(|| Arc::new(hold())).clone()
        });
        drop(passes);
        let _ = answer.send(held);
    }

    pub fn revoke(&self, id: PassId) {
        let passes = self.passes.read();
        passes
            .held
            .values()
            .filter(|held| held.pass.id == id)
            .for_each(|held| held.revoked.store(true, Ordering::SeqCst));
    }

    pub fn forget_passes(&self) {
        self.passes.write().held.drain().for_each(|(_, held)| held.ended.store(true, Ordering::SeqCst));
    }

    /// Forgets expired passes, and addresses that owe nothing.
    pub fn tidy(&self) {
        let (now, today) = (Instant::now(), Timestamp::now());
        for (_, held) in self.passes.write().held.extract_if(|_, held| today >= held.pass.expires) {
            held.expired.store(true, Ordering::SeqCst);
        }
        self.addresses.lock().retain(|_, share| is_in_use(share, now));
    }
}

impl Passes {
    /// Only those of which the keeper knows all that is known here, so that opening one again changes nothing.
    fn release_idle_passes(&mut self) {
        if self.held.len() < IDLE_PASSES + 2 * self.last_in_use {
            return;
        }
        // An answer that is on its way may be older than what has been spent.
        let (asked, now) = (self.opening.iter().map(|(token, _)| token).collect::<HashSet<_>>(), Instant::now());
        self.held.retain(|token, held| {
            asked.contains(token)
                || Arc::get_mut(held)
                    .is_none_or(|held| *held.unrecorded.get_mut() > 0 || is_in_use(&mut held.share, now))
        });
        self.last_in_use = self.held.len();
    }
}

fn is_in_use(share: &mut Arc<Share>, now: Instant) -> bool {
    Arc::get_mut(share).is_none_or(|share| share.owes(now))
}

/// The token in an `Authorization` value: a Basic password, a Bearer token, or the whole value as cargo sends it.
/// Basic with nothing in it is how container clients say that they have none.
pub fn token_in(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let Ok(value) = value.to_str() else { return Some("unreadable".into()) };
    match value.split_once(' ') {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Some(token.trim().into()),
        Some((scheme, encoded)) if scheme.eq_ignore_ascii_case("basic") => {
            let pair = BASE64_STANDARD.decode(encoded.trim()).ok().and_then(|pair| String::from_utf8(pair).ok());
            match pair.as_deref().and_then(|pair| pair.rsplit_once(':')) {
                Some(("", "")) => None,
                Some((token, "") | (_, token)) => Some(token.to_owned().into()),
                None => Some("unreadable".into()),
            }
        }
        _ => Some(value.into()),
    }
}
