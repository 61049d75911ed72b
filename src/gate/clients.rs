//! Who a client is, and its share of the gate. Nothing here is shared between two identities.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet, VecDeque};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{AUTHORIZATION, PROXY_AUTHORIZATION};
use http::{HeaderName, HeaderValue};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::oneshot;

use super::Gate;
use super::active_config::{ActiveConfig, Policy};
use crate::audit::record::Detail;
use crate::link::{FromGate, Who};
use crate::policy::Narrowing;
use crate::policy::pass::{Pass, Spent, TOKEN_LIMIT, TOKEN_PREFIX};

pub const TOKEN_HEADERS: [HeaderName; 2] = [AUTHORIZATION, PROXY_AUTHORIZATION];
/// How long a tunnel goes on naming a pass that has ended. The keeper remembers it for longer.
const NAMED_FOR: SignedDuration = SignedDuration::from_hours(1);
/// How many passes that nothing uses may gather, besides one for each that was in use at the last look.
const IDLE_PASSES: usize = 1024;

#[derive(Clone)]
pub enum Identity {
    Pass(Rc<Held>),
    /// The name of a `[[network]]`.
    Network(Rc<str>),
    Anonymous,
    Unauthenticated,
}

/// A pass that the keeper has opened.
pub struct Held {
    pub pass: Pass,
    pub narrowing: Narrowing,
    pub spent: Cell<Spent>,
    /// Requests in `spent` that the keeper may not have counted yet.
    pub unrecorded: Cell<u32>,
    pub share: Rc<Share>,
    /// Set when the key that sealed it is replaced.
    ended: Cell<bool>,
    opened: Timestamp,
}

/// What one pass, or one address, is using.
#[derive(Default)]
pub struct Share {
    pub connections: Cell<u32>,
    /// When its refusals so far will have been paid for, at its rate.
    refusals_paid: Cell<Option<Instant>>,
}

type Opening = (String, oneshot::Sender<Option<Rc<Held>>>);

#[derive(Default)]
pub struct Clients {
    passes: RefCell<HashMap<String, Rc<Held>>>,
    last_in_use: Cell<usize>,
    opening: RefCell<VecDeque<Opening>>,
    addresses: RefCell<HashMap<IpAddr, Rc<Share>>>,
    /// One for them all, since a client may have any number of addresses.
    nameless: Share,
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

    pub fn policy(&self, config: &ActiveConfig, address: IpAddr) -> Option<Rc<Policy>> {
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
        if self.ended.get() {
            Some(Detail::Rotated)
        } else {
            (Timestamp::now() >= self.pass.expires).then_some(Detail::Expired)
        }
    }

    /// Whether the keeper may no longer know its name.
    pub fn is_forgotten(&self) -> bool {
        Timestamp::now().duration_since(self.pass.expires.max(self.opened)) > NAMED_FOR
    }
}

impl Share {
    /// Counts a refusal, and says how long to hold it back. A second's worth goes at once.
    pub fn refuse(&self, per_second: u32) -> Duration {
        let now = Instant::now();
        let paid = self.refusals_paid.get().map_or(now, |paid| paid.max(now)) + Duration::from_secs(1) / per_second;
        self.refusals_paid.set(Some(paid));
        (paid - now).saturating_sub(Duration::from_secs(1))
    }

    pub fn is_throttled(&self) -> bool {
        self.refusals_paid.get().is_some_and(|paid| paid > Instant::now() + Duration::from_secs(1))
    }
}

impl Clients {
    pub fn address(&self, address: IpAddr) -> Rc<Share> {
        self.addresses.borrow_mut().entry(address).or_default().clone()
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
        let known = self.passes.borrow().get(token).cloned();
        let held = match known {
            None if token.starts_with(TOKEN_PREFIX) && token.len() <= TOKEN_LIMIT => {
                let (answer, answered) = oneshot::channel();
                self.opening.borrow_mut().push_back((token.to_owned(), answer));
                gate.ask(FromGate::OpenToken(token.to_owned()));
                answered.await.ok().flatten()
            }
            known => known,
        };
        held.map_or(Identity::Unauthenticated, Identity::Pass)
    }

    /// Takes the keeper's answer for the oldest token that waits.
    pub fn opened(&self, opened: Option<(Box<Pass>, Spent)>) {
        self.release_idle_passes();
        let Some((token, answer)) = self.opening.borrow_mut().pop_front() else { return };
        let held = opened.map(|(pass, spent)| {
            let hold = || Held {
                narrowing: pass.narrowing(),
                pass: *pass,
                spent: Cell::new(spent),
                unrecorded: Cell::new(0),
                share: Rc::default(),
                ended: Cell::new(false),
                opened: Timestamp::now(),
            };
            // Two connections may have asked at once, and must share one budget.
            self.passes.borrow_mut().entry(token).or_insert_with(|| Rc::new(hold())).clone()
        });
        let _ = answer.send(held);
    }

    /// Only those of which the keeper knows all that is known here, so that opening one again changes nothing.
    fn release_idle_passes(&self) {
        let (mut passes, opening) = (self.passes.borrow_mut(), self.opening.borrow());
        if passes.len() < IDLE_PASSES + 2 * self.last_in_use.get() {
            return;
        }
        // An answer that is on its way may be older than what has been spent.
        let (asked, now) = (opening.iter().map(|(token, _)| token).collect::<HashSet<_>>(), Instant::now());
        passes.retain(|token, held| {
            Rc::strong_count(held) + Rc::strong_count(&held.share) > 2
                || held.unrecorded.get() > 0
                || held.share.refusals_paid.get().is_some_and(|paid| paid > now)
                || asked.contains(token)
        });
        self.last_in_use.set(passes.len());
    }

    pub fn forget_passes(&self) {
        self.passes.borrow_mut().drain().for_each(|(_, held)| held.ended.set(true));
    }

    /// Forgets expired passes, and addresses that owe nothing.
    pub fn tidy(&self) {
        let (now, today) = (Instant::now(), Timestamp::now());
        self.passes.borrow_mut().retain(|_, held| today < held.pass.expires);
        self.addresses
            .borrow_mut()
            .retain(|_, share| Rc::strong_count(share) > 1 || share.refusals_paid.get().is_some_and(|paid| paid > now));
    }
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
